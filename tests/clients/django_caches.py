"""Django's cache API and sessions. DJANGO_BACKEND is the BACKEND of its CACHES setting."""

import os

import pytest
import redis
from django.conf import settings
from django.contrib.sessions.backends.cache import SessionStore
from django.core.cache import cache

BACKEND = os.environ["DJANGO_BACKEND"]


@pytest.fixture(autouse=True)
def configure(address, url):
    if not settings.configured:
        location = url if "redis" in BACKEND else address
        caches = {"default": {"BACKEND": BACKEND, "LOCATION": location}}
        settings.configure(CACHES=caches, SECRET_KEY="test")


class TestSingleWrites:
    def test_values(self, items):
        for key, value in items.items():
            assert cache.get_or_set(key, {"value": value}) == {"value": value}
            assert not cache.add(key, "other")
            assert cache.touch(key, 60)
        assert cache.get_many([*items, "absent"]) == {
            k: {"value": v} for k, v in items.items()
        }
        cache.delete_many(list(items))
        assert cache.get_many(list(items)) == {}

    def test_counters_and_versions(self):
        cache.set("counter", 1)
        assert (cache.incr("counter", 5), cache.decr("counter")) == (6, 5)
        assert cache.incr_version("counter") == 2
        assert (cache.get("counter"), cache.get("counter", version=2)) == (None, 5)

    def test_sessions(self):
        session = SessionStore()
        session["user"] = 42
        session.save()
        # Django does this at the end of each request.
        cache.close()
        assert SessionStore(session.session_key)["user"] == 42


class TestBulkWrites:
    def test_set_many_and_clear(self, items):
        assert not cache.set_many(items, timeout=60)
        assert cache.get_many(list(items)) == items
        cache.clear()
        assert cache.get_many(list(items)) == {}


class TestRefusal:
    def test_the_error_names_the_option(self, items):
        with pytest.raises(redis.ResponseError, match="split_transactions = true"):
            cache.set_many(items)
        assert cache.get_many(list(items)) == {}


class TestDjangoRedisExtras:
    def test_patterns(self, items):
        cache.set_many(items, timeout=60)
        assert all(0 < cache.ttl(key) <= 60 for key in items)
        assert set(cache.keys("test_patterns:*")) == set(items)
        assert set(cache.iter_keys("test_patterns:*")) == set(items)
        assert cache.delete_pattern("test_patterns:*") == len(items)
        assert cache.get_many(list(items)) == {}

    def test_a_lock(self):
        with cache.lock("lock"):
            assert not cache.lock("lock").acquire(blocking=False)
        assert not cache.has_key("lock")
