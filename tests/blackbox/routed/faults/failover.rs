//! Which writes are remembered for deletion, and which must not keep a home out of service.

use std::io::{BufRead, BufReader, Write};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use super::*;
use crate::rig::*;

/// Runs `act` with a key of backend `a` while `b` stands in for it. Then `a` must serve again.
#[track_caller]
fn expect_a_return(protocol: Protocol, options: &[&str], act: impl FnOnce(&Site, &str)) {
    let cache =
        || protocol.either::<fn(&[&str]) -> Cache>(Cache::redis_with, Cache::memcached_with);
    let caches = vec![cache()(options), cache()(options)];
    let site = Site::before(protocol, caches, |it| it.pool("mode = 'bounded'"));
    let a = site.caches[0].address;
    (site.proxy).reload(site.config.clone().backend_with("a", a, "drain = true"));
    act(&site, &site.key(0));
    site.proxy.reload(&site.config);
    site.proxy.wait_for_log("serves its keys again");
}

#[test]
fn a_write_without_the_password_does_not_keep_the_home_out() {
    expect_a_return(Redis, &["--requirepass", "secret"], |site, key| {
        has(&site.client().call(&format!("SET {key} v")), "-NOAUTH");
    });
}

#[test]
fn a_write_by_a_user_who_may_only_read_does_not_keep_the_home_out() {
    let options = ["--user", "reader", "on", ">pw", "~*", "+@read"];
    expect_a_return(Redis, &options, |site, key| {
        let write = format!("SET {key} v");
        (site.client()).pipeline(&[("AUTH reader pw", "+OK"), (&write, "-NOPERM")]);
    });
}

#[test]
fn a_write_with_a_key_that_is_too_long_does_not_keep_the_home_out() {
    expect_a_return(Memcached, &[], |site, key| {
        let (mut client, long) = (site.client(), format!("{{{key}}}{}", "k".repeat(250)));
        for request in ["delete KEY", "incr KEY 1", "touch KEY 1", "md KEY"] {
            client.send(request.replace("KEY", &long) + "\r\n");
            has(&client.line(), "CLIENT_ERROR");
        }
    });
}

#[test]
fn only_the_noreply_writes_that_a_broken_link_had_not_answered_are_deleted() {
    let scripted = Scripted::start(Memcached, |config| config);
    let (mut client, mut link) = scripted.open();
    client.send("set answered 0 0 1 noreply\r\n1\r\nset lost 0 0 1 noreply\r\n2\r\n");
    link.expect_bytes("set answered 0 0 1\r\n1\r\nset lost 0 0 1\r\n2\r\n");
    link.send("STORED\r\n");
    drop(link);
    expect_deletion(&scripted, "lost");
}

#[test]
fn a_noreply_write_that_is_stuck_on_a_link_is_not_forgotten_by_an_upgrade() {
    let scripted = Scripted::start(Memcached, |config| config.pool("request_timeout = '2s'"));
    let (mut client, mut link) = scripted.open();
    client.send("set lost 0 0 1 noreply\r\n1\r\n");
    link.expect_bytes("set lost 0 0 1\r\n1\r\n");
    scripted.proxy.upgrade();
    expect_deletion(&scripted, "lost");
}

#[test]
fn a_key_that_no_server_could_hold_does_not_keep_the_home_out() {
    expect_a_return(Memcached, &[], |site, key| {
        let binary = [format!("{{{key}}}").as_bytes(), &[0; 187]].concat();
        let encoded = BASE64_STANDARD_NO_PAD.encode(&binary[..187]);
        let mut client = site.client();
        client.send(format!("md {encoded} b\r\n"));
        has(&client.line(), "CLIENT_ERROR");
    });
}

/// Plays the backend's part until it has been asked to delete `key`, and serves again.
#[track_caller]
fn expect_deletion(scripted: &Scripted, key: &str) {
    let deletion = format!("delete {key}\r\n");
    // Probes connect too, and so may a process that is about to be replaced.
    let _cleaner = eventually_some("the key is deleted", || {
        let mut connection = scripted.backend.try_accept()?;
        let mut lines = BufReader::new(connection.try_clone().ok()?).lines();
        lines.next()?.ok()?;
        connection.write_all(b"VERSION 1.6.18\r\n").ok()?;
        assert_eq!(lines.next()?.ok()? + "\r\n", deletion);
        connection.send("DELETED\r\n");
        Some(connection)
    });
    scripted.proxy.wait_for_log("serves its keys again");
}
