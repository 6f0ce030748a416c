//! No request runs in the wrong database or as another user.

use super::*;
use crate::rig::*;

/// Two caches that want a password, with a user who may only read.
fn guarded() -> Site {
    let options = "--requirepass secret --user reader on >readers ~* +@read +@connection";
    let cache = || Cache::redis_with(&options.split(' ').collect::<Vec<_>>());
    Site::before(Redis, vec![cache(), cache()], |config| config)
}

/// Runs a command on every cache, as the default user.
fn administer(site: &Site, password: &str, command: &str) {
    for cache in 0..site.caches.len() {
        let login = format!("AUTH default {password}");
        (site.direct(cache)).pipeline(&[(&login, "+OK"), (command, "")]);
    }
}

#[test]
fn select_hello_and_reset_take_effect_at_their_place_and_for_that_client() {
    let site = Site::start(Redis, 2);
    let (mut client, mut other) = (site.client(), site.client());
    client.pipeline(&[
        ("SET k zero", "+OK"),
        ("SELECT 1", "+OK"),
        ("GET k", "$-1"),
        ("SET k one", "+OK"),
        ("SELECT 99", "-ERR DB index is out of range"),
        ("GET k", "$3 one"),
        ("HELLO 3 SETNAME me", "%7"),
        ("GET absent", "_"),
        ("HELLO 4", "-NOPROTO"),
        ("MGET k absent", "*2 $3 one _"),
        ("RESET", "+RESET"),
        ("MGET k absent", "*2 $4 zero $-1"),
        ("CLIENT GETNAME", "$-1"),
        ("SELECT 1", "+OK"),
        ("HELLO 3", "%7"),
    ]);
    assert_eq!(other.call("MGET k absent"), "*2 $4 zero $-1");
    assert_eq!(client.call("MGET k absent"), "*2 $3 one _");
}

#[test]
fn auth_takes_effect_at_its_place_and_for_that_client() {
    let site = guarded();
    let (mut client, mut stranger) = (site.client(), site.client());
    client.pipeline(&[
        ("SET k early", "-NOAUTH"),
        ("AUTH wrong", "-WRONGPASS"),
        ("GET k", "-NOAUTH"),
        ("AUTH secret", "+OK"),
        ("GET k", "$-1"),
        ("SET k v", "+OK"),
        ("AUTH reader wrong", "-WRONGPASS"),
        ("SET k v", "+OK"),
        ("AUTH reader readers", "+OK"),
        ("SET k readers", "-NOPERM"),
        ("HELLO 3 AUTH default wrong", "-WRONGPASS"),
        ("MGET k absent", "*2 $1 v $-1"),
        ("RESET", "+RESET"),
        ("GET k", "-NOAUTH"),
        ("HELLO 3 AUTH default secret", "%7"),
        ("MGET k absent", "*2 $1 v _"),
    ]);
    let commands =
        "GET k,MGET k j l,PING,INFO,SELECT 1,HELLO 3,MULTI,SCAN 0,KEYS *,WATCH k,BLPOP l 0";
    for command in commands.split(',') {
        stranger.pipeline(&[(command, "-NOAUTH")]);
    }
    site.expect_no_ejection();
}

#[test]
fn a_new_link_has_the_user_database_and_version_of_the_old() {
    let site = guarded();
    let (mut writer, mut reader) = (site.client(), site.client());
    writer.pipeline(&[
        ("AUTH secret", "+OK"),
        ("SELECT 2", "+OK"),
        ("SET k two", "+OK"),
    ]);
    reader.pipeline(&[("HELLO 3 AUTH reader readers", "%7"), ("SELECT 2", "+OK")]);
    administer(&site, "secret", "CLIENT KILL TYPE normal");
    site.proxy.wait_for_metric("hrw_links", &[], 0.0);
    reader.pipeline(&[("MGET k absent", "*2 $3 two _"), ("SET k v", "-NOPERM")]);
    writer.pipeline(&[("MGET k absent", "*2 $3 two $-1"), ("SET k v", "+OK")]);
}

