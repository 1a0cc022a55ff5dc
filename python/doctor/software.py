# SPDX-License-Identifier: Apache-2.0
"""The rows that trace a sample job: Python, CANN and the device, and PyTorch."""

from __future__ import annotations

import os
import platform
import re
import sys

import machine
from rows import ABSENT, FAIL, OK, WARN, Row, size_text
from tracing import Comparison, TracedJob

# The driver rounds each block up to whole pages of 2 MiB, and needs page tables for it.
DRIVER_TOLERANCE = 16 << 20

# The first package version of torch_npu's releases 7.0 and 7.2, for each version of PyTorch.
FIRST_POST_OF_7_0 = {(2, 1, 0): 12, (2, 3, 1): 6, (2, 4, 0): 4, (2, 5, 1): 0, (2, 6, 0): 0}
FIRST_POST_OF_7_2 = {(2, 1, 0): 17, (2, 6, 0): 3}
BEFORE_7_0 = "a release before 7.0"


def _mismatch(label: str, subject: str, found: Comparison) -> Row:
    return Row(FAIL, label, f"{subject}. The recording is wrong: {found.faults[0]}.")


def python_row(job: TracedJob) -> Row:
    failure = job.failure("Python")
    if failure:
        return failure
    subject, found = f"{platform.python_version()} at {sys.executable}", job.compare()
    if found.faults:
        return _mismatch("Python", subject, found)
    if not found.has_lines:
        text = "memscope cannot read the stacks of this Python, so reports name no Python line"
        return Row(WARN, "Python", f"{subject}. The heap is traced, but {text}.")
    return Row(OK, "Python", f"{subject}. A heap block was traced to its line.")


def cann_row(job: TracedJob) -> Row:
    home = os.environ.get("ASCEND_HOME_PATH")
    if "load_error" in job.result:
        if not home and not machine.has_npu():
            return Row(ABSENT, "CANN", "Not found.")
        advice = "Run `source set_env.sh` of CANN, and check that the NPU driver is installed."
        return Row(WARN, "CANN", f"It cannot be loaded: {job.result['load_error']}. {advice}")
    if "has_impl_layer" not in job.result:
        return Row(WARN, "CANN", "Not checked, because the device's test job crashed.")
    subject = machine.cann_description(home)
    if not job.result["has_impl_layer"]:
        text = "It is older than 8.5, so failed requests, copies and launches may be missed."
        return Row(WARN, "CANN", f"{subject}. {text}")
    return Row(OK, "CANN", f"{subject}.")


def _against_driver(subject: str, live: list[int], free: list[int]) -> Row:
    """Both lists have a reading without the test blocks and one with them, in turn."""
    rounds = [(live[at] - live[at - 1], free[at - 1] - free[at]) for at in range(1, len(free), 2)]
    counted, taken = min(rounds, key=lambda pair: abs(pair[0] - pair[1]))
    figures = f"memscope counted {size_text(counted)} and the driver {size_text(taken)}"
    if abs(counted - taken) <= DRIVER_TOLERANCE:
        return Row(OK, "Device", f"{subject}. For the test blocks, {figures}.")
    # Other jobs change the driver's figure too, so a difference counts only if it is steady.
    if any(max(same) - min(same) > DRIVER_TOLERANCE for same in (free[0::2], free[1::2])):
        text = "The device's use keeps changing, so try again when no other job runs on it."
        return Row(WARN, "Device", f"{subject}. Not confirmed: {figures}. {text}")
    return Row(FAIL, "Device", f"{subject}. The figures differ: {figures}.")


def device_row(job: TracedJob) -> Row:
    if job.error_alone and "load_error" in job.result:
        return Row(ABSENT, "Device", "Not checked, because that needs CANN.")
    failure = job.failure("Device")
    if failure:
        advice = ". Choose a free device with ASCEND_RT_VISIBLE_DEVICES." if job.error_alone else ""
        return failure._replace(text=failure.text + advice)
    found, live, free = job.compare(), job.live_bytes_by_step("HAL"), job.result["free_bytes"]
    facts = ", ".join(filter(None, [job.result["chip"], size_text(job.result["total_bytes"])]))
    if len(live) < len(free):
        found.faults.append(f"it has {len(live)} of {len(free)} steps")
    elif live[len(free) - 1] - live[0] > DRIVER_TOLERANCE:
        found.faults.append("the test blocks are still counted after they were freed")
    if found.faults:
        return _mismatch("Device", facts, found)
    return _against_driver(f"npu:{found.allocations[0]['Device Id']} ({facts})", live, free)


def torch_npu_release(version: str) -> str:
    match = re.fullmatch(r"(\d+)\.(\d+)\.(\d+)(?:\.post(\d+))?(?:\+.*)?", version)
    if not match:
        return "not a regular release"
    pytorch, post = (int(match[1]), int(match[2]), int(match[3])), int(match[4] or 0)
    if pytorch >= (2, 7, 0) or post >= FIRST_POST_OF_7_2.get(pytorch, post + 1):
        return "release 7.2 or later"
    return "release 7.0 or 7.1" if post >= FIRST_POST_OF_7_0.get(pytorch, post + 1) else BEFORE_7_0


def _why_no_tensors(release: str) -> str | None:
    if release == BEFORE_7_0:
        return "this release does not report them; upgrade torch_npu"
    if os.environ.get("PYTORCH_NO_NPU_MEMORY_CACHING", "") not in ("", "0"):
        return "PYTORCH_NO_NPU_MEMORY_CACHING is set; unset it"
    if machine.other_mstx_tool():
        return "another tool gets them"
    return None if machine.has_mstx_library() else "the mstx library is missing"


def _tensors_row(label: str, subject: str, job: TracedJob, success: str) -> Row:
    found = job.compare()
    if found.faults:
        return _mismatch(label, subject, found)
    if job.notices():
        return Row(WARN, label, f"{subject}. {success}, but: {job.notices()[0]}")
    return Row(OK, label, f"{subject}. {success}.")


def torch_npu_row(job: TracedJob) -> Row:
    failure = job.failure("torch_npu")
    if failure:
        return failure
    release = torch_npu_release(job.result["version"])
    subject, reason = f"{job.result['version']} ({release})", _why_no_tensors(release)
    if reason and not job.compare().allocations:
        text = f"Its segments would be traced but not its tensors: {reason}."
        return Row(WARN, "torch_npu", f"{subject}. {text}")
    return _tensors_row("torch_npu", subject, job, "The test tensors match memory_allocated()")


def torch_row(job: TracedJob) -> Row:
    failure = job.failure("PyTorch")
    return failure or _tensors_row("PyTorch", job.result["version"], job, "CPU tensors were traced")
