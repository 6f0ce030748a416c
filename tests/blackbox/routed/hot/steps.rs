//! The many ways in which a client reads and writes a key.

use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

/// What a step does to the key at an index.
#[derive(Clone)]
pub enum Effect {
    Read(usize),
    Write(usize, Option<String>),
}

use Effect::{Read, Write};

/// Requests, how many replies they get, and their effects in order.
#[derive(Clone)]
pub struct Step {
    pub text: String,
    pub replies: usize,
    pub effects: Vec<Effect>,
}

/// In `text` a bar ends each line but the last.
fn step(text: String, replies: usize, effects: impl Into<Vec<Effect>>) -> Step {
    Step {
        text: text.replace('|', "\r\n") + "\r\n",
        replies,
        effects: effects.into(),
    }
}

/// The first is the plainest.
pub fn reads(protocol: Protocol, keys: &[String; 2], own: usize) -> Vec<Step> {
    let (key, other) = (&keys[own], &keys[1 - own]);
    let (one, both) = ([Read(own)], [Read(1 - own), Read(own)]);
    match protocol {
        Redis => vec![
            step(format!("GET {key}"), 1, one.clone()),
            step(format!("MGET {other} cold {key} {{{key}}}cold"), 1, both),
            step(format!("MGET {key}"), 1, one.clone()),
            step(format!("MULTI|GET {key}|EXEC"), 3, one),
        ],
        Memcached => vec![
            step(format!("get {key}"), 1, one.clone()),
            step(format!("get {other} cold {key} {{{key}}}cold"), 1, both),
            step(format!("gets {key}"), 1, one.clone()),
            step(format!("mg {key} v"), 1, one.clone()),
            step(format!("mg {} b v f", BASE64_STANDARD.encode(key)), 1, one),
        ],
    }
}

/// `stamp` must be used only once. A value is its key, an equals sign and the stamp.
pub fn writes(protocol: Protocol, keys: &[String; 2], own: usize, stamp: &str) -> Vec<Step> {
    let (key, other) = (&keys[own], &keys[1 - own]);
    let (value, second) = (format!("{key}={stamp}"), format!("{other}={stamp}"));
    let stored = || Write(own, Some(value.clone()));
    let (removed, all_removed) = (|| [Write(own, None)], || [Write(0, None), Write(1, None)]);
    let (beside, length) = (format!("{{{key}}}{stamp}"), value.len());
    let encoded = BASE64_STANDARD.encode(key);
    match protocol {
        Redis => vec![
            step(format!("SET {key} {value}"), 1, [stored()]),
            step(
                format!("MSET {other} {second} {key} {value}"),
                1,
                [Write(1 - own, Some(second.clone())), stored()],
            ),
            step(
                format!("MULTI|GET {key}|SET {beside} 1|SET {key} {value}|EXEC"),
                5,
                [Read(own), stored()],
            ),
            step(
                format!("WATCH {beside}|MULTI|SET {key} {value}|EXEC"),
                4,
                [stored()],
            ),
            step(
                format!("WATCH {beside}|SET {key} {value}|UNWATCH"),
                3,
                [stored()],
            ),
            step(
                format!("EVAL \"redis.call('SET', KEYS[2], ARGV[1])\" 2 {beside} {key} {value}"),
                1,
                [stored()],
            ),
            step(
                format!("MULTI|SET {beside} {value}|RENAME {beside} {key}|EXEC"),
                4,
                [stored()],
            ),
            step(format!("SET {key} {value} GET"), 1, [Read(own), stored()]),
            step(format!("GETDEL {key}"), 1, [Read(own), Write(own, None)]),
            step(format!("PEXPIRE {key} -1"), 1, removed()),
            step(format!("DEL {other} {key}"), 1, all_removed()),
            step("FLUSHDB".to_owned(), 1, all_removed()),
        ],
        Memcached => vec![
            step(format!("set {key} 0 0 {length}|{value}"), 1, [stored()]),
            step(
                format!("set {key} 0 0 {length} noreply|{value}|mn"),
                1,
                [stored()],
            ),
            step(
                format!("set {key} 0 0 {length} noreply|{value}|get {key}"),
                1,
                [stored(), Read(own)],
            ),
            step(format!("ms {key} {length}|{value}"), 1, [stored()]),
            step(format!("ms {key} {length} q|{value}|mn"), 1, [stored()]),
            step(format!("ms {encoded} {length} b|{value}"), 1, [stored()]),
            step(format!("delete {key} noreply|mn"), 1, removed()),
            step(format!("md {key}"), 1, removed()),
            step(format!("touch {key} -1"), 1, removed()),
            step(format!("gat -1 {key}"), 1, [Read(own), Write(own, None)]),
            step(format!("mg {key} v T-1"), 1, [Read(own), Write(own, None)]),
        ],
    }
}

/// One request that cannot be shared, for many keys on the first cache. Sharing alone keeps a cache under
/// its cap during a burst of reads, so without this there would be no copies.
pub fn other_load(protocol: Protocol, site: &Site) -> Step {
    let mut keys = (0..).map(|number| format!(" z{number}"));
    let key = keys.find(|key| site.homes.of(key.trim()) == "a").unwrap();
    let keys = key.repeat(4 * BURST);
    step(
        format!("{}{keys}", protocol.either("TOUCH", "gat 0")),
        1,
        [],
    )
}

/// One reply, with a space for each line end.
pub fn reply(protocol: Protocol, client: &mut TcpStream) -> String {
    if protocol == Redis {
        return client.reply();
    }
    let line = client.line();
    match line.split(' ').next() {
        Some("VALUE") => format!("{line} {} {}", client.line(), reply(protocol, client)),
        Some("VA") => format!("{line} {}", client.line()),
        _ => line,
    }
}
