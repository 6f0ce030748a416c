//! A frozen connection as it is written for the next process, which finds its listener, pool and
//! backend again by their names.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ahash::AHashMap;
use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize, Serializer};
use serde_bytes::ByteBuf;

use super::frozen::{Frozen, State};
use super::record::ConnectionRecord;
use super::{Listener, Proxy, Route};
use crate::config;
use crate::placement::KeyHash;
use crate::pool::Pool;
use crate::relay::Moved;
use crate::telemetry::outcome::Placement;
use crate::telemetry::{KeyLabel, Tally};

/// What a serialized [`Frozen`] is read as. It may hold keys, values and a password.
#[derive(Deserialize)]
pub struct SavedConnection(SavedRecord<'static>, State);

#[derive(Serialize, Deserialize)]
struct SavedRecord<'a> {
    listener: Cow<'a, str>,
    /// The listener's, which need not be the assignment's.
    pool: Cow<'a, str>,
    client: SocketAddr,
    is_waiting: bool,
    key_hash: Option<u64>,
    plain_key: Option<ByteBuf>,
    assignment: Option<SavedAssignment<'a>>,
    moved: [u64; 2],
    age: Duration,
}

#[derive(Serialize, Deserialize)]
struct SavedAssignment<'a> {
    pool: Cow<'a, str>,
    backend: Cow<'a, str>,
    placement: Placement,
}

impl Serialize for Frozen {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (record, (listener, pool)) = (&self.record, self.route());
        let plain_key = record.key.as_ref().and_then(|key| key.plain.as_deref());
        let saved = SavedRecord {
            listener: (&listener.name).into(),
            pool: (&pool.name).into(),
            client: record.client,
            is_waiting: record.is_waiting,
            key_hash: record.key.as_ref().map(|key| key.hash.get()),
            plain_key: plain_key.map(ByteBuf::from),
            assignment: (record.assignment.as_ref()).map(|assignment| SavedAssignment {
                pool: (&assignment.pool.name).into(),
                backend: (&*assignment.backend.name).into(),
                placement: assignment.placement,
            }),
            moved: *record.moved.as_array(),
            age: record.began.elapsed(),
        };
        (saved, &self.state).serialize(serializer)
    }
}

/// Counts saved connections in this process, which has the configuration that the last one had.
pub struct Restorer {
    proxy: Arc<Proxy>,
    /// By their own name and their pool's.
    listeners: AHashMap<(String, String), Arc<Listener>>,
    pools: AHashMap<String, Arc<Pool>>,
}

impl Restorer {
    pub fn new(proxy: &Arc<Proxy>) -> Self {
        let topology = proxy.topology.load();
        let listeners = topology.listeners.iter().map(|listener| {
            let pool = listener.route.load().pool.name.clone();
            ((listener.name.clone(), pool), Arc::clone(listener))
        });
        let pools = (topology.pools.iter()).map(|pool| (pool.name.clone(), Arc::clone(pool)));
        Self {
            proxy: Arc::clone(proxy),
            listeners: listeners.collect(),
            pools: pools.collect(),
        }
    }

    /// `None` resets the connection.
    pub fn restore(&mut self, saved: SavedConnection, sockets: Vec<OwnedFd>) -> Option<Frozen> {
        let SavedConnection(saved, state) = saved;
        let listener = self.listener((saved.listener.into(), saved.pool.into()))?;
        let own_pool = Arc::clone(&listener.route.load().pool);
        let topology = self.proxy.topology.load();
        // How to read a key is lost with the listener's entry in the file.
        if saved.is_waiting && !(topology.listeners.iter()).any(|it| Arc::ptr_eq(it, &listener)) {
            return None;
        }

        self.proxy.limiter.enter_regardless();
        let mut record = ConnectionRecord::begin(Arc::clone(&self.proxy), listener, saved.client);
        if !saved.is_waiting {
            record.identify(&[]);
        }
        record.key = saved.key_hash.map(|hash| KeyLabel {
            hash: KeyHash::from_raw(hash),
            plain: saved.plain_key.map(|key| key.into_vec().into()),
        });
        record.assignment = saved.assignment.zip(record.key.as_ref()).map(|(at, key)| {
            let pool = self.pools.get(&*at.pool).unwrap_or(&own_pool);
            pool.adopt(key, &at.backend, at.placement)
        });
        record.moved = Moved::from_array(saved.moved);
        record.began = (Instant::now().checked_sub(saved.age)).unwrap_or(record.began);
        Some(Frozen {
            record,
            state,
            sockets,
        })
    }

    /// Connections outlive a listener or a pool that leaves the file. Such a listener is made again
    /// without a port, and such a pool without members.
    fn listener(&mut self, names: (String, String)) -> Option<Arc<Listener>> {
        if let Some(listener) = self.listeners.get(&names) {
            return Some(Arc::clone(listener));
        }
        let any = (self.proxy.topology.load().listeners.first()?.route).load_full();
        let pool = self.pools.entry(names.1.clone()).or_insert_with(|| {
            let settings = config::Pool {
                routing: None,
                rebalance: None,
                ..config::Pool::clone(&any.pool.settings())
            };
            Pool::new(&names.1, settings.into(), Arc::clone(&self.proxy.context))
        });
        let listener = Arc::new(Listener {
            name: names.0.clone(),
            route: ArcSwap::from_pointee(Route {
                settings: Arc::clone(&any.settings),
                pool: Arc::clone(pool),
            }),
            rejected: Tally::default(),
        });
        self.listeners.insert(names, Arc::clone(&listener));
        Some(listener)
    }
}
