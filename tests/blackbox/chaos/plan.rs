//! What each connection is to do. A plan depends only on the seed and the connection's number.

use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;

use crate::rig::seeded_bytes;

/// More than the kernel buffers between two ends, so that the proxy has to hold some of it back.
const LARGEST_STREAM_BYTES: usize = 12 << 20;

/// Every stream is a window of its own on this, so a receiver can check each byte as it arrives.
static NOISE: LazyLock<Vec<u8>> =
    LazyLock::new(|| seeded_bytes(0, LARGEST_STREAM_BYTES + (4 << 20)));

pub struct Plan {
    pub key: String,
    /// The client pauses after this many bytes of its greeting, which are the header and its number.
    pub greeting_split: Option<usize>,
    pub client: Part,
    pub backend: Part,
}

/// What one end does.
#[derive(Debug)]
pub struct Part {
    window_start: usize,
    pub length: usize,
    pub writing: Pace,
    pub reading: Pace,
    /// It keeps the bytes from here on back until the other end has half-closed.
    pub holds_from: Option<usize>,
    /// It resets once it has sent this many bytes.
    pub resets_at: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub first_delay: Duration,
    pub step_bytes: usize,
    pub pause: Duration,
}

impl Plan {
    pub fn new(seed: u64, number: u64) -> Self {
        let rng =
            &mut Rng::with_seed(Rng::with_seed(seed).u64(..) ^ Rng::with_seed(number).u64(..));
        let lengths = [length(rng), length(rng)];
        let mut parts = [0, 1].map(|end| Part {
            window_start: rng.usize(..NOISE.len() - lengths[end]),
            length: lengths[end],
            writing: Pace::new(rng, lengths[end]),
            reading: Pace::new(rng, lengths[1 - end]),
            holds_from: None,
            resets_at: None,
        });
        if rng.bool() {
            let part = &mut parts[rng.usize(..2)];
            part.holds_from = Some(rng.usize(..=part.length));
        }
        if rng.u8(..5) == 0 {
            let part = &mut parts[rng.usize(..2)];
            part.resets_at = Some(rng.usize(..=part.length));
        }
        let [client, backend] = parts;
        Self {
            // One key is hot enough to overflow.
            key: format!("key:{}", if rng.u8(..3) == 0 { 0 } else { rng.u32(..500) }),
            greeting_split: (rng.u8(..3) == 0).then(|| rng.usize(..15)),
            client,
            backend,
        }
    }
}

fn length(rng: &mut Rng) -> usize {
    match rng.u8(..100) {
        0..5 => 0,
        5..45 => rng.usize(1..300),
        45..80 => rng.usize(300..64 << 10),
        80..97 => rng.usize(64 << 10..1 << 20),
        _ => rng.usize(1 << 20..=LARGEST_STREAM_BYTES),
    }
}

impl Part {
    pub fn stream(&self) -> &'static [u8] {
        &NOISE[self.window_start..][..self.length]
    }
}

impl Pace {
    fn new(rng: &mut Rng, length: usize) -> Self {
        let mut sometimes = |most_ms| {
            let chosen = rng.u8(..3) == 0;
            Duration::from_millis(if chosen { rng.u64(1..=most_ms) } else { 0 })
        };
        let (first_delay, pause) = (sometimes(100), sometimes(4));
        let most_steps = if pause.is_zero() {
            1 << rng.u8(..9)
        } else {
            50
        };
        Self {
            first_delay,
            step_bytes: length / rng.usize(1..=most_steps) + 1,
            pause,
        }
    }
}
