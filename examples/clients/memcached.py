"""pymemcache through hrw-proxy.

Usage: memcached.py HOST PORT KEY, then type names to look up.
"""

import socket
import sys
from types import SimpleNamespace
from typing import Any

from pymemcache.client import Client, RetryingClient  # type: ignore[import-untyped]


def connect(host: str, port: int, key: bytes) -> Client:
    """A client whose every connection leads to the backend for `key`."""

    class Routed(socket.socket):
        def connect(self, address: Any) -> None:
            super().connect(address)
            self.sendall(len(key).to_bytes(2, "big") + key)

    return Client(
        (host, port),
        socket_module=SimpleNamespace(**{**vars(socket), "socket": Routed}),
        # Otherwise a write waits for no reply, and one that is refused looks done.
        default_noreply=False,
        # Otherwise the first request waits for the header to be acknowledged.
        no_delay=True,
    )


if __name__ == "__main__":
    client = connect(sys.argv[1], int(sys.argv[2]), sys.argv[3].encode())
    cache = RetryingClient(client, attempts=3)
    for line in sys.stdin:
        print(cache.get(line.strip()), flush=True)
