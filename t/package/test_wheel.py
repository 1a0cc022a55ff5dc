"""`make check-wheel`: installs memscope with pip, as its users do, and uses it."""

import os
import platform
import re
import shutil
import subprocess
import zipfile

import pytest
from harness import BUILD, OPTIONAL, SOURCE, latest_run, need
from pythons import PYTHONS, python_of, torch_python

MACHINES = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
GLIBC = re.compile(r"ld-linux.*|lib(c|m|dl|rt|pthread)\.so\.\d")
each_machine = pytest.mark.parametrize("machine", MACHINES)
LEAKING_JOB = """
import ctypes, memscope
malloc = ctypes.CDLL(None).malloc
for step in range(12):
    malloc(1 << 20)
    memscope.step()
print(open("/proc/self/maps").read())
"""


def wheel_of(machine):
    (wheel,) = BUILD.glob(f"wheel/*_{machine}.whl")
    return wheel


def tool_of(machine, name):
    return OPTIONAL / f"wheel/{machine}/compiler/bin/{machine}-conda-linux-gnu-{name}"


def run(*command, status=0, **keywords):
    keywords.setdefault("env", {"PATH": os.environ["PATH"]})
    done = subprocess.run(command, capture_output=True, text=True, check=False, **keywords)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def findings(folder, kind):
    latest = latest_run(folder)
    assert latest.summary["capture"]["complete"]
    return latest.findings(kind)


def build_examples(compiler, prefix, folder):
    examples = prefix / "share/doc/memscope/examples"
    for source, name in ("analyzer", "largest"), ("source", "shm"), ("source-probe", "shm-probe"):
        flags = "-shared", "-fPIC", f"-I{prefix}/include", "-o", folder / f"{name}.so"
        run(compiler, *flags, examples / f"{source}.c", "-ldl")


def use(run_installed, python, folder):
    """Finds a leak with the built-in plugins and the examples. Returns the job's memory map."""
    (folder / "job.py").write_text(LEAKING_JOB)
    (folder / "own.yaml").write_text("sources: [heap, ./shm.so]\nanalyzers: [leak, ./largest.so]")
    formats = "--format=csv,db,chrome_json,pprof,prometheus,snapshot"
    job = "-c", "own.yaml", formats, "--fail-on=leak", "--", python, "job.py"
    maps = run_installed("memscope", *job, status=23)
    for _ in ("live", "replayed"):
        assert [leak["line"] for leak in findings(folder, "leak")] == ["<module> (job.py:5)"]
        assert findings(folder, "largest")
        run_installed("memscope", "replay", "-c", "own.yaml", "memscope-out/latest")
    return maps


def use_prefix(prefix, python, folder):
    def run_installed(name, *arguments, **keywords):
        return run(prefix / "bin" / name, *arguments, cwd=folder, **keywords)

    build_examples("cc", prefix, folder)
    return use(run_installed, python, folder)


def pip(python, *arguments, **keywords):
    return run(python, "-m", "pip", "install", "-q", "--no-index", *arguments, **keywords)


@each_machine
def test_the_wheel_needs_only_glibc_2_28_and_has_its_licences(machine, tmp_path):
    zipfile.ZipFile(wheel_of(machine)).extractall(tmp_path)
    files = [*tmp_path.glob("*/scripts/memscope"), *tmp_path.rglob("*.so")]
    assert len(files) > 30
    for file in files:
        tables = run(tool_of(machine, "readelf"), "--dynamic", "--version-info", file)
        for library in re.findall(r"NEEDED.*\[(.*)\]", tables):
            assert GLIBC.fullmatch(library) or (file.parent / library).exists(), file
        assert set(re.findall(r"R(?:UN)?PATH.*\[(.*)\]", tables)) <= {"$ORIGIN"}
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", tables)), default=0) <= 28
    (licences,) = tmp_path.glob("*.dist-info/licenses")
    assert "elfutils=" in (licences / "README").read_text()
    assert {"libdw1", "LGPL-3", "GPL-3", "libzstd1", "uPlot"} < set(os.listdir(licences))


@pytest.mark.parametrize("version", PYTHONS)
def test_a_virtual_environment_of_each_python(version, tmp_path):
    venv = tmp_path / "a venv"
    run(python_of(version), "-m", "venv", venv)
    before = {path for path in venv.rglob("*") if not path.is_dir()}
    pip(venv / "bin/python", wheel_of(platform.machine()))
    use_prefix(venv, venv / "bin/python", tmp_path)
    analyze = "import memscope; print(memscope.check_leaks('memscope-out/latest')[0]['kind'])"
    assert run(venv / "bin/python", "-c", analyze, cwd=tmp_path) == "leak\n"
    assert "ok    Python" in run(venv / "bin/memscope", "doctor", venv / "bin/python", cwd=tmp_path)
    run(venv / "bin/python", "-m", "pip", "uninstall", "-y", "memscope")
    assert {path for path in venv.rglob("*") if not path.is_dir()} == before


@pytest.mark.parametrize("place", ["--user", "--target", "--prefix"])
def test_the_command_finds_its_files_wherever_pip_puts_them(place, tmp_path):
    prefix, python = tmp_path / "home/.local", python_of("python3.11")
    options = [place] if place == "--user" else [place, prefix]
    pip(python, *options, wheel_of(platform.machine()), env={"HOME": str(prefix.parent)})
    use_prefix(prefix, python, tmp_path)
    (tmp_path / "link").symlink_to(prefix / "bin/memscope")
    assert f"File: {prefix}/" in run(tmp_path / "link", "plugins", "leak")


