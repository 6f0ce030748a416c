"""pymemcache with its default settings, under which writes are sent with noreply."""

import pytest
from pymemcache import Client, MemcacheClientError, MemcacheServerError


@pytest.fixture
def cache(address):
    return Client(address)


def test_many_keys(cache, items):
    keys = list(items)
    assert cache.set_many(items) == []
    assert cache.get_many([*keys, "absent"]) == items
    assert cache.delete_many(keys[1:])
    assert cache.get_many(keys) == {keys[0]: items[keys[0]]}


def test_conditional_writes(cache, items):
    for key, value in items.items():
        assert not cache.replace(key, value, noreply=False)
        assert cache.add(key, value, noreply=False)
        assert not cache.add(key, "other", noreply=False)
    for key, (value, token) in cache.gets_many(list(items)).items():
        assert cache.cas(key, value + b"!", token)
        assert cache.cas(key, "late", token) is False
    assert cache.get_many(list(items)) == {
        key: value + b"!" for key, value in items.items()
    }


def test_counters_and_expiry(cache):
    assert cache.incr("counter", 1) is None
    cache.set("counter", 1)
    cache.append("counter", 0)
    assert (cache.incr("counter", 5), cache.decr("counter", 20)) == (15, 0)
    assert cache.touch("counter", -1, noreply=False)
    assert cache.get("counter") is None


def test_the_servers_errors(cache):
    cache.set("text", "words")
    with pytest.raises(MemcacheClientError, match="non-numeric"):
        cache.incr("text", 1)
    with pytest.raises(MemcacheServerError, match="too large"):
        cache.set("text", bytes(3 << 20), noreply=False)
    assert cache.get("text") is None


def test_the_whole_pool(cache, items):
    assert cache.flush_all()
    before = cache.stats()[b"total_items"]
    cache.set_many(items)
    assert cache.stats()[b"total_items"] == before + len(items)
    assert cache.flush_all()
    assert cache.get_many(list(items)) == {}
    assert cache.version().startswith(b"1.")


def test_many_clients(cache, address):
    cache.set("clients", 0, noreply=False)
    clients = [Client(address) for _ in range(100)]
    assert [client.incr("clients", 1) for client in clients] == list(range(1, 101))
