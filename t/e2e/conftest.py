import functools

import pytest

pytest.register_assert_rewrite("harness")

from harness import run_memscope  # noqa: E402


@pytest.fixture
def memscope(tmp_path):
    """memscope("-c", "heap", "--", program) runs in the test's folder and returns a Run."""
    return functools.partial(run_memscope, tmp_path)
