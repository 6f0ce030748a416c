//! Random pipelines. The proxy answers first, so that the reference is spared what the proxy refused.

use std::collections::BTreeSet;

use super::pipeline::{Command, Maker, templates};
use super::table::Table;
use super::value::Value;
use super::{Connection, start};
use crate::rig::connect;
use crate::routed::differential::pair::{Pair, Routing, exchange, exchange_cut};
use crate::routed::differential::{Totals, for_each_seed, shown};

#[test]
fn redis_answers_as_one_server_by_request() {
    compare_seeds(Routing::ByRequest);
}

#[test]
fn redis_answers_as_one_server_with_split_transactions() {
    compare_seeds(Routing::SplitTransactions);
}

#[test]
fn redis_answers_as_one_server_and_refuses_nothing_by_connection() {
    compare_seeds(Routing::ByConnection);
}

fn compare_seeds(routing: Routing) {
    let pair = start(routing);
    let templates = templates(&Table::of_server(&pair.reference));
    let empty_caches = || {
        for mut server in pair.servers().map(Connection::to) {
            for command in ["FLUSHALL", "SCRIPT FLUSH", "FUNCTION FLUSH"] {
                assert!(server.say(command).starts_with("+OK"));
            }
        }
    };
    for_each_seed(empty_caches, |client| {
        let mut maker = Maker {
            client,
            templates: &templates,
            tag: None,
        };
        let (commands, ending) = maker.pipeline();
        let requests = commands.iter().map(|command| &command.bytes[..]);
        let bytes = requests
            .chain([ending.as_bytes()])
            .collect::<Vec<_>>()
            .concat();
        let replies = exchange_cut(pair.connect(&client.name), &bytes, &mut client.rng);
        compare(&pair, &commands, ending, Value::read_all(&replies))
    });
}

fn compare(pair: &Pair, commands: &[Command], ending: &str, replies: Vec<Value>) -> Totals {
    let mut bytes = Vec::new();
    for (command, reply) in commands.iter().zip(&replies) {
        bytes.extend_from_slice(match reply.is_refusal() {
            true if command.is("EXEC") => b"DISCARD\r\n",
            // Like a refusal, this changes nothing, except that it dooms an open transaction.
            true => b"GET\r\n",
            false => &command.bytes,
        });
    }
    bytes.extend(ending.as_bytes());
    let expected = Value::read_all(&exchange(connect(pair.reference.address), &bytes));

    let (mut state, mut totals) = (State::default(), Totals::default());
    for (index, (reply, expected)) in replies.iter().zip(&expected).enumerate() {
        let history = || {
            let earlier = commands.iter().zip(&replies).take(index + 1);
            let lines =
                earlier.map(|(command, reply)| format!("{} -> {reply:?}\n", shown(&command.bytes)));
            lines.collect::<String>()
        };
        let Some(command) = commands.get(index) else {
            assert_eq!(reply, expected, "for {ending:?} after\n{}", history());
            continue;
        };
        if reply.is_refusal() {
            let is_documented = state.may_refuse(command, reply, pair.routing);
            assert!(
                is_documented,
                "the last is refused without cause:\n{}",
                history()
            );
            totals.refused += 1;
        } else {
            let [reply, expected] =
                [reply, expected].map(|it| state.comparable(command, it.clone()));
            assert_eq!(reply, expected, "at the end of\n{}", history());
            totals.compared += 1;
        }
        state.follow(command, expected);
    }
    assert_eq!(replies.len(), expected.len(), "{:?}", replies.last());
    totals
}

/// What the reference's replies show of the connection.
#[derive(Default)]
struct State<'a> {
    queued: Option<Vec<&'a Command>>,
    watches: Vec<&'a Command>,
}

impl<'a> State<'a> {
    fn follow(&mut self, command: &'a Command, reply: &Value) {
        let is_ok = reply.starts_with("+OK");
        let ends_transaction = command.is("EXEC") || command.is("DISCARD") && is_ok;
        match &mut self.queued {
            Some(queued) if reply.starts_with("+QUEUED") => queued.push(command),
            Some(_) if ends_transaction => *self = Self::default(),
            _ if reply.starts_with("+RESET") || reply.starts_with("-EXECABORT") => {
                *self = Self::default();
            }
            None if is_ok && command.is("MULTI") => self.queued = Some(Vec::new()),
            None if is_ok && command.is("WATCH") => self.watches.push(command),
            None if is_ok && command.is("UNWATCH") => self.watches.clear(),
            _ => {}
        }
    }

    /// The refusals that the manual lists.
    fn may_refuse(&self, command: &Command, refusal: &Value, routing: Routing) -> bool {
        let is_any = |names: &[&str]| names.iter().any(|name| command.is(name));
        let (section, watches) = (command.template.section, self.watches.iter().copied());
        if routing == Routing::ByConnection {
            false
        } else if !refusal.starts_with("-CROSSSLOT") {
            section == "unshared"
                || command.routing_keys.is_none()
                || self.queued.is_some() && matches!(section, "pool" | "connection")
                || !self.watches.is_empty() && is_any(&["SELECT", "HELLO", "AUTH"])
        } else if command.is("EXEC") {
            let queued = self.queued.iter().flatten().copied();
            (routing == Routing::ByRequest || !self.watches.is_empty())
                && may_span_homes(queued.chain(watches))
        } else if command.is("WATCH") {
            may_span_homes(watches.chain([command]))
        } else {
            !is_any(&["MGET", "MSET", "DEL", "UNLINK", "EXISTS", "TOUCH"])
                && may_span_homes([command])
        }
    }

    /// `reply` without what two servers need not agree on.
    fn comparable(&self, command: &Command, mut reply: Value) -> Value {
        if command.is("EXEC") {
            let results = reply.elements.drain(..).zip(self.queued.iter().flatten());
            let results =
                results.map(|(result, queued)| Self::default().comparable(queued, result));
            reply.elements = results.collect();
        } else if command.is("HELLO") {
            let id = (reply.elements.iter()).position(|field| field.starts_with("$2\r\nid"));
            id.inspect(|&at| reply.elements[at + 1].head.truncate(1));
        } else if command.is("CLIENT") && reply.starts_with(":") {
            reply.head.truncate(1);
        } else if command.template.is_unordered {
            match &mut reply.elements[..] {
                [_cursor, found] if command.is("SCAN") || command.is("SSCAN") => {
                    found.elements.sort()
                }
                elements => elements.sort(),
            }
        }
        reply
    }
}

fn may_span_homes<'a>(commands: impl IntoIterator<Item = &'a Command>) -> bool {
    let keys = commands
        .into_iter()
        .map(|command| command.routing_keys.as_ref());
    let keys = keys.collect::<Option<Vec<_>>>();
    keys.is_none_or(|keys| keys.into_iter().flatten().collect::<BTreeSet<_>>().len() > 1)
}
