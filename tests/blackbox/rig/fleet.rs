//! Named backends, and where the library says that keys belong among them.

use hrw_proxy::placement::{KeyHash, Member, Ranking, Weight};

use super::{Config, Mock};

/// The ranking of some names and weights, to compare the binary with.
pub struct Homes(Ranking);

impl Homes {
    pub fn new(weights: &[(&str, f64)]) -> Self {
        let members = (weights.iter())
            .map(|&(name, weight)| Member::new(name, Weight::new(weight).expect("a weight")));
        Self(Ranking::new(members.collect(), Vec::new()).expect("distinct names"))
    }

    pub fn equal(names: &[&str]) -> Self {
        Self::new(&names.iter().map(|&name| (name, 1.0)).collect::<Vec<_>>())
    }

    /// Every name, best first.
    pub fn order(&self, key: impl AsRef<[u8]>) -> Vec<&str> {
        (self.0.rank(KeyHash::of(key.as_ref())).iter())
            .map(|ranked| self.0.members()[ranked.index].name.as_str())
            .collect()
    }

    pub fn of(&self, key: impl AsRef<[u8]>) -> &str {
        self.order(key)[0]
    }

    /// A key whose ranking starts with these names.
    pub fn key_for(&self, first: &[&str]) -> String {
        (0..100_000)
            .map(|number| format!("key:{number}"))
            .find(|key| self.order(key).starts_with(first))
            .expect("a key with that ranking")
    }
}

/// A [`Mock::named`] for each name and weight.
pub struct NamedFleet {
    pub homes: Homes,
    pub mocks: Vec<Mock>,
}

impl NamedFleet {
    pub fn start(weights: &[(&str, f64)]) -> Self {
        let mocks = weights.iter().map(|(name, _)| Mock::named(name)).collect();
        Self {
            homes: Homes::new(weights),
            mocks,
        }
    }

    /// Adds them all to `config`.
    pub fn add_to(&self, config: Config) -> Config {
        (self.homes.0.members().iter().zip(&self.mocks)).fold(config, |config, (member, mock)| {
            let weight = format!("weight = {}", member.weight.get());
            config.backend_with(&member.name, mock.address, weight)
        })
    }
}
