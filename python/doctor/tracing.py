# SPDX-License-Identifier: Apache-2.0
"""Runs a sample job under memscope, and compares the recording with what the job did."""

from __future__ import annotations

import contextlib
import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from rows import FAIL, WARN, Row

JOB = Path(__file__).with_name("sample_job.py")
TIMEOUT_SECONDS = 300
ACL_PADDING = 32  # aclrtMalloc asks the driver for this much more
SIGNS = {"MALLOC": 1, "FREE": -1}
MAX_QUOTED = 300  # characters of a log


def _run(command: list[str], folder: Path, log: str) -> str:
    """Says how the command failed, or returns an empty text."""
    with open(folder / log, "wb") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        status = process.wait(TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return f"it did not end in {TIMEOUT_SECONDS} seconds"
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if not status:
        return ""
    lines = (folder / log).read_text(errors="replace").strip().splitlines()
    return f"{lines[-1][:MAX_QUOTED]} (status {status})" if lines else f"status {status}"


class TracedJob:
    """`result` is what the job wrote. A job that failed is run again without memscope."""

    def __init__(self, memscope: str, work: Path, kind: str, *options: str) -> None:
        self.folder = folder = work / kind
        folder.mkdir()
        shutil.copyfile(JOB, folder / JOB.name)
        job = [sys.executable, JOB.name, kind]
        tracer = [memscope, "--quiet", "--format=csv", "--output=.", *options, "--"]
        self.error = _run([*tracer, *job, "traced.json"], folder, "traced.log")
        self.error_alone = self.error and _run([*job, "untraced.json"], folder, "untraced.log")
        self.result = self._read_json("traced.json")
        self.summary = self._read_json("latest/summary.json")
        self.events = [] if self.error else self._read_events()

    def _read_json(self, name: str) -> dict[str, Any]:
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads((self.folder / name).read_text(encoding="utf-8")))
        return {}

    def _read_events(self) -> list[dict[str, str]]:
        events = []
        csv.field_size_limit(sys.maxsize)
        for path in self.folder.glob("latest/memscope_dump_*.csv"):
            with open(path, newline="", encoding="utf-8", errors="replace") as dump:
                for row in csv.DictReader(dump):
                    if row["Process Id"] == str(self.result["pid"]):
                        events.append({**row, **dict(re.findall(r"(\w+):([^,}]*)", row["Attr"]))})
        return sorted(events, key=lambda event: int(event["ID"]))

    def failure(self, label: str) -> Row | None:
        if self.error_alone:
            text = (
                f"Not checked. The test job fails here, also without memscope: {self.error_alone}"
            )
            return Row(WARN, label, text)
        if self.error:
            return Row(FAIL, label, f"The test job fails only under memscope: {self.error}")
        return None

    def notices(self) -> list[str]:
        """Vendor libraries are stripped, so missing symbols are expected."""
        notices = self.summary.get("notices", [])
        return [notice["message"] for notice in notices if notice["topic"] != "symbols"]

    def live_bytes_by_step(self, pool: str) -> list[int]:
        """What memscope counted in the pool at the end of each step."""
        live, totals = 0, []
        for event in self.events:
            if event["Event Type"] == "STEP":
                totals.append(live)
            elif event["Event Type"] == pool and event["Event"] in SIGNS:
                live += SIGNS[event["Event"]] * int(event["size"])
        return totals

    def compare(self) -> Comparison:
        return Comparison(self.result["blocks"], self.events)


class Comparison:
    """Finds each block of the job, and then its free, among the recorded events."""

    def __init__(self, blocks: list[dict[str, Any]], events: list[dict[str, str]]) -> None:
        self.allocations: list[dict[str, str]] = []
        self.faults: list[str] = []
        self.has_lines = True
        # An address may be used again, so each event is taken once, in order.
        by_address: dict[tuple[str, int], list[dict[str, str]]] = {}
        for event in events:
            if event["Event"] in SIGNS:
                key = event["Event Type"], int(event["addr"], 16)
                by_address.setdefault(key, []).append(event)
        for block in blocks:
            self._find(block, by_address.get((block["pool"], block["address"]), []))

    def _find(self, block: dict[str, Any], events: list[dict[str, str]]) -> None:
        name = f"{block['pool']} block of {block['size']} bytes"
        sizes = [int(event["size"]) if event["Event"] == "MALLOC" else None for event in events]
        padding = ACL_PADDING if block["pool"] == "HAL" else 0
        places = [
            at for at, size in enumerate(sizes) if size in (block["size"], block["size"] + padding)
        ]
        if not places:
            other = next(filter(None, sizes), None)
            self.faults.append(
                f"a {name} " + (f"was recorded as {other}" if other else "is missing")
            )
            return
        first = places[0]
        self.allocations.append(events[first])
        self.has_lines &= f"{JOB.name}({block['line']})" in events[first]["Call Stack(Python)"]
        if sizes[first + 1 : first + 2] != [None]:
            self.faults.append(f"the free of a {name} is missing")
        del events[: first + 1]
