//! `hrw-proxy route`.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::Serialize;

use super::offline::load_pool;
use crate::placement::{KeyHash, Ranking};

const MAX_KEY_BYTES: usize = u16::MAX as usize;
/// The longest key in hexadecimal, with a byte-order mark and a line end.
const MAX_LINE_BYTES: u64 = 2 * MAX_KEY_BYTES as u64 + 8;

const EXAMPLES: &str = "\
Examples:
  hrw-proxy route --config config.toml user:42 user:43
  hrw-proxy route --config config.toml --ranking --json user:42
  hrw-proxy route --config config.toml < keys.txt | cut -f2 | sort | uniq -c";

/// Print each key's home: the key, a tab, and the backend's name
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The configuration file
    #[arg(short, long, env = "HRW_CONFIG", value_name = "FILE")]
    config: PathBuf,
    /// The pool, if the file has several
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Print every backend, best first: key, name, score and, with tiers, tier and tier score
    #[arg(long)]
    ranking: bool,
    /// Print one JSON object for each key
    #[arg(long)]
    json: bool,
    /// Keys are written in hexadecimal
    #[arg(long)]
    hex: bool,
    /// With none, keys are read from standard input, one a line
    #[arg(value_name = "KEY")]
    keys: Vec<OsString>,
}

#[derive(Serialize)]
struct Route<'a> {
    key: &'a str,
    home: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ranking: Vec<Place<'a>>,
}

#[derive(Serialize)]
struct Place<'a> {
    backend: &'a str,
    score: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    tier: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tier_score: Option<f64>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let ranking = load_pool(&args.config, args.pool.as_deref())?.ranking;
    let mut out = BufWriter::new(io::stdout().lock());
    for key in &args.keys {
        args.route(&ranking, key.as_encoded_bytes(), &mut out)?;
    }
    if args.keys.is_empty() {
        ensure!(
            !io::stdin().is_terminal(),
            "no keys: give them as arguments or on standard input"
        );
        args.route_lines(&ranking, BufReader::new(io::stdin().lock()), &mut out)?;
    }
    Ok(out.flush()?)
}

impl Args {
    fn route_lines(
        &self,
        ranking: &Ranking,
        mut input: BufReader<impl Read>,
        out: &mut impl Write,
    ) -> anyhow::Result<()> {
        let mut bytes = Vec::new();
        for number in 1u64.. {
            // A program that writes a key and waits gets its answer, and a file still gets large writes.
            if input.buffer().is_empty() {
                out.flush()?;
            }
            bytes.clear();
            if input
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut bytes)?
                == 0
            {
                break;
            }
            let mut line = &bytes[..];
            if number == 1 {
                let utf16 = line.starts_with(b"\xff\xfe") || line.starts_with(b"\xfe\xff");
                ensure!(!utf16, "standard input is UTF-16: save it as UTF-8");
                line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            }
            line = line.strip_suffix(b"\n").unwrap_or(line);
            line = line.strip_suffix(b"\r").unwrap_or(line);
            if !line.is_empty() {
                self.route(ranking, line, out)
                    .with_context(|| format!("line {number}"))?;
            }
        }
        Ok(())
    }

    fn route(&self, ranking: &Ranking, written: &[u8], out: &mut impl Write) -> anyhow::Result<()> {
        let key = match self.hex {
            true => &from_hex(written)
                .context("with --hex, a key is pairs of the digits 0-9 and a-f")?,
            false => written,
        };
        ensure!(
            (1..=MAX_KEY_BYTES).contains(&key.len()),
            "a key has 1 to {MAX_KEY_BYTES} bytes"
        );
        let (hash, members) = (KeyHash::of(key), ranking.members());
        let ranked = if self.ranking {
            ranking.rank(hash)
        } else {
            Vec::new()
        };
        let places = ranked.into_iter().map(|place| Place {
            backend: &members[place.index].name,
            score: place.score,
            tier: members[place.index].tier.as_deref(),
            tier_score: place.tier_score,
        });
        // A tab or a line end in a key must not pass for a column or a line.
        let key = match str::from_utf8(written) {
            Ok(text) if self.json || !text.contains(char::is_control) => text,
            _ => &written.escape_ascii().to_string(),
        };
        let home = &members[ranking.home(hash).context("the pool has no backends")?].name;

        if self.json {
            let route = Route {
                key,
                home,
                ranking: places.collect(),
            };
            writeln!(out, "{}", serde_json::to_string(&route)?)?;
        } else if self.ranking {
            for place in places {
                write!(out, "{key}\t{}\t{}", place.backend, place.score)?;
                match place.tier.zip(place.tier_score) {
                    Some((tier, score)) => writeln!(out, "\t{tier}\t{score}")?,
                    None => writeln!(out)?,
                }
            }
        } else {
            writeln!(out, "{key}\t{home}")?;
        }
        Ok(())
    }
}

fn from_hex(text: &[u8]) -> Option<Vec<u8>> {
    let (pairs, rest) = text.as_chunks::<2>();
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let bytes = pairs
        .iter()
        .map(|&[high, low]| Some((digit(high)? * 16 + digit(low)?) as u8));
    bytes.collect::<Option<_>>().filter(|_| rest.is_empty())
}
