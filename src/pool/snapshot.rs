//! A pool at one moment, copied out so that the lock is not held while it is written up.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use super::{LiveBackend, Pool};
use crate::config;
use crate::discovery::MemberList;
use crate::placement::{Load, Mode};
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

    pub fn membership(&self) -> MembershipFingerprint {
        MembershipFingerprint::of(&self.member_list.ranking)
    }
}

impl Pool {
    pub fn snapshot(&self) -> Snapshot {
        let members = self.members.lock();
        let backends = members
            .states
            .iter()
            .enumerate()
            .map(|(index, state)| BackendSnapshot {
                counters: Arc::clone(&state.backend),
                load: members.balancer.load(index),
                away: state.backend.away.load(Relaxed),
                up: state.health.up,
                ramp: state.ramp_level(),
            });
        Snapshot {
            mode: members.balancer.rules().mode,
            connections: members.connections,
            keys: members.balancer.tracked_keys(),
            member_list: Arc::clone(&members.member_list),
            backends: backends.collect(),
        }
    }

    pub fn hottest_keys(&self, count: usize, show_keys: bool) -> Vec<HotKey> {
        let members = self.members.lock();
        let hot = members
            .balancer
            .hottest(count)
            .into_iter()
            .map(|(key, connections)| {
                let plain = members.plain_keys.get(&key).cloned();
                HotKey {
                    key: KeyLabel { hash: key, plain }.shown(show_keys),
                    connections,
                    home: members.home(key).map(|home| home.name.to_string()),
                }
            });
        hot.collect()
    }
}
