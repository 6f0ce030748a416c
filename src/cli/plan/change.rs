//! Which pool of the new file takes over from which pool of the old one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::ensure;

use crate::cli::offline::whole_pool;
use crate::config::{Config, Listener, Pool};
use crate::placement::Ranking;

/// A pool in one of the files.
pub struct Side<'a> {
    pub name: &'a str,
    pub config: &'a Config,
    /// With its discovered backends. `None` if this file does not have it.
    pub pool: Option<Pool>,
}

pub struct Change<'a> {
    pub before: Side<'a>,
    pub after: Side<'a>,
    /// The old pool's listeners that this is about, and what each becomes.
    pub listeners: Vec<(&'a Listener, Option<&'a Listener>)>,
}

impl<'a> Side<'a> {
    fn new((path, config): (&Path, &'a Config), name: &'a str) -> anyhow::Result<Self> {
        let pool = (config.pools.contains_key(name)).then(|| whole_pool(path, config, name));
        Ok(Self {
            name,
            config,
            pool: pool.transpose()?,
        })
    }

    pub fn ranking(&self) -> &Ranking {
        static EMPTY: LazyLock<Ranking> = LazyLock::new(Ranking::default);
        self.pool.as_ref().map_or(&EMPTY, |pool| &pool.ranking)
    }

    pub fn by_request(&self) -> bool {
        (self.pool.as_ref()).is_some_and(|pool| pool.is_by_request())
    }
}

impl<'a> Change<'a> {
    /// Clients know a port and not a pool's name, so a listener that is given another pool makes a
    /// change from the one to the other. `only` keeps the changes of one pool.
    pub fn all(
        old: (&Path, &'a Config),
        new: (&Path, &'a Config),
        only: Option<&str>,
    ) -> anyhow::Result<Vec<Self>> {
        let mut pairs = BTreeMap::<(&str, &str), Vec<_>>::new();
        for listener in &old.1.listeners {
            let next = successor(listener, old.1, new.1);
            let pair = (&*listener.pool, &*next.unwrap_or(listener).pool);
            pairs.entry(pair).or_default().push((&**listener, next));
        }
        let paired: BTreeSet<_> = pairs.keys().flat_map(|&(from, to)| [from, to]).collect();
        let names: BTreeSet<_> = (old.1.pools.keys().chain(new.1.pools.keys()))
            .map(String::as_str)
            .collect();
        for &name in &names {
            let is_in_both = old.1.pools.contains_key(name) && new.1.pools.contains_key(name);
            if is_in_both || !paired.contains(name) {
                pairs.entry((name, name)).or_default();
            }
        }
        if let Some(name) = only {
            ensure!(
                names.contains(name),
                "neither file has a pool {name:?}, only {names:?}"
            );
            pairs.retain(|&(from, to), _| from == name || to == name);
        }
        let change = |((from, to), listeners)| {
            Ok(Self {
                before: Side::new(old, from)?,
                after: Side::new(new, to)?,
                listeners,
            })
        };
        pairs.into_iter().map(change).collect()
    }

    pub fn title(&self) -> String {
        match (self.before.name, self.after.name) {
            (from, to) if from == to => to.to_owned(),
            (from, to) => format!("{from} -> {to}"),
        }
    }

    /// Whether `prune --next` can prepare for it.
    pub fn can_be_pruned(&self) -> bool {
        let protocol = |side: &Side| Some(side.pool.as_ref()?.routing?.protocol);
        self.before.name == self.after.name
            && self.before.by_request()
            && self.after.by_request()
            && protocol(&self.before) == protocol(&self.after)
    }
}

/// The listener at the same address, or else one that the new file adds on the same port.
fn successor<'a>(listener: &Listener, old: &Config, new: &'a Config) -> Option<&'a Listener> {
    let on_port = || {
        let all = new.listeners.iter().map(|other| &**other);
        all.filter(|other| other.address.port() == listener.address.port())
    };
    let is_added =
        |other: &&Listener| (old.listeners.iter()).all(|was| was.address != other.address);
    (on_port().find(|other| other.address == listener.address)).or_else(|| on_port().find(is_added))
}
