//! RESP, read and written without the proxy's own code.

use std::io::BufRead;

use crate::routed::differential::shown;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value {
    /// The first line, and a string's bytes after it.
    pub head: Vec<u8>,
    pub elements: Vec<Value>,
}

impl Value {
    /// `None` at the end of the input.
    pub fn read(input: &mut impl BufRead) -> Option<Self> {
        let mut head = Vec::new();
        input.read_until(b'\n', &mut head).expect("a reply");
        let (&kind, rest) = head.split_first()?;
        let number = String::from_utf8_lossy(rest).trim_end().parse::<usize>();
        let count = match (kind, number) {
            (b'$' | b'=' | b'!', Ok(length)) => {
                let mut string = vec![0; length + 2];
                input.read_exact(&mut string).expect("a whole string");
                head.extend(string);
                0
            }
            (b'*' | b'~' | b'>', Ok(count)) => count,
            (b'%', Ok(pairs)) => pairs * 2,
            _ => 0,
        };
        let elements = (0..count).map(|_| Self::read(input).expect("an element"));
        Some(Self {
            head,
            elements: elements.collect(),
        })
    }

    pub fn read_all(mut bytes: &[u8]) -> Vec<Self> {
        std::iter::from_fn(|| Self::read(&mut bytes)).collect()
    }

    /// What a string holds.
    pub fn string(&self) -> &[u8] {
        let start = memchr::memchr(b'\n', &self.head).expect("a line") + 1;
        &self.head[start..self.head.len() - 2]
    }

    pub fn starts_with(&self, text: &str) -> bool {
        self.head.starts_with(text.as_bytes())
    }

    /// Whether it has `text`, in any case.
    pub fn mentions(&self, text: &str) -> bool {
        let mut windows = self.head.windows(text.len());
        windows.any(|window| window.eq_ignore_ascii_case(text.as_bytes()))
    }

    /// Whether it is an error of the proxy's own.
    pub fn is_refusal(&self) -> bool {
        self.starts_with("-") && self.mentions("hrw-proxy")
    }
}

impl std::fmt::Debug for Value {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&shown(&self.head))?;
        (self.elements.iter()).try_for_each(|element| element.fmt(out))
    }
}

pub fn array(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    for word in words.iter().map(AsRef::as_ref) {
        bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    }
    bytes
}

/// As a person would type it, with quotes where they are needed.
pub fn inline(words: &[Vec<u8>]) -> Vec<u8> {
    let quote = |word: &Vec<u8>| {
        let text = word.escape_ascii().to_string();
        match (
            text.len() == word.len(),
            word.is_empty() || word.contains(&b' '),
        ) {
            (true, false) => text,
            (true, true) => format!("'{text}'"),
            (false, _) => format!("\"{text}\""),
        }
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ").into()
}
