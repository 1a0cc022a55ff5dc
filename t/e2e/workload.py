"""Programs for the analyzers' tests, written as what they allocate and free."""

from contextlib import contextmanager

from scripted import Script

KIB = 1 << 10
MIB = 1 << 20
MILLISECOND = 1_000_000


class Workload(Script):
    """A script that picks its own addresses, and names a site by its function alone."""

    def __init__(self, pool="PTA", **defaults):
        super().__init__(**defaults)
        self.pool_name = pool
        self.next_address = 1 << 44
        self.pools = {}
        self.step_count = 0

    def new(self, size, site=None, at=None, pool=None, **fields):
        if at is None:
            at = self.next_address
            self.next_address += -(-size // 512) * 512 + 512
        stack = [f"{site} train.py:7", "main train.py:1"] if site else []
        self.pools[at] = pool or self.pool_name
        self.alloc(at, size, **{"pool": self.pools[at], "stack": stack, **fields})
        return at

    def drop(self, *addresses, **fields):
        for address in addresses:
            self.free(address, **{"pool": self.pools[address], **fields})

    @contextmanager
    def step(self):
        self.step_count += 1
        self.step_begin(id=self.step_count)
        yield self.step_count
        self.step_end(id=self.step_count)

    def steps(self, count):
        for _ in range(count):
            with self.step() as number:
                yield number

    @contextmanager
    def op(self, name="aten.mm", **fields):
        self.op_begin(name=name, category="ATEN", **fields)
        yield
        self.op_end(name=name, category="ATEN", **fields)

    def touch(self, *addresses, **fields):
        for address in addresses:
            self.access(address, 1, name="aten.mm", category="ATEN", flags=["write"], **fields)

    def use(self, *addresses):
        with self.op():
            self.touch(*addresses)

    @contextmanager
    def scope(self, category, name, **fields):
        self.scope_begin(category=category, name=name, **fields)
        yield
        self.scope_end(**fields)


def function_of(finding):
    return finding["stack"][0].split(" (")[0] if finding.get("stack") else None


def by_function(findings):
    result = {function_of(finding): finding for finding in findings}
    assert len(result) == len(findings), findings
    return result


def rates(run, unit="bytes_per_step", kind="leak"):
    return {name: f["details"][unit] for name, f in by_function(run.findings(kind)).items()}
