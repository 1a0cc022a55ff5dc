# SPDX-License-Identifier: Apache-2.0
"""Writes a wheel: the Python package, and an install of the profiler for pip's prefix."""

from __future__ import annotations

import base64
import hashlib
import re
import stat
import zipfile
from collections.abc import Mapping
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]

METADATA = """\
Metadata-Version: 2.1
Name: memscope
Version: {version}
Summary: A memory profiler for AI jobs on Huawei Ascend NPUs
Requires-Python: >=3.8
Classifier: License :: OSI Approved :: Apache Software License
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Description-Content-Type: text/markdown

"""
WHEEL = "Wheel-Version: 1.0\nGenerator: memscope\nRoot-Is-Purelib: {pure}\nTag: {tag}\n"


def _version() -> str:
    return str(re.findall(r"AC_INIT\(.*, \[(.*)\]\)", (SOURCE / "configure.ac").read_text())[0])


def _record(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def _add(wheel: zipfile.ZipFile, name: str, content: bytes) -> None:
    """Every entry has the same date, so equal files give an equal wheel."""
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFREG | (0o755 if content[:4] == b"\x7fELF" else 0o644)) << 16
    wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)


def _installed_files(prefix: Path, data: str) -> dict[str, bytes]:
    files = {}
    for path in filter(Path.is_file, prefix.rglob("*")):
        relative = path.relative_to(prefix)
        name = f"scripts/{path.name}" if relative.parts[0] == "bin" else f"data/{relative}"
        files[f"{data}/{name}"] = path.read_bytes()
    return files


def write(
    folder: Path, platform: str, prefix: Path | None, licences: Mapping[str, bytes] | None = None
) -> Path:
    """Without `prefix`, the wheel holds only the Python package."""
    version, tag = _version(), f"py3-none-{platform}"
    info = f"memscope-{version}.dist-info"
    package = filter(Path.is_file, (SOURCE / "python/memscope").iterdir())
    files = {f"memscope/{path.name}": path.read_bytes() for path in package}
    if prefix:
        files.update(_installed_files(prefix, f"memscope-{version}.data"))
    notices = {
        "memscope": (SOURCE / "COPYING").read_bytes(),
        "uPlot": (SOURCE / "plugins/sinks/html/uplot/LICENSE").read_bytes(),
        **(licences or {}),
    }
    files = dict(sorted(files.items()))
    files.update({f"{info}/licenses/{name}": text for name, text in sorted(notices.items())})
    readme = (SOURCE / "README").read_bytes()
    files[f"{info}/METADATA"] = METADATA.format(version=version).encode() + readme
    files[f"{info}/WHEEL"] = WHEEL.format(pure=str(not prefix).lower(), tag=tag).encode()
    record = "".join(_record(*file) for file in files.items()) + f"{info}/RECORD,,\n"
    files[f"{info}/RECORD"] = record.encode()

    path = folder / f"memscope-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            _add(wheel, name, content)
    return path
