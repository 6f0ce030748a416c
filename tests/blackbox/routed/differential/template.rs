//! The patterns that random requests are made from.
//!
//! A file has a pattern on each line, under headings such as `[keyed]`. Words are separated by spaces.
//! `a|b,c|` is `a`, or the two words `b c`, or nothing. Each protocol fills in the words that begin
//! with `$`. A pattern may begin with marks: `~` if its reply has no order, `!` if it must not be damaged.

use fastrand::Rng;

#[derive(Clone, Copy, Debug)]
pub struct Template {
    pub section: &'static str,
    pub is_unordered: bool,
    pub may_be_damaged: bool,
    pub text: &'static str,
}

impl Template {
    pub fn new(section: &'static str, line: &'static str) -> Self {
        let text = line.trim_start_matches(['~', '!']);
        let marks = &line[..line.len() - text.len()];
        Self {
            section,
            is_unordered: marks.contains('~'),
            may_be_damaged: !marks.contains('!'),
            text,
        }
    }

    pub fn read_all(file: &'static str) -> Vec<Self> {
        let (mut section, mut templates) = ("", Vec::new());
        for line in file.lines() {
            match line.strip_prefix('[') {
                Some(heading) => section = heading.trim_end_matches(']'),
                None if line.is_empty() || line.starts_with('#') => {}
                None => templates.push(Self::new(section, line)),
            }
        }
        templates
    }

    pub fn choose(templates: &[Self], section: &str, rng: &mut Rng) -> Self {
        let listed = templates.iter().filter(|it| it.section == section);
        *rng.choice(listed.collect::<Vec<_>>()).expect("a section")
    }

    /// Its words, with a choice made wherever there is one.
    pub fn words(&self, rng: &mut Rng) -> Vec<&'static str> {
        let choose = |choices: &'static str| pick(rng, &choices.split('|').collect::<Vec<_>>());
        let chosen = self.text.split(' ').map(choose);
        let words = chosen.flat_map(|words| words.split(','));
        words.filter(|word| !word.is_empty()).collect()
    }
}

pub fn pick<Item: Copy>(rng: &mut Rng, items: &[Item]) -> Item {
    items[rng.usize(..items.len())]
}

pub fn one_in(rng: &mut Rng, times: usize) -> bool {
    rng.usize(..times) == 0
}

/// Makes a request invalid, most of the time, by changing what follows its name. The wrong word can
/// come to be a key that any client may have, so one that is not alone only leaves off the last words.
pub fn damage(words: &mut Vec<Vec<u8>>, is_alone: bool, rng: &mut Rng) {
    let at = rng.usize(1..=words.len());
    let wrong = pick(rng, &["x", "", "-1", "1.5", "99999999999999999999"]).into();
    match rng.usize(..3) {
        _ if !is_alone => words.truncate(at),
        0 => words.insert(at, wrong),
        1 if at < words.len() => words[at] = wrong,
        _ => words.truncate(at),
    }
}
