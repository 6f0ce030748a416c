//! Limits on a file's size, checked before it is parsed.
//!
//! The TOML parser holds about 50 bytes for each token and 1,000 for each table, so a file well under
//! the byte limit could take gigabytes. Counting them takes one pass and no memory.

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::Problem;

pub(super) const MAX_FILE_BYTES: u64 = 32 << 20;
/// A backend with every field set has about 50.
const MAX_TOKENS: usize = 6_000_000;
/// Tables and list items. A backend is one.
const MAX_ENTRIES: usize = 400_000;

pub(super) fn check(text: &str) -> Result<(), Problem> {
    let (mut entries, mut in_value) = (0, false);
    let (mut header, mut in_repeated_header) = ("", false);
    let mut at_line_start = true;
    for (index, token) in Source::new(text).lex().enumerate() {
        let (kind, start) = (token.kind(), token.span().start());
        let is_entry = match kind {
            TokenKind::LeftCurlyBracket => true,
            TokenKind::LeftSquareBracket if at_line_start => {
                let line = text[start..].split(['\n', '#']).next().unwrap_or("");
                in_repeated_header = std::mem::replace(&mut header, line.trim()) == line.trim();
                true
            }
            // Each part of a dotted name is a table, which a repeated `[[a.b.c]]` has already made.
            TokenKind::Dot => !in_value && !in_repeated_header,
            // It ends a list item, unless it ends a `name = value`.
            TokenKind::Comma => !in_value,
            _ => false,
        };
        match kind {
            TokenKind::Equals => in_value = true,
            TokenKind::LeftCurlyBracket | TokenKind::Comma => in_value = false,
            TokenKind::Newline => (in_value, in_repeated_header) = (false, false),
            _ => {}
        }
        at_line_start =
            kind == TokenKind::Newline || (at_line_start && kind == TokenKind::Whitespace);
        entries += usize::from(is_entry);

        let (limit, what) = if entries > MAX_ENTRIES {
            (MAX_ENTRIES, "tables and list items")
        } else if index > MAX_TOKENS {
            (MAX_TOKENS, "words, spaces and punctuation marks")
        } else {
            continue;
        };
        return Err(Problem::at(
            start..start,
            format!(
                "by this line the file has over {limit} {what}, which would take too much memory; \
                 check the path, or split the pools among several proxies"
            ),
        ));
    }
    Ok(())
}
