//! Which of a command's arguments are keys.

use super::request::Args;
use super::resp;
use crate::placement::KeyHash;
use crate::protocol::{hash_of, routing_key};

#[derive(Clone, Default)]
pub struct Keys(Vec<Spec>);

#[derive(Clone, Copy)]
enum Spec {
    /// A negative `last` counts from the end.
    Range {
        first: usize,
        last: isize,
        step: usize,
    },
    /// The argument `at` says how many follow it.
    Count { at: usize, step: usize },
    /// `SORT`'s options.
    Sort,
    /// `GEORADIUS`'s options, which begin at this argument.
    GeoStore(usize),
    /// What follows `STREAMS`.
    Streams,
}

enum Found<'a> {
    Key(&'a [u8]),
    /// What `SORT` makes the names of other keys from.
    Pattern(&'a [u8]),
}

/// The routing keys of one command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    None,
    One(KeyHash),
    Several,
}

impl Spread {
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, only) | (only, Self::None) => only,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

impl Keys {
    /// Reads a cell of the table. `None` if the command has no keys, or some that cannot be found.
    pub fn parse(name: &str, cell: &str) -> Option<Self> {
        let spec = |text: &str| {
            Some(match (&text.split(':').collect::<Vec<_>>()[..], name) {
                (["range", first, last, step], _) => Spec::Range {
                    first: first.parse().ok()?,
                    last: last.parse().ok()?,
                    step: step.parse().ok()?,
                },
                (["count", at, step], _) => Spec::Count {
                    at: at.parse().ok()?,
                    step: step.parse().ok()?,
                },
                (_, "sort" | "sort_ro") => Spec::Sort,
                (_, "georadius") => Spec::GeoStore(6),
                (_, "georadiusbymember") => Spec::GeoStore(5),
                (_, "xread" | "xreadgroup") => Spec::Streams,
                _ => return None,
            })
        };
        cell.split(',').map(spec).collect::<Option<_>>().map(Self)
    }

    /// How many arguments each key of a command such as `MGET` or `MSET` takes up.
    pub fn step(&self) -> usize {
        match self.0[..] {
            [Spec::Range { step, .. }] => step,
            _ => 1,
        }
    }

    /// Arguments that the server will refuse name no key.
    pub fn spread(&self, args: Args<'_>) -> Spread {
        if let Some(key) = self.fixed(args) {
            return Spread::One(hash_of(key));
        }
        let mut spread = Spread::None;
        self.find(args, |found| {
            spread = spread.and(match found {
                Found::Key(key) => Spread::One(hash_of(key)),
                Found::Pattern(text) => pattern(text),
            });
        });
        spread
    }

    /// The key of a command that always has one, in the same place, as most do.
    #[inline]
    fn fixed<'a>(&self, args: Args<'a>) -> Option<&'a [u8]> {
        match self.0[..] {
            [Spec::Range { first, last, .. }] if last == first as isize && first < args.len() => {
                Some(args.get(first))
            }
            _ => None,
        }
    }

    /// The command's key, if it reads or writes exactly one.
    #[inline]
    pub fn only<'a>(&self, args: Args<'a>) -> Option<&'a [u8]> {
        self.fixed(args).or_else(|| self.only_found(args))
    }

    fn only_found<'a>(&self, args: Args<'a>) -> Option<&'a [u8]> {
        let (mut count, mut only) = (0, None);
        self.find(args, |found| {
            count += 1;
            if let Found::Key(key) = found {
                only = Some(key);
            }
        });
        only.filter(|_| count == 1)
    }

    pub fn for_each<'a>(&self, args: Args<'a>, mut visit: impl FnMut(&'a [u8])) {
        if let Some(key) = self.fixed(args) {
            return visit(key);
        }
        self.find(args, |found| {
            if let Found::Key(key) = found {
                visit(key);
            }
        });
    }

    fn find<'a>(&self, args: Args<'a>, mut visit: impl FnMut(Found<'a>)) {
        self.0.iter().for_each(|spec| spec.find(args, &mut visit));
    }

    /// Whether a command that may block will. Those that read streams do only when told to.
    pub fn blocks(&self, args: Args<'_>) -> bool {
        !matches!(self.0[..], [Spec::Streams]) || streams(args).is_some_and(|(_, blocks)| blocks)
    }
}

impl Spec {
    fn find<'a>(self, args: Args<'a>, visit: &mut impl FnMut(Found<'a>)) {
        let (first, end, step) = match self {
            Self::Range { first, last, step } => {
                let end = usize::try_from(last).unwrap_or(args.len().saturating_add_signed(last));
                (first, end + 1, step)
            }
            Self::Count { at, step } => match resp::integer(args.get(at)).map(usize::try_from) {
                Some(Ok(count)) if count < args.len() && at + count * step < args.len() => {
                    (at + 1, at + 1 + count * step, step)
                }
                _ => return,
            },
            Self::Streams => match streams(args) {
                Some((first, _)) => (first, first + (args.len() - first) / 2, 1),
                None => return,
            },
            Self::GeoStore(first) => {
                return options(args, first, &["store", "storedist"], &[], visit);
            }
            Self::Sort => return options(args, 2, &["store"], &["by", "get"], visit),
        };
        for index in (first..end.min(args.len())).step_by(step) {
            visit(Found::Key(args.get(index)));
        }
    }
}

/// Goes through a list of options, of which some are followed by a key and some by a pattern.
fn options<'a>(
    args: Args<'a>,
    mut index: usize,
    with_key: &[&str],
    with_pattern: &[&str],
    visit: &mut impl FnMut(Found<'a>),
) {
    while index + 1 < args.len() {
        let is_any = |names: &[&str]| names.iter().any(|name| args.is(index, name));
        let value = args.get(index + 1);
        let found = match is_any(with_key) {
            true => Some(Found::Key(value)),
            false => is_any(with_pattern).then_some(Found::Pattern(value)),
        };
        index += 1 + usize::from(found.is_some());
        found.into_iter().for_each(&mut *visit);
    }
}

/// The keys that a pattern of `SORT` stands for. They have one routing key only if a tag comes before
/// the `*`.
fn pattern(pattern: &[u8]) -> Spread {
    match memchr::memchr(b'*', pattern).map(|star| &pattern[..star]) {
        None => Spread::None,
        Some(before) if routing_key(before).len() < before.len() => Spread::One(hash_of(before)),
        Some(_) => Spread::Several,
    }
}

/// Where the keys of `XREAD` or `XREADGROUP` begin, and whether it blocks. A group or a consumer may
/// be called "streams".
fn streams(args: Args<'_>) -> Option<(usize, bool)> {
    let (mut index, mut blocks) = (1, false);
    while index < args.len() {
        if args.is(index, "streams") {
            return Some((index + 1, blocks));
        }
        blocks |= args.is(index, "block");
        index += if args.is(index, "group") { 3 } else { 1 };
    }
    None
}
