//! What a change does to one pool.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::change::Change;
use super::effects::{self, Effect};
use crate::cli::offline::{percent, write_table};
use crate::placement::Ranking;

/// Pairs of backends grow with the square of the fleet when many weights change.
const MAX_MOVES: usize = 1_000_000;
const MOVES_IN_TEXT: usize = 20;

#[derive(Serialize)]
pub struct Report<'a> {
    pool: &'a str,
    /// The pool that its listeners led to, if that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    was: Option<&'a str>,
    #[serde(skip)]
    change: &'a Change<'a>,
    moved_share: f64,
    effects: Vec<Effect<'a>>,
    backends: Vec<BackendChange<'a>>,
    /// Largest first; `None` if there are too many.
    moves: Option<Vec<Move<'a>>>,
    /// Backends that gain keys. A copy that one kept from an earlier time would be served as current.
    flush: Vec<&'a str>,
}

#[derive(Default, Serialize)]
struct BackendChange<'a> {
    name: &'a str,
    before: f64,
    after: f64,
    loses: f64,
    gains: f64,
}

#[derive(Serialize)]
struct Move<'a> {
    from: &'a str,
    to: &'a str,
    share: f64,
}

/// Each member's name, its share in `one`, and the part of that which it lacks in `other`.
fn differences<'a>(one: &'a Ranking, other: &Ranking) -> impl Iterator<Item = (&'a str, f64, f64)> {
    let shares = one.shares().into_iter().zip(one.kept_shares(other));
    (one.members().iter().zip(shares))
        .map(|(member, (share, kept))| (&*member.name, share, share - kept))
}

impl<'a> Report<'a> {
    pub fn new(change: &'a Change) -> Self {
        let (before, after) = (change.before.ranking(), change.after.ranking());
        let mut by_name: BTreeMap<&str, BackendChange> = BTreeMap::new();
        for (name, before, loses) in differences(before, after) {
            by_name.insert(
                name,
                BackendChange {
                    name,
                    before,
                    loses,
                    ..BackendChange::default()
                },
            );
        }
        for (name, after, gains) in differences(after, before) {
            let backend = by_name.entry(name).or_default();
            *backend = BackendChange {
                name,
                after,
                gains,
                ..*backend
            };
        }
        let backends: Vec<_> = by_name.into_values().collect();
        let moves = before.flows(after, MAX_MOVES).map(|flows| {
            let named = flows.into_iter().map(|flow| Move {
                from: &before.members()[flow.from].name,
                to: &after.members()[flow.to].name,
                share: flow.share,
            });
            named.collect()
        });
        let gaining = backends.iter().filter(|backend| backend.gains > 0.0);
        let flush = gaining.map(|backend| backend.name).collect();
        Self {
            pool: change.after.name,
            was: Some(change.before.name).filter(|&name| name != change.after.name),
            change,
            effects: effects::of(change),
            moved_share: before.moved_share(after),
            backends,
            moves,
            flush,
        }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let (title, moved) = (self.change.title(), percent(self.moved_share));
        if self.effects.is_empty() {
            writeln!(out, "pool {title}: {moved} of keys move\n")?;
        } else {
            writeln!(out, "pool {title}: {moved} of keys move, and:\n")?;
            write_table(&mut *out, self.effects.iter().map(Effect::row))?;
            writeln!(out)?;
        }
        let rows = self.backends.iter().map(|backend| {
            let shares = [backend.before, backend.after, backend.loses, backend.gains];
            let cells = shares.map(|share| {
                if share > 0.0 {
                    percent(share)
                } else {
                    "-".to_owned()
                }
            });
            format!("{}\t{}", backend.name, cells.join("\t"))
        });
        let heading = "backend\tbefore\tafter\tloses\tgains".to_owned();
        write_table(&mut *out, [heading].into_iter().chain(rows))?;

        match self.moves.as_deref() {
            None => writeln!(
                out,
                "\nKeys move between more than {MAX_MOVES} pairs of backends, too many to list."
            )?,
            Some([]) => {}
            Some(moves) => {
                let rows = (moves.iter().take(MOVES_IN_TEXT))
                    .map(|Move { from, to, share }| format!("{from}\t{to}\t{}", percent(*share)));
                write_table(
                    &mut *out,
                    ["\nfrom\tto\tkeys".to_owned()].into_iter().chain(rows),
                )?;
                if let more @ 1.. = moves.len().saturating_sub(MOVES_IN_TEXT) {
                    writeln!(out, "and {more} more, which --json lists")?;
                }
            }
        }
        let gainers = self.flush.join(", ");
        match self.change.can_be_pruned() {
            _ if gainers.is_empty() => Ok(()),
            true => writeln!(
                out,
                "\nFirst run `hrw-proxy prune --config OLD --next NEW --delete`, or old values may come back on: {gainers}"
            ),
            false => writeln!(
                out,
                "\nFlush first, unless empty or the data never changes: {gainers}"
            ),
        }
    }
}
