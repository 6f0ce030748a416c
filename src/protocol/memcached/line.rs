//! The words of a command line, as memcached reads them.

use std::borrow::Cow;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};

use crate::protocol::bytes::parse_number;

pub const MAX_KEY_BYTES: usize = 250;
/// memcached closes a connection when a read ends inside a line of over 1,024 bytes.
pub const MAX_SENT_LINE_BYTES: usize = 1000;
const SHORT_WORD_BYTES: usize = 5;
pub const ERROR: &[u8] = b"ERROR\r\n";
pub const BAD_FORMAT: &[u8] = b"CLIENT_ERROR bad command line format\r\n";

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

/// A line without its end.
#[derive(Clone, Copy)]
pub struct Line<'a>(pub &'a [u8]);

impl<'a> Line<'a> {
    /// `text` stops before the LF. memcached reads no further than a NUL.
    pub fn new(text: &'a [u8]) -> Self {
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        Self(&text[..memchr::memchr(0, text).unwrap_or(text.len())])
    }

    /// The first word, and the rest of the line.
    #[inline]
    pub fn split_word(self) -> Option<(&'a [u8], Self)> {
        let text = &self.0[self.0.iter().position(|&byte| byte != b' ')?..];
        // Most words are too short to repay a call of memchr.
        let short = text
            .iter()
            .take(SHORT_WORD_BYTES)
            .position(|&byte| byte == b' ');
        let end = short.or_else(|| {
            memchr::memchr(b' ', text.get(SHORT_WORD_BYTES..)?).map(|at| at + SHORT_WORD_BYTES)
        });
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        Some((word, Self(rest)))
    }

    pub fn words(mut self) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || {
            let word;
            (word, self) = self.split_word()?;
            Some(word)
        })
    }

    /// Empty past the last word.
    pub fn word(self, index: usize) -> &'a [u8] {
        self.words().nth(index).unwrap_or_default()
    }

    pub fn ends_with_noreply(self) -> bool {
        self.words().last() == Some(b"noreply")
    }

    /// The flags of a meta command.
    pub fn flags(self) -> impl Iterator<Item = &'a [u8]> {
        self.words().skip(if self.word(0) == b"ms" { 3 } else { 2 })
    }

    pub fn has_flag(self, letter: u8) -> bool {
        self.flags().any(|flag| flag[0] == letter)
    }

    /// A command's key. A meta command's flag `b` says that it is written in base64.
    pub fn key(self) -> Cow<'a, [u8]> {
        let (is_meta, key) = (self.word(0).starts_with(b"m"), self.word(1));
        let decoded = (is_meta && self.has_flag(b'b')).then(|| decode(key));
        decoded.flatten().map_or(Cow::Borrowed(key), Cow::Owned)
    }
}

/// memcached passes over other characters and stops at the padding, so one key has many spellings.
fn decode(text: &[u8]) -> Option<Vec<u8>> {
    let digits = text.iter().copied().take_while(|&byte| byte != b'=');
    let digits = digits.filter(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte));
    BASE64.decode(digits.collect::<Vec<_>>()).ok()
}

pub fn number<Number: std::str::FromStr>(word: &[u8]) -> Option<Number> {
    parse_number(word.trim_ascii())
}

/// memcached keeps the low 32 bits of an expiry time that is too large.
pub fn expiry(word: &[u8]) -> Option<i32> {
    number::<i64>(word).map(|seconds| seconds as i32)
}
