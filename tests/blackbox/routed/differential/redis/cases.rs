//! What random pipelines cannot compare, because it takes several steps or clients.

use std::collections::BTreeSet;

use super::value::Value;
use super::{Connection, start};
use crate::rig::{Cache, Wire, eventually};
use crate::routed::differential::pair::Routing;

#[test]
fn redis_scan_finds_every_key_whatever_its_count() {
    let pair = start(Routing::ByRequest);
    let mut proxy = Connection::through(&pair);
    let keys: BTreeSet<_> = (0..500)
        .map(|number| format!("key:{number}").into_bytes())
        .collect();
    for key in &keys {
        assert!(proxy.call(&[b"SET", &key[..], b"1"]).starts_with("+OK"));
    }
    for count in ["1", "10", "1000"] {
        let (mut cursor, mut found) = (b"0".to_vec(), BTreeSet::new());
        for _ in 0..5000 {
            let page = proxy
                .call(&[b"SCAN", &cursor[..], b"COUNT", count.as_bytes()])
                .elements;
            found.extend(page[1].elements.iter().map(|key| key.string().to_vec()));
            cursor = page[0].string().to_vec();
            if cursor == b"0" {
                break;
            }
        }
        assert_eq!((&cursor[..], &found), (&b"0"[..], &keys));
    }
}

#[test]
fn redis_script_is_known_for_every_key_after_one_eval() {
    let pair = start(Routing::ByRequest);
    let sha = Connection::to(&pair.reference).call(&["SCRIPT", "LOAD", "return 7"]);
    let mut proxy = Connection::through(&pair);
    assert!(
        proxy
            .call(&["EVAL", "return 7", "1", "first"])
            .starts_with(":7")
    );
    for key in 0..40 {
        let reply = proxy.call(&[b"EVALSHA", sha.string(), b"1", &[key]]);
        assert!(reply.starts_with(":7"), "{reply:?}");
    }
}

/// `WAIT` is about its own connection's writes, and those went down a shared link.
#[test]
fn redis_wait_covers_the_writes_made_before_the_connection_was_relayed() {
    let pair = start(Routing::ByConnection);
    let mut proxy = Connection::through(&pair);
    proxy.say("SET key first");
    let has_key = |cache: &&Cache| Connection::to(cache).say("EXISTS key").starts_with(":1");
    let home = pair.fleet.caches.iter().find(has_key).expect("a home");
    let mut primary = Connection::to(home);
    primary.say("CONFIG SET repl-diskless-sync-delay 0");
    let directory = tempfile::tempdir().expect("a directory");
    let (host, port) = (
        home.address.ip().to_string(),
        home.address.port().to_string(),
    );
    let directory = directory.path().to_str().expect("a path in UTF-8");
    let replica = Cache::redis_with(&["--dir", directory, "--replicaof", &host, &port]);
    eventually("the replica follows", || {
        primary.say("INCR count");
        primary.say("WAIT 1 100").starts_with(":1")
    });

    replica.freeze();
    proxy.say("SET key second");
    let reply = proxy.say("WAIT 1 50");
    assert!(reply.starts_with(":0"), "{reply:?}");
    replica.thaw();
    assert!(proxy.say("WAIT 1 0").starts_with(":1"));
}

#[test]
fn redis_split_transaction_needs_only_the_homes_of_its_keys() {
    let pair = start(Routing::SplitTransactions);
    let mut proxy = Connection::through(&pair);
    (0..40).for_each(|key| drop(proxy.say(&format!("SET {key} 1"))));
    let keys = [1, 2].map(|index| Connection::to(&pair.fleet.caches[index]).say("RANDOMKEY"));
    pair.fleet.caches[0].kill();
    pair.fleet.caches[3].kill();
    proxy.say("MULTI");
    proxy.say("PING");
    keys.iter()
        .for_each(|key| drop(proxy.call(&[b"INCR", key.string()])));
    assert_eq!(
        format!("{:?}", proxy.say("EXEC")),
        r"*3\r\n+PONG\r\n:2\r\n:2\r\n"
    );
}

/// Redis 8 says nothing to a wrong password while it has other replies to send, and on a link the
/// next reply would be taken for that one.
#[test]
fn redis_login_that_fails_on_a_busy_link_leaves_the_replies_in_step() {
    let pair = start(Routing::ByRequest);
    let mut servers: Vec<_> = pair.fleet.caches.iter().map(Connection::to).collect();
    let counts: String = (0..40).map(|key| format!("INCRBY {key} 0\r\n")).collect();
    for login in ["AUTH app old", "HELLO 2 AUTH app old"] {
        let mut change_user = |rules: &str| {
            for server in &mut servers {
                assert!(
                    server
                        .say(&format!("ACL SETUSER app {rules}"))
                        .starts_with("+OK")
                );
            }
        };
        change_user("on >old ~* +@all");
        let mut proxy = Connection::through(&pair);
        assert!(proxy.say("AUTH app old").starts_with("+OK"));
        (0..40).for_each(|key| drop(proxy.say(&format!("SET {key} {key}"))));
        change_user("resetpass >new");

        proxy.0.get_mut().send(format!("{counts}{login}\r\n"));
        let mut next = || Value::read(&mut proxy.0).expect("a reply");
        (0..40).for_each(|key| assert_eq!(next().head, format!(":{key}\r\n").as_bytes()));
        let reply = next();
        assert!(reply.starts_with("-WRONGPASS"), "{reply:?}");
    }
}
