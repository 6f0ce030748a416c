//! The commands that a client has queued since `MULTI`.

use super::commands::{Command, Kind, Merge};
use super::join::{Join, Merging};
use super::keys::Spread;
use super::request::{Args, Frame, Framer, Scratch};
use super::split::Split;
use crate::placement::KeyHash;
use crate::protocol::{Layout, Preface, hash_of, saved};

const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
/// A command that every server refuses, which makes it abort the transaction.
const REFUSED: &[u8] = b"*1\r\n$3\r\nGET\r\n";

pub struct Transaction {
    /// `MULTI` and the queued commands.
    pub bytes: Vec<u8>,
    pub commands: u32,
    pub keys: Spread,
    first_key: Option<KeyHash>,
    pub aborted: bool,
}

impl Transaction {
    pub fn new() -> Self {
        Self {
            bytes: MULTI.to_vec(),
            commands: 1,
            keys: Spread::None,
            first_key: None,
            aborted: false,
        }
    }

    pub fn push(&mut self, command: &[u8]) {
        self.bytes.extend_from_slice(command);
        self.commands += 1;
    }

    pub fn queue(&mut self, args: Args<'_>, keys: Spread) {
        if self.aborted {
            return;
        }
        self.push(args.bytes);
        self.keys = self.keys.and(keys);
        self.first_key = self.first_key.or(match keys {
            Spread::None => None,
            Spread::One(key) => Some(key),
            // Only a command that is split may have several, and its keys come first.
            Spread::Several => Some(hash_of(args.get(1))),
        });
    }

    /// Nothing of it will run, so its commands need not be kept.
    pub fn abort(&mut self) {
        *self = Self::new();
        self.push(REFUSED);
        self.aborted = true;
    }

    pub fn replay(&self, preface: &mut Preface) {
        preface.bytes.extend_from_slice(&self.bytes);
        preface.commands += self.commands;
    }

    pub(in crate::protocol) fn save(&self) -> saved::Transaction {
        match self.aborted {
            true => saved::Transaction::Aborted,
            false => saved::Transaction::Queued {
                commands: self.bytes[MULTI.len()..].to_vec(),
                has_keys: self.keys != Spread::None,
            },
        }
    }

    pub(in crate::protocol) fn restore(saved: saved::Transaction) -> Option<Self> {
        let mut restored = Self::new();
        let saved::Transaction::Queued { commands, has_keys } = saved else {
            restored.abort();
            return Some(restored);
        };
        for_each_command(&commands, |command, args| {
            if command.kind.may_be_queued() {
                // A connection that is placed as a whole keeps no account of its keys.
                let keys = has_keys.then(|| command.keys.spread(args));
                restored.queue(args, keys.unwrap_or(Spread::None));
            }
        });
        (restored.bytes[MULTI.len()..] == commands).then_some(restored)
    }

    pub fn for_each(&self, visit: impl FnMut(&Command, Args<'_>)) {
        for_each_command(&self.bytes[MULTI.len()..], visit);
    }

    /// A transaction for each home, and how their results make the client's.
    pub fn split(&self, layout: &Layout) -> (Vec<(usize, Self)>, Join) {
        // Commands without keys go with the first key, so that no other backend has to be up.
        let mut parts = vec![(
            layout.home(self.first_key.unwrap_or(KeyHash::of(b""))),
            Self::new(),
        )];
        let mut add = |home: Option<usize>, command: &[u8]| {
            let home = home.unwrap_or(parts[0].0);
            let part = parts.iter().position(|part| part.0 == home);
            let part = part.unwrap_or_else(|| {
                parts.push((home, Self::new()));
                parts.len() - 1
            });
            parts[part].1.push(command);
            part
        };
        let (mut plan, mut request) = (Vec::new(), Vec::new());
        self.for_each(|command, args| {
            let (mut merging, mut used) = (Merging::from(Merge::First), Vec::new());
            if let Kind::Split(merge) = command.kind
                && let Some(split) = Split::new(args, command.keys.step(), layout)
            {
                split.each_part(&mut request, |home, part, _| {
                    used.push(add(Some(home), part))
                });
                merging = Merging {
                    merge,
                    order: split.order(),
                };
            } else {
                let home = match command.keys.spread(args) {
                    Spread::One(key) => Some(layout.home(key)),
                    _ => None,
                };
                used.push(add(home, args.bytes));
            }
            plan.push((merging, used));
        });
        (parts, Join::Transaction(plan))
    }
}

/// Stops at anything that is not a whole, known command.
fn for_each_command(mut bytes: &[u8], mut visit: impl FnMut(&Command, Args<'_>)) {
    let mut scratch = Scratch::default();
    while let Frame::Whole { args, length } =
        Framer::default().next(bytes, bytes.len(), &mut scratch)
        && let Ok(command) = Command::find(args)
    {
        visit(command, args);
        bytes = &bytes[length..];
    }
}
