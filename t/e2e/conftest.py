import functools
import signal

import pytest

pytest.register_assert_rewrite("harness", "installed", "leaking")

import ascend  # noqa: E402
from harness import run_memscope  # noqa: E402
from installed import Install  # noqa: E402
from live_shards import launch_ranks  # noqa: E402
from running import Job  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "unsanitized: cannot hold under a sanitizer")
    config.addinivalue_line("markers", "brief: one of the few that `make check-device` runs")


# Tests that a script starts in the background would hand it on as ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def memscope(tmp_path):
    """memscope("-c", "heap", "--", program) runs in the test's folder and returns a Run."""
    return functools.partial(run_memscope, tmp_path)


@pytest.fixture
def acl_script(memscope, tmp_path):
    """acl_script("malloc a 1K", OPTION...) traces those commands; see t/sim/README.md."""

    def run(commands, *options, **keywords):
        return ascend.trace(memscope, tmp_path, *options, "--", ascend.SCRIPT, commands, **keywords)

    return run


@pytest.fixture
def judge(memscope, tmp_path):
    """judge(work, ANALYZER..., top=2) runs a Workload under the leak analyzer with that setting."""

    def run(work, *analyzers, options=(), status=0, **settings):
        pipeline = [{"leak": settings}, *analyzers]
        return work.run(memscope, tmp_path, pipeline, options=options, status=status)

    return run


@pytest.fixture
def explain(memscope, tmp_path):
    """explain(work) runs a Workload under the analyzers that explain a full device."""
    return lambda work: work.run(memscope, tmp_path, ["leak", "decompose", "oom", "cache"])


@pytest.fixture
def start(tmp_path):
    """start(OPTION...) starts a job that runs on; see running.py."""
    jobs = []

    def start_job(*options, **keywords):
        jobs.append(Job(tmp_path, *options, **keywords))
        return jobs[-1]

    yield start_job
    for job in jobs:
        job.process.kill()
        job.process.wait()


@pytest.fixture
def launch(start, tmp_path):
    """launch(OPTION...) starts three ranks under three collectors. Rank N is in shard N."""
    return functools.partial(launch_ranks, start, tmp_path)


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """The result of `make install`, away from its prefix."""
    return Install(tmp_path_factory.mktemp("install"))
