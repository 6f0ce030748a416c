//! What a change does to each key of a list.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};

use anyhow::Context;
use serde::Serialize;

use super::Args;
use super::change::{Change, Side};
use super::effects::{self, Effect, Outcome, Scope};
use crate::cli::keys::{Key, KeyFormat, max_key_bytes};
use crate::placement::KeyHash;
use crate::protocol::routing_key;

#[derive(Serialize)]
struct KeyChange<'a> {
    key: &'a str,
    /// `None` if the file has no such pool, or places the key by something that the list does not say.
    from: Option<&'a str>,
    to: Option<&'a str>,
    moves: bool,
    outcomes: BTreeSet<Outcome>,
}

pub fn report<Out: Write>(change: &Change, args: &Args, out: &mut Out) -> anyhow::Result<()> {
    let sides = [&change.before, &change.after].into_iter();
    let limits = (sides.filter(|side| side.pool.is_some()))
        .map(|side| max_key_bytes(side.config, side.name));
    let format = KeyFormat {
        hex: args.hex,
        max_bytes: limits.max().unwrap_or_default(),
    };
    let effects = effects::of(change);
    let (mut keys, mut moved) = (0u64, 0u64);
    let mut answer = |key: Key, out: &mut Out| {
        let shown = key.shown(args.json);
        let fate = KeyChange::new(&shown, &key.bytes, change, &effects);
        keys += 1;
        moved += u64::from(fate.moves);
        let line = match args.json {
            true => serde_json::to_string(&fate)?,
            false => fate.line(),
        };
        Ok(writeln!(out, "{line}")?)
    };
    for key in &args.keys {
        answer(format.parse(key.as_encoded_bytes())?, out)?;
    }
    match &args.keys_from {
        None => {}
        Some(path) if path.as_os_str() == "-" => {
            format.answer_lines("standard input", io::stdin().lock(), out, answer)?;
        }
        Some(path) => {
            let name = path.display().to_string();
            let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
            format.answer_lines(&name, file, out, answer)?;
        }
    }
    out.flush()?;
    if !args.json {
        let mut notes = io::stderr().lock();
        writeln!(notes, "{moved} of {keys} keys move")?;
        // No line can show these.
        for effect in &effects {
            if matches!(effect.scope, Scope::SomeRequests) {
                writeln!(notes, "also refused: {}", effect.cause)?;
            }
        }
    }
    Ok(())
}

impl<'a> KeyChange<'a> {
    fn new(shown: &'a str, key: &[u8], change: &'a Change, effects: &[Effect]) -> Self {
        let by_request = change.before.by_request() || change.after.by_request();
        let placed_by = if by_request { routing_key(key) } else { key };
        let is_tagged = placed_by.len() < key.len();
        let home = |side: &'a Side| {
            let ranking = side.ranking();
            Some(&*ranking.members()[ranking.home(KeyHash::of(placed_by))?].name)
        };
        let (mut from, mut to) = (home(&change.before), home(&change.after));
        let mut outcomes = BTreeSet::new();
        for effect in effects {
            let applies = match &effect.scope {
                Scope::All => true,
                Scope::HomedOn(names) => to.is_some_and(|to| names.contains(to)),
                Scope::StayingOn(names) => from == to && to.is_some_and(|to| names.contains(to)),
                Scope::Untagged => !is_tagged,
                Scope::LongerThan(limit) => key.len() > *limit,
                Scope::SomeRequests => false,
            };
            outcomes.extend(effect.outcomes.iter().filter(|_| applies));
        }
        let mut moves = from != to;
        // The list has cache keys if either file is placed by them, and otherwise the old file's keys.
        if !is_tagged && (effects.iter()).any(|effect| matches!(effect.scope, Scope::Untagged)) {
            *(if change.after.by_request() {
                &mut from
            } else {
                &mut to
            }) = None;
            moves = true;
        }
        Self {
            key: shown,
            from,
            to,
            moves,
            outcomes,
        }
    }

    fn line(&self) -> String {
        let mut words: Vec<_> = self.outcomes.iter().map(Outcome::to_string).collect();
        match self.moves {
            true => words.insert(0, "moves".into()),
            false if words.is_empty() => words.push("stays".into()),
            false => {}
        }
        let [from, to] = [self.from, self.to].map(|home| home.unwrap_or("-"));
        format!("{}\t{from}\t{to}\t{}", self.key, words.join(","))
    }
}
