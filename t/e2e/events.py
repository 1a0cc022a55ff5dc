"""Reads what the test sink t/plugins/events.c wrote."""

from dataclasses import dataclass

from harness import BUILD

PENDING, RECLAIMED = 1 << 10, 1 << 11


@dataclass
class Event:
    kind: str
    pool: str
    device: str
    name: str
    text: str
    flags: int
    address: int
    size: int
    value: int
    stream: int
    labels: dict


def with_events(folder):
    """Options for the default pipeline with that sink, a recording and a dump."""
    pipeline = folder / "events.yaml"
    pipeline.write_text(f"sinks: [protobuf, csv, {BUILD / 't/plugins/events.so'}]\n")
    return "-c", pipeline


def events(run, *kinds, **fields):
    found = []
    for line in run.file("events.tsv").read_text().splitlines():
        cells = line.split("\t")
        labels = dict(cell.split("=", 1) for cell in cells[10:])
        event = Event(*cells[:5], *map(int, cells[5:10]), labels)
        if event.kind in kinds and all(getattr(event, k) == v for k, v in fields.items()):
            found.append(event)
    return found
