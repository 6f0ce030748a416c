"""redis-py before caches whose password is "secret", and where "reader" may only read."""

import pytest
import redis


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_password_and_a_database_in_the_url(address, items, protocol):
    def connect(login, database):
        return redis.from_url(
            f"redis://{login}@{address}/{database}?protocol={protocol}"
        )

    assert connect(":secret", 3).mset(items)
    assert connect(":secret", 0).exists(*items) == 0
    reader = connect("reader:books", 3)
    assert reader.mget(list(items)) == list(items.values())
    with pytest.raises(redis.exceptions.NoPermissionError):
        reader.delete(*items)


@pytest.mark.parametrize("login", ["", ":wrong@", "reader:secret@"])
def test_a_wrong_login(address, login):
    with pytest.raises(redis.AuthenticationError):
        redis.from_url(f"redis://{login}{address}").get("key")
