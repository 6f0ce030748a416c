//! Reading numbers and writing values, as Redis does.

use std::fmt::Display;

use crate::protocol::Failure;
use crate::protocol::bytes::put_number;

pub const OK: &[u8] = b"+OK\r\n";
/// A type byte, a sign, nineteen digits and the line's end, with some to spare.
const MAX_HEADER_BYTES: usize = 32;

/// A number in the only spelling that Redis accepts: no plus, no spaces and no leading zero.
pub fn integer(text: &[u8]) -> Option<i64> {
    let (sign, digits) = match text {
        b"0" => return Some(0),
        [b'-', digits @ ..] => (-1, digits),
        digits => (1, digits),
    };
    if !matches!(digits, [b'1'..=b'9', ..]) {
        return None;
    }
    digits.iter().try_fold(0i64, |sum, digit| {
        let digit = char::from(*digit).to_digit(10)?;
        sum.checked_mul(10)?.checked_add(sign * i64::from(digit))
    })
}

/// A line such as `$5`, with its CRLF.
pub enum Header {
    Incomplete,
    Invalid,
    Whole { number: i64, length: usize },
}

#[inline(always)]
pub fn header(bytes: &[u8]) -> Header {
    let digit = |byte: u8| i64::from(byte - b'0');
    // Nearly every count and length has three digits at most.
    let (number, length) = match *bytes {
        [b'\r', ..] => return any_header(bytes),
        [_, ones @ b'0'..=b'9', b'\r', b'\n', ..] => (digit(ones), 4),
        [_, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
            (10 * digit(tens) + digit(ones), 5)
        }
        [
            _,
            first @ b'1'..=b'9',
            tens @ b'0'..=b'9',
            ones @ b'0'..=b'9',
            b'\r',
            b'\n',
            ..,
        ] => (100 * digit(first) + 10 * digit(tens) + digit(ones), 6),
        _ => return any_header(bytes),
    };
    Header::Whole { number, length }
}

#[inline(never)]
fn any_header(bytes: &[u8]) -> Header {
    let line = &bytes[..bytes.len().min(MAX_HEADER_BYTES)];
    let Some(end) = line.iter().position(|&byte| byte == b'\r') else {
        return match line.len() {
            MAX_HEADER_BYTES => Header::Invalid,
            _ => Header::Incomplete,
        };
    };
    match (bytes.get(end + 1), line.get(1..end).and_then(integer)) {
        (None, _) => Header::Incomplete,
        (Some(b'\n'), Some(number)) => Header::Whole {
            number,
            length: end + 2,
        },
        _ => Header::Invalid,
    }
}

pub fn put_header(out: &mut Vec<u8>, kind: u8, number: impl itoa::Integer) {
    out.push(kind);
    put_number(out, number);
    out.extend_from_slice(b"\r\n");
}

pub fn put_bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    put_header(out, b'$', bytes.len());
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}

pub fn bulk(bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    put_bulk(&mut out, bytes);
    out
}

pub fn command(words: &[&[u8]]) -> Vec<u8> {
    let mut out = Vec::new();
    put_header(&mut out, b'*', words.len());
    words.iter().for_each(|word| put_bulk(&mut out, word));
    out
}

/// An error reply. A line end in what a client sent must not be able to end it early.
pub fn error(pieces: &[&[u8]]) -> Vec<u8> {
    let text = pieces.iter().copied().flatten().map(|&byte| match byte {
        b'\r' | b'\n' => b' ',
        byte => byte,
    });
    (*b"-").into_iter().chain(text).chain(*b"\r\n").collect()
}

pub fn text_error(text: impl Display) -> Vec<u8> {
    error(&[text.to_string().as_bytes()])
}

/// A client's word as Redis quotes it in an error: up to a NUL, and no more than `most` bytes.
pub fn quotable(word: &[u8], most: usize) -> &[u8] {
    let word = &word[..word.len().min(most)];
    &word[..memchr::memchr(0, word).unwrap_or(word.len())]
}

pub fn is_error(reply: &[u8]) -> bool {
    matches!(reply, [b'-' | b'!', ..])
}

/// The error that tells a client of `failure`.
pub fn failure(failure: &Failure) -> Vec<u8> {
    match &failure.denial {
        Some(denial) => denial.to_vec(),
        None => text_error(format_args!("ERR {failure}")),
    }
}
