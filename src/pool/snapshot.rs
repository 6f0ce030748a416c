//! A pool's counts, copied out a batch at a time so that no connection waits for a report.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashMap;
use serde::Serialize;

use super::counts::{Counts, batches};
use super::{LiveBackend, Pool};
use crate::config;
use crate::discovery::MemberList;
use crate::placement::{Load, Mode, Ranking, most_connections};
use crate::telemetry::{KeyLabel, MembershipFingerprint};

pub struct Snapshot {
    pub mode: Mode,
    pub connections: u64,
    pub keys: usize,
    member_list: Arc<MemberList>,
    backends: Vec<BackendSnapshot>,
}

pub struct BackendSnapshot {
    pub counters: Arc<LiveBackend>,
    pub load: Load,
    pub away: u32,
    pub up: bool,
    pub ramp: f64,
}

#[derive(Serialize)]
pub struct HotKey {
    pub key: KeyLabel,
    pub connections: u32,
    pub home: Option<String>,
}

impl Snapshot {
    pub fn backends(&self) -> impl ExactSizeIterator<Item = (&config::Backend, &BackendSnapshot)> {
        self.member_list.backends.iter().zip(&self.backends)
    }

    pub fn ranking(&self) -> &Ranking {
        &self.member_list.ranking
    }

    pub fn membership(&self) -> MembershipFingerprint {
        MembershipFingerprint::of(&self.member_list.ranking)
    }
}

impl Pool {
    pub fn snapshot(&self) -> Snapshot {
        loop {
            if let Some(snapshot) = self.try_snapshot() {
                return snapshot;
            }
        }
    }

    /// `None` if the members changed part of the way through.
    fn try_snapshot(&self) -> Option<Snapshot> {
        let view = self.view();
        let members = &view.members;
        let read_totals =
            |counts: &mut Counts| (counts.connections, counts.balancer.tracked_keys());
        let mut totals = self.with_counts(read_totals);
        let mut backends = Vec::with_capacity(members.live.len());
        for batch in batches(members.live.len()) {
            // The totals are read again so that, in a pool of one batch, they agree with the loads.
            totals = self.with_counts(|counts| {
                if counts.members_number != members.number {
                    return None;
                }
                for index in batch {
                    let (live, condition) =
                        (&members.live[index], counts.balancer.condition(index)?);
                    backends.push(BackendSnapshot {
                        counters: Arc::clone(live),
                        load: counts.balancer.load(index),
                        away: live.away.load(Relaxed),
                        up: condition.up,
                        ramp: condition.ramp,
                    });
                }
                Some(read_totals(counts))
            })?;
        }
        Some(Snapshot {
            mode: view.settings.rules.mode,
            connections: totals.0,
            keys: totals.1,
            member_list: Arc::clone(&members.list),
            backends,
        })
    }

    pub fn hottest_keys(&self, count: usize, show_keys: bool) -> Vec<HotKey> {
        let tracked = self.with_counts(|counts| counts.balancer.tracked_keys());
        let mut keys = AHashMap::with_capacity(tracked);
        for batch in batches(tracked).rev() {
            let read = |counts: &mut Counts| counts.balancer.key_counts(batch).collect::<Vec<_>>();
            keys.extend(self.with_counts(read));
        }
        let view = self.view();
        let describe = |(hash, connections)| {
            let plain = self.shown_keys.get(hash);
            HotKey {
                key: KeyLabel { hash, plain }.shown(show_keys),
                connections,
                home: view.home(hash).map(|home| home.live.name.to_string()),
            }
        };
        let hottest = most_connections(keys.into_iter().collect(), count);
        hottest.into_iter().map(describe).collect()
    }
}