@pytest.mark.parametrize("machine", [platform.machine()])
def test_a_pytorch_job_loads_none_of_the_bundled_libraries(machine, tmp_path):
    prefix = tmp_path / "site"
    pip(torch_python(), "--target", prefix, wheel_of(machine))
    job = f"import torch\n{LEAKING_JOB}\n".replace("ctypes.CDLL(None).malloc", "torch.ones")
    command = prefix / "bin/memscope", "-c", "full", "--", torch_python(), "-c", job
    loaded = set(re.findall(f"{prefix}.*", run(*command, cwd=tmp_path)))
    assert {"torch-probe.so", "driver-probe.so"} < set(map(os.path.basename, loaded))

    def functions(*files):
        symbols = run(tool_of(machine, "nm"), "--defined-only", "--extern-only", *files)
        return set(re.findall(r" T (\w+)", symbols))

    bundled = functions(*OPTIONAL.glob(f"wheel/{machine}/libraries/usr/lib/*/*.a"))
    assert {"sqlite3_open", "json_object"} < bundled
    assert not bundled & set(run(tool_of(machine, "nm"), *loaded).split())


class BareRoot:
    """glibc 2.28 and a Python, and nothing else: no shell, no other library and no network."""

    def __init__(self, machine, root):
        self.root, self.emulate = root, []
        python = OPTIONAL / f"wheel/{machine}/python"
        if not (python / "bin/python").exists():
            create = "micromamba", "create", "-qy", "--no-pyc", "-c", "conda-forge", "-p", python
            environment = {**os.environ, "CONDA_OVERRIDE_GLIBC": "2.28"}
            run(*create, "--platform", MACHINES[machine], "python=3.11", env=environment)
        self.mounts = {"/python": python, "/dev": "/dev", "/proc": "/proc"}
        for folder in (*self.mounts, "/tmp", "/work", "/lib64"):
            (root / folder[1:]).mkdir(parents=True)
        (root / "lib").symlink_to("lib64")
        (glibc,) = OPTIONAL.glob(f"wheel/{machine}/compiler/*-conda-linux-gnu/sysroot/lib64")
        for file in glibc.iterdir():
            if GLIBC.fullmatch(file.name) or file.name == "libutil.so.1":
                shutil.copy(file, root / "lib64")
        if machine != platform.machine():
            qemu = OPTIONAL / "aarch64/usr/bin/qemu-aarch64-static"
            need(machine == "aarch64" and qemu.exists(), f"QEMU for {machine}")
            (root / qemu.parent.relative_to("/")).mkdir(parents=True)
            shutil.copy(qemu, root / qemu.relative_to("/"))
            self.emulate = [SOURCE / "t/aarch64/emulate", OPTIONAL / "aarch64"]

    def run(self, *command, status=0, **variables):
        mounts = [f'mount --rbind "{path}" "$0{place}"' for place, path in self.mounts.items()]
        script = " && ".join([*mounts, 'exec "$@"'])
        outer = "unshare", "--map-root-user", "--mount", "--net", "sh", "-c", script, self.root
        user = shutil.which("unshare"), "--map-user=1000", f"--root={self.root}", "--wd=/work"
        variables = {"PATH": "/work/venv/bin", "PYTHONDONTWRITEBYTECODE": 1, **variables}
        inner = "env", "-i", *(f"{name}={value}" for name, value in variables.items()), *user
        return run(*self.emulate, *outer, *inner, *command, status=status)


@each_machine
def test_a_root_with_nothing_else_installed(machine, tmp_path):
    root = BareRoot(machine, tmp_path / "root")
    work, wheel = root.root / "work", wheel_of(machine)
    shutil.copy(wheel, work)
    root.run("/python/bin/python", "-m", "venv", "venv")
    root.run("pip", "install", "--no-index", wheel.name)
    build_examples(tool_of(machine, "gcc"), work / "venv", work)
    assert "/work/venv/libexec/memscope/heap-probe.so" in use(root.run, "python", work)

    shutil.copytree(BUILD / f"wheel/{machine}/t/sim/lib64", work / "cann/lib64")
    shutil.copy(BUILD / f"wheel/{machine}/t/programs/demo_train", work)
    cann = {"ASCEND_HOME_PATH": "/work/cann", "LD_LIBRARY_PATH": "/work/cann/lib64"}
    root.run("memscope", "--", "./demo_train", **cann)
    assert findings(work, "leak")[0]["line"].startswith("keep_metrics (demo_train.c:")
    screen = root.run("memscope", "doctor", **cann)
    assert f"{machine}, glibc 2.28" in screen and "also on the NPU" in screen


def test_a_git_url_needs_no_package_index(tmp_path):
    """It installs what is committed."""
    need((SOURCE / ".git").exists(), "a clone")
    venv = tmp_path / "venv"
    run(python_of(PYTHONS[0]), "-m", "venv", venv)
    pip(venv / "bin/python", f"git+file://{SOURCE}", cwd=tmp_path, env=os.environ)
    use_prefix(venv, venv / "bin/python", tmp_path)
    search = {"PKG_CONFIG_PATH": f"{venv}/lib/pkgconfig", "PATH": os.defpath}
    folder = run("pkg-config", "--variable=plugindir", "memscope", env=search).strip()
    assert os.path.exists(f"{folder}/leak.so")
