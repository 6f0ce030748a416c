//! The comparison as Markdown.

use std::iter::once;

use super::{
    rows::{Row, Work},
    standings::{RIVALS, Standings},
};
use crate::{
    contestant::Contestant,
    results::{Metric, table, whole},
};

const DASH: &str = "–";

pub fn render(standings: &Standings) -> String {
    let leads: String = standings
        .builds()
        .map(|one| leads(standings, one))
        .collect();
    let details = standings.rows.iter().map(|row| detail(standings, row));
    leads + &costs(standings) + &details.collect::<String>()
}

fn label(row: &Row) -> String {
    format!("{} ({})", row.title, row.unit())
}

/// One build against each rival, and against the first build if it is not that one.
fn leads(standings: &Standings, build: &Contestant) -> String {
    let first = standings
        .builds()
        .next()
        .filter(|one| one.name != build.name);
    let line = |row: &Row| {
        let rivals = RIVALS
            .iter()
            .map(|rival| standings.representative(row, rival));
        let cells = rivals
            .chain(first.map(Some))
            .enumerate()
            .map(|(index, other)| {
                let Some(lead) = other.and_then(|other| standings.lead(row, build, other)) else {
                    return DASH.to_owned();
                };
                let ratio = lead.ranged(|ratio| format!("{ratio:.2}"));
                match row.targets.get(index) {
                    Some(&target) if lead.median < target => format!("**{ratio} ✗ {target}**"),
                    Some(target) => format!("{ratio} ✓ {target}"),
                    None => ratio,
                }
            });
        once(label(row)).chain(cells).collect()
    };
    let mut heads = vec!["row"];
    heads.extend(RIVALS.iter().map(|rival| rival.title));
    heads.extend(first.map(|one| one.name.as_str()));
    table(
        &format!("How far {} leads", build.name),
        "The other's cost divided by ours in the same lap of turns: above 1, ours is lower. \
         The figure after ✓ (met) or ✗ (missed) is the target.",
        1,
        &heads,
        &standings.rows.iter().map(line).collect::<Vec<_>>(),
    )
}

fn costs(standings: &Standings) -> String {
    let line = |row: &Row| {
        let rivals = RIVALS
            .iter()
            .map(|rival| standings.representative(row, rival));
        let cells = standings
            .builds()
            .map(Some)
            .chain(rivals)
            .map(|one| match one {
                Some(one) => standings
                    .results
                    .cell(row.name, &one.name, row.metric(), false),
                None => DASH.to_owned(),
            });
        once(label(row)).chain(cells).collect()
    };
    let mut heads = vec!["row"];
    heads.extend(standings.builds().map(|one| one.name.as_str()));
    heads.extend(RIVALS.iter().map(|rival| rival.title));
    table(
        "Cost",
        "Less is better. CPU is the proxy's user and kernel time for one operation, p99 is that \
         of the small requests, and bytes are resident memory for one connection.",
        1,
        &heads,
        &standings.rows.iter().map(line).collect::<Vec<_>>(),
    )
}

/// Every contestant on one row. A column marked `true` shows its range as well as its median.
fn detail(standings: &Standings, row: &Row) -> String {
    let busy = ("proxy busy %", Metric::BusyPercent, false);
    let saturated = [
        ("CPU µs", Metric::CpuMicroseconds, true),
        ("operations/s", Metric::OperationsPerSecond, true),
        busy,
        ("TCP segments", Metric::Segments, false),
    ];
    let latency = [
        ("p50 µs", Metric::P50Microseconds, false),
        ("p99 µs", Metric::P99Microseconds, true),
        ("p99.9 µs", Metric::P999Microseconds, false),
    ];
    let (note, columns) = match row.work {
        Work::Requests { per_second, .. } => (
            format!(
                "Latency is at {} requests a second, and the rest at full speed. \
                 A dash is a percentile with too few samples.",
                whole(per_second as usize)
            ),
            [&saturated[..], &latency].concat(),
        ),
        Work::Redis => ("At full speed.".to_owned(), saturated.to_vec()),
        Work::BesideBulk { .. } => {
            let bulk = ("bulk MB/s", Metric::BulkMegabytesPerSecond, true);
            let note = "Latency of 256 B replies at a fixed rate, beside one large download.";
            (note.to_owned(), [&latency[..], &[bulk, busy]].concat())
        }
        Work::Idle { .. } => (
            "Growth of the process for each connection. Kernel memory is not counted.".to_owned(),
            vec![
                ("resident bytes", Metric::ResidentBytes, false),
                ("descriptors", Metric::Descriptors, false),
            ],
        ),
    };
    let lines = standings.contestants.iter().filter_map(|one| {
        let cell =
            |&(_, metric, ranged)| standings.results.cell(row.name, &one.name, metric, ranged);
        let cells: Vec<String> = columns.iter().map(cell).collect();
        let took_part = cells.iter().any(|cell| cell != DASH);
        took_part.then(|| once(one.name.clone()).chain(cells).collect())
    });
    let heads: Vec<_> = once("proxy")
        .chain(columns.iter().map(|column| column.0))
        .collect();
    table(row.title, &note, 1, &heads, &lines.collect::<Vec<_>>())
}
