//! A proxy that routes by request: the real [`RequestCap`] in each worker, and model copies.
//!
//! Replies take no time here, so no read ever waits with another and none is shared.

use std::time::Duration;

use ahash::AHashMap;

use crate::placement::{Epsilon, Heat, KeyHash, RequestCap};

/// Loads are compared with shares over spans of this length, or for as much longer as it takes the
/// smallest share to reach `LEAST_SHARE` requests. Below that the peak would mostly show chance.
const SPAN: Duration = Duration::from_secs(1);
const LEAST_SHARE: f64 = 1000.0;

/// One key that a client reads or writes.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// The time since the trace began.
    pub at: Duration,
    /// The hash of the whole cache key.
    pub key: KeyHash,
    /// The index of the key's home.
    pub home: usize,
    pub is_write: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct CopyRules {
    pub epsilon: Epsilon,
    /// Zero turns copies off.
    pub max_stale: Duration,
    /// Each has its own counts. 0 acts as 1.
    pub workers: usize,
}

/// A load is a backend's requests over its share of those that clients made.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RequestOutcome {
    /// The highest load in any span, if every request is sent.
    pub plain_peak_load: f64,
    /// The same with copies.
    pub peak_load: f64,
    /// The backend that had `peak_load`.
    pub busiest: usize,
    /// The part of all requests that were answered from copies.
    pub copied_share: f64,
}

pub struct RequestModel {
    parts: Vec<f64>,
    max_stale: Duration,
    workers: Vec<RequestCap>,
    /// When the read that each key's copy came from was sent.
    copies: AHashMap<KeyHash, Duration>,
    rng: fastrand::Rng,
    span: Span,
    requests_in_a_span: u64,
    peaks: Option<RequestOutcome>,
    requests: u64,
    copied: u64,
}

struct Span {
    start: Duration,
    requests: u64,
    asked: Vec<u64>,
    sent: Vec<u64>,
}

impl Span {
    fn new(start: Duration, backends: usize) -> Self {
        Self {
            start,
            requests: 0,
            asked: vec![0; backends],
            sent: vec![0; backends],
        }
    }
}

/// The backend whose count is furthest over its part of `total`, and by what factor.
pub fn busiest(counts: &[u64], parts: &[f64], total: u64) -> (usize, f64) {
    let load = |(&count, part): (&u64, &f64)| count as f64 / (part * total as f64);
    let loads = counts.iter().zip(parts).map(load).enumerate();
    loads.fold(
        (0, 0.0),
        |most, next| if next.1 > most.1 { next } else { most },
    )
}

impl RequestModel {
    /// `parts` are the backends' parts of all keys.
    pub fn new(parts: &[f64], rules: CopyRules) -> Self {
        let worker = |_| RequestCap::new(parts, rules.epsilon);
        let least_part = parts.iter().copied().fold(1.0, f64::min);
        Self {
            parts: parts.to_vec(),
            max_stale: rules.max_stale,
            workers: (0..rules.workers.max(1)).map(worker).collect(),
            copies: AHashMap::new(),
            rng: fastrand::Rng::with_seed(0),
            span: Span::new(Duration::ZERO, parts.len()),
            requests_in_a_span: (LEAST_SHARE / least_part) as u64,
            peaks: None,
            requests: 0,
            copied: 0,
        }
    }

    /// Serves the next request, on a worker chosen at random. Time must not go back.
    pub fn serve(&mut self, request: Request) {
        let Request { at, home, .. } = request;
        if at >= self.span.start + SPAN && self.span.requests >= self.requests_in_a_span {
            self.peaks = Some(self.peaks_with_this_span());
            self.span = Span::new(at, self.parts.len());
            (self.copies).retain(|_, sent| at < *sent + self.max_stale);
        }
        let is_copied = self.answers_from_a_copy(request);
        self.requests += 1;
        self.copied += u64::from(is_copied);
        self.span.requests += 1;
        self.span.asked[home] += 1;
        self.span.sent[home] += u64::from(!is_copied);
    }

    fn answers_from_a_copy(&mut self, request: Request) -> bool {
        let Request { at, key, home, .. } = request;
        let worker = self.rng.usize(..self.workers.len());
        let cap = &mut self.workers[worker];
        cap.advance(at);
        let heat = cap.ask(home, key);
        if request.is_write {
            self.copies.remove(&key);
        } else if heat >= Heat::Keep {
            let is_fresh = |sent: &Duration| at < *sent + self.max_stale;
            if heat >= Heat::Copy && self.copies.get(&key).is_some_and(is_fresh) {
                cap.spare(home);
                return true;
            }
            self.copies.insert(key, at);
        }
        false
    }

    fn peaks_with_this_span(&self) -> RequestOutcome {
        let (span, mut peaks) = (&self.span, self.peaks.unwrap_or_default());
        let (_, plain) = busiest(&span.asked, &self.parts, span.requests);
        peaks.plain_peak_load = peaks.plain_peak_load.max(plain);
        let (backend, load) = busiest(&span.sent, &self.parts, span.requests);
        if load > peaks.peak_load {
            (peaks.busiest, peaks.peak_load) = (backend, load);
        }
        peaks
    }

    /// The figures so far. A last span with too few requests counts only if it is the only one.
    pub fn outcome(&self) -> RequestOutcome {
        let peaks = (self.peaks).filter(|_| self.span.requests < self.requests_in_a_span);
        RequestOutcome {
            copied_share: self.copied as f64 / self.requests.max(1) as f64,
            ..peaks.unwrap_or_else(|| self.peaks_with_this_span())
        }
    }
}
