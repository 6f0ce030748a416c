//! How a row is described: what the proxy is set up to do, what is done to it, and what counts.

use serde::{Deserialize, Serialize};

use crate::{
    key::Key,
    metric::{Metric, whole},
    stream::{Pace, Stream},
};

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Group {
    Routed,
    Inputs,
    Scale,
    Latency,
    Relay,
    Operations,
}

impl Group {
    pub fn title(self) -> &'static str {
        match self {
            Self::Routed => "Routed requests",
            Self::Inputs => "Other commands",
            Self::Scale => "Larger fleets and requests",
            Self::Latency => "Latency",
            Self::Relay => "The relay",
            Self::Operations => "Operations",
        }
    }
}

#[derive(Clone)]
pub struct Row {
    pub name: String,
    pub title: String,
    pub group: Group,
    pub setup: Setup,
    pub stream: Stream,
    /// Large values that travel while the stream's latency is measured.
    pub beside: Option<(Stream, Pace)>,
    pub work: Work,
}

#[derive(Clone, Copy)]
pub struct Setup {
    pub key: Key,
    /// Whether hrw-proxy is told the protocol.
    pub is_routed: bool,
    pub backends: usize,
    pub workers: usize,
    /// Further tables for hrw-proxy's configuration.
    pub tables: &'static str,
}

#[derive(Clone)]
pub enum Work {
    /// The contestants run side by side, and each goes through these phases in its turn.
    Traffic(Vec<Phase>),
    /// Each build of hrw-proxy does this once in a round.
    Operation(Operation),
}

#[derive(Clone, Copy)]
pub struct Phase {
    pub setting: Setting,
    /// As a multiple of `--seconds`.
    pub length: f64,
    /// The figures that contestants are ranked by. Less is better.
    pub ranked: &'static [Metric],
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    /// Full speed, while a busy loop takes half of the proxy's core. That makes the proxy the
    /// bottleneck, which the load's one core could not.
    Saturated,
    /// Full speed.
    WholeCore,
    PerSecond(u32),
    /// The connections make one exchange and then stay open.
    Idle,
}

impl Setting {
    pub fn title(self) -> String {
        match self {
            Self::Saturated => "saturated".to_owned(),
            Self::WholeCore => "whole core".to_owned(),
            Self::PerSecond(rate) => format!("{} a second", whole(rate as usize)),
            Self::Idle => "idle".to_owned(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Operation {
    Start,
    /// With `loaded`, the row's stream asks at full speed meanwhile.
    Reload {
        loaded: bool,
    },
    Fetch {
        page: &'static str,
        loaded: bool,
    },
    Check,
    Route {
        tiers: usize,
    },
    Plan,
    Simulate,
    /// Lasting connections arrive as many at a time as the row's stream has.
    Spread {
        connections: usize,
    },
    /// Every cache holds all of these keys, so most of what it holds is away from its home.
    Scan {
        keys: usize,
    },
    Prune {
        keys: usize,
    },
}

impl Row {
    pub fn phases(&self) -> &[Phase] {
        match &self.work {
            Work::Traffic(phases) => phases,
            Work::Operation(_) => &[],
        }
    }

    pub fn is_idle(&self) -> bool {
        self.phases()
            .iter()
            .any(|phase| phase.setting == Setting::Idle)
    }

    /// The traffic that a proxy would be tuned for.
    pub fn heaviest_stream(&self) -> Stream {
        self.beside.map_or(self.stream, |(bulk, _)| bulk)
    }
}
