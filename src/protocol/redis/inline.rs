//! The words of a command typed as one line.

/// Splits `line` with Redis's rules for quotes and escapes. `None` if its quotes are unbalanced.
pub fn words(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut rest = &line[..memchr::memchr(0, line).unwrap_or(line.len())];
    let mut words = Vec::new();
    while let Some(start) = rest.iter().position(|&byte| !is_space(byte)) {
        rest = &rest[start..];
        let is_special = |byte: &u8| b" \t\r\n\"'".contains(byte);
        let plain;
        (plain, rest) = rest.split_at(rest.iter().position(is_special).unwrap_or(rest.len()));
        let mut word = plain.to_vec();
        if let [quote @ (b'"' | b'\''), inside @ ..] = rest {
            rest = quoted(inside, *quote, &mut word)?;
        }
        words.push(word);
    }
    Some(words)
}

/// Adds what comes before the closing `quote` to `word`, and returns what comes after.
fn quoted<'a>(mut rest: &'a [u8], quote: u8, word: &mut Vec<u8>) -> Option<&'a [u8]> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    loop {
        let byte;
        (byte, rest) = match (quote, rest) {
            (b'"', [b'\\', b'x', high, low, rest @ ..])
                if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() =>
            {
                ((digit(*high)? * 16 + digit(*low)?) as u8, rest)
            }
            (b'"', [b'\\', escaped, rest @ ..]) => (unescape(*escaped), rest),
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) if *byte != quote => (*byte, rest),
            (_, [_, rest @ ..]) => {
                return rest
                    .first()
                    .is_none_or(|&next| is_space(next))
                    .then_some(rest);
            }
            (_, []) => return None,
        };
        word.push(byte);
    }
}

fn unescape(byte: u8) -> u8 {
    match byte {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        byte => byte,
    }
}

/// C's `isspace`, which unlike Rust's includes the vertical tab.
fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}
