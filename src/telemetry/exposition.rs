//! The text of one scrape.
//!
//! Counters and gauges are written straight from live state rather than kept in the exporter's
//! registry, which cannot forget a series: a backend that leaves would be scraped for ever.

use std::fmt::{Display, Write};

use metrics_exporter_prometheus::formatting::{
    sanitize_label_value, write_help_line, write_type_line,
};

use super::Timing;
use super::series::Series;

/// Label pairs, escaped and ready for any number of samples.
pub fn labels(pairs: &[(&str, &str)]) -> String {
    let pair = |&(name, value): &(&str, &str)| {
        let value = sanitize_label_value(&shield_backslashes(value));
        format!("{name}=\"{value}\"")
    };
    pairs.iter().map(pair).collect::<Vec<_>>().join(",")
}

/// The exporter takes a lone backslash for the start of an escape, which would merge two names.
pub(super) fn shield_backslashes(value: &str) -> String {
    value.replace('\\', r"\\")
}

#[derive(Default)]
pub struct Exposition {
    text: String,
    family: &'static str,
}

impl Exposition {
    /// Begins a family. The samples that follow belong to it.
    pub fn family(&mut self, series: Series) -> &mut Self {
        write_help_line(&mut self.text, series.name, None, None, series.help);
        write_type_line(&mut self.text, series.name, None, None, series.kind);
        self.family = series.name;
        self
    }

    pub fn sample(&mut self, labels: &str, value: impl Display) {
        // Writing to a `String` cannot fail.
        let _ = match labels {
            "" => writeln!(self.text, "{} {value}", self.family),
            _ => writeln!(self.text, "{}{{{labels}}} {value}", self.family),
        };
    }

    /// One sample for each count, told apart by one more label, `by`.
    pub fn counts<Label: Into<&'static str>>(
        &mut self,
        labels: &str,
        by: &str,
        counts: impl IntoIterator<Item = (Label, u64)>,
    ) {
        let comma = if labels.is_empty() { "" } else { "," };
        for (label, count) in counts {
            let (family, label) = (self.family, label.into());
            let _ = writeln!(
                self.text,
                "{family}{{{labels}{comma}{by}=\"{label}\"}} {count}"
            );
        }
    }

    pub fn histogram(&mut self, timing: &Timing) {
        let rendered = timing.render();
        for sample in rendered
            .lines()
            .filter(|line| line.starts_with(self.family))
        {
            let _ = writeln!(self.text, "{sample}");
        }
    }

    pub fn finish(self) -> String {
        self.text
    }
}
