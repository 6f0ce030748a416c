//! What is wrong with a configuration, and where.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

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

/// A configuration that cannot be used. The message says how to mend it.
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
        for character in message.chars() {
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
}

impl<'a> Text<'a> {
    pub fn new(content: &'a str, origin: Origin) -> Self {
        Self { content, origin }
    }

    pub fn locate(&self, span: Option<Range<usize>>) -> Location {
        let line = span.map(|span| {
            let before = self.content.bytes().take(span.start);
            1 + before.filter(|&byte| byte == b'\n').count()
        });
        Location {
            origin: self.origin.clone(),
            line,
        }
    }

    pub fn report(&self, Problem { span, mut message }: Problem) -> ConfigError {
        let location = self.locate(span);
        // Pasted from a page, such a line looks right, and the parser says that a quote is missing.
        let line = location
            .line
            .and_then(|line| self.content.lines().nth(line - 1));
        let code = line.and_then(|line| line.split('#').next()).unwrap_or("");
        if code.contains(['“', '”', '‘', '’']) {
            message.push_str(" (the line has curly quotes; use straight ones)");
        } else if code.contains(['\u{a0}', '\u{200b}', '\u{202f}', '\u{3000}']) {
            message.push_str(" (the line has a no-break or invisible space; retype its spaces)");
        }
        ConfigError::new(location, &message)
    }
}
