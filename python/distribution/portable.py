# SPDX-License-Identifier: Apache-2.0
"""`make wheel`: portable.py TOOLS FOLDER MACHINE builds a wheel that needs only glibc 2.28.

The compiler and glibc come from conda-forge, and the other libraries are Debian's static ones.
They are downloaded into TOOLS, once.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import archive
import backend

GLIBC = "2.28"
GCC = "15"
# For each machine: its name at conda-forge, and at Debian.
MACHINES = {"x86_64": ("linux-64", "amd64"), "aarch64": ("linux-aarch64", "arm64")}
# For each package that is linked in: the package that holds its licence.
LIBRARIES = {
    "libbz2-dev": "libbz2-1.0",
    "libdw-dev": "libdw1",
    "libelf-dev": "libelf1",
    "libinih-dev": "libinih1",
    "libjansson-dev": "libjansson4",
    "liblzma-dev": "liblzma5",
    "libprotobuf-c-dev": "libprotobuf-c1",
    "libsqlite3-dev": "libsqlite3-0",
    "libxxhash-dev": "libxxhash0",
    "libyaml-dev": "libyaml-0-2",
    "libzstd-dev": "libzstd1",
    "zlib1g-dev": "zlib1g",
}
# This one cannot be linked into a shared object, so the command exports it to the plugins.
JANSSON = "libjansson.a"

NOTICE = """\
The memscope command and its plugins contain these libraries, unchanged, from Debian's packages.
None is loaded into your program. The probes only have a private copy of xxHash's hash function.

{versions}
The other files in this folder are their licences. `apt-get source NAME=VERSION` gives the source
of each. elfutils is used under the LGPL, version 3. To link memscope with another copy of it,
build memscope from its source.
"""


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def fetch_compiler(folder: Path, machine: str) -> str:
    """Returns what the paths of gcc, ar and the other tools start with."""
    tool = f"{folder}/bin/{machine}-conda-linux-gnu-"
    if not os.path.exists(f"{tool}gcc"):
        name = MACHINES[machine][0]
        create = ["micromamba", "create", "-q", "-y", "-p", str(folder), "-c", "conda-forge"]
        output_of(*create, f"gcc_impl_{name}={GCC}", f"sysroot_{name}={GLIBC}")
        # This file adds the compiler's own folder to the library path of all that it links.
        for specs in folder.glob("lib/gcc/*/*/specs"):
            specs.write_text(re.sub(r"-rpath(-link)? [^\s}]+", "", specs.read_text()))
    return tool


def fetch_libraries(folder: Path, machine: str) -> None:
    if (folder / "versions").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        apt = Path(__file__).with_name("private-apt"), work, MACHINES[machine][1]
        output_of(*apt, "download", *LIBRARIES, *LIBRARIES.values())
        versions = set()
        for package in Path(work).glob("*.deb"):
            output_of("dpkg-deb", "-x", package, folder)
            if package.name.partition("_")[0] in LIBRARIES:
                fields = "--showformat=${source:Package}=${source:Version}\n"
                versions.add(output_of("dpkg-deb", "--show", fields, package))
    for shared in list(folder.rglob("*.so*")):
        shared.unlink()
    (folder / "versions").write_text("".join(sorted(versions)))


def licences(libraries: Path) -> dict[str, bytes]:
    texts = {"README": NOTICE.format(versions=(libraries / "versions").read_text()).encode()}
    for package in LIBRARIES.values():
        text = texts[package] = (libraries / f"usr/share/doc/{package}/copyright").read_bytes()
        for path in re.findall(r"/usr/share/common-licenses/[\w.-]*\w", text.decode()):
            texts[Path(path).name] = Path(path).read_bytes()
    return texts


def configure_options(tool: str, libraries: Path, machine: str) -> list[str]:
    archives = libraries / f"usr/lib/{machine}-linux-gnu"
    # Hidden, so that a user's plugin gets its own copy of a library and not ours.
    hidden = ":".join(sorted(file.name for file in archives.glob("*.a") if file.name != JANSSON))
    return [
        f"--host={machine}-conda-linux-gnu",
        f"CC={tool}gcc",
        "CXX=false",
        f"AR={tool}ar",
        f"RANLIB={tool}ranlib",
        "CFLAGS=-O2",
        f"CPPFLAGS=-isystem {libraries}/usr/include",
        f"LDFLAGS=-L{archives} -Wl,--as-needed,--exclude-libs,{hidden}",
        "LIBS=-ldl -lm",
        "DW_LIBS=-ldw -lelf -lz -lbz2 -llzma",
        "JANSSON_LIBS=-lm",
        f"COMMAND_LDFLAGS=-Wl,--whole-archive,-l:{JANSSON},--no-whole-archive",
        f"PKG_CONFIG=env PKG_CONFIG_SYSROOT_DIR={libraries} pkg-config",
        f"PKG_CONFIG_LIBDIR={archives}/pkgconfig",
        "PKG_CONFIG_PATH=",
    ]


def check_symbols(prefix: Path, nm: str) -> None:
    """The linker lets a plugin keep undefined symbols, even those of a later glibc."""

    def symbols(file: Path, kind: str) -> list[list[str]]:
        return [line.split() for line in output_of(nm, "-DP", kind, file).splitlines()]

    files = [prefix / "bin/memscope", *prefix.rglob("*.so")]
    defined = {name for file in files for name, *_ in symbols(file, "--defined-only")}
    for file in files:
        for name, kind, *_ in symbols(file, "--undefined-only"):
            if kind == "U" and "@GLIBC_" not in name and name not in defined:
                sys.exit(f"make wheel: {file.name} needs {name}, which glibc {GLIBC} lacks")


def main(tools: Path, folder: Path, machine: str) -> None:
    if machine not in MACHINES:
        sys.exit(f"make wheel: the machines are {' and '.join(MACHINES)}, and not {machine!r}")
    for tool in ("micromamba", "apt-get"):
        if not shutil.which(tool):
            sys.exit(f"make wheel: {tool} is needed; see doc/install.md")
    # The settings of the enclosing make are those of another build.
    for name in ("MAKEFLAGS", "MFLAGS"):
        os.environ.pop(name, None)
    tool = fetch_compiler(tools / machine / "compiler", machine)
    libraries = tools / machine / "libraries"
    fetch_libraries(libraries, machine)
    print(f"Building the wheel for {machine}", flush=True)
    options = configure_options(tool, libraries, machine)
    prefix = backend.install(archive.SOURCE, folder / machine, options)
    check_symbols(prefix, f"{tool}nm")
    platform = f"manylinux_{GLIBC.replace('.', '_')}_{machine}"
    print(archive.write(folder, platform, prefix, licences(libraries)))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), sys.argv[3])
    except subprocess.CalledProcessError as error:
        sys.exit(f"make wheel: {error.cmd[0]} failed")
