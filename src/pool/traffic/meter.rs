//! One backend's traffic, and how long it takes to answer.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use enum_map::Enum;
use parking_lot::Mutex;
use serde::Serialize;

use super::BackendTraffic;
use super::rates::{Rates, Step, ratio};
use super::slowest::Slowest;
use crate::pool::LiveBackend;

#[derive(Default)]
pub struct BackendMeter {
    asked_keys: AtomicU64,
    sent_keys: AtomicU64,
    answers: AtomicU64,
    answer_micros: AtomicU64,
    /// Since the last sample; 0 if nothing was timed.
    slowest_nanos: AtomicU64,
    /// No worker takes this lock.
    sampled: Mutex<Sampled>,
}

#[derive(Clone, Copy, Enum)]
enum Total {
    Bytes,
    AskedKeys,
    SentKeys,
    Answers,
    AnswerMicros,
    Errors,
}

#[derive(Default)]
struct Sampled {
    rates: Rates<Total>,
    slowest: Slowest,
    shown: BackendRates,
}

/// A backend over the last few seconds. Traffic is in keys with a protocol, and otherwise in bytes.
#[derive(Clone, Copy, Default, Serialize)]
pub struct BackendRates {
    pub traffic_per_second: f32,
    /// What its traffic would be without shared reads and copies.
    pub asked_per_second: f32,
    /// The part of the pool's traffic that would be fair, from 0 to 1.
    pub traffic_share: f32,
    pub errors_per_second: f32,
    pub mean_answer_seconds: Option<f32>,
    /// In the last minute.
    pub slowest_answer_seconds: Option<f32>,
}

impl BackendMeter {
    pub(super) fn add(&self, traffic: BackendTraffic) {
        self.asked_keys.fetch_add(traffic.asked, Relaxed);
        self.sent_keys.fetch_add(traffic.sent, Relaxed);
        self.answers.fetch_add(traffic.replies, Relaxed);
        (self.answer_micros).fetch_add(traffic.reply_time_ns / 1000, Relaxed);
        (self.slowest_nanos).fetch_max(traffic.slowest_ns, Relaxed);
    }

    /// The relay cannot tell where a reply ends, so there a probe's time stands for the backend's.
    pub(in crate::pool) fn add_probe(&self, took: Duration) {
        self.add(BackendTraffic {
            replies: 1,
            reply_time_ns: took.as_nanos() as u64,
            slowest_ns: took.as_nanos() as u64,
            ..BackendTraffic::default()
        });
    }

    pub fn asked_keys(&self) -> u64 {
        self.asked_keys.load(Relaxed)
    }

    pub fn sent_keys(&self) -> u64 {
        self.sent_keys.load(Relaxed)
    }

    pub fn answers(&self) -> u64 {
        self.answers.load(Relaxed)
    }

    pub fn answer_time(&self) -> Duration {
        Duration::from_micros(self.answer_micros.load(Relaxed))
    }

    pub fn rates(&self) -> BackendRates {
        self.sampled.lock().shown
    }
}

impl LiveBackend {
    /// Returns the new rates, and the longest answer since the last sample.
    pub(super) fn sample(
        &self,
        step: Step,
        counts_keys: bool,
        share: f64,
    ) -> (BackendRates, Option<f32>) {
        let (meter, sampled) = (&self.meter, &mut *self.meter.sampled.lock());
        sampled.rates.update(step, |total| match total {
            Total::Bytes => self.bytes().values().sum(),
            Total::AskedKeys => meter.asked_keys(),
            Total::SentKeys => meter.sent_keys(),
            Total::Answers => meter.answers(),
            Total::AnswerMicros => meter.answer_micros.load(Relaxed),
            Total::Errors => self.errors.counts().map(|(_, count)| count).sum(),
        });
        let longest = Duration::from_nanos(meter.slowest_nanos.swap(0, Relaxed));
        let longest = (!longest.is_zero()).then_some(longest.as_secs_f32());
        sampled.slowest.update(step.seconds, longest);

        let rates = &sampled.rates.per_second;
        let (traffic, asked) = match counts_keys {
            true => (rates[Total::SentKeys], rates[Total::AskedKeys]),
            false => (rates[Total::Bytes], rates[Total::Bytes]),
        };
        let mean = ratio(rates[Total::AnswerMicros] / 1e6, rates[Total::Answers]);
        sampled.shown = BackendRates {
            traffic_per_second: traffic as f32,
            asked_per_second: asked as f32,
            traffic_share: share as f32,
            errors_per_second: rates[Total::Errors] as f32,
            mean_answer_seconds: mean.map(|seconds| seconds as f32),
            slowest_answer_seconds: sampled.slowest.seconds(),
        };
        (sampled.shown, longest)
    }
}
