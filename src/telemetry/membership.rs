//! How a pool's membership is shown, so that replicas and files can be compared.

use std::fmt;
use std::sync::Arc;

use socket2::SockAddr;
use xxhash_rust::xxh3::xxh3_64;

use crate::config::Address;
use crate::key::canonical;
use crate::placement::Ranking;

/// A hash cut to 48 bits, which a Prometheus sample holds exactly.
#[derive(Clone, Copy)]
pub struct MembershipFingerprint(u64);

impl MembershipFingerprint {
    /// Of the names, weights and tiers.
    pub fn of(ranking: &Ranking) -> Self {
        Self(ranking.fingerprint() >> 16)
    }

    /// Of which name is at which addresses, in whatever order the backends and addresses come.
    pub fn of_addresses<'a>(
        backends: impl Iterator<Item = (&'a str, &'a [Arc<SockAddr>])>,
    ) -> Self {
        let pairs = backends.flat_map(|(name, addresses)| {
            let addresses = resolved_addresses(addresses).into_iter();
            addresses.map(move |address| xxh3_64(format!("{name}\0{address}").as_bytes()))
        });
        Self(pairs.fold(0, u64::wrapping_add) >> 16)
    }

    pub fn sample(self) -> f64 {
        self.0 as f64
    }
}

impl fmt::Display for MembershipFingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012x}", self.0)
    }
}

/// A backend's addresses, spelled so that they mean the same to another process on this host.
pub fn resolved_addresses(addresses: &[Arc<SockAddr>]) -> Vec<Address> {
    let spell = |address: &Arc<SockAddr>| match address.as_socket() {
        Some(address) => Some(Address::Ip(canonical(address))),
        None => Some(Address::Unix(
            std::path::absolute(address.as_pathname()?).ok()?,
        )),
    };
    addresses.iter().filter_map(spell).collect()
}
