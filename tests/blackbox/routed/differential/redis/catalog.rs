//! Every command that the server lists, and the server's own word on its keys.

use std::collections::BTreeSet;

use fastrand::Rng;
use hrw_proxy::protocol::routing_key;

use super::pipeline::{Maker, templates};
use super::table::{Row, Table};
use super::{Connection, start};
use crate::rig::Cache;
use crate::routed::differential::pair::Routing;
use crate::routed::differential::{Client, shown};

/// With the commands for administrators and for pub/sub, these are all that are refused. A name with
/// `|` at its end stands for its subcommands.
const REFUSED: &str = "acl| asking client| cluster| clusterscan lastsave memory| migrate randomkey \
    readonly readwrite role script|debug swapdb trimslots wait waitaof";
const EXCEPTIONS: &str = "client|getname client|id client|setinfo client|setname memory|usage";
const SPLIT: [&str; 6] = ["mget", "mset", "del", "unlink", "exists", "touch"];

fn is_meant_to_be_refused(name: &str, row: &Row) -> bool {
    let covers = |listed: &str| name == listed || listed.ends_with('|') && name.starts_with(listed);
    let is_flagged = (row.flags.iter()).any(|flag| flag == "admin" || flag == "pubsub");
    (is_flagged || REFUSED.split(' ').any(covers))
        && !EXCEPTIONS.split(' ').any(covers)
        && !name.ends_with("|help")
}

/// The command with as few arguments as it takes.
fn shortest(name: &str, row: &Row, argument: impl Fn(usize) -> String) -> Vec<Vec<u8>> {
    let mut words: Vec<Vec<u8>> = name.split('|').map(Vec::from).collect();
    let arguments = words.len()..row.arity.unsigned_abs() as usize;
    words.extend(arguments.map(|index| argument(index).into()));
    words
}

#[test]
fn redis_table_agrees_with_the_server() {
    let (server, proxy) = (Table::of_server(&Cache::redis()), Table::of_proxy());
    assert!(server.0.len() > 300);
    for (name, theirs) in &server.0 {
        let agrees = proxy.0.get(name).is_some_and(|ours| {
            (ours.arity == theirs.arity || ours.arity < 0 && -ours.arity <= theirs.arity.abs())
                && theirs.flags.iter().all(|flag| ours.flags.contains(flag))
                && theirs.keys.iter().all(|keys| ours.keys.contains(keys))
        });
        assert!(
            agrees,
            "{name} is {theirs:?}; run scripts/test-servers --update"
        );
    }
}

#[test]
fn redis_commands_are_each_served_or_refused_on_purpose() {
    let pair = start(Routing::ByRequest);
    let server = Table::of_server(&pair.reference);
    for (name, row) in server.0.iter().filter(|row| !server.has_subcommands(row.0)) {
        // No blocking command takes this for a timeout, and no script for a count of keys.
        let words = shortest(name, row, |_| {
            if name == "scan" { "0" } else { "{t}" }.into()
        });
        let reply = Connection::through(&pair).call(&words);
        let is_refused = reply.is_refusal();
        assert_eq!(
            is_refused,
            is_meant_to_be_refused(name, row),
            "{name}: {reply:?}"
        );
        if is_refused {
            assert!(
                reply.mentions(&format!("'{name}' is not supported")),
                "{reply:?}"
            );
            assert!(reply.mentions("protocol = \"tcp\""), "{reply:?}");
        }
    }
}

#[test]
fn redis_commands_go_to_the_homes_of_the_keys_that_the_server_finds() {
    let pair = start(Routing::ByRequest);
    let (server, mut reference) = (
        Table::of_server(&pair.reference),
        Connection::to(&pair.reference),
    );
    let mut caches = pair
        .fleet
        .caches
        .iter()
        .map(Connection::to)
        .collect::<Vec<_>>();
    let mut proxy = Connection::through(&pair);
    // The reply, and which caches saw the command.
    let mut trace = |name: &str, words: &[Vec<u8>]| {
        caches
            .iter_mut()
            .for_each(|cache| drop(cache.say("CONFIG RESETSTAT")));
        let (reply, line) = (proxy.call(words), format!("cmdstat_{name}:"));
        let saw = |index: &usize| caches[*index].say("INFO commandstats").mentions(&line);
        (reply, (0..4).filter(saw).collect::<BTreeSet<_>>())
    };
    for (name, words) in samples(&server) {
        let keys = reference.call(&[&["COMMAND".into(), "GETKEYS".into()], &words[..]].concat());
        let keys: BTreeSet<_> = keys
            .elements
            .iter()
            .map(|key| routing_key(key.string()))
            .collect();
        let command = shown(&words.join(&b' '));
        assert!(
            !keys.is_empty(),
            "commands.txt needs a valid form of {command}"
        );
        let (reply, reached) = trace(&name, &words);
        if keys.len() > 1 && !SPLIT.contains(&&*name) {
            assert!(reply.starts_with("-CROSSSLOT"), "{command}: {reply:?}");
            assert_eq!(reached, BTreeSet::new(), "{command}");
        } else {
            let homes =
                (keys.iter()).flat_map(|key| trace("type", &["TYPE".into(), key.to_vec()]).1);
            assert_eq!(reached, homes.collect(), "{command}: {reply:?}");
        }
    }
}

/// Several forms of every command that is routed by its keys, each with its name.
fn samples(server: &Table) -> Vec<(String, Vec<Vec<u8>>)> {
    let mut client = Client {
        rng: Rng::with_seed(1),
        name: "sample".into(),
        is_alone: true,
    };
    let mut templates = templates(server);
    // GETKEYS says nothing of SORT's patterns.
    templates.retain(|template| template.section == "keyed" && !template.text.contains("$pattern"));
    let mut samples = Vec::new();
    for (name, row) in &server.0 {
        if row.keys.is_empty() || is_meant_to_be_refused(name, row) {
            continue;
        }
        let named = |text: &str| server.name(&text.split(' ').collect::<Vec<_>>()) == *name;
        let template = templates.iter().find(|template| named(template.text));
        for round in 0..4 {
            let mut maker = Maker {
                client: &mut client,
                templates: &templates,
                tag: (round % 2 == 0).then_some(round),
            };
            let words = match template {
                // A second WATCH would have to agree with the first.
                _ if name == "watch" => continue,
                Some(template) => maker.fill(*template).0,
                None => shortest(name, row, |index| format!("{round}.{index}")),
            };
            samples.push((name.clone(), words));
        }
    }
    samples
}
