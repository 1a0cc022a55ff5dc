"""A leak's finding names what keeps the memory, and the line that stores it there."""

import pytest
from leaking import assert_holders, job, leaks
from npu import run_on_npu
from pythons import PYTHONS, line_of, python_of, torch_python, write_script


def test_two_variables_that_keep_the_outputs_of_one_line_are_two_leaks(memscope, tmp_path):
    script = job(
        tmp_path,
        """
        import torch

        def embed(rows):
            return torch.nn.functional.relu(torch.ones(rows, 1024))

        def index():
            documents.append(embed(96))  # documents

        def search():
            queries.append(embed(32))  # queries

        documents, queries = [], []
        leak_until_answered(2, index, search)
        """,
    )
    run = memscope("--", torch_python(), script)
    expected = {
        "documents[*]": ("384 KiB a step", "# documents"),
        "queries[*]": ("128 KiB a step", "# queries"),
    }
    assert_holders(run, script, expected)


def test_of_two_storing_lines_the_one_that_takes_the_result_is_named(memscope, tmp_path):
    script = job(
        tmp_path,
        """
        def work():
            when = time.time()
            log.append(when)
            output = block()
            log.append(output)  # stores
            log.append(None)

        log = []
        leak_until_answered(1, work)
        """,
    )
    run = memscope("--", python_of("python3.11"), script)
    assert_holders(run, script, {"log[*]": ("`log`", "# stores")})


def test_a_call_that_passes_the_memory_to_a_librarys_object_stores_it(memscope, tmp_path):
    script = job(
        tmp_path,
        """
        import logging, logging.handlers

        log = logging.getLogger("job"); log.setLevel(logging.DEBUG)
        log.addHandler(logging.handlers.MemoryHandler(10))

        def work():
            log.debug("next clip")
            clip = block()
            log.debug("it starts with %.20r", clip)  # stores
            log.debug("done"); len(clip)

        leak_until_answered(1, work)
        """,
    )
    run = memscope("--", python_of("python3.11"), script)
    (leak,) = leaks(run).values()
    assert leak["details"]["stored_at"] == line_of(script, "# stores")[:-1], run.stderr


def test_a_librarys_object_that_made_the_memory_is_not_blamed_for_a_later_call(memscope, tmp_path):
    script = job(
        tmp_path,
        """
        import logging, logging.handlers

        class Record(logging.LogRecord):
            def __init__(self, *arguments):
                super().__init__(*arguments)
                self.args = (block(),)

        log = logging.Logger("job")
        log.addHandler(logging.handlers.MemoryHandler(10))
        logging.setLogRecordFactory(Record)

        def work():
            nothing = log.info("next")
            log.isEnabledFor(nothing or 0)

        leak_until_answered(1, work)
        """,
    )
    (leak,) = leaks(memscope("--", python_of("python3.11"), script)).values()
    assert "stored_at" not in leak["details"]


def test_the_storing_line_is_found_when_it_does_not_call_the_variable(memscope, tmp_path):
    script = job(
        tmp_path,
        """
        import bisect, heapq

        class Miner:
            def __init__(self):
                self.hardest, self.groups, self.rows = [], {0: []}, {0: []}

            def push(self):
                heapq.heappush(self.hardest, (time.time(), bytes(200_000)))  # heap

            def group(self):
                group = self.groups[0]
                group.append(bytes(200_001))  # alias
                group = []
                group.append(0)

            def row(self):
                self.rows.get(0).append(bytes(200_002))  # call

            def count(self):
                group = self.groups[0].count(None)
                group += 1

        def insert():
            bisect.insort(ranked, (time.time(), bytes(200_003)))  # sorted

        def evaluate(
            limit=max(1, 2),
            results=None,
        ):
            results.append(bytes(200_004))  # parameter

        def unrelated():
            results = []
            results.append(0)

        def main():
            results = []
            work = miner.push, miner.group, miner.row, insert
            for turn in range(400):
                evaluate(1, results)
                for function in work:
                    function()
                memscope.step()
                time.sleep(0.01)
                found = memscope.report().get("findings", []) if turn % 25 == 24 else []
                if sum("holder" in finding["details"] for finding in found) >= 5:
                    return

        miner, ranked = Miner(), []
        main()
        """,
    )
    run = memscope("--", python_of("python3.11"), script)
    markers = "# heap", "# alias", "# call", "# sorted", "# parameter"
    stored = {finding["details"].get("stored_at") for finding in leaks(run).values()}
    assert stored == {line_of(script, marker)[:-1] for marker in markers}, run.stderr


