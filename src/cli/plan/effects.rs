//! What a change does to keys other than give them a new home.

mod backends;
mod clients;

use std::collections::BTreeSet;

use serde::Serialize;

use super::change::Change;
use crate::cli::offline::percent;

const NAMES_IN_TEXT: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    Refused,
    /// Served by a cache that does not have them yet.
    Cold,
    MayBeStale,
}

/// The keys that an effect is on.
pub enum Scope<'a> {
    All,
    /// Those whose home is one of these afterwards.
    HomedOn(BTreeSet<&'a str>),
    /// Those whose home is one of these both before and afterwards.
    StayingOn(BTreeSet<&'a str>),
    /// Those whose home was decided by one thing and will be by another, which a hash tag prevents.
    Untagged,
    LongerThan(usize),
    /// It depends on the client or the command, and not on the key.
    SomeRequests,
}

#[derive(Serialize)]
pub struct Effect<'a> {
    pub outcomes: &'static [Outcome],
    /// Of all keys. `None` if that depends on what the keys are.
    pub share: Option<f64>,
    #[serde(rename = "backends", serialize_with = "serialize_names")]
    pub scope: Scope<'a>,
    pub cause: String,
}

const REFUSED: &[Outcome] = &[Outcome::Refused];
const COLD: &[Outcome] = &[Outcome::Cold];
const STALE: &[Outcome] = &[Outcome::MayBeStale];
const COLD_OR_STALE: &[Outcome] = &[Outcome::Cold, Outcome::MayBeStale];

pub fn of<'a>(change: &'a Change) -> Vec<Effect<'a>> {
    let mut effects = Vec::new();
    if let (Some(before), Some(after)) = (&change.before.pool, &change.after.pool) {
        effects.extend(backends::effects(before, after));
        effects.extend(clients::of_pool(before, after));
    }
    for &(before, after) in &change.listeners {
        effects.extend(clients::of_listener(change, before, after));
    }
    effects.sort_by_key(|effect| effect.outcomes);
    effects
}

impl Scope<'_> {
    fn names(&self) -> impl Iterator<Item = &str> {
        let names = match self {
            Self::HomedOn(names) | Self::StayingOn(names) => Some(names),
            _ => None,
        };
        names.into_iter().flatten().copied()
    }
}

fn serialize_names<S: serde::Serializer>(scope: &Scope, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(scope.names())
}

impl<'a> Effect<'a> {
    /// One whose share does not come from the ranking.
    fn on(scope: Scope<'a>, outcomes: &'static [Outcome], cause: impl Into<String>) -> Self {
        Self {
            outcomes,
            share: matches!(scope, Scope::All).then_some(1.0),
            scope,
            cause: cause.into(),
        }
    }

    /// Cells with tabs between them.
    pub fn row(&self) -> String {
        let share = self.share.map_or_else(|| "some".to_owned(), percent);
        let outcomes = self.outcomes.iter().map(|outcome| outcome.to_string());
        let outcomes = outcomes.collect::<Vec<_>>().join(" or ").replace('-', " ");
        let names: Vec<_> = self.scope.names().collect();
        let names = match names.split_at(names.len().min(NAMES_IN_TEXT)) {
            ([], _) => String::new(),
            (shown, []) => format!("{}: ", shown.join(", ")),
            (shown, more) => format!("{} and {} more: ", shown.join(", "), more.len()),
        };
        format!("{share}\t{outcomes}\t{names}{}", self.cause)
    }
}
