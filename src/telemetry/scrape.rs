//! The text of one scrape, rendered by the Prometheus exporter.
//!
//! The exporter's registry cannot forget a series, so a backend that left would be scraped for ever.
//! Counts therefore live with what they count, and each scrape copies them into new recorders. There
//! is one for each family, so that a large fleet's series are never all in a registry at once.

use std::sync::Arc;

use metrics::{Label, counter, describe_counter, describe_gauge, gauge, with_local_recorder};
use metrics_exporter_prometheus::PrometheusBuilder;

use super::Timing;
use super::series::{Counter, Gauge, Series};

/// The labels of a pool, backend, listener or worker. Cloning them copies no text.
#[derive(Clone, Default)]
pub struct Labels(Arc<[Label]>);

impl Labels {
    pub fn new(name: &'static str, value: &str) -> Self {
        Self::default().and(name, value)
    }

    pub fn and(&self, name: &'static str, value: &str) -> Self {
        // The exporter takes a lone backslash for the start of an escape, which would merge two names.
        let value: Arc<str> = value.replace('\\', r"\\").into();
        Self(self.with(Label::new(name, value)))
    }

    fn with(&self, label: Label) -> Arc<[Label]> {
        self.0.iter().cloned().chain([label]).collect()
    }

    pub(super) fn shared(&self) -> Arc<[Label]> {
        Arc::clone(&self.0)
    }
}

/// Each method adds one family. Those that take `rows` give each row its own labelled samples.
#[derive(Default)]
pub struct Scrape(String);

impl Scrape {
    pub fn gauge(&mut self, series: Series<Gauge>, value: f64) {
        self.gauges(series, &[(Labels::default(), ())], |()| value);
    }

    pub fn gauges<Row>(
        &mut self,
        series: Series<Gauge>,
        rows: &[(Labels, Row)],
        read: impl Fn(&Row) -> f64,
    ) {
        self.append(&render_gauges(&series, rows, read));
    }

    pub fn counter(&mut self, series: Series<Counter>, count: u64) {
        self.append_counters(series, [(Arc::default(), count)]);
    }

    pub fn counters<Row>(
        &mut self,
        series: Series<Counter>,
        rows: &[(Labels, Row)],
        read: impl Fn(&Row) -> u64,
    ) {
        self.append_counters(
            series,
            rows.iter()
                .map(|(labels, row)| (Arc::clone(&labels.0), read(row))),
        );
    }

    /// One sample for each count, told apart by the label `by`.
    pub fn counter_by<Value: Into<&'static str>>(
        &mut self,
        series: Series<Counter>,
        by: &'static str,
        counts: impl IntoIterator<Item = (Value, u64)>,
    ) {
        self.append_counters(series, labelled(&Labels::default(), by, counts));
    }

    /// The same for each row.
    pub fn counters_by<'a, Row, Value: Into<&'static str>, Counts>(
        &mut self,
        series: Series<Counter>,
        rows: &'a [(Labels, Row)],
        by: &'static str,
        read: impl Fn(&'a Row) -> Counts,
    ) where
        Counts: IntoIterator<Item = (Value, u64)>,
    {
        let samples = |(labels, row): &'a (Labels, Row)| labelled(labels, by, read(row));
        self.append_counters(series, rows.iter().flat_map(samples));
    }

    pub fn fractional_counter(&mut self, series: Series<Counter>, value: f64) {
        self.fractional_counters(series, &[(Labels::default(), ())], |()| value);
    }

    /// The exporter's counters are whole numbers, so this is rendered as a gauge and declared a counter.
    pub fn fractional_counters<Row>(
        &mut self,
        series: Series<Counter>,
        rows: &[(Labels, Row)],
        read: impl Fn(&Row) -> f64,
    ) {
        let rendered = render_gauges(&series, rows, read);
        self.append(&rendered.replacen(" gauge\n", " counter\n", 1));
    }

    /// The timings must be of one family.
    pub fn histograms<'a>(&mut self, timings: impl IntoIterator<Item = &'a Timing>) {
        for (index, timing) in timings.into_iter().enumerate() {
            // Each has its own recorder, and a family may be declared only once.
            let rendered = timing.render();
            self.push(lines(&rendered).filter(|line| index == 0 || !line.starts_with('#')));
        }
    }

    pub fn finish(self) -> String {
        self.0
    }

    fn append_counters(
        &mut self,
        series: Series<Counter>,
        samples: impl IntoIterator<Item = (Arc<[Label]>, u64)>,
    ) {
        self.append(&render(|| {
            describe_counter!(series.name, series.help);
            for (labels, count) in samples {
                counter!(series.name, labels).absolute(count);
            }
        }));
    }

    /// Sorted, since the exporter's order changes from scrape to scrape. `# HELP` and `# TYPE` stay first.
    fn append(&mut self, family: &str) {
        let mut lines: Vec<_> = lines(family).collect();
        lines.sort_unstable();
        self.push(lines);
    }

    fn push<'a>(&mut self, lines: impl IntoIterator<Item = &'a str>) {
        self.0.extend(lines);
    }
}

fn labelled<Value: Into<&'static str>>(
    labels: &Labels,
    by: &'static str,
    counts: impl IntoIterator<Item = (Value, u64)>,
) -> impl Iterator<Item = (Arc<[Label]>, u64)> {
    let sample = move |(value, count): (Value, u64)| {
        (
            labels.with(Label::from_static_parts(by, value.into())),
            count,
        )
    };
    counts.into_iter().map(sample)
}

fn render_gauges<Kind, Row>(
    series: &Series<Kind>,
    rows: &[(Labels, Row)],
    read: impl Fn(&Row) -> f64,
) -> String {
    render(|| {
        describe_gauge!(series.name, series.help);
        for (labels, row) in rows {
            gauge!(series.name, labels.shared()).set(read(row));
        }
    })
}

fn render(record: impl FnOnce()) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    with_local_recorder(&recorder, record);
    recorder.handle().render()
}

/// With their line ends, and without the blank one that follows a family.
fn lines(rendered: &str) -> impl Iterator<Item = &str> {
    rendered.split_inclusive('\n').filter(|&line| line != "\n")
}
