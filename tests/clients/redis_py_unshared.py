"""What cannot share a link, from a client that has a user, a database and a name."""

import pytest
import redis


@pytest.fixture(params=[2, 3])
def connect(address, request):
    url = f"redis://shop:secret@{address}/3?protocol={request.param}"
    return lambda name: redis.from_url(url, client_name=name)


def identity(client_info):
    return [str(client_info[field]) for field in ("user", "db", "name")]


def test_publish_and_subscribe(connect):
    publisher = connect("publisher")
    with connect("subscriber").pubsub() as subscriber:
        subscriber.subscribe("news")
        assert subscriber.get_message(timeout=10)["type"] == "subscribe"
        assert publisher.publish("news", "hello") == 1
        assert subscriber.get_message(timeout=10)["data"] == b"hello"
        listed = publisher.client_list(_type="pubsub")
        assert [identity(client) for client in listed] == [["shop", "3", "subscriber"]]


def test_monitor(connect):
    writer = connect("writer")
    with connect("monitor").monitor() as monitor:
        assert writer.set("seen", "it")
        seen = next(
            line for line in monitor.listen() if line["command"].startswith("SET")
        )
        assert (seen["db"], seen["command"]) == (3, "SET seen it")


def test_a_script_without_keys(connect):
    cache = connect("script")
    assert cache.set("undeclared", "found")
    assert cache.eval("return redis.call('GET', 'undeclared')", 0) == b"found"


def test_administration(connect):
    cache = connect("operator")
    assert cache.set("before", "kept")
    assert identity(cache.client_info()) == ["shop", "3", "operator"]
    assert cache.config_get("databases") == {"databases": "16"}
    assert cache.get("before") == b"kept"
