"""redis-py's asyncio client through hrw-proxy.

Usage: redis_asyncio.py HOST PORT KEY, then type names to look up.
"""

import asyncio
import sys

import redis.asyncio as redis
from redis.asyncio.retry import Retry
from redis.backoff import ExponentialBackoff


def connect(host: str, port: int, key: bytes) -> redis.Redis:
    """A client whose every connection leads to the backend for `key`."""

    class Routed(redis.Connection):
        async def _connect(self) -> None:
            await super()._connect()  # type: ignore[no-untyped-call]
            assert self._writer is not None
            self._writer.write(len(key).to_bytes(2, "big") + key)

    retry = Retry(ExponentialBackoff(), retries=3)
    pool = redis.ConnectionPool(Routed, host=host, port=port, retry=retry)
    return redis.Redis.from_pool(pool)


async def main() -> None:
    async with connect(sys.argv[1], int(sys.argv[2]), sys.argv[3].encode()) as cache:
        while line := await asyncio.to_thread(sys.stdin.readline):
            print(await cache.get(line.strip()), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
