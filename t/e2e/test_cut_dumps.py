"""A dump of msMemScope that is cut between two rows has lost the blocks that were never freed."""

import pytest
from recorded import HEADER, block, notices, row

MIB = 1 << 20


class Job:
    """Writes rows in msMemScope's order: a block at its free, and all others at exit."""

    def __init__(self):
        self.number = self.used = 0
        self.written, self.live, self.shared = [], {}, []
        self.capturing = True

    def next_number(self):
        self.number += 1
        return self.number

    def system(self, kind):
        self.shared.append(row(self.next_number(), "SYSTEM", kind, device="N/A"))
        self.capturing = kind != "STOP_TRACE"
        if not self.capturing:
            self.written, self.shared = self.written + self.shared, []

    def change(self, event, address, size):
        self.used += size if event == "MALLOC" else -size
        text = block(
            self.next_number(), event, address, size, f",total:{99 * MIB},used:{self.used}"
        )
        return [text] if self.capturing else []

    def keep(self, size):
        address = 0x1000 * (self.number + 1)
        self.live[address] = self.change("MALLOC", address, size)

    def temporary(self):
        self.written += self.change("MALLOC", 16, 512) + self.change("FREE", 16, 512)

    def train(self, steps, leak=0):
        for _ in range(steps):
            self.written.append(row(self.next_number(), "MSTX", "Range_start", '"step start"'))
            self.keep(leak)
            self.temporary()
            self.written.append(row(self.next_number(), "MSTX", "Range_end", '""'))

    def at_exit(self):
        return [text for rows in self.live.values() for text in rows] + self.shared


def whole_run(job):
    job.system("ACL_INIT")
    job.keep(3 * MIB)
    job.temporary()
    job.train(10, MIB)


def only_steps(job):
    job.system("ACL_INIT")
    job.train(10, MIB)


def two_windows(job):
    for leak in (0, MIB):
        job.capturing = False
        job.keep(3 * MIB)
        job.system("START_TRACE")
        job.train(50, leak)
        job.system("STOP_TRACE")


def selected_steps(job):
    for _ in range(5):
        job.capturing = False
        job.keep(3 * MIB)
        job.capturing = True
        job.train(1, MIB)


def replay(memscope, tmp_path, rows, **keywords):
    (tmp_path / "dump.csv").write_text("".join([HEADER, *rows]))
    return memscope("replay", "dump.csv", **keywords)


@pytest.mark.parametrize("program", [whole_run, only_steps, two_windows, selected_steps])
def test_a_whole_dump_is_complete(memscope, tmp_path, program):
    job = Job()
    program(job)
    run = replay(memscope, tmp_path, job.written + job.at_exit())
    assert run.summary["capture"]["complete"]


@pytest.mark.parametrize(
    ("program", "missing"),
    [(whole_run, "3 MiB"), (only_steps, "6 MiB"), (two_windows, "1 MiB")],
)
def test_a_cut_dump_gives_no_all_clear(memscope, tmp_path, program, missing):
    job = Job()
    program(job)
    run = replay(memscope, tmp_path, job.written, status=125)
    assert "dump.csv lacks blocks" in notices(run) and f"{missing} more in PTA" in notices(run)
    assert not run.summary["capture"]["complete"]
    assert "Nothing grows" not in run.stderr


def test_the_cause_is_named_after_any_number_of_other_notices(memscope, tmp_path):
    job = Job()
    whole_run(job)
    others = [row(900 + number, "NOTICE", "other", f"text {number}") for number in range(1100)]
    run = replay(memscope, tmp_path, job.written + others, status=125)
    assert "dump.csv lacks blocks" in run.stderr
