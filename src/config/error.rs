//! What is wrong with a configuration, and where.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

/// Messages quote values, which can be as long as the file.
const MAX_MESSAGE_BYTES: usize = 1000;

/// Characters that come with pasted text, and look like a space or like nothing.
pub(super) const ODD_SPACES: [char; 8] = [
    '\u{a0}', '\u{ad}', '\u{200b}', '\u{200e}', '\u{200f}', '\u{202f}', '\u{2060}', '\u{3000}',
];

/// Where a configuration came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    File(PathBuf),
    Flags,
}

/// A place in a configuration, shown as `FILE:LINE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    origin: Origin,
    line: Option<usize>,
}

impl From<Origin> for Location {
    fn from(origin: Origin) -> Self {
        Self { origin, line: None }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.origin, self.line) {
            (Origin::Flags, _) => f.write_str("the command line"),
            (Origin::File(path), None) => write!(f, "{}", path.display()),
            (Origin::File(path), Some(line)) => write!(f, "{}:{line}", path.display()),
        }
    }
}

/// A configuration that cannot be used. The message says how to fix it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{location}: {message}")]
pub struct ConfigError {
    pub location: Location,
    pub message: String,
}

impl ConfigError {
    pub(super) fn new(location: Location, message: &str) -> Self {
        // Messages quote the file, which must not be able to forge a line of the log.
        let mut plain = String::new();
        for character in shorten(message).chars() {
            match character.is_control() {
                true => plain.extend(character.escape_default()),
                false => plain.push(character),
            }
        }
        Self {
            location,
            message: plain,
        }
    }
}

/// Cuts from the middle, because the advice is at the end.
fn shorten(message: &str) -> Cow<'_, str> {
    if message.len() <= MAX_MESSAGE_BYTES {
        return message.into();
    }
    let start = message.floor_char_boundary(MAX_MESSAGE_BYTES / 2);
    let end = message.ceil_char_boundary(message.len() - MAX_MESSAGE_BYTES / 2);
    format!("{} … {}", &message[..start], &message[end..]).into()
}

/// An error that knows its byte offset but not yet its line.
pub(super) struct Problem {
    span: Option<Range<usize>>,
    message: String,
}

impl Problem {
    pub fn at(span: Range<usize>, message: impl Into<String>) -> Self {
        Self {
            span: Some(span),
            message: message.into(),
        }
    }

    pub fn anywhere(message: impl Into<String>) -> Self {
        Self {
            span: None,
            message: message.into(),
        }
    }
}

impl From<toml::de::Error> for Problem {
    fn from(error: toml::de::Error) -> Self {
        Self {
            span: error.span(),
            message: error.message().into(),
        }
    }
}

/// The text being validated.
pub(super) struct Text<'a> {
    pub content: &'a str,
    origin: Origin,
    /// The last offset located, and its line. Listeners and warnings ask in the order of the file,
    /// so counting on from here reads it once.
    last: Cell<(usize, usize)>,
}

impl<'a> Text<'a> {
    pub fn new(content: &'a str, origin: Origin) -> Self {
        Self {
            content,
            origin,
            last: Cell::new((0, 1)),
        }
    }

    pub fn locate(&self, span: Option<Range<usize>>) -> Location {
        let line = span.map(|span| self.line_at(span.start));
        Location {
            origin: self.origin.clone(),
            line,
        }
    }

    fn line_at(&self, offset: usize) -> usize {
        let last = Some(self.last.get()).filter(|&(last, _)| last <= offset);
        let (start, line) = last.unwrap_or((0, 1));
        let between = self.content.bytes().skip(start).take(offset - start);
        let line = line + between.filter(|&byte| byte == b'\n').count();
        self.last.set((offset, line));
        line
    }

    pub fn report(&self, Problem { span, mut message }: Problem) -> ConfigError {
        let location = self.locate(span);
        // Text pasted from a web page looks right, so the parser's own message would not help.
        let line = location
            .line
            .and_then(|line| self.content.lines().nth(line - 1));
        let code = line.and_then(|line| line.split('#').next()).unwrap_or("");
        if code.contains(['“', '”', '‘', '’']) {
            message.push_str(" (the line has curly quotes; use straight ones)");
        } else if code.trim_start_matches('\u{feff}').starts_with("```") {
            message.push_str(" (the line is a Markdown code fence; remove both fences)");
        } else if line.is_some_and(|line| line.contains('\r')) {
            message.push_str(" (lines end in CR alone; save the file with LF or CRLF line ends)");
        } else if code.contains(ODD_SPACES) {
            message.push_str(" (the line has a no-break or invisible space; retype its spaces)");
        }
        ConfigError::new(location, &message)
    }
}
