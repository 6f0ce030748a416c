//! Miss ratio and peak load for each rule, as SVG.

use super::Reading;

const MARGIN: f64 = 20.0;
const BAR_WIDTH: f64 = 46.0;
const GROUP_GAP: f64 = 26.0;
const BAR_HEIGHT: f64 = 130.0;
const PANEL_HEIGHT: f64 = 210.0;
/// Distinct under the common kinds of colour blindness.
const COLOURS: [&str; 3] = ["#999999", "#0072b2", "#d55e00"];

/// One replay's result.
#[derive(Clone, Debug)]
pub struct Bar {
    /// Bars of one series have the same colour.
    pub series: String,
    /// Bars of one group stand together, above this label.
    pub group: String,
    /// Its figures.
    pub reading: Reading,
}

struct Panel {
    title: &'static str,
    unit: &'static str,
    figure: fn(&Reading) -> f64,
}

const PANELS: [Panel; 2] = [
    Panel {
        title: "Miss ratio",
        unit: "%",
        figure: |reading| reading.miss_ratio * 100.0,
    },
    Panel {
        title: "Peak load over fair share",
        unit: "×",
        figure: |reading| reading.peak_load,
    },
];

/// A whole SVG document. Series and groups are in the order that they first appear.
pub fn chart(bars: &[Bar]) -> String {
    let series = distinct(bars.iter().map(|bar| bar.series.as_str()));
    let groups = distinct(bars.iter().map(|bar| bar.group.as_str()));
    let colour = |name: &str| {
        COLOURS[series.iter().take_while(|&&other| other != name).count() % COLOURS.len()]
    };
    let width =
        (2.0 * MARGIN + bars.len() as f64 * BAR_WIDTH + groups.len() as f64 * GROUP_GAP).max(400.0);
    let height = 2.0 * MARGIN + PANELS.len() as f64 * PANEL_HEIGHT;

    let mut svg = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">"#
        ),
        "<title>Miss ratio and peak load for each rule and epsilon</title>".to_owned(),
        format!(r#"<rect width="{width}" height="{height}" fill="white"/>"#),
    ];
    for (number, name) in series.iter().enumerate() {
        let style = format!(r#"font-size="14" fill="{}""#, colour(name));
        svg.push(text(
            MARGIN + 110.0 * number as f64,
            24.0,
            &style,
            &format!("■ {name}"),
        ));
    }
    let centred = r#"text-anchor="middle""#;
    for (
        number,
        Panel {
            title,
            unit,
            figure,
        },
    ) in PANELS.iter().enumerate()
    {
        let top = 55.0 + number as f64 * PANEL_HEIGHT;
        let base = top + 28.0 + BAR_HEIGHT;
        svg.push(text(
            MARGIN,
            top,
            r#"font-size="14" font-weight="bold""#,
            title,
        ));
        let highest = bars
            .iter()
            .map(|bar| figure(&bar.reading))
            .fold(1e-9, f64::max);
        let mut x = MARGIN + GROUP_GAP / 2.0;
        for group in &groups {
            let start = x;
            for bar in bars.iter().filter(|bar| bar.group == *group) {
                let (value, fill) = (figure(&bar.reading), colour(&bar.series));
                let y = base - BAR_HEIGHT * value / highest;
                svg.push(format!(
                    r#"<path d="M{x} {base}V{y:.1}h{}V{base}z" fill="{fill}"/>"#,
                    BAR_WIDTH - 2.0
                ));
                let decimals = if value < 10.0 { 2 } else { 1 };
                svg.push(text(
                    x + BAR_WIDTH / 2.0 - 1.0,
                    y - 5.0,
                    centred,
                    &format!("{value:.decimals$}{unit}"),
                ));
                x += BAR_WIDTH;
            }
            svg.push(text((start + x) / 2.0, base + 18.0, centred, group));
            x += GROUP_GAP;
        }
    }
    svg.join("\n") + "\n</svg>\n"
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|&name| seen.insert(name)).collect()
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    let content = content
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{content}</text>"#)
}
