# SPDX-License-Identifier: Apache-2.0
# Every Python that starts under memscope runs this, whatever its version. It takes its folder off
# the path again, and hands over to the sitecustomize that would have run in its place.
import os
import sys

folder = os.path.dirname(os.path.abspath(__file__))
if sys.version_info >= (3, 8):  # noqa: UP036
    __import__("_memscope_finder").install(folder)
    __import__("_memscope_finder").trace_if_wanted()

sys.path[:] = [entry for entry in sys.path if entry != folder]
sys.path_importer_cache.pop(folder, None)
ours, _, theirs = os.environ.get("PYTHONPATH", "").partition(os.pathsep)
if os.path.abspath(ours) == folder:
    os.environ["PYTHONPATH"] = theirs
    if not theirs:
        del os.environ["PYTHONPATH"]

# If there is no other, site takes this ImportError as it would its own.
myself = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
