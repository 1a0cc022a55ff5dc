"""The line that stores a leak is found whatever the path of its file is."""

import os

import pytest
from pythons import PYTHONS, line_of, python_of, write_script

JOB = """
import time
import memscope

blocks = []
for turn in range(1, 401):
    block = bytes(200_000)
    blocks.append(block)  # stores
    memscope.step()
    time.sleep(0.01)
    if turn % 25 == 0:
        findings = (memscope.report() or {"findings": []})["findings"]
        if any("holder" in finding["details"] for finding in findings):
            break
"""


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_the_name_of_the_folder_may_have_any_encoding(memscope, tmp_path, encoding):
    folder = tmp_path / os.fsdecode("训练".encode(encoding))
    folder.mkdir()
    script = write_script(folder, JOB)
    (leak,) = memscope("--", python_of(PYTHONS[-2]), script).findings("leak")
    assert leak["details"]["holder"] == "blocks[*]"
    assert leak["details"].get("stored_at") == line_of(script, "# stores")[:-1]
