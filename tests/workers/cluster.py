"""A real Dask cluster on the loopback interface. It prints its address, and ends with its input."""

import asyncio
import sys
from contextlib import AsyncExitStack

from distributed import Nanny, Scheduler

# Dask always serves some HTTP, and would do so on every interface.
LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


async def serve(workers):
    async with AsyncExitStack() as stack:
        scheduler = await stack.enter_async_context(Scheduler(port=0, **LOOPBACK))
        nannies = [Nanny(scheduler.address, nthreads=1, **LOOPBACK) for _ in range(workers)]
        await asyncio.gather(*map(stack.enter_async_context, nannies))
        print(scheduler.address, flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
