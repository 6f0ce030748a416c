//! The effects of a change in what clients have to send: the protocol, the key and the port.

use std::collections::BTreeMap;

use super::{COLD_OR_STALE, Effect, REFUSED, Scope};
use crate::cli::plan::change::{Change, Side};
use crate::config::{Choice, Listener, Pool};
use crate::key::KeySource;
use crate::placement::KeyHash;

pub fn of_pool<'a>(before: &Pool, after: &Pool) -> Option<Effect<'a>> {
    let word = |pool: &Pool| pool.routing.map(|routing| routing.protocol).word();
    let (old, new) = (word(before), word(after));
    let (scope, cause) = match (before.routing, after.routing) {
        (Some(_), Some(_)) if old != new => (
            Scope::All,
            format!("clients that speak {old}; those that speak {new} find other caches"),
        ),
        (None, Some(_)) => (
            Scope::SomeRequests,
            format!("clients or caches that speak anything but {new} without TLS"),
        ),
        (Some(was), Some(now))
            if was.split_transactions && !now.split_transactions && now.by_request =>
        {
            (
                Scope::SomeRequests,
                "transactions over several routing keys, without split_transactions".to_owned(),
            )
        }
        _ => return None,
    };
    Some(Effect::on(scope, REFUSED, cause))
}

pub fn of_listener<'a>(
    change: &Change,
    before: &Listener,
    after: Option<&Listener>,
) -> Vec<Effect<'a>> {
    let at = before.address;
    let refused = |scope, cause: &str| Effect::on(scope, REFUSED, format!("at {at}, {cause}"));
    let Some(after) = after else {
        return vec![refused(
            Scope::SomeRequests,
            "where nothing listens any more",
        )];
    };
    let mut effects = Vec::new();
    match (&before.key, &after.key) {
        (old, new) if old == new => return effects,
        (
            KeySource::Header {
                length_bytes: old_width,
                max_key_bytes: old_limit,
            },
            KeySource::Header {
                length_bytes,
                max_key_bytes,
            },
        ) => {
            if old_width != length_bytes {
                effects.push(refused(
                    Scope::All,
                    "until clients send the new length_bytes",
                ));
            }
            if max_key_bytes < old_limit {
                let cause = format!("keys of over {max_key_bytes} bytes");
                effects.push(refused(
                    Scope::LongerThan(usize::from(*max_key_bytes)),
                    &cause,
                ));
            }
            return effects;
        }
        (KeySource::Header { .. }, _) => effects.push(refused(
            Scope::SomeRequests,
            "clients that still send a header",
        )),
        (_, KeySource::Header { .. }) => {
            effects.push(refused(Scope::SomeRequests, "clients that send no header"));
        }
        (_, KeySource::Sni) => effects.push(refused(
            Scope::SomeRequests,
            "clients that send no TLS server name",
        )),
        _ => {}
    }
    if after.key == KeySource::Request {
        let cause = "pub/sub, and commands over several routing keys";
        effects.push(refused(Scope::SomeRequests, cause));
    }
    effects.extend(of_key_source(change, before, after));
    effects
}

/// What placed a cache key and what will place it are unrelated, so it keeps its backend by chance.
fn of_key_source<'a>(change: &Change, before: &Listener, after: &Listener) -> Option<Effect<'a>> {
    let (old, new) = (
        homes(&change.before, &before.key),
        homes(&change.after, &after.key),
    );
    let kept: f64 = (old.iter())
        .filter_map(|(name, share)| Some(share * new.get(name)?))
        .sum();
    let (at, from, to) = (before.address, before.key.name(), after.key.name());
    let mut cause = match from == to {
        true => format!("at {at}, fixed_key is another"),
        false => format!("at {at}, keys are placed by {to} and no longer by {from}"),
    };
    if change.before.by_request() || change.after.by_request() {
        cause += ", unless they have the connection's key as a {tag}";
    }
    (kept < 1.0).then_some(Effect {
        outcomes: COLD_OR_STALE,
        share: Some(1.0 - kept),
        scope: Scope::Untagged,
        cause,
    })
}

/// The part of a listener's keys that each backend has.
fn homes<'a>(side: &'a Side, source: &KeySource) -> BTreeMap<&'a str, f64> {
    let ranking = side.ranking();
    let names = ranking.members().iter().map(|member| member.name.as_str());
    match source {
        KeySource::Fixed(key) => (ranking.home(KeyHash::of(key)).into_iter())
            .map(|home| (ranking.members()[home].name.as_str(), 1.0))
            .collect(),
        _ => names.zip(ranking.shares()).collect(),
    }
}