@pytest.mark.parametrize("version", PYTHONS)
def test_a_buffer_belongs_to_the_object_that_owns_it(memscope, tmp_path, version):
    script = job(
        tmp_path,
        """
        import array, io

        def keep_bytes_io():
            files.append(io.BytesIO(bytes(200_003)))  # BytesIO

        def keep_string_io():
            logs.append(io.StringIO())  # StringIO
            logs[-1].write(str(len(logs)).zfill(200_004))

        def keep_bytearray():
            buffers.append(bytearray(200_001))  # bytearray

        def keep_array():
            arrays.append(array.array("b", [0]) * 200_002)  # array.array

        buffers, arrays, files, logs = [], [], [], []
        leak_until_answered(4, keep_bytearray, keep_array, keep_bytes_io, keep_string_io)
        """,
    )
    run = memscope("--", python_of(version), script)
    expected = {
        "buffers[*]": ("`buffers`", "# bytearray"),
        "arrays[*]": ("`arrays`", "# array.array"),
        "files[*]": ("`files`", "# BytesIO"),
        "logs[*]": ("`logs`", "# StringIO"),
    }
    assert_holders(run, script, expected)


@pytest.mark.parametrize("version", PYTHONS)
def test_each_kind_of_variable_is_named(memscope, tmp_path, version):
    script = job(
        tmp_path,
        """
        import functools, itertools, queue

        class Store:
            def __init__(self):
                self.name = "store"
                self.history = []

            def keep(self):
                self.history.append(bytes(200_001))  # attribute

        class Slotted:
            __slots__ = ("rows",)

        def make_closure():
            seen = []
            def remember():
                seen.append(bytes(200_002))  # closure
            return remember

        def with_default(memo=[]):
            memo.append(bytes(200_003))  # default

        @functools.lru_cache(None)
        def cached(number):  # cache
            return bytes(200_004)

        def send():
            backlog.put(bytes(200_005))  # queue

        def add_row():
            slotted.rows += [bytes(200_006)]  # slot

        def add_session():
            sessions[f"user{next(numbers)}"] = {"state": bytes(200_007)}  # global

        def main():
            outputs = []
            def work():
                outputs.append(bytes(200_008))  # local
            leak_until_answered(8, work, store.keep, remember, with_default, send, add_row,
                                add_session, lambda: cached(next(numbers)))

        numbers = itertools.count()
        store, slotted, backlog, sessions = Store(), Slotted(), queue.Queue(), {}
        slotted.rows = []
        remember = make_closure()
        main()
        """,
    )
    run = memscope("--", python_of(version), script)
    expected = {
        "store.history[*]": ("the list `self.history` of Store", "# attribute"),
        "remember.seen[*]": ("the list `seen` in the closure of remember", "# closure"),
        "with_default.memo[*]": ("`memo`, a default argument of with_default", "# default"),
        "cached[*][*]": ("the lru_cache of `cached`", "# cache"),
        "backlog.queue[*]": ("the deque `backlog.queue`", "# queue"),
        "slotted.rows[*]": ("the list `self.rows` of Slotted", "# slot"),
        "sessions[*]": ("the dict `sessions`", "# global"),
        "main().outputs[*]": ("the list `outputs` in main", "# local"),
    }
    assert_holders(run, script, expected)
    assert_holders(memscope("replay", run.folder), script, expected)


