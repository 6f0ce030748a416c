//! One scrape, parsed.

use std::collections::BTreeMap;

/// Labels that a series must have. It may have others too.
pub type Labels<'a> = &'a [(&'a str, &'a str)];

#[derive(Debug)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

pub struct Metrics {
    pub text: String,
    pub samples: Vec<Sample>,
}

impl Metrics {
    pub fn parse(text: String) -> Self {
        let samples = (text.lines())
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(|line| sample(line).unwrap_or_else(|| panic!("not a sample: {line:?}")))
            .collect();
        Self { text, samples }
    }

    /// The value of each matching series.
    pub fn values(&self, name: &str, labels: Labels) -> Vec<f64> {
        let has = |sample: &Sample, &(label, value): &(&str, &str)| {
            sample.labels.get(label).is_some_and(|found| found == value)
        };
        (self.samples.iter())
            .filter(|sample| sample.name == name && labels.iter().all(|label| has(sample, label)))
            .map(|sample| sample.value)
            .collect()
    }

    /// The sum of the matching series, if there are any.
    pub fn find(&self, name: &str, labels: Labels) -> Option<f64> {
        self.values(name, labels)
            .into_iter()
            .reduce(|sum, value| sum + value)
    }

    /// The sum of the matching series. There must be one, so a misspelt name cannot pass for 0.
    #[track_caller]
    pub fn get(&self, name: &str, labels: Labels) -> f64 {
        match self.find(name, labels) {
            Some(value) => value,
            None => panic!("no series {name} {labels:?} in:\n{}", self.text),
        }
    }
}

fn sample(line: &str) -> Option<Sample> {
    let (series, value) = line.rsplit_once(' ')?;
    let (name, mut rest) = series.split_once('{').unwrap_or((series, ""));
    let mut labels = BTreeMap::new();
    while let Some((label, quoted)) = rest.split_once("=\"") {
        let (mut text, mut characters) = (String::new(), quoted.chars());
        loop {
            text.push(match characters.next()? {
                '"' => break,
                '\\' => characters
                    .next()
                    .map(|next| if next == 'n' { '\n' } else { next })?,
                other => other,
            });
        }
        labels.insert(label.trim_start_matches(',').to_owned(), text);
        rest = characters.as_str();
    }
    Some(Sample {
        name: name.to_owned(),
        labels,
        value: value.parse().ok()?,
    })
}
