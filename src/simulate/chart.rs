//! Miss ratio against peak load, as SVG.

use super::Reading;

const LEFT: f64 = 70.0;
const RIGHT: f64 = 690.0;
const TOP: f64 = 70.0;
const BOTTOM: f64 = 380.0;
/// Distinct under the common kinds of colour blindness.
const COLOURS: [&str; 4] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7"];

/// One rule's results.
#[derive(Clone, Debug)]
pub struct Series {
    /// For the legend.
    pub name: String,
    /// Each point's label and figures.
    pub points: Vec<(String, Reading)>,
}

/// A linear axis with round ticks.
struct Axis {
    start: f64,
    step: f64,
    steps: u32,
}

impl Axis {
    fn new(start: f64, values: impl Iterator<Item = f64>) -> Self {
        let span = values.fold(0.1, |span: f64, value| span.max(value - start)) * 1.05;
        let power = 10f64.powf((span / 8.0).log10().floor());
        let step = [1.0, 2.0, 5.0]
            .into_iter()
            .map(|digit| digit * power)
            .find(|step| span / step <= 8.0);
        let step = step.unwrap_or(10.0 * power);
        Self {
            start,
            step,
            steps: (span / step).ceil() as u32,
        }
    }

    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        from + (to - from) * (value - self.start) / (self.step * f64::from(self.steps))
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (0..=self.steps)
            .map(|tick| ((self.start + self.step * f64::from(tick)) * 1e3).round() / 1e3)
    }
}

/// A whole SVG document with one line a series. Lower and further left is better.
pub fn chart(series: &[Series]) -> String {
    let readings = || {
        series
            .iter()
            .flat_map(|series| &series.points)
            .map(|point| point.1)
    };
    let loads = Axis::new(1.0, readings().map(|reading| reading.peak_load));
    let misses = Axis::new(0.0, readings().map(|reading| reading.miss_ratio * 100.0));
    let x = |load| loads.place(load, LEFT, RIGHT);
    let y = |percent| misses.place(percent, BOTTOM, TOP);

    let mut svg = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 440" font-family="sans-serif" font-size="13">"#.to_owned(),
        "<title>Miss ratio against peak load</title>".to_owned(),
        r#"<rect width="720" height="440" fill="white"/>"#.to_owned(),
        text(LEFT, 24.0, r#"font-size="16""#, "Miss ratio against peak load; the labels are epsilon"),
        text((LEFT + RIGHT) / 2.0, 425.0, r#"text-anchor="middle""#, "peak load over fair share"),
    ];
    for load in loads.ticks() {
        svg.push(format!(
            r##"<path d="M{:.1} {TOP}V{BOTTOM}" stroke="#ddd"/>"##,
            x(load)
        ));
        svg.push(text(
            x(load),
            BOTTOM + 20.0,
            r#"text-anchor="middle""#,
            &format!("{load}×"),
        ));
    }
    for percent in misses.ticks() {
        svg.push(format!(
            r##"<path d="M{LEFT} {:.1}H{RIGHT}" stroke="#ddd"/>"##,
            y(percent)
        ));
        svg.push(text(
            LEFT - 8.0,
            y(percent) + 4.0,
            r#"text-anchor="end""#,
            &format!("{percent}%"),
        ));
    }
    for (number, (series, colour)) in series.iter().zip(COLOURS.iter().cycle()).enumerate() {
        svg.push(format!(r#"<g fill="{colour}">"#));
        svg.push(text(
            LEFT + 130.0 * number as f64,
            52.0,
            "",
            &format!("● {}", series.name),
        ));
        let mut points: Vec<_> = (series.points.iter())
            .map(|(label, reading)| (x(reading.peak_load), y(reading.miss_ratio * 100.0), label))
            .collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let line: Vec<_> = points
            .iter()
            .map(|(x, y, _)| format!("{x:.1},{y:.1}"))
            .collect();
        svg.push(format!(
            r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="2"/>"#,
            line.join(" ")
        ));
        // Neighbouring series label opposite sides, as their lines often meet.
        let offset = if number % 2 == 0 { 18.0 } else { -9.0 };
        for (x, y, label) in points {
            svg.push(format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="4"/>"#));
            svg.push(text(
                x,
                y + offset,
                r#"text-anchor="middle" font-size="11""#,
                label,
            ));
        }
        svg.push("</g>".to_owned());
    }
    svg.join("\n") + "\n</svg>\n"
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    let content = content
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{content}</text>"#)
}
