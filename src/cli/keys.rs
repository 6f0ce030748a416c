//! Lists of keys, as `route` and `plan` read them.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read, Write};

use anyhow::{Context, bail, ensure};

use crate::config::Config;
use crate::key::KeySource;

const MAX_KEY_BYTES: usize = u16::MAX as usize;
/// The longest key in hexadecimal, with a byte-order mark and a line end.
const MAX_LINE_BYTES: u64 = 2 * MAX_KEY_BYTES as u64 + 8;
/// The longest server name, which is longer than any client's address.
const MAX_DERIVED_KEY_BYTES: usize = 255;

/// How files that are not lines of text begin, what they are, and what to do about it.
const OTHER_FORMATS: [(&[u8], &str); 8] = [
    (b"\xff\xfe", "UTF-16: save it as UTF-8"),
    (b"\xfe\xff", "UTF-16: save it as UTF-8"),
    (b"\x1f\x8b", "compressed with gzip: pipe it through zcat"),
    (
        b"\x28\xb5\x2f\xfd",
        "compressed with zstd: pipe it through zstdcat",
    ),
    (b"\xfd7zXZ\0", "compressed with xz: pipe it through xzcat"),
    (
        b"BZh91AY&SY",
        "compressed with bzip2: pipe it through bzcat",
    ),
    (
        b"\x04\x22\x4d\x18",
        "compressed with lz4: pipe it through lz4cat",
    ),
    (
        b"PK\x03\x04",
        "a zip archive or a spreadsheet: save the keys as text",
    ),
];

pub struct Key<'a> {
    pub bytes: Cow<'a, [u8]>,
    written: &'a [u8],
}

impl<'a> Key<'a> {
    /// As it was written. A tab or a line end in a key must not pass for a column or a line.
    pub fn shown(&self, in_json: bool) -> Cow<'a, str> {
        match str::from_utf8(self.written) {
            Ok(text) if in_json || !text.contains(char::is_control) => text.into(),
            _ => self.written.escape_ascii().to_string().into(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct KeyFormat {
    pub hex: bool,
    pub max_bytes: usize,
}

impl KeyFormat {
    pub fn parse(self, written: &[u8]) -> anyhow::Result<Key<'_>> {
        let bytes = match self.hex {
            true => from_hex(written)
                .context("with --hex, a key is pairs of the digits 0-9 and a-f")?
                .into(),
            false => Cow::from(written),
        };
        let limit = self.max_bytes;
        ensure!(
            (1..=limit).contains(&bytes.len()),
            "a key has 1 to {limit} bytes, the most that the pool's listeners take (max_key_bytes)"
        );
        Ok(Key { bytes, written })
    }

    /// Has `answer` write to `out` for the key on each line. `source` names the input in errors.
    pub fn answer_lines<Out: Write>(
        self,
        source: &str,
        input: impl Read,
        out: &mut Out,
        mut answer: impl FnMut(Key, &mut Out) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (mut input, mut bytes) = (BufReader::new(input), Vec::new());
        for number in 1u64.. {
            // A program that writes a key and waits gets its answer, and a file still gets large writes.
            if input.buffer().is_empty() {
                out.flush()?;
            }
            bytes.clear();
            let read = (input.by_ref().take(MAX_LINE_BYTES)).read_until(b'\n', &mut bytes);
            if read.with_context(|| format!("cannot read {source}"))? == 0 {
                break;
            }
            let begins_so = |(start, _): &&(&[u8], &str)| bytes.starts_with(start);
            if number == 1
                && let Some((_, format)) = OTHER_FORMATS.iter().find(begins_so)
            {
                bail!("{source} is {format}");
            }
            // On any line, since files that were joined each bring their own.
            let mut line = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
            line = line.strip_suffix(b"\n").unwrap_or(line);
            line = line.strip_suffix(b"\r").unwrap_or(line);
            ensure!(
                !line.contains(&b'\r'),
                "line {number} has a carriage return inside it: end lines with LF or CRLF \
                 (tr '\\r' '\\n'), or use --hex for a key that has one"
            );
            if !line.is_empty() {
                let key = self.parse(line).with_context(|| format!("line {number}"))?;
                answer(key, out)?;
            }
        }
        Ok(())
    }
}

/// The longest key that any of the pool's listeners can give it.
pub fn max_key_bytes(config: &Config, pool: &str) -> usize {
    let listeners = (config.listeners.iter()).filter(|listener| listener.pool == pool);
    let limits = listeners.map(|listener| match &listener.key {
        KeySource::Header { max_key_bytes, .. } => usize::from(*max_key_bytes),
        KeySource::Fixed(key) => key.len().max(MAX_DERIVED_KEY_BYTES),
        KeySource::ClientIp | KeySource::Sni => MAX_DERIVED_KEY_BYTES,
        KeySource::Request => MAX_KEY_BYTES,
    });
    limits.max().unwrap_or(MAX_KEY_BYTES)
}

fn from_hex(text: &[u8]) -> Option<Vec<u8>> {
    let (pairs, rest) = text.as_chunks::<2>();
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let bytes = pairs
        .iter()
        .map(|&[high, low]| Some((digit(high)? * 16 + digit(low)?) as u8));
    bytes.collect::<Option<_>>().filter(|_| rest.is_empty())
}
