# SPDX-License-Identifier: Apache-2.0
"""Prepares the torch probe to follow operators. No Python runs for an operator itself."""

from __future__ import annotations

import ctypes
from typing import Any

import torch

from . import _probe

feature = _probe.Feature("following of ATen operators")

# The letters of plugins/sources/torch/schemas.h.
NONE, READ, WRITE, UPDATE = "-", "r", "w", "u"

# What the schemas do not say. These make or reshape a tensor and touch no element.
_NO_ACCESS = frozenset(
    """empty empty_like empty_strided empty_permuted new_empty new_empty_strided _unsafe_view
    unsafe_split unsafe_split_with_sizes resize_ resize_as_ set_ as_strided_ t_ transpose_ squeeze_
    unsqueeze_ detach_ record_stream is_pinned is_same_size is_set_to""".split()
)
# These take only the shape and type of their first argument.
_SHAPED_LIKE = frozenset(
    """zeros_like ones_like full_like rand_like randn_like randint_like new_zeros new_ones
    new_full""".split()
)
# These replace all of their first argument.
_OVERWRITING = frozenset(
    """copy_ fill_ zero_ uniform_ normal_ bernoulli_ random_ exponential_ cauchy_ geometric_
    log_normal_ _foreach_copy_ _foreach_zero_""".split()
)
# In training these update their running statistics.
_NORMALIZING = frozenset(
    """native_batch_norm cudnn_batch_norm miopen_batch_norm batch_norm_update_stats
    batch_norm_gather_stats batch_norm_gather_stats_with_counts""".split()
)

_described: set[str] = set()
_observing = False
_knows_npu = False


def _uses(schema: Any) -> tuple[str, str]:
    """What the operator does with each argument and each result."""
    space, _, name = schema.name.partition("::")
    name = name if space == "aten" else schema.name
    aliases = [argument.alias_info for argument in schema.arguments]
    writes = [bool(alias and alias.is_write) for alias in aliases]
    if name in _NO_ACCESS or (any(aliases) and not any(writes)):
        return NONE * len(aliases), NONE * len(schema.returns)

    # An `out` argument may be resized, so it is better seen among the results.
    outs = [write and a.kwarg_only for write, a in zip(writes, schema.arguments)]
    arguments = [
        (NONE if schema.returns else WRITE) if out else UPDATE if write else READ
        for write, out in zip(writes, outs)
    ]
    if name in _SHAPED_LIKE:
        arguments[0] = NONE
    elif name in _OVERWRITING:
        arguments[0] = WRITE
    elif name in _NORMALIZING:
        arguments = [
            UPDATE if a.name in ("running_mean", "running_var") else use
            for use, a in zip(arguments, schema.arguments)
        ]
    elif space == "c10d" and name.endswith("_"):  # collectives declare nothing
        arguments[0] = UPDATE
    results = [NONE if result.alias_info and not any(outs) else WRITE for result in schema.returns]
    return "".join(arguments), "".join(results)


def _is_composite(operator: str) -> bool:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return (
        operator.startswith("aten::")
        and has_kernel(operator, "CompositeImplicitAutograd")
        and not any(has_kernel(operator, key) for key in ("CPU", "CUDA", "PrivateUse1"))
    )


def _describe_new() -> None:
    for operator in set(torch._C._dispatch_get_all_op_names()) - _described:
        name, _, overload = operator.partition(".")
        try:
            schema = torch._C._dispatch_find_schema_or_throw(name, overload).schema()
        except RuntimeError:  # it has kernels, and is not defined yet
            continue
        texts = (name, overload, *_uses(schema))
        _probe.c.ms_torch_describe(*map(str.encode, texts), _is_composite(operator))
        _described.add(operator)


def _words(address: int, count: int) -> list[int]:
    return list((ctypes.c_uint64 * count).from_address(address))


def _measure_tensor(tensor: torch.Tensor) -> tuple[int, int]:
    """The `header` and `sizes` of plugins/sources/torch/tensors.h, from a known tensor."""
    view = tensor.as_strided((3, 5), (7, 1), 11)
    storage = view.untyped_storage()
    words = _words(view._cdata, 23)
    header = words.index(storage._cdata)
    sizes = next(at for at in range(len(words)) if words[at : at + 3] == [2, 3, 5])
    address, _, _, device = _words(storage._cdata + 8 * header, 4)
    seen = (
        words[sizes + 6 : sizes + 8],
        words[sizes + 11 : sizes + 13],
        words[sizes + 13] & 0xFFFF,
    )
    if (*seen, address, device & 0xFFFF) != ([7, 1], [11, 15], 2, storage.data_ptr(), 0xFF00):
        raise NotImplementedError(f"PyTorch {torch.__version__} lays out tensors in a new way")
    return header, sizes


def _observe() -> None:
    # Memory that PyTorch did not allocate keeps these tensors out of the program's figures.
    a, b = (torch.frombuffer(bytearray(128), dtype=torch.int16) for _ in range(2))
    string_words = 4 if torch._C._GLIBCXX_USE_CXX11_ABI else 1
    layout = (ctypes.c_uint32 * 3)(*_measure_tensor(a), string_words)
    _probe.c.ms_torch_measure(layout, a._cdata, b._cdata)
    try:
        torch.add(a, a, out=b)
    finally:
        understood = _probe.c.ms_torch_observe()
    if not understood:
        raise NotImplementedError(f"PyTorch {torch.__version__} records operators in a new way")


def _wanted() -> bool:
    wants = _probe.c.ms_probe_may_want()
    asked = wants & _probe.WANT_COSTLY_OPS and wants & (_probe.WANT_OPS | _probe.WANT_OP_ACCESS)
    return bool(asked or _probe.c.ms_watch_wanted())


@feature
def follow_if_wanted() -> None:
    global _observing, _knows_npu
    if not _wanted():
        return
    if not _knows_npu and hasattr(torch, "npu"):  # it brings kernels for composite operators
        _knows_npu = True
        _described.clear()
    _describe_new()
    if not _observing:
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            _observe()
        _observing = True


@feature
def describe_late_operators() -> None:
    """An operator that was defined late counts as reading its arguments until this is called."""
    if not _observing:
        follow_if_wanted()  # `memscope control` may have asked for them
        if _observing:
            _probe.c.ms_torch_report_late_observer()
    if _probe.c.ms_torch_has_undescribed():
        _describe_new()
