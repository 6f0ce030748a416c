//! What a core has seen of its traffic: for the cap, and for the operator.

use ahash::AHashMap;

use super::{Core, Fleet};
use crate::placement::{Heat, HeavyKey, KeyHash, RequestCap};
use crate::pool::traffic::{BackendTraffic, RequestReport};

const HOTTEST_KEYS: usize = 10;
/// A longer key is shown cut short.
const MAX_SHOWN_KEY_BYTES: usize = 250;

pub struct Meter {
    pub cap: RequestCap,
    /// Its lists of backends and keys stay empty.
    pub counts: RequestReport,
    backends: Vec<BackendTraffic>,
    /// The backends that have any traffic in `backends`.
    active: Vec<usize>,
    /// The hottest keys of the last report, with their text once it has passed again.
    texts: AHashMap<KeyHash, Option<Box<[u8]>>>,
    lacks_texts: bool,
}

/// The traffic since the last report. Backends are indexes into the fleet.
pub struct Report {
    pub counts: RequestReport,
    pub backends: Vec<(usize, BackendTraffic)>,
    pub hottest: Vec<(HeavyKey, Option<Box<[u8]>>)>,
}

impl Meter {
    pub fn new(fleet: &Fleet) -> Self {
        Self {
            cap: RequestCap::new(&fleet.layout.parts(), fleet.settings.epsilon),
            counts: RequestReport::default(),
            backends: fleet
                .layout
                .backends()
                .map(|_| BackendTraffic::default())
                .collect(),
            active: Vec::new(),
            texts: AHashMap::new(),
            lacks_texts: false,
        }
    }

    #[inline]
    fn traffic(&mut self, backend: usize) -> &mut BackendTraffic {
        let traffic = &mut self.backends[backend];
        if traffic.asked + traffic.replies == 0 {
            self.active.push(backend);
        }
        traffic
    }

    /// Counts a key that a client reads or writes. `key` is the hash of all of `text`.
    #[inline]
    pub fn ask(&mut self, backend: usize, key: KeyHash, text: &[u8]) -> Heat {
        let traffic = self.traffic(backend);
        traffic.asked += 1;
        traffic.sent += 1;
        if self.lacks_texts {
            self.note_text(key, text);
        }
        self.cap.ask(backend, key)
    }

    fn note_text(&mut self, key: KeyHash, text: &[u8]) {
        if let Some(unknown @ None) = self.texts.get_mut(&key) {
            *unknown = Some(text[..text.len().min(MAX_SHOWN_KEY_BYTES)].into());
            self.lacks_texts = self.texts.values().any(Option::is_none);
        }
    }

    /// The key that was last asked of `backend` does not go to it.
    pub fn spare(&mut self, backend: usize) {
        self.backends[backend].sent -= 1;
        self.cap.spare(backend);
    }

    #[inline]
    pub fn replied(&mut self, backend: usize, took_ns: u64) {
        let traffic = self.traffic(backend);
        traffic.replies += 1;
        traffic.reply_time_ns = traffic.reply_time_ns.saturating_add(took_ns);
        traffic.slowest_ns = traffic.slowest_ns.max(took_ns);
    }

    pub fn found(&mut self, [hits, misses]: [u64; 2]) {
        self.counts.hits += hits;
        self.counts.misses += misses;
    }

    pub fn refused(&mut self, command: &'static str) {
        match self
            .counts
            .refused
            .iter_mut()
            .find(|(name, _)| *name == command)
        {
            Some((_, count)) => *count += 1,
            None => self.counts.refused.push((command, 1)),
        }
    }
}

impl Core {
    /// `None` if nothing has happened since the last one.
    pub fn report(&mut self) -> Option<Report> {
        let meter = &mut self.common.meter;
        if meter.active.is_empty() && meter.counts.refused.is_empty() {
            return None;
        }
        let with_text = |heavy: HeavyKey| (heavy, meter.texts.get(&heavy.key).cloned().flatten());
        let hottest: Vec<_> = meter
            .cap
            .heaviest(HOTTEST_KEYS)
            .into_iter()
            .map(with_text)
            .collect();
        let texts = hottest
            .iter()
            .map(|(heavy, text)| (heavy.key, text.clone()));
        meter.texts = texts.collect();
        meter.lacks_texts = meter.texts.values().any(Option::is_none);
        let traffic = |backend: usize| (backend, std::mem::take(&mut meter.backends[backend]));
        Some(Report {
            counts: std::mem::take(&mut meter.counts),
            backends: meter.active.drain(..).map(traffic).collect(),
            hottest,
        })
    }
}
