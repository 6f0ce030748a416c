//! `/history`: the last few minutes of each pool, for the page's charts.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::pool::traffic::{HISTORY_STEP, Point};
use crate::proxy::Proxy;

#[derive(Serialize)]
struct History<'a> {
    step_seconds: u64,
    pools: BTreeMap<&'a str, Columns>,
}

/// Each is oldest first, with `None` where nothing was measured.
type Columns = BTreeMap<&'static str, Vec<Option<f32>>>;

pub fn render(proxy: &Proxy) -> String {
    let topology = proxy.topology.load_full();
    let pools = (topology.pools.iter()).map(|pool| (&*pool.name, columns(&pool.traffic.history())));
    let history = History {
        step_seconds: HISTORY_STEP.as_secs(),
        pools: pools.collect(),
    };
    serde_json::to_string(&history).expect("plain structs always serialize") + "\n"
}

fn columns(points: &[Point]) -> Columns {
    let column = |read: fn(&Point) -> Option<f32>| points.iter().map(read).collect();
    Columns::from([
        (
            "traffic_per_second",
            column(|it| Some(it.traffic_per_second)),
        ),
        ("peak_over_share", column(|it| it.peak_over_share)),
        (
            "slowest_answer_seconds",
            column(|it| it.slowest_answer_seconds),
        ),
        ("errors_per_second", column(|it| Some(it.errors_per_second))),
        ("hit_ratio", column(|it| it.hit_ratio)),
        ("connections", column(|it| Some(it.connections))),
    ])
}
