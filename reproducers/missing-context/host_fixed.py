"""A C library's thread hands a result to asyncio. ctypes prints and drops a callback's errors."""

import asyncio
import ctypes
import sys

library = ctypes.CDLL(sys.argv[1])


async def main():
    reply = asyncio.get_running_loop().create_future()

    @ctypes.CFUNCTYPE(None)
    def on_thread():
        reply.get_loop().call_soon_threadsafe(reply.set_result, 42)

    print("waiting for the reply", flush=True)
    library.run_on_thread(on_thread)
    assert await reply == 42


asyncio.run(main())
