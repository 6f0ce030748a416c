//! Single values, each with a message that says what would be right.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::{IpNet, Ipv4Net};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

use crate::key::header::LengthBytes;
use crate::placement::{Epsilon, Mode, Overflow, Weight};

const MAX_NAME_BYTES: usize = 300;
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

/// Reads any value and converts it. The parser adds the value's position to an error.
pub(super) fn convert<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    conversion: impl FnOnce(&Value) -> Result<T, String>,
) -> Result<T, D::Error> {
    conversion(&Value::deserialize(deserializer)?).map_err(D::Error::custom)
}

/// An option whose value is one of a few words.
pub trait Choice: Copy + PartialEq + 'static {
    const WORDS: &[(&str, Self)];

    /// Letter case, and `_` for `-`, make no difference.
    fn from_word(word: &str) -> Result<Self, String> {
        let plain = word.trim().to_lowercase().replace('_', "-");
        let found = Self::WORDS.iter().find(|(known, _)| *known == plain);
        found.map(|&(_, choice)| choice).ok_or_else(|| {
            let words: Vec<_> = Self::WORDS
                .iter()
                .map(|(word, _)| format!("{word:?}"))
                .collect();
            format!("{word:?} is not known here; use {}", words.join(" or "))
        })
    }

    fn word(self) -> &'static str {
        let found = Self::WORDS.iter().find(|(_, choice)| *choice == self);
        found.map_or("", |(word, _)| word)
    }
}

impl Choice for Mode {
    const WORDS: &[(&str, Self)] = &[("bounded", Self::Bounded), ("pinned", Self::Pinned)];
}

impl Choice for Overflow {
    const WORDS: &[(&str, Self)] = &[("hot-first", Self::HotFirst), ("classic", Self::Classic)];
}

pub(super) fn choice<'de, D: Deserializer<'de>, T: Choice>(from: D) -> Result<T, D::Error> {
    convert(from, |value| match value.as_str() {
        Some(word) => T::from_word(word),
        None => T::from_word(&value.to_string()),
    })
}

pub(super) fn some_choice<'de, D: Deserializer<'de>, T: Choice>(
    from: D,
) -> Result<Option<T>, D::Error> {
    choice(from).map(Some)
}

/// The name of a pool, tier or backend.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            Err(format!(
                "a name must be 1 to {MAX_NAME_BYTES} bytes long, not {}",
                name.len()
            ))
        } else if name.contains(char::is_control) {
            Err(format!(
                "the name {name:?} has a control character; remove it"
            ))
        } else if name.trim() != name {
            // It would look like the trimmed name and own other keys.
            Err(format!(
                "the name {name:?} begins or ends with a space; remove it"
            ))
        } else {
            Ok(Self(name))
        }
    }
}

fn number(value: &Value) -> Option<f64> {
    value
        .as_float()
        .or(value.as_integer().map(|integer| integer as f64))
}

/// A whole number from `MIN` to `MAX`.
pub(super) fn whole<'de, D: Deserializer<'de>, T: From<u32>, const MIN: u32, const MAX: u32>(
    from: D,
) -> Result<T, D::Error> {
    convert(from, |value| {
        let range = f64::from(MIN)..=f64::from(MAX);
        let whole = number(value).filter(|number| range.contains(number) && number.fract() == 0.0);
        whole.map(|number| T::from(number as u32)).ok_or_else(|| {
            format!("{value} will not do here; write a whole number from {MIN} to {MAX}, unquoted")
        })
    })
}

/// A whole number from 1 up.
pub(super) fn count<'de, D: Deserializer<'de>, T: From<u32>>(from: D) -> Result<T, D::Error> {
    whole::<D, T, 1, 1_000_000_000>(from)
}

pub(super) fn weight<'de, D: Deserializer<'de>, T: From<Weight>>(from: D) -> Result<T, D::Error> {
    convert(from, |value| match number(value) {
        Some(number) => Weight::new(number)
            .map(T::from)
            .map_err(|error| error.to_string()),
        None => Err(format!(
            "weight {value} is not a number; write it like 2 or 3.1, unquoted"
        )),
    })
}

