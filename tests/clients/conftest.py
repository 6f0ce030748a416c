"""The tests in tests/blackbox/routed/clients start the caches and the proxy, and run these."""

import os

import pytest


@pytest.fixture
def address():
    """The proxy's, as HOST:PORT."""
    return os.environ["PROXY_ADDRESS"]


@pytest.fixture
def url(address):
    return f"redis://{address}"


@pytest.fixture
def items(request):
    """Enough keys to reach every cache, and which no other test uses."""
    return {f"{request.node.name}:{n}": f"value\r\n{n}".encode() for n in range(40)}
