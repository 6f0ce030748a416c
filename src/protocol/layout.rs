//! Where keys live.

use std::cell::OnceCell;
use std::ops::Range;

use crate::placement::{KeyHash, Ranking};

/// One membership of a pool. A backend is its index in the ranking.
pub struct Layout {
    ranking: Ranking,
    scan_order: OnceCell<ScanOrder>,
}

/// The same in every worker and replica that has the same members, in whatever order they are listed.
pub(super) struct ScanOrder {
    pub backends: Vec<usize>,
    pub fingerprint: u64,
}

impl Layout {
    pub fn new(ranking: Ranking) -> Self {
        Self {
            ranking,
            scan_order: OnceCell::new(),
        }
    }

    pub fn ranking(&self) -> &Ranking {
        &self.ranking
    }

    /// An empty pool still has a backend 0, to which every request fails.
    pub fn backends(&self) -> Range<usize> {
        0..self.ranking.members().len().max(1)
    }

    pub fn home(&self, key: KeyHash) -> usize {
        self.ranking.home(key).unwrap_or(0)
    }

    pub(super) fn scan_order(&self) -> &ScanOrder {
        self.scan_order.get_or_init(|| {
            let members = self.ranking.members();
            let mut backends: Vec<_> = self.backends().collect();
            backends.sort_unstable_by_key(|&index| members.get(index).map(|member| &member.name));
            ScanOrder {
                backends,
                fingerprint: self.ranking.fingerprint(),
            }
        })
    }
}
