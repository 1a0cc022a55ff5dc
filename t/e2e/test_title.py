"""The command in the title of the digest and the page."""

import pytest
from scripted import Script


def title_of(memscope, folder, command):
    script = Script(command=command)
    script.alloc(4096, 64)
    run = memscope("replay", "-c", script.pipeline(folder), "script.jsonl")
    assert run.summary["processes"][0]["command"] == command
    return run.summary["report"]["title"]["command"]


def test_a_command_that_pip_installed_is_shown_as_it_was_typed(memscope, tmp_path):
    started = "/opt/env/bin/python3.11 /opt/env/bin/torchrun --nproc-per-node 2 /job/train.py"
    assert title_of(memscope, tmp_path, started) == "torchrun --nproc-per-node 2 /job/train.py"


@pytest.mark.parametrize(
    "command",
    [
        "/opt/env/bin/python3",
        "/opt/env/bin/python3 train.py /data/bin/shards",
        "/opt/env/bin/python3 /job/bin/train.py",
        "/opt/env/bin/python3 /job/train",
        "/usr/bin/time /usr/bin/make",
    ],
)
def test_any_other_command_is_shown_whole(memscope, tmp_path, command):
    assert title_of(memscope, tmp_path, command) == command
