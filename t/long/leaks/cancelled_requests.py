"""A cancelled request skips its clean-up, beside a line that makes many short-lived objects."""

import asyncio

from parts import FIXED

states = {}


async def serve(number):
    states[number] = [{"id": number + i, "text": f"t{i}"} for i in range(40)]  # here
    try:
        await asyncio.sleep(0.002)
        del states[number]
    finally:
        if FIXED:
            states.pop(number, None)


def render_metrics():
    return len([{"bucket": i, "label": f"le={i}"} for i in range(8000)])


async def main():
    for wave in range(400):
        tasks = [asyncio.create_task(serve(wave * 60 + i)) for i in range(60)]
        await asyncio.sleep(0)
        for task in tasks[::4]:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.sleep(0.005)
        render_metrics()


asyncio.run(main())