#[test]
fn a_changed_password_is_refused_although_links_are_open_with_it() {
    let site = guarded();
    let mut old = site.client();
    let write = format!("MSET {} v {} v", site.key(0), site.key(1));
    old.pipeline(&[("AUTH secret", "+OK"), (&write, "+OK")]);
    administer(&site, "secret", "CONFIG SET requirepass changed");
    site.client().pipeline(&[
        ("AUTH secret", "-WRONGPASS"),
        ("HELLO 2 AUTH default secret", "-WRONGPASS"),
        (&write, "-NOAUTH"),
        ("AUTH changed", "+OK"),
        (&write, "+OK"),
    ]);
    // A server leaves a connection logged in.
    assert_eq!(old.call(&write), "+OK");

    administer(&site, "changed", "CLIENT KILL TYPE normal");
    site.proxy.wait_for_metric("hrw_links", &[], 0.0);
    (0..5).for_each(|_| old.pipeline(&[(&write, "-WRONGPASS")]));
    old.pipeline(&[("AUTH changed", "+OK"), (&write, "+OK")]);
    site.expect_no_ejection();
}

#[test]
fn a_request_is_not_run_as_the_default_user_when_its_own_is_gone() {
    let site = Site::start(Redis, 1);
    administer(&site, "any", "ACL SETUSER app on >pw ~* +@all");
    let mut client = site.client();
    client.pipeline(&[("AUTH app pw", "+OK"), ("SET k old", "+OK")]);
    administer(&site, "any", "ACL DELUSER app");
    site.proxy.wait_for_metric("hrw_links", &[], 0.0);
    client.pipeline(&[("SET k new", "-WRONGPASS"), ("DEL k", "-WRONGPASS")]);
    assert_eq!(site.direct(0).call("GET k"), "$3 old");
}

#[test]
fn a_request_is_not_run_in_database_0_where_its_own_is_missing() {
    let caches = vec![Cache::redis(), Cache::redis()];
    let mut site = Site::before(Redis, caches, |config| config);
    let (mut client, key) = (site.client(), site.key(1));
    assert_eq!(client.call("SELECT 5"), "+OK");
    site.caches[1] = Cache::redis_with(&["--databases", "2"]);
    (site.proxy).reload(site.config.clone().backend("b", site.caches[1].address));
    has(&client.call(&format!("SET {key} v")), "out of range");
    assert_eq!(site.direct(1).call("DBSIZE"), ":0");
}

#[test]
fn a_server_that_is_given_a_password_comes_to_refuse_new_clients() {
    let site = Site::start(Redis, 1);
    let _earlier = site.served_client();
    administer(&site, "any", "CONFIG SET requirepass secret");
    eventually("a new client is refused", || {
        site.client().call("GET k").starts_with("-NOAUTH")
    });
    (site.client()).pipeline(&[("AUTH secret", "+OK"), ("GET k", "$-1")]);
}

#[test]
fn one_clients_memcached_login_lets_no_other_client_in() {
    let users = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&users, "user:secret\n").unwrap();
    let cache = || {
        vec![Cache::memcached_with(&[
            "-Y",
            users.path().to_str().unwrap(),
        ])]
    };

    let site = Site::before(Memcached, cache(), |config| config);
    let mut client = site.client();
    for request in [Memcached.set("login", "user secret"), Memcached.get("k")] {
        client.send(request);
        Memcached.expect_error(&mut client, "protocol = \"tcp\"");
    }

    let site = Site::before(Memcached, cache(), |it| it.listener("key = 'client-ip'"));
    let (mut client, mut stranger) = (site.client(), site.client());
    Memcached.store(&mut client, "login", "user secret");
    Memcached.expect_service(&mut client, "k");
    stranger.send(Memcached.get("k"));
    assert_eq!(stranger.line(), "CLIENT_ERROR unauthenticated");
}
