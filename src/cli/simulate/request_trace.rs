//! A plain trace of requests: on each line `KEY`, `COMMAND KEY` or `SECONDS COMMAND KEY`.

use std::io::{self, Read};
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use crate::cli::keys::KeyFormat;
use crate::simulate::arrivals;

const FORMS: &str = "write KEY, `get KEY`, `set KEY` or `SECONDS get KEY`, and put a key that has \
                     a space, comma or semicolon in double quotes";

/// Commands, whether they write, and whether all that follows them is keys.
const COMMANDS: [(&str, bool, bool); 4] = [
    ("get gets mget exists", false, true),
    ("read mg", false, false),
    ("del unlink", true, true),
    (
        "write set setex psetex setnx add replace append prepend cas incr incrby decr decrby \
         delete expire touch ms md ma",
        true,
        false,
    ),
];

/// Calls `visit` with the time, the key and whether it is written, for each key of each line. Lines
/// without a time arrive at `rate`. Returns whether the lines had times.
pub fn read(
    source: &str,
    input: impl Read,
    rate: u32,
    mut visit: impl FnMut(Duration, &[u8], bool),
) -> anyhow::Result<bool> {
    let mut clock = Clock::default();
    let mut arrivals = arrivals(rate);
    let lines = KeyFormat {
        hex: false,
        max_bytes: u16::MAX.into(),
    };
    lines.answer_lines(source, input, &mut io::sink(), |line, _| {
        let mut serve = || {
            let fields = fields(&line.bytes)?;
            let is_heading = || {
                fields
                    .iter()
                    .any(|field| field.eq_ignore_ascii_case(b"key"))
            };
            let parsed = Line::parse(&fields);
            let is_request = parsed.is_ok() && fields.len() > 1;
            if fields.is_empty() || (clock.first.is_none() && !is_request && is_heading()) {
                return Ok(());
            }
            let line = parsed?;
            let at = (clock.time(line.seconds)?).or_else(|| arrivals.next());
            for key in line.keys {
                visit(at.unwrap_or_default(), key, line.is_write);
            }
            anyhow::Ok(())
        };
        serve().with_context(|| format!("{source} has the line `{:.80}`", line.shown(false)))
    })?;
    let first = (clock.first).with_context(|| format!("{source} has no requests: {FORMS}"))?;
    Ok(first.is_some())
}

/// Splits at spaces, tabs, commas and semicolons, except between double quotes. A comment has no fields.
fn fields(line: &[u8]) -> anyhow::Result<Vec<&[u8]>> {
    ensure!(
        !line.contains(&0),
        "it has a NUL byte: save the trace as UTF-8 text"
    );
    let is_separator = |byte: &u8| b" \t,;".contains(byte);
    let (mut rest, mut fields) = (line.trim_ascii(), Vec::new());
    if rest == b"#" || rest.starts_with(b"# ") {
        return Ok(fields);
    }
    while let Some(start) = rest.iter().position(|byte| !is_separator(byte)) {
        let field;
        (field, rest) = match &rest[start..] {
            [b'"', inside @ ..] => {
                let end = memchr::memchr(b'"', inside).context("a quote is not closed")?;
                (&inside[..end], &inside[end + 1..])
            }
            plain => plain.split_at(plain.iter().position(is_separator).unwrap_or(plain.len())),
        };
        fields.push(field);
    }
    Ok(fields)
}

struct Line<'a> {
    seconds: Option<Duration>,
    keys: &'a [&'a [u8]],
    is_write: bool,
}

impl<'a> Line<'a> {
    fn parse(fields: &'a [&'a [u8]]) -> anyhow::Result<Self> {
        let seconds = fields.first().and_then(|first| {
            Duration::try_from_secs_f64(str::from_utf8(first).ok()?.parse().ok()?).ok()
        });
        let (command, keys) = match (seconds, fields) {
            (_, [_]) => {
                return Ok(Self {
                    seconds: None,
                    keys: fields,
                    is_write: false,
                });
            }
            (Some(_), [_, command, keys @ ..]) | (None, [command, keys @ ..])
                if !keys.is_empty() =>
            {
                (command, keys)
            }
            _ => bail!("it has no command: {FORMS}"),
        };
        let is_named = |name: &str| name.as_bytes().eq_ignore_ascii_case(command);
        let known = (COMMANDS.iter()).find(|(names, ..)| names.split(' ').any(is_named));
        let &(_, is_write, has_only_keys) =
            known.with_context(|| format!("its command is not known: {FORMS}"))?;
        Ok(Self {
            seconds,
            keys: if has_only_keys { keys } else { &keys[..1] },
            is_write,
        })
    }
}

#[derive(Default)]
struct Clock {
    /// The time of the first line, once there has been one.
    first: Option<Option<Duration>>,
    latest: Duration,
}

impl Clock {
    /// Logs that several threads write are out of order by about this much.
    const DISORDER: Duration = Duration::from_secs(1);
    /// The model adds to times, which must not overflow.
    const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

    /// The time since the first line, if lines have times.
    fn time(&mut self, seconds: Option<Duration>) -> anyhow::Result<Option<Duration>> {
        let (first, seconds) = match (*self.first.get_or_insert(seconds), seconds) {
            (None, None) => return Ok(None),
            (Some(first), Some(seconds)) => (first, seconds),
            _ => bail!("either every line has a time or none has"),
        };
        ensure!(
            self.latest.saturating_sub(seconds) <= Self::DISORDER,
            "its time is before an earlier line's: put the lines in order with sort -n"
        );
        self.latest = self.latest.max(seconds);
        ensure!(
            self.latest - first <= Self::LONGEST,
            "its time is over a year after the first line's: give times in seconds"
        );
        Ok(Some(self.latest - first))
    }
}
