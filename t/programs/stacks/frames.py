"""Makes marked allocations, and prints the frames that Python itself sees at each."""

import asyncio
import ctypes
import itertools
import json
import os
import sys
import threading

libc = ctypes.CDLL(None)  # releases the GIL around each call
libc.malloc.restype = ctypes.c_void_p
numbers = itertools.count(1)


def report(name):
    number, frame, frames = next(numbers), sys._getframe(1), []
    while frame:
        frames.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
        frame = frame.f_back
    print(json.dumps([name, number, frames]), flush=True)
    return 777000 + number


def mark(name):
    libc.free(ctypes.c_void_p(libc.malloc(report(name))))


class Layer:
    def __init__(self):
        mark("constructor")

    def __call__(self):
        return [
            mark("comprehension")  # on a line of its own
            for _ in range(1)
        ]


def generator():
    yield mark("generator")
    try:
        raise KeyError
    except KeyError:
        yield mark("handler")


async def coroutine():
    await asyncio.sleep(0)
    mark("coroutine")


def compare(_left, _right):
    mark("callback")
    return 0


def sort():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    libc.qsort((ctypes.c_int * 2)(), 2, 4, callback)


def recurse(depth):
    return recurse(depth - 1) if depth else mark("deep")


def main():
    mark("plain")
    for _ in range(30):  # until the interpreter has specialised the calls
        Layer()()
    list(generator())
    asyncio.run(coroutine())
    sort()
    recurse(200)
    thread = threading.Thread(target=mark, args=["thread"])
    thread.start()
    thread.join()
    # Code objects that take one another's address, and differ in only a name or a line.
    for i in range(60):
        exec(compile("\n" * (i % 3) + "mark('reused')", f"made{i // 3}.py", "exec"))
    for name in "größe", "大小", "\U00020000":
        exec(
            compile(f"def {name}(): mark('name')\n{name}()", f"{name}.py", "exec"), dict(globals())
        )
    exec(compile("x = len('')\n" * 20000 + "\n" * 999 + "mark('long')", "long.py", "exec"))
    for forked in False, True:
        if forked and os.fork():
            os.wait()
            return
        mark("fork")
    os._exit(0)


main()
