//! The results as Markdown tables.

use std::iter::once;

use strum::VariantArray;

use super::standings::{Rival, ranked, rivals};
use crate::{
    contestant::Contestant,
    metric::{Metric, Spread, figure},
    results::{Measure, Results},
    row::{Group, Row, Setting},
    stream::Protocol,
};

const DASH: &str = "–";

/// The routed rows, with the two protocols side by side. Each is saturated if it can be.
pub fn headline(results: &Results, rows: &[&Row], build: &Contestant) -> String {
    let rivals = rivals(Group::Routed);
    let mut heads = vec!["Row".to_owned()];
    let mut lines: Vec<Vec<String>> = Vec::new();
    for protocol in [Protocol::Redis, Protocol::Memcached] {
        heads.push(format!("Ours, {}", protocol_title(protocol)));
        heads.extend(rivals.iter().map(|rival| rival.title.to_owned()));
        let rows = rows.iter().filter(|row| row.stream.protocol == protocol);
        let measures = rows.flat_map(|row| ranked(row));
        let is_first = |measure: &Measure| measure.setting == Some(measure.row.phases()[0].setting);
        for (index, measure) in measures.filter(is_first).enumerate() {
            if index == lines.len() {
                lines.push(vec![measure.row.title.clone() + qualifier(measure.metric)]);
            }
            lines[index].push(ours(results, measure, build));
            let cell = |rival| against(results, measure, build, rival, false);
            lines[index].extend(rivals.iter().map(cell));
        }
    }
    table(
        &format!("At a glance, saturated: {}", build.name),
        1,
        heads,
        lines,
    )
}

/// A build against each rival, and against the first build if it is not that one.
pub fn leads(results: &Results, group: Group, rows: &[&Row], build: &Contestant) -> String {
    let rivals = rivals(group);
    let first = results.builds().next().filter(|one| one.name != build.name);
    let mut heads = vec!["Row".to_owned(), "Ours".to_owned()];
    heads.extend(rivals.iter().map(|rival| rival.title.to_owned()));
    heads.extend(first.map(|one| one.name.clone()));
    let line = |measure: Measure| {
        let mut label = title(measure.row);
        if let (Some(setting @ Setting::PerSecond(_)), None) = (measure.setting, measure.row.beside)
        {
            label += &format!(", {}", setting.title());
        }
        let mut line = vec![
            label + qualifier(measure.metric),
            ours(results, measure, build),
        ];
        line.extend(
            rivals
                .iter()
                .map(|rival| against(results, measure, build, rival, true)),
        );
        line.extend(first.map(|first| ratio(results.lead(measure, build, first), true)));
        line
    };
    let section = |(is_saturated, setting)| {
        let measures = rows.iter().flat_map(|row| ranked(row));
        let chosen =
            measures.filter(|one| (one.setting == Some(Setting::Saturated)) == is_saturated);
        let title = format!("{}, {setting}: {}", group.title(), build.name);
        table(&title, 1, heads.clone(), chosen.map(line).collect())
    };
    [(true, "saturated"), (false, "with a whole core")]
        .map(section)
        .concat()
}

/// Every figure of every contestant.
pub fn figures(results: &Results, group: Group, rows: &[&Row]) -> String {
    let mut heads = ["Row", "Setting", "Proxy"].map(str::to_owned).to_vec();
    heads.extend(Metric::VARIANTS.iter().map(Metric::to_string));
    let mut lines = Vec::new();
    for row in rows {
        let settings = row.phases().iter().map(|phase| Some(phase.setting));
        for setting in settings.chain(once(None)) {
            for contestant in &results.contestants {
                let cell = |&metric| {
                    let score = results.score(
                        Measure {
                            row,
                            setting,
                            metric,
                        },
                        contestant,
                    );
                    match metric {
                        Metric::Cpu | Metric::P99 | Metric::Time => {
                            score.map(|score| score.ranged(figure))
                        }
                        _ => score.map(|score| figure(score.median)),
                    }
                };
                let labels = [
                    Some(title(row)),
                    setting.map(Setting::title),
                    Some(contestant.name.clone()),
                ];
                let line = labels.into_iter().chain(Metric::VARIANTS.iter().map(cell));
                lines.push(line.map(|cell| cell.unwrap_or(DASH.to_owned())).collect());
            }
        }
    }
    table(&format!("{}: every figure", group.title()), 3, heads, lines)
}

fn protocol_title(protocol: Protocol) -> &'static str {
    if protocol == Protocol::Redis {
        "Redis"
    } else {
        "memcached"
    }
}

pub fn title(row: &Row) -> String {
    match row.setup.is_routed {
        true => format!("{}: {}", protocol_title(row.stream.protocol), row.title),
        false => row.title.clone(),
    }
}

fn qualifier(metric: Metric) -> &'static str {
    match metric {
        Metric::CacheCpu => " (the caches' CPU)",
        Metric::P50 => " (p50)",
        Metric::P99 => " (p99)",
        Metric::Memory => " (memory)",
        _ => "",
    }
}

fn ours(results: &Results, measure: Measure, build: &Contestant) -> String {
    let unit = if measure.metric == Metric::Memory {
        "B"
    } else {
        "µs"
    };
    let score = results.score(measure, build);
    score.map_or(DASH.to_owned(), |score| {
        format!("{} {unit}", figure(score.median))
    })
}

fn against(
    results: &Results,
    measure: Measure,
    build: &Contestant,
    rival: &Rival,
    is_ranged: bool,
) -> String {
    if !rival.program.is_able(measure.row) && results.score(measure, build).is_some() {
        return "cannot".to_owned();
    }
    let other = results.representative(measure, rival);
    ratio(
        other.and_then(|other| results.lead(measure, build, other)),
        is_ranged,
    )
}

/// A loss is in bold.
fn ratio(lead: Option<Spread>, is_ranged: bool) -> String {
    let Some(lead) = lead else {
        return DASH.to_owned();
    };
    let format = |ratio| format!("{ratio:.2}");
    let text = if is_ranged {
        lead.ranged(format)
    } else {
        format(lead.median)
    };
    if lead.median < 0.995 {
        format!("**{text}**")
    } else {
        text
    }
}

/// A section with one table, whose first `labels` columns are text and the rest figures. Lines and
/// columns that say nothing are left out, and so is a section without lines.
fn table(title: &str, labels: usize, heads: Vec<String>, mut lines: Vec<Vec<String>>) -> String {
    lines.retain(|line| line[labels..].iter().any(|cell| cell != DASH));
    if lines.is_empty() {
        return String::new();
    }
    let is_used = |&column: &usize| match (1..labels).contains(&column) {
        true => lines.iter().any(|line| line[column] != lines[0][column]),
        false => lines.iter().any(|line| line[column] != DASH),
    };
    let columns: Vec<_> = (0..heads.len()).filter(is_used).collect();
    let rule =
        (0..heads.len()).map(|column| if column < labels { "---" } else { "---:" }.to_owned());
    let mut text = format!("\n### {title}\n\n");
    for line in [&heads, &rule.collect()].into_iter().chain(&lines) {
        let cells: Vec<_> = columns
            .iter()
            .map(|&column| line[column].as_str())
            .collect();
        text += &format!("| {} |\n", cells.join(" | "));
    }
    text
}
