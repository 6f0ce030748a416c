"""meta-memcache, which speaks only the meta protocol, with its default settings."""

import pytest
from meta_memcache import (
    CacheClient,
    Key,
    LeasePolicy,
    ServerAddress,
    connection_pool_factory_builder,
)


@pytest.fixture
def cache(address):
    host, port = address.split(":")
    servers = [ServerAddress(host, int(port))]
    return CacheClient.cache_client_from_servers(
        servers, connection_pool_factory_builder()
    )


@pytest.mark.parametrize("no_reply", [False, True])
def test_many_keys(cache, items, no_reply):
    for key, value in items.items():
        assert cache.set(key, value, ttl=60, no_reply=no_reply)
    expected = {Key(key): value for key, value in items.items()} | {Key("absent"): None}
    assert cache.multi_get([*items, "absent"]) == expected
    assert all(cache.delete(key, no_reply=no_reply) for key in items)
    assert set(cache.multi_get(items).values()) == {None}


def test_keys_that_are_sent_in_base64(cache):
    keys = [f"clé {n}" for n in range(20)] + ["long" * 100]
    assert all(cache.set(key, [key], ttl=60) for key in keys)
    assert [cache.get(key) for key in keys] == [[key] for key in keys]


def test_a_lease_and_its_token(cache, items):
    for key, value in items.items():
        missing, token = cache.get_or_lease_cas(key, LeasePolicy())
        assert missing is None
        assert cache.set(key, value, ttl=60, cas_token=token)
        assert not cache.set(key, "late", ttl=60, cas_token=token)
        assert cache.get_or_lease(key, LeasePolicy()) == value


def test_counters(cache):
    assert cache.delta_and_get("counter", 1) is None
    assert (
        cache.delta_initialize_and_get("counter", 1, initial_value=10, initial_ttl=60)
        == 10
    )
    assert cache.delta_and_get("counter", -3) == 7
