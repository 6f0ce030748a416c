//! The difference between two states of a pool, for the log.

use ahash::AHashMap;

use crate::config::Pool;
use crate::discovery::MemberList;

const NAMES_LOGGED: usize = 8;

#[derive(Default)]
pub struct Change {
    added: Vec<String>,
    removed: Vec<String>,
    /// In weight, address, tier, maximum or `drain`.
    altered: Vec<String>,
    settings: Vec<String>,
    moved_share: f64,
    first: bool,
}

impl Change {
    pub fn between(
        (old, before): (&Pool, &MemberList),
        (new, after): (&Pool, &MemberList),
    ) -> Self {
        let mut change = Self {
            first: before.backends.is_empty(),
            ..Self::default()
        };
        let entries = before.backends.iter().zip(&before.addresses);
        let mut left: AHashMap<_, _> = entries.map(|entry| (&entry.0.member.name, entry)).collect();
        for entry in after.backends.iter().zip(&after.addresses) {
            let name = &entry.0.member.name;
            match left.remove(name) {
                None => change.added.push(name.clone()),
                Some(was) if was != entry => change.altered.push(name.clone()),
                Some(_) => {}
            }
        }
        change.removed = left.into_keys().cloned().collect();
        change.removed.sort_unstable();

        let differences = [
            (
                "placement",
                old.rules != new.rules || old.slow_start != new.slow_start,
            ),
            (
                "tiers",
                !change.first && before.ranking.tiers() != after.ranking.tiers(),
            ),
            ("protocol", old.routing != new.routing),
            ("timeouts", old.timeouts != new.timeouts),
            ("send", old.preamble != new.preamble),
            ("rebalance", old.rebalance != new.rebalance),
            ("health", old.health != new.health),
        ];
        let differing = differences.into_iter().filter(|(_, differs)| *differs);
        change.settings = differing.map(|(name, _)| name.into()).collect();
        if !change.first && !change.is_empty() {
            change.moved_share = before.ranking.moved_share(&after.ranking);
        }
        change
    }

    pub fn is_empty(&self) -> bool {
        [&self.added, &self.removed, &self.altered, &self.settings]
            .iter()
            .all(|list| list.is_empty())
    }

    pub fn log(&self, pool: &str) {
        if self.first {
            return tracing::info!(pool, backends = self.added.len(), "pool is in service");
        }
        tracing::info!(
            pool,
            added = list(&self.added),
            removed = list(&self.removed),
            altered = list(&self.altered),
            settings = list(&self.settings),
            keys_moved = %format_args!("{:.1}%", self.moved_share * 100.0),
            "pool changed"
        );
    }
}

fn list(names: &[String]) -> Option<String> {
    match names.split_at_checked(NAMES_LOGGED) {
        _ if names.is_empty() => None,
        Some((shown, rest @ [_, ..])) => {
            Some(format!("{} and {} more", shown.join(", "), rest.len()))
        }
        _ => Some(names.join(", ")),
    }
}
