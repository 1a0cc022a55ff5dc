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


def range_that_ends_in_a_selected_step(job):
    """Its start has no row, and neither has the end of a selected step."""
    job.used = 3 * MIB
    job.written.append(row(job.next_number(), "MSTX", "Range_start", '"step start"'))
    job.temporary()
    job.written.append(row(job.next_number(), "MSTX", "Range_end", '"Range end from id 1"'))
    job.temporary()


def only_frees(job):
    job.system("START_TRACE")
    job.keep(MIB)
    job.train(100)
    job.written = [text for text in job.written if "MALLOC" not in text]
    job.live = {}


def repeated_free(job):
    """A free that lies in an older block is written with that block, at once and again at exit."""
    job.used = 3 * MIB
    job.written.append(row(job.next_number(), "MSTX", "Range_start", '"step start"'))
    for _ in range(50):
        job.temporary()
    job.written += 2 * job.change("FREE", 0x1000, MIB)
    job.temporary()


def two_workspaces(job):
    """Their sizes are running totals, and both frees name the second."""
    job.system("START_TRACE")
    calls = [("MALLOC", 16, 2, 2), ("MALLOC", 32, 6, 6), ("FREE", 32, 6, 0), ("FREE", 32, 6, -6)]
    for event, address, size, used in 50 * calls:
        more = f",total:6,used:{used}"
        job.written.append(block(job.next_number(), event, address, size, more, "PTA_WORKSPACE"))


def replay(memscope, tmp_path, rows, **keywords):
    (tmp_path / "dump.csv").write_text("".join([HEADER, *rows]))
    return memscope("replay", "dump.csv", **keywords)


@pytest.mark.parametrize(
    "program",
    [
        *(whole_run, only_steps, two_windows, selected_steps, range_that_ends_in_a_selected_step),
        *(only_frees, repeated_free, two_workspaces),
    ],
)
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


def test_the_cut_file_of_a_job_is_the_one_that_is_named(memscope, tmp_path):
    for device, used in enumerate([512, MIB]):
        folder = tmp_path / f"job/device_{device}/dump"
        folder.mkdir(parents=True)
        text = block(device + 1, "MALLOC", 16, 512, f",total:{MIB},used:{used}", device=device)
        (folder / "memscope_dump_1.csv").write_text(HEADER + text)
    run = memscope("replay", "job", status=125)
    assert "device_1/dump/memscope_dump_1.csv lacks blocks" in notices(run)