@pytest.mark.parametrize("version", PYTHONS)
def test_tracebacks_cycles_coroutines_and_native_code(memscope, tmp_path, version):
    script = job(
        tmp_path,
        """
        import ctypes, gc

        def fail():
            batch = bytes(200_001)
            raise ValueError

        def catch():
            try:
                fail()
            except ValueError as error:
                errors.append(error)  # traceback

        class Node:
            pass

        def make_cycle():
            node = Node()
            node.me, node.data = node, bytes(200_002)

        def gather():
            parts = []
            while True:
                parts.append(bytes(200_003))  # generator
                yield

        def forget_buffer():
            malloc(200_004)

        gc.disable()
        errors, gatherer, malloc = [], gather(), ctypes.CDLL(None).malloc
        leak_until_answered(4, catch, make_cycle, lambda: next(gatherer), forget_buffer)
        """,
    )
    run = memscope("--", python_of(version), script)
    expected = {
        "errors[*]": ("through an exception's traceback", "# traceback"),
        "<Node>": ("reference cycles that wait for the garbage collector", None),
        "gatherer.gather().parts[*]": ("the list `parts` in gather", "# generator"),
        "<native>": ("kept by native code", None),
    }
    assert_holders(run, script, expected)


@pytest.mark.parametrize("version", PYTHONS)
def test_an_exception_that_is_being_handled_holds_its_frames(memscope, tmp_path, version):
    script = job(
        tmp_path,
        """
        import weakref

        class Rows(list):
            pass

        def fail():
            global find_rows
            rows = Rows()
            find_rows = weakref.ref(rows)
            raise KeyError

        try:
            fail()
        except KeyError:
            leak_until_answered(1, lambda: find_rows().append(block()))
        """,
    )
    run = memscope("--", python_of(version), script)
    expected = {"<KeyError>[*].fail().rows[*]": ("Leave the `except` block", None)}
    assert_holders(run, script, expected)


def test_graphs_and_views_of_tensors_and_arrays(memscope, tmp_path):
    script = job(
        tmp_path,
        """
        import numpy, torch

        class Square(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                context.save_for_backward(x)
                return x.sum()

        class Surrogate:
            def __init__(self):
                self.history = []

            def measure(self):
                self.history.append((weight * torch.ones(50_000)).sum())  # graphs

        def accumulate():
            global total
            total += (weight * torch.ones(50_001)).sum()  # sum

        def apply_function():
            results.append(Square.apply(weight + torch.ones(50_002)))  # function

        def slice_tensor():
            tokens.append(torch.ones(100, 500)[0])  # tensor view

        def slice_array():
            rows.append(numpy.ones((100, 500))[0])  # array view

        weight = torch.ones(1, requires_grad=True)
        model, total, results, tokens, rows = Surrogate(), 0, [], [], []
        leak_until_answered(5, model.measure, accumulate, apply_function, slice_tensor, slice_array)
        """,
    )
    run = memscope("--", torch_python(), script)
    advice = "through the autograd graph of its items. Store `.detach()` or `.item()`."
    expected = {
        "model.history[*]": (advice, "# graphs"),
        "total": ("through its autograd graph", "# sum"),
        "results[*]": (advice, "# function"),
        "tokens[*]": ("through small views", "# tensor view"),
        "rows[*]": ("through small views", "# array view"),
    }
    assert_holders(run, script, expected)


def test_graphs_that_keep_their_tensors_through_hooks(memscope, tmp_path):
    script = job(
        tmp_path,
        """
        import torch
        from torch.utils.checkpoint import checkpoint

        def checkpointed():
            inputs = torch.ones(50_000)
            losses.append(checkpoint(weight.mul, inputs, use_reentrant=False).sum())  # checkpoint

        def offloaded():
            global total
            with torch.autograd.graph.save_on_cpu():
                total += (weight * torch.ones(50_001)).sum()  # offload

        weight, losses, total = torch.ones(1, requires_grad=True), [], 0
        leak_until_answered(2, checkpointed, offloaded)
        """,
    )
    run = memscope("--", torch_python(), script)
    expected = {
        "losses[*]": ("through the autograd graph of its items", "# checkpoint"),
        "total": ("through its autograd graph", "# offload"),
    }
    assert_holders(run, script, expected)


