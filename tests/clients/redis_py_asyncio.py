"""redis-py's asyncio client with its default settings."""

import asyncio

import pytest
import redis.asyncio as redis


@pytest.fixture
def run(url):
    async def with_client(test):
        async with redis.from_url(url) as cache:
            await test(cache)

    return lambda test: asyncio.run(with_client(test))


def test_concurrent_commands(run, items):
    async def check(cache):
        assert all(await asyncio.gather(*(cache.set(*item) for item in items.items())))
        assert await cache.mget(list(items)) == list(items.values())
        found = {key.decode() async for key in cache.scan_iter("test_concurrent_*")}
        assert found == set(items)

    run(check)


def test_pipelines(run, items):
    async def check(cache):
        pipeline = cache.pipeline(transaction=False)
        for key, value in items.items():
            pipeline.set(key, value).get(key)
        assert (await pipeline.execute())[1::2] == list(items.values())
        assert await cache.pipeline().incr("{cart}:a").decr("{cart}:b").execute() == [
            1,
            -1,
        ]

    run(check)


def test_a_lock_loses_no_update(run):
    async def add_one(cache):
        async with cache.lock("lock", sleep=0.005):
            await cache.set("locked", int(await cache.get("locked") or 0) + 1)

    async def check(cache):
        await asyncio.gather(*(add_one(cache) for _ in range(10)))
        assert await cache.get("locked") == b"10"

    run(check)


def test_a_registered_script(run, items):
    async def check(cache):
        echo = cache.register_script("return KEYS[1]")
        assert [(await echo([key])).decode() for key in items] == list(items)

    run(check)


def test_watch_sees_another_writer(run):
    async def check(cache):
        async with cache.pipeline() as pipeline:
            await pipeline.watch("watched")
            await cache.set("watched", "theirs")
            pipeline.multi()
            with pytest.raises(redis.WatchError):
                await pipeline.set("watched", "ours").execute()
        assert await cache.get("watched") == b"theirs"

    run(check)


def test_a_blocking_pop(run):
    async def check(cache):
        popped = asyncio.create_task(cache.brpop(["jobs"], 10))
        assert await cache.brpop(["no jobs"], 0.1) is None
        await cache.lpush("jobs", "job")
        assert list(await popped) == [b"jobs", b"job"]

    run(check)
