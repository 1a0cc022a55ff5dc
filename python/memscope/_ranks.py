# SPDX-License-Identifier: Apache-2.0
"""Takes the rank of the default process group, which a worker of mp.spawn has nowhere else."""

from __future__ import annotations

import functools
import sys
from typing import Any

from . import _probe

feature = _probe.Feature("following of ranks")


@feature
def _report_rank(group: Any) -> None:
    # A group of one, or one that this process is no member of, says nothing of the job.
    if hasattr(group, "rank") and group.size() > 1:
        _probe.c.ms_probe_rank(group.rank())


@feature
def install() -> None:
    groups: Any = sys.modules.get("torch.distributed.distributed_c10d")
    if groups is None:  # a build without it
        return
    update = groups._update_default_pg

    @functools.wraps(update)
    def update_and_report(group: Any) -> None:
        update(group)
        _report_rank(group)

    groups._update_default_pg = update_and_report
