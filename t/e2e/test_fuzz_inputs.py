"""The fuzz targets, without libFuzzer, on their seeds and on all that has ever made them fail."""

import subprocess

import pytest
from harness import BUILD, SOURCE
from seeds import TARGETS, make_seeds

FOUND = sorted(SOURCE.glob("t/fuzz/found/*"))


def survives(corpus, files):
    command = [BUILD / "fuzz" / TARGETS[corpus], *files]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    assert done.returncode == 0, done.stderr[-4000:]


def test_seeds(tmp_path):
    for corpus, seeds in make_seeds(tmp_path).items():
        files = [tmp_path / f"{corpus}{number}" for number in range(len(seeds))]
        for file, seed in zip(files, seeds):
            file.write_bytes(seed)
        assert files
        survives(corpus, files)


@pytest.mark.parametrize("file", FOUND, ids=lambda file: file.name)
def test_finding(file):
    """The name of a finding starts with that of its corpus."""
    survives(file.name.split("-")[0], [file])
