"""redis-py with its default settings."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import redis


@pytest.fixture
def cache(url):
    with redis.from_url(url) as client:
        yield client


def test_commands_with_many_keys(cache, items):
    keys = list(items)
    assert cache.mset(items)
    assert cache.mget([*keys, "absent", keys[0]]) == [
        *items.values(),
        None,
        items[keys[0]],
    ]
    assert cache.exists(*keys, keys[0], "absent") == len(keys) + 1
    assert cache.delete(*keys[:30], "absent") == 30
    assert cache.unlink(*keys) == 10


def test_data_types(cache):
    assert cache.hset("hash", mapping={"a": 1, "b": 2}) == 2
    assert cache.hgetall("hash") == {b"a": b"1", b"b": b"2"}
    assert cache.zadd("ranks", {"a": 1.5, "b": 0.5}) == 2
    assert cache.zscore("ranks", "a") == 1.5
    assert cache.sadd("{sets}:a", 1, 2) == cache.sadd("{sets}:b", 2, 3) == 2
    assert cache.sinter("{sets}:a", "{sets}:b") == {b"2"}
    entry = cache.xadd("stream", {"a": 1})
    assert cache.xrange("stream") == [(entry, {b"a": b"1"})]
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        cache.get("hash")


def test_a_large_value(cache):
    value = bytes(range(256)) * 12_000
    assert cache.set("large", value)
    assert cache.get("large") == value


def test_a_pipeline(cache):
    pipeline = cache.pipeline(transaction=False)
    for n in range(1000):
        pipeline.incr(f"piped:{n % 50}")
    assert pipeline.execute() == [n // 50 + 1 for n in range(1000)]


def test_a_transaction(cache):
    pipeline = (
        cache.pipeline()
        .set("{cart}:a", 1)
        .incr("{cart}:b")
        .mget("{cart}:a", "{cart}:b")
    )
    assert pipeline.execute() == [True, 1, [b"1", b"1"]]


def test_locks(cache, items):
    for name in items:
        with cache.lock(name, timeout=60) as lock:
            assert not cache.lock(name).acquire(blocking=False)
            assert lock.extend(60)
            assert cache.ttl(name) > 60
        assert not cache.exists(name)


def test_registered_scripts(cache, items):
    append = cache.register_script("return redis.call('APPEND', KEYS[1], ARGV[1])")
    assert [append([key], ["ab"]) for key in items] == [2] * len(items)
    assert cache.script_flush()
    pipeline = cache.pipeline(transaction=False)
    for key in items:
        append([key], ["c"], client=pipeline)
    assert pipeline.execute() == [3] * len(items)


def test_watch_loses_no_update(cache):
    writers, rounds = 4, 20
    all_have_read = threading.Barrier(writers)

    def write(_):
        attempts = 0

        def add_one(pipeline):
            nonlocal attempts
            value = int(pipeline.get("watched") or 0)
            attempts += 1
            # Only one of the writers can win its first attempt.
            if attempts == 1:
                all_have_read.wait(10)
            pipeline.multi()
            pipeline.set("watched", value + 1)

        for _ in range(rounds):
            cache.transaction(add_one, "watched")
        return attempts - rounds

    with ThreadPoolExecutor(writers) as threads:
        assert sum(threads.map(write, range(writers))) >= writers - 1
    assert int(cache.get("watched")) == writers * rounds


def test_scan_iter(cache, items):
    cache.mset(items)
    assert {key.decode() for key in cache.scan_iter("test_scan_iter:*")} == set(items)
    assert sorted(cache.keys("test_scan_iter:*")) == sorted(
        key.encode() for key in items
    )


def test_a_blocking_pop(cache):
    with ThreadPoolExecutor(1) as thread:
        popped = thread.submit(cache.blpop, ["jobs"], 10)
        assert cache.blpop(["no jobs"], 0.1) is None
        assert not popped.done()
        cache.rpush("jobs", "job")
        assert list(popped.result()) == [b"jobs", b"job"]


def test_many_clients(url):
    with ExitStack() as stack:
        clients = [stack.enter_context(redis.from_url(url)) for _ in range(100)]
        assert [client.incr("clients") for client in clients] == list(range(1, 101))