def test_a_replay_of_some_steps_keeps_the_holder(memscope, tmp_path):
    script = job(
        tmp_path,
        """
        def keep():
            kept.append(block())  # here

        kept = []
        leak_until_answered(1, keep)
        for _ in range(20):
            keep()
            memscope.step()
        print(len(kept))
        """,
    )
    run = memscope("--", python_of("python3.11"), script)
    last = int(run.stdout)
    replayed = memscope("replay", "--steps", f"{last - 15}-{last}", run.folder)
    assert_holders(replayed, script, {"kept[*]": ("kept by the list `kept`", "# here")})


def test_a_line_is_not_guessed(memscope, tmp_path):
    script = job(
        tmp_path,
        """
        def first(data):
            kept.append(data)

        def second(data):
            kept.append(data)

        kept = []
        leak_until_answered(1, lambda: second(block()))
        """,
    )
    run = memscope("--", python_of("python3.11"), script)
    assert_holders(run, script, {"kept[*]": ("the list `kept`.", None)})


def test_a_failed_request_names_the_traceback_that_holds_memory(memscope, tmp_path):
    script = write_script(
        tmp_path,
        """
        import torch, torch_npu

        def forward(count):
            activations = []
            for _ in range(count):
                activations.append(torch.empty(50 << 20, dtype=torch.uint8, device="npu"))  # here

        try:
            forward(100)
        except RuntimeError:
            forward(4)
        """,
    )
    run = run_on_npu(memscope, script, env={"ASCEND_SIM_CAPACITY": "512M"}, status=1)
    first, *_, last = run.findings("oom")
    assert first["details"]["holder"] == "forward().activations[*]"
    assert "traceback" not in first["details"].get("holder_via", "")
    assert last["details"]["stored_at"] == line_of(script, "# here")[:-1]
    assert "the list `activations` in forward" in last["message"]
    assert "through an exception's traceback" in last["message"]


def test_the_fix_names_the_line_that_stores(memscope, tmp_path):
    script = job(
        tmp_path,
        """
        def keep():
            block = bytes(200_001)
            blocks.append(block)  # stores

        blocks = []
        leak_until_answered(1, keep)
        """,
    )
    (leak,) = memscope("--", python_of(PYTHONS[0]), script).findings("leak")
    assert f"stored at {line_of(script, '# stores')[:-1]}," in leak["remedy"]


def test_a_leak_names_a_tensor_or_an_array(memscope, tmp_path):
    script = job(
        tmp_path,
        """
        import numpy, torch

        def keep_tensor():
            tensors.append(torch.cat([half, half]))

        def keep_array():
            arrays.append(numpy.ones((300, 500), numpy.int16))

        def keep_view():
            views.append(torch.ones(100, 500)[0])

        tensors, arrays, views, half = [], [], [], torch.ones(100, 600, dtype=torch.bfloat16)
        leak_until_answered(3, keep_tensor, keep_array, keep_view)
        """,
    )
    run = memscope("--", torch_python(), script)
    for found in leaks(run), leaks(memscope("replay", run.folder)):
        told = {
            holder: [finding["details"].get(key) for key in ("shape", "dtype")]
            for holder, finding in found.items()
        }
        assert told == {
            "tensors[*]": ["[200, 600]", "torch.bfloat16"],
            "arrays[*]": ["[300, 500]", "int16"],
            "views[*]": [None, None],
        }
        assert "bfloat16 [200, 600] from aten.cat, kept by" in found["tensors[*]"]["message"]