pub(super) fn epsilon<'de, D: Deserializer<'de>>(from: D) -> Result<Epsilon, D::Error> {
    convert(from, |value| match number(value) {
        Some(number) if number > 0.0 && number.is_finite() => Ok(Epsilon::Fixed(number)),
        _ if is_word(value, "auto") => Ok(Epsilon::Auto),
        _ => Err(format!(
            "epsilon cannot be {value}; use a number above 0, such as 0.25, unquoted, or \"auto\""
        )),
    })
}

pub(super) fn length_bytes<'de, D: Deserializer<'de>>(from: D) -> Result<LengthBytes, D::Error> {
    convert(from, |value| match number(value) {
        Some(2.0) => Ok(LengthBytes::Two),
        Some(4.0) => Ok(LengthBytes::Four),
        _ => Err(format!(
            "a header's length cannot have {value} bytes; use 2 or 4"
        )),
    })
}

fn is_word(value: &Value, word: &str) -> bool {
    value
        .as_str()
        .is_some_and(|text| text.trim().eq_ignore_ascii_case(word))
}

fn duration(value: &Value, least: Duration) -> Result<Duration, String> {
    let mut units = value
        .as_str()
        .unwrap_or("")
        .split(|c: char| !c.is_alphabetic());
    match value.as_str().map(humantime::parse_duration) {
        // The parser takes a capital M for months.
        Some(Ok(_)) if units.any(|unit| unit == "M") => Err(format!(
            "{value} is ambiguous; write \"m\" for minutes or \"months\" for months"
        )),
        Some(Ok(duration)) if (least..=MAX_DURATION).contains(&duration) => Ok(duration),
        Some(Ok(_)) => Err(format!(
            "{value} is out of range; use {least:?} to 365 days"
        )),
        _ => Err(format!(
            "{value} is not a duration; write it in quotes with a unit, like \"250ms\" or \"5s\""
        )),
    }
}

/// A duration that may be zero.
pub(super) fn delay<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    convert(from, |value| duration(value, Duration::ZERO))
}

/// A duration above zero.
pub(super) fn period<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    convert(from, |value| duration(value, Duration::from_millis(1)))
}

/// A duration of at least `LEAST_MS`, or `"off"`.
pub(super) fn period_or_off<'de, D: Deserializer<'de>, const LEAST_MS: u64>(
    from: D,
) -> Result<Option<Duration>, D::Error> {
    convert(from, |value| match is_word(value, "off") {
        true => Ok(None),
        false => duration(value, Duration::from_millis(LEAST_MS))
            .map(Some)
            .map_err(|message| format!("{message}, or use \"off\"")),
    })
}

/// An address to listen on.
pub fn socket_address(text: &str) -> Result<SocketAddr, String> {
    text.trim().parse().map_err(|_| {
        format!(
            "{text:?} is not an IP address with a port; write it like \"127.0.0.1:7400\", \
             \"0.0.0.0:7400\" or \"[::]:7400\""
        )
    })
}

/// An address to listen on, as a type of its own so that it can carry its position.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Listen(pub SocketAddr);

impl TryFrom<String> for Listen {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        socket_address(&text).map(Self)
    }
}

/// A CIDR block, or one address.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Network(pub IpNet);

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        let network = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        let network = network.map_err(|_| {
            format!("{text:?} is not a network; write it like \"10.0.0.0/8\" or \"::1\"")
        })?;
        // Clients are compared as plain IPv4, so `::ffff:10.0.0.0/104` has to be as well.
        let plain = match (network.addr().to_canonical(), network) {
            (IpAddr::V4(ip), IpNet::V6(mapped)) => {
                let prefix = mapped.prefix_len().checked_sub(96);
                prefix.and_then(|prefix| Ipv4Net::new(ip, prefix).ok())
            }
            _ => None,
        };
        Ok(Self(plain.map_or(network, IpNet::V4)))
    }
}
