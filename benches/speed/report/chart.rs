//! The comparison as an SVG chart: one small panel of bars for each row.
//!
//! It has no background, and its colours are mid-tones, so it reads on a light or a dark page.

use super::{
    standings::{ranked, rivals},
    tables::title,
};
use crate::{
    contestant::{Contestant, Program},
    metric::{Spread, figure},
    results::{Measure, Results},
    row::{Group, Row},
};

const COLUMNS: usize = 3;
const PANEL_WIDTH: usize = 310;
const HEADING_HEIGHT: usize = 56;
const LINE_HEIGHT: usize = 17;
const LABEL_WIDTH: usize = 104;
const BAR_WIDTH: f64 = 140.0;
const TEXT_COLOUR: &str = "#757e89";

struct Bar<'a> {
    label: &'a str,
    contestant: &'a Contestant,
    score: Spread,
}

/// Shows the first measure of each row that has results, if any has.
pub fn render(results: &Results, group: Group, rows: &[&Row]) -> Option<String> {
    let panel = |row: &&Row| {
        let mut measured = ranked(row).map(|measure| (measure, bars(results, measure)));
        let (measure, bars) = measured.find(|(_, bars)| !bars.is_empty())?;
        Some(panel(measure, &bars))
    };
    let panels: Vec<_> = rows.iter().filter_map(panel).collect();
    let panel_height = (results.builds().count() + rivals(group).len()) * LINE_HEIGHT + 54;
    let width = COLUMNS * PANEL_WIDTH;
    let height = HEADING_HEIGHT + panels.len().div_ceil(COLUMNS) * panel_height;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}" role="img" font-family="system-ui, sans-serif" font-size="12" fill="{TEXT_COLOUR}">
<title>The cost of hrw-proxy and its peers on each workload</title>
<text x="8" y="20" font-size="16" font-weight="600">Cost on one core: shorter is better</text>
<text x="8" y="39">Bars are medians and lines join the quartiles. Each panel has its own scale.</text>
"#
    );
    for (index, panel) in panels.iter().enumerate() {
        let x = 8 + index % COLUMNS * PANEL_WIDTH;
        let y = HEADING_HEIGHT + index / COLUMNS * panel_height;
        svg += &format!("<g transform=\"translate({x} {y})\">\n{panel}</g>\n");
    }
    (!panels.is_empty()).then(|| svg + "</svg>\n")
}

fn bars<'a>(results: &'a Results, measure: Measure) -> Vec<Bar<'a>> {
    let builds = results.builds().map(|one| (one.name.as_str(), one));
    let rivals = rivals(measure.row.group)
        .into_iter()
        .filter_map(|rival| Some((rival.title, results.representative(measure, &rival)?)));
    let bar = |(label, contestant)| {
        let score = results.score(measure, contestant)?;
        Some(Bar {
            label,
            contestant,
            score,
        })
    };
    builds.chain(rivals).filter_map(bar).collect()
}

fn panel(measure: Measure, bars: &[Bar]) -> String {
    // A slow round's line is cut off at the edge, since scaling to it would shrink every bar.
    let longest = |bar: &Bar| bar.score.most.min(bar.score.median * 1.25);
    let scale = bars.iter().map(longest).fold(f64::MIN_POSITIVE, f64::max);
    let length = |value: f64| (value / scale).clamp(0.0, 1.0) * BAR_WIDTH;
    let setting = measure
        .setting
        .map(|setting| setting.title())
        .unwrap_or_default();
    let mut svg = format!(
        "<text y=\"14\" font-weight=\"600\">{}</text><text y=\"29\" font-size=\"11\">{}, {setting}</text>\n",
        title(measure.row).replace('`', ""),
        measure.metric
    );
    for (index, bar) in bars.iter().enumerate() {
        let (colour, weight) = match bar.contestant.program {
            Program::Hrw(_) => ("#e8710a", 700),
            Program::Haproxy => ("#5b8fc7", 400),
            Program::Twemproxy => ("#9a77c2", 400),
            Program::Nginx => ("#4fa085", 400),
            Program::Floor | Program::Direct => ("#9aa1a9", 400),
        };
        let Spread {
            least,
            median,
            most,
        } = bar.score;
        let [least, width, most] = [least, median, most].map(length);
        svg += &format!(
            r#"<g transform="translate({LABEL_WIDTH} {y})" font-size="11" font-weight="{weight}"><text x="-6" y="10" text-anchor="end">{label}</text><rect width="{width:.1}" height="12" rx="2" fill="{colour}"/><path d="M{least:.1} 6H{most:.1}" stroke="{TEXT_COLOUR}" stroke-width="1.5"/><text x="{after:.1}" y="10">{value}</text></g>
"#,
            y = 37 + index * LINE_HEIGHT,
            label = bar.label.replace('&', "&amp;").replace('<', "&lt;"),
            after = most + 5.0,
            value = figure(median),
        );
    }
    svg
}
