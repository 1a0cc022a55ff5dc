# SPDX-License-Identifier: Apache-2.0
"""Finds a C++ virtual method that its library does not export.

Its slot differs between releases. The headers that ship with the library give the order of the
slots, and they are trusted only if the table in memory has exactly as many as they declare.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Iterable
from pathlib import Path

_WORD = ctypes.sizeof(ctypes.c_void_p)
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)


class Headers:
    def __init__(self, paths: Iterable[Path]) -> None:
        text = "\n".join(path.read_text(encoding="utf-8", errors="replace") for path in paths)
        self.text = _COMMENT_OR_STRING.sub(" ", text)

    def _definition(self, name: str) -> tuple[str | None, list[str]]:
        """The base of a class, and its declarations without their bodies."""
        pattern = rf"\b(?:class|struct)\s+(?:\w+\s+)?{name}\s*(?::[^{{;,]*?(\w+)\s*)?{{"
        head = re.search(pattern, self.text)
        if not head:
            return None, []
        members, depth = "", 0
        for part in re.split(r"([{}])", self.text[head.end() :]):
            depth += (part == "{") - (part == "}")
            if depth < 0:
                break
            if depth == 0:
                members += ";" if part == "}" else part
        # A brace in a default argument is no body.
        return head[1], re.sub(r"=\s*;", "", members).split(";")

    def fields(self, name: str) -> list[str]:
        """The data members, whose names end in an underscore in PyTorch."""
        found = (re.search(r"[\s*](\w+_)\s*$", member) for member in self._definition(name)[1])
        return [match[1] for match in found if match]

    def virtual_methods(self, name: str) -> list[str]:
        """The method in each slot. A destructor takes two."""
        base, members = self._definition(name)
        slots = self.virtual_methods(base) if base else []
        for member in members:
            method = re.search(r"\bvirtual\b.*?(~?\w+)\s*\(", member, re.DOTALL)
            if not method or re.search(r"\b(override|final)\b", member):
                continue
            if not method[1].startswith("~"):
                slots.append(method[1])
            elif "~" not in slots:
                slots += ["~", "~"]
        return slots


def _word_at(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


def class_name(instance: int) -> bytes:
    """The mangled name of an object's class."""
    type_info = _word_at(_word_at(instance) - _WORD)
    return ctypes.string_at(_word_at(type_info + _WORD)) if type_info else b""


def _functions(table: int) -> list[int]:
    mappings = re.findall(rb"(?m)^(\w+)-(\w+) ..x", Path("/proc/self/maps").read_bytes())
    code = [range(int(start, 16), int(end, 16)) for start, end in mappings]
    functions: list[int] = []
    while True:
        word = _word_at(table + len(functions) * _WORD)
        if not any(word in span for span in code):
            return functions
        functions.append(word)


def find_method(instance: int, slots: list[str], method: str) -> int | None:
    """Its address, or None if the slots that the headers declare do not fit the object."""
    functions = _functions(_word_at(instance))
    return functions[slots.index(method)] if len(functions) == len(slots) else None
