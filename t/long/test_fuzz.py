"""Runs libFuzzer. Corpora, logs and the inputs that fail stay in the folder of its build."""

import hashlib
import os
import shutil
import subprocess
import tempfile

import pytest
from harness import BUILD, SOURCE
from seeds import TARGETS, make_seeds

FUZZING = BUILD / "fuzzing"
SECONDS = os.environ.get("FUZZ_SECONDS", "600")


@pytest.mark.parametrize("corpus", TARGETS)
def test_fuzz(corpus, tmp_path):
    inputs = FUZZING / "corpus" / corpus
    if not inputs.exists():
        seeds = make_seeds(tmp_path)[corpus]
        inputs.mkdir(parents=True)
        for seed in seeds:
            (inputs / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    for finding in SOURCE.glob(f"t/fuzz/found/{corpus}-*"):
        shutil.copy(finding, inputs)
    command = [FUZZING / "fuzz" / TARGETS[corpus], inputs, f"-max_total_time={SECONDS}"]
    command += ["-timeout=60", "-max_len=16384", "-close_fd_mask=3"]
    command += [f"-artifact_prefix={FUZZING}/{corpus}-"]
    log = FUZZING / f"{corpus}.log"
    # Each input makes and removes an output folder, which is slow on a disk.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, log.open("w") as lines:
        environment = {**os.environ, "TMPDIR": scratch, "UBSAN_OPTIONS": "print_stacktrace=1"}
        status = subprocess.run(command, env=environment, stderr=lines, check=False).returncode
    told = log.read_text(errors="replace").splitlines()
    assert status == 0, "\n".join(told[-100:])
    print(f"{corpus}:", *told[-2:])
