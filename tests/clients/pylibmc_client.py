"""pylibmc, which is libmemcached: with its default settings, and with the binary protocol."""

import pylibmc
import pytest


@pytest.fixture(params=["text", "binary"])
def cache(address, request):
    return pylibmc.Client([address], binary=request.param == "binary")


def test_many_keys(cache, items):
    keys = list(items)
    assert cache.set_multi(items) == []
    assert cache.get_multi([*keys, "absent"]) == items
    assert cache.delete_multi(keys[1:])
    assert cache.add_multi(items) == keys[:1]


def test_values_keep_their_types(cache):
    for value in ["é", 7, True, {"a": [1.5]}, bytes(500_000)]:
        assert cache.set("typed", value)
        assert cache.get("typed") == value


def test_counters(cache):
    assert cache.set("counter", 1)
    assert (cache.incr("counter", 5), cache.decr("counter")) == (6, 5)
    assert cache.touch("counter", 60)
    with pytest.raises(pylibmc.NotFound):
        cache.incr("absent")


def test_the_whole_pool(cache, items):
    cache.set_multi(items)
    [(_, stats)] = cache.get_stats()
    assert int(stats["curr_items"]) >= len(items)
    assert cache.flush_all()
    assert cache.get_multi(list(items)) == {}
