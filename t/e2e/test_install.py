"""The installed product. t/package/ builds it from a tarball and a clone as well."""

import json
import re
import shutil

from harness import DEMO_TRAIN, SOURCE, latest_run, need
from installed import LOCAL_MPI, Install, make


def test_uninstall_leaves_nothing(tmp_path):
    install = Install(tmp_path / "root")
    install.shell("memscope -- python3 -c 'import memscope; memscope.step()'", tmp_path)
    own = [install.headers, install.examples.parent, install.file("conf").parent]
    own.append(install.file("leak.so").parent)
    make("uninstall", f"DESTDIR={install.root}")
    assert [path for path in install.root.rglob("*") if not path.is_dir() or path in own] == []


def test_the_manual_is_installed_with_working_links(install):
    manual = install.examples.parent
    assert {page.name for page in SOURCE.glob("doc/*.md")} < {f.name for f in manual.iterdir()}
    for page in manual.glob("*.md"):
        for name in re.findall(r"\]\(([^):#]+)[^):]*\)", page.read_text()):
            assert (manual / name).exists(), (page.name, name)


def test_mpirun_and_a_replay_give_one_report_for_the_job(install, tmp_path):
    need(shutil.which("mpirun"), "mpirun")
    job = f"mpirun -n 4 memscope -q -o job -- {DEMO_TRAIN}"
    install.shell(f"{job}; memscope replay job", tmp_path, **LOCAL_MPI)
    summary = latest_run(tmp_path).summary
    ranks = {path.resolve() for path in tmp_path.glob("job/*/summary.json")}
    ranks = [json.loads(path.read_text()) for path in ranks]
    assert len(ranks) == 4 and summary["capture"]["complete"]
    assert sorted(process["rank"] for process in summary["processes"]) == [0, 1, 2, 3]

    def leaks(report):
        return [(f["pid"], f["bytes"]) for f in report["findings"] if f["kind"] == "leak"]

    assert sorted(leaks(summary)) == sorted(leak for rank in ranks for leak in leaks(rank))
    assert len(leaks(summary)) == 4
