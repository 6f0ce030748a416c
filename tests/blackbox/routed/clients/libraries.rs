//! Client libraries with `key = "request"`.

use super::*;

const DJANGO_REDIS: &str = "django_redis.cache.RedisCache";
const DJANGOS_OWN_REDIS: &str = "django.core.cache.backends.redis.RedisCache";

/// The client's checks pass, and every cache has served some of its keys.
#[track_caller]
fn expect_to_use(fleet: &Fleet, client: &mut Command) {
    expect_to_pass(client, &fleet.proxy);
    expect_hits_on_every_cache(fleet);
}

/// The classes of django_caches.py that `filter` selects.
fn django(backend: &str, filter: &str) -> Command {
    let mut command = pytest("django_caches.py");
    command.args(["-k", filter]).env("DJANGO_BACKEND", backend);
    command
}

fn redis_with_split_transactions() -> Fleet {
    Fleet::start("redis", Cache::redis, |config| {
        config.pool("split_transactions = true")
    })
}

#[test]
fn redis_py() {
    expect_to_use(&Fleet::redis(), &mut pytest("redis_py.py"));
}

#[test]
fn redis_py_with_asyncio() {
    expect_to_use(&Fleet::redis(), &mut pytest("redis_py_asyncio.py"));
}

#[test]
fn redis_py_with_a_password_and_a_database() {
    let options = "--requirepass secret --user reader on >books ~* +@read +@connection";
    let options: Vec<_> = options.split(' ').collect();
    let fleet = Fleet::start("redis", || Cache::redis_with(&options), |config| config);
    expect_to_pass(&mut pytest("redis_py_login.py"), &fleet.proxy);
    for cache in &fleet.caches {
        let mut client = RedisClient(connect(cache.address));
        client.call("AUTH secret");
        assert_eq!(client.call("DBSIZE").unwrap(), "0");
        client.call("SELECT 3");
        assert_ne!(client.call("DBSIZE").unwrap(), "0");
    }
}

#[test]
fn ioredis() {
    expect_to_use(&Fleet::redis(), &mut node("ioredis.mjs"));
}

#[test]
fn a_new_ioredis_client_gives_its_script_to_a_cache_that_has_restarted() {
    let one_worker = |config| without_probes(config).process("workers = 1");
    let mut fleet = Fleet::start("redis", Cache::redis, one_worker);
    let mut client = node("--test-name-pattern=defineCommand");
    client.arg("ioredis.mjs");
    expect_to_use(&fleet, &mut client);
    fleet.caches.iter_mut().for_each(Cache::restart);
    expect_to_use(&fleet, &mut client);
}

#[test]
fn node_redis() {
    expect_to_use(&Fleet::redis(), &mut node("node_redis.mjs"));
}

#[test]
fn the_redis_crate() {
    expect_to_use(&Fleet::redis(), &mut redis_crate());
}

#[test]
fn pymemcache() {
    expect_to_use(&Fleet::memcached(), &mut pytest("pymemcache_client.py"));
}

#[test]
fn pylibmc() {
    let mut client = pytest("pylibmc_client.py");
    expect_to_use(&Fleet::memcached(), client.args(["-k", "text"]));
}

#[test]
fn meta_memcache() {
    expect_to_use(&Fleet::memcached(), &mut pytest("meta_memcache_client.py"));
}

#[test]
fn django_with_pymemcache() {
    let backend = "django.core.cache.backends.memcached.PyMemcacheCache";
    expect_to_use(&Fleet::memcached(), &mut django(backend, "Single or Bulk"));
}

#[test]
fn django_with_pylibmc() {
    let backend = "django.core.cache.backends.memcached.PyLibMCCache";
    expect_to_use(&Fleet::memcached(), &mut django(backend, "Single or Bulk"));
}

#[test]
fn django_with_its_own_redis_backend() {
    let mut client = django(DJANGOS_OWN_REDIS, "Single or Bulk");
    expect_to_use(&redis_with_split_transactions(), &mut client);
}

#[test]
fn django_redis() {
    let mut client = django(DJANGO_REDIS, "Single or Bulk or Extras");
    expect_to_use(&redis_with_split_transactions(), &mut client);
}

#[test]
fn without_split_transactions_only_djangos_bulk_writes_fail_and_the_error_names_it() {
    for backend in [DJANGOS_OWN_REDIS, DJANGO_REDIS] {
        expect_to_use(&Fleet::redis(), &mut django(backend, "Single or Refusal"));
    }
}
