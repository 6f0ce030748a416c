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
        let spreads = self.0.iter().map(|spec| spec.spread(args));
        spreads.fold(Spread::None, Spread::and)
    }

    /// Whether a command that may block will. Those that read streams do only when told to.
    pub fn blocks(&self, args: Args<'_>) -> bool {
        !matches!(self.0[..], [Spec::Streams]) || streams(args).is_some_and(|(_, blocks)| blocks)
    }
}

impl Spec {
    fn spread(self, args: Args<'_>) -> Spread {
        let at = |index: usize| Spread::One(hash_of(args.get(index)));
        let (first, end, step) = match self {
            Self::Range { first, last, step } => {
                let end = usize::try_from(last).unwrap_or(args.len().saturating_add_signed(last));
                (first, end + 1, step)
            }
            Self::Count { at, step } => match resp::integer(args.get(at)).map(usize::try_from) {
                Some(Ok(count)) if count < args.len() && at + count * step < args.len() => {
                    (at + 1, at + 1 + count * step, step)
                }
                _ => return Spread::None,
            },
            Self::Streams => match streams(args) {
                Some((first, _)) => (first, first + (args.len() - first) / 2, 1),
                None => return Spread::None,
            },
            Self::GeoStore(first) => {
                return options(args, first, |index| {
                    match args.is(index, "store") || args.is(index, "storedist") {
                        true => (1, at(index + 1)),
                        false => (0, Spread::None),
                    }
                });
            }
            Self::Sort => {
                return options(args, 2, |index| match index {
                    _ if args.is(index, "store") => (1, at(index + 1)),
                    _ if args.is(index, "by") || args.is(index, "get") => {
                        (1, pattern(args.get(index + 1)))
                    }
                    _ => (0, Spread::None),
                });
            }
        };
        let keys = (first..end.min(args.len())).step_by(step);
        keys.map(at).fold(Spread::None, Spread::and)
    }
}

/// Goes through a list of options. `read` gives the number of values after one, and their keys.
fn options(args: Args<'_>, mut index: usize, read: impl Fn(usize) -> (usize, Spread)) -> Spread {
    let mut spread = Spread::None;
    while index + 1 < args.len() {
        let (values, keys) = read(index);
        spread = spread.and(keys);
        index += 1 + values;
    }
    spread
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
