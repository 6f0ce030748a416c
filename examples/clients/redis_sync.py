"""redis-py through hrw-proxy.

Usage: redis_sync.py HOST PORT KEY, then type names to look up.
"""

import socket
import sys

import redis
from redis.backoff import ExponentialBackoff
from redis.retry import Retry


def connect(host: str, port: int, key: bytes) -> redis.Redis:
    """A client whose every connection leads to the backend for `key`."""

    class Routed(redis.Connection):
        def _connect(self) -> socket.socket:
            sock: socket.socket = super()._connect()  # type: ignore[no-untyped-call]
            sock.sendall(len(key).to_bytes(2, "big") + key)
            return sock

    retry = Retry(ExponentialBackoff(), retries=3)
    pool = redis.ConnectionPool(Routed, host=host, port=port, retry=retry)
    return redis.Redis.from_pool(pool)


if __name__ == "__main__":
    with connect(sys.argv[1], int(sys.argv[2]), sys.argv[3].encode()) as cache:
        for line in sys.stdin:
            print(cache.get(line.strip()), flush=True)
