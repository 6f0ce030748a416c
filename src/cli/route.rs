//! `hrw-proxy route`.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use serde::Serialize;

use super::offline::{pool_name, whole_pool};
use crate::config::Config;
use crate::key::KeySource;
use crate::placement::{KeyHash, Ranking};
use crate::protocol::routing_key;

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

const EXAMPLES: &str = "\
Examples:
  hrw-proxy route --config config.toml user:42 user:43
  hrw-proxy route --config config.toml --ranking --json user:42
  hrw-proxy route --config config.toml < keys.txt | cut -f2 | sort | uniq -c";

/// Print each key's home: the key, a tab, and the backend's name
///
/// For a pool with key = "request" these are cache keys, and {a-tag} in one decides its home.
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

/// The pool that keys are routed in.
struct Target {
    ranking: Ranking,
    max_key_bytes: usize,
    /// Whether keys are cache keys, in which a hash tag decides the home.
    by_request: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let config = Config::load(&args.config)?;
    let name = pool_name(&args.config, &config, args.pool.as_deref())?;
    let pool = Target {
        ranking: whole_pool(&args.config, &config, name)?.ranking,
        max_key_bytes: max_key_bytes(&config, name),
        by_request: config.pools[name]
            .routing
            .is_some_and(|routing| routing.by_request),
    };
    let mut out = BufWriter::new(io::stdout().lock());
    for key in &args.keys {
        args.route(&pool, key.as_encoded_bytes(), &mut out)?;
    }
    if args.keys.is_empty() {
        ensure!(
            !io::stdin().is_terminal(),
            "no keys: give them as arguments or on standard input"
        );
        args.route_lines(&pool, BufReader::new(io::stdin().lock()), &mut out)?;
    }
    Ok(out.flush()?)
}

/// The longest key that any of the pool's listeners can give it.
fn max_key_bytes(config: &Config, pool: &str) -> usize {
    let listeners = (config.listeners.iter()).filter(|listener| listener.pool == pool);
    let limits = listeners.map(|listener| match &listener.key {
        KeySource::Header { max_key_bytes, .. } => usize::from(*max_key_bytes),
        KeySource::Fixed(key) => key.len().max(MAX_DERIVED_KEY_BYTES),
        KeySource::ClientIp | KeySource::Sni => MAX_DERIVED_KEY_BYTES,
        KeySource::Request => MAX_KEY_BYTES,
    });
    limits.max().unwrap_or(MAX_KEY_BYTES)
}

impl Args {
    fn route_lines(
        &self,
        pool: &Target,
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
            let begins_so = |(start, _): &&(&[u8], &str)| bytes.starts_with(start);
            if number == 1
                && let Some((_, format)) = OTHER_FORMATS.iter().find(begins_so)
            {
                bail!("standard input is {format}");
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
                self.route(pool, line, out)
                    .with_context(|| format!("line {number}"))?;
            }
        }
        Ok(())
    }

    fn route(&self, pool: &Target, written: &[u8], out: &mut impl Write) -> anyhow::Result<()> {
        let key = match self.hex {
            true => &from_hex(written)
                .context("with --hex, a key is pairs of the digits 0-9 and a-f")?,
            false => written,
        };
        let (ranking, limit) = (&pool.ranking, pool.max_key_bytes);
        ensure!(
            (1..=limit).contains(&key.len()),
            "a key has 1 to {limit} bytes, the most that the pool's listeners take (max_key_bytes)"
        );
        let key = if pool.by_request {
            routing_key(key)
        } else {
            key
        };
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
