//! The traces and fleets that are compared.

use hrw_proxy::placement::{Member, Ranking, Weight};
use hrw_proxy::simulate::{Change, Scenario, Usage, Workload};

/// The backend that fails or joins: one of the heaviest.
const CHANGED: usize = 2;

pub struct Case {
    pub name: &'static str,
    pub workload: Workload,
    pub scenario: Scenario,
    /// Whether real memcached servers stand behind the proxy.
    pub memcached: bool,
}

impl Case {
    fn new(name: &'static str, backends: usize, workload: Workload) -> Self {
        let member = |index: usize| {
            let weight = Weight::new([1.0, 2.0, 4.0][index % 3]).expect("in range");
            Member::new(format!("cache-{index}"), weight)
        };
        let ranking =
            Ranking::new((0..backends).map(member).collect(), Vec::new()).expect("distinct names");
        let scenario = Scenario {
            ranking,
            usage: Usage::default(),
            change: None,
        };
        Self {
            name,
            workload,
            scenario,
            memcached: false,
        }
    }

    fn many_objects(mut self) -> Self {
        self.workload.keys = 200;
        self.scenario.usage = Usage {
            objects: 100,
            requests: 5,
            ..Usage::default()
        };
        self
    }

    fn with(mut self, change: Change) -> Self {
        self.scenario.change = Some(change);
        self
    }
}

pub fn all(seed: u64) -> Vec<Case> {
    let zipf = |live, zipf| Workload {
        connections: 40_000,
        live,
        keys: 4000,
        zipf,
        viral_share: 0.0,
        pool: 1..=1,
        seed,
    };
    let pools = |live, pool| Workload {
        pool,
        ..zipf(live, 0.9)
    };
    let viral = Workload {
        viral_share: 0.25,
        ..zipf(1200, 0.7)
    };
    vec![
        Case::new("quiet", 12, zipf(40, 0.9)),
        Case::new("skewed", 18, zipf(1500, 1.0)),
        Case::new("viral", 9, viral.clone()),
        Case::new(
            "pools",
            9,
            Workload {
                pool: 6..=6,
                ..zipf(1500, 0.6)
            },
        ),
        Case::new("pools-20", 9, pools(1500, 20..=20)).many_objects(),
        Case::new("pools-20-100", 9, pools(1500, 20..=100)).many_objects(),
        Case::new("pools-100", 9, pools(3000, 100..=100)).many_objects(),
        Case::new("fail", 18, zipf(1500, 1.0)).with(Change::Fail(CHANGED)),
        Case::new("join", 18, zipf(1500, 1.0)).with(Change::Join {
            index: CHANGED,
            ramp_connections: 0,
        }),
        Case {
            memcached: true,
            ..Case::new("memcached", 9, viral)
        },
    ]
}
