"""No output holds a secret from a command line."""

import subprocess
import sys

import pytest

EVERY_SINK = ["-c", "full", "--format=csv,sqlite,chrome_json"]
WAYS = [
    ["--token", "{}"],
    ["--api_key={}"],
    ["--hub", "{}"],
    ["--unheard-of={}"],
    ["{}"],
    ["-p", "{}"],
    ["-p{}"],
    ["-x{}"],
    ["-Dpassword={}"],
    ["-u", "alice:{}"],
    ["https://alice:{}@example.invalid/data"],
    ["--url=https://example.invalid/data?token={}"],
    ["--db", "postgres://alice:{}@db.invalid:5432/x"],
    ["s3://bucket/key?X-Amz-Signature={}"],
    ['{{"api_key": "{}"}}'],
    ["--config", '{{"auth":{{"hf":"{}"}}}}'],
    ["--env=HF_TOKEN={}"],
    ["--env", "WANDB={}"],
    ["HF_TOKEN={}"],
    ["trainer.logger.id={}"],
    ["-H", "Authorization: Bearer {}"],
    ["--header=Cookie: session={}"],
    ["--passphrase", "correct horse {} staple"],
    ["--note", "the word is --{}"],
    ["--token", "-{}"],
    ["--token", "--{}"],
    ["--token:{}"],
    ["{}=="],
    ["{}=x"],
    ["-----BEGIN KEY-----\n{}\n-----END KEY-----"],
    ["/no/such/folder/{}"],
    ["--", "{}"],
    ["-m", "{}"],
]
WAYS_OF_A_NUMBER = [
    ["--password", "{}"],
    ["--pin={}"],
    ["--dbPassword", "{}"],
    ["--use-auth", "--otp", "{}"],
    ["-p", "{}"],
    ["-p{}"],
    ["-pw", "{}"],
    ["-password", "{}"],
    ["DB_PASS={}"],
    ["set", "password", "{}"],
    ["--account", "41111111{}"],
]
# Starts children in each way that puts a command line into an output.
LAUNCHER = """
import ctypes, os, subprocess, sys
secret = open("secret").read()
subprocess.run(["sh", "-c", f"true --x '{secret}'; true"])
subprocess.run([sys.executable, "-c", f"key = '{secret}'; kept = bytearray(10**6)"])
subprocess.run([secret], executable="/bin/true")
subprocess.run([f"worker --token {secret}"], executable="/bin/true")
subprocess.run(["/bin/true", secret], env={})
ctypes.CDLL(None).prctl(15, f"db {secret}".encode())
pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
left = subprocess.Popen(["cat", "-", secret], **pipes)
left.stdin.write(b"x"), left.stdin.flush(), left.stdout.read(1)
"""


def everything_written(run):
    files = {path.name: path.read_bytes() for path in run.folder.iterdir()}
    unpack = ["zstd", "-dc", run.file("trace.pb.zst")]
    files["unpacked"] = subprocess.run(unpack, capture_output=True, check=True).stdout
    assert len(files) >= 8
    return {**files, "digest": run.stderr.encode()}


def leaks(run, secrets):
    files = everything_written(run).items()
    return [(name, each) for name, data in files for each in secrets if each.encode() in data]


def test_no_way_to_pass_a_secret_reaches_an_output(memscope):
    secrets = [f"hf{at}Zq7x" for at in range(len(WAYS))]
    secrets += [f"73914{at:02}862" for at in range(len(WAYS_OF_A_NUMBER))]
    ways = zip(WAYS + WAYS_OF_A_NUMBER, secrets)
    words = [word.format(secret) for way, secret in ways for word in way]
    assert leaks(memscope(*EVERY_SINK, "--", "true", *words), secrets) == []
    full = memscope(*EVERY_SINK, "--command-line=full", "--", "true", *words)
    assert {each for name, each in leaks(full, secrets) if name == "unpacked"} == set(secrets)


def test_children_and_titles_hold_no_secret(memscope, tmp_path):
    (tmp_path / "secret").write_text("hfZq7x")
    (tmp_path / "launch.py").write_text(LAUNCHER)
    run = memscope(*EVERY_SINK, "--", sys.executable, "launch.py", status=None)
    assert leaks(run, ["hfZq7x"]) == []
    commands = {process["command"] for process in run.summary["processes"]}
    assert {"sh -c ***", f"{sys.executable} -c ***", "cat *** ***"} <= commands


@pytest.mark.parametrize(
    "given, stored",
    [
        ("true a.yaml --data=./a.yaml --lr 3e-4 -j8 -lr .1 --gpus 0,1 --cap 16GiB --fast", None),
        ("true --max-tokens 5 --tokenizer a.yaml --key-file ./a.yaml a.b=2 --x False", None),
        ("env RANK=1 true", None),
        ("true --model llama --hf-token a.yaml b.yaml", "true --model *** --hf-token *** ***"),
        ("python3 -X utf8 -m json.tool a.yaml", "python3 -X *** -m json.tool a.yaml"),
        ("python3 -u a.yaml -m hello", "python3 -u a.yaml -m ***"),
    ],
)
def test_what_is_plainly_harmless_is_kept(memscope, tmp_path, given, stored):
    (tmp_path / "a.yaml").write_text("{}")
    run = memscope("--", *given.split(), env={"PATH": "/usr/bin:/bin"})
    assert run.summary["processes"][0]["command"] == (stored or given)


def test_the_start_of_a_word_that_was_cut_is_not_kept(memscope):
    run = memscope("--", "true", "x" * 4080, "739141862999abc")
    assert run.summary["processes"][0]["command"] == "true *** ..."
