//! A pool's `backends`, `discover` and `tiers`, checked against each other.

use ahash::AHashSet;
use toml::Spanned;

use super::backend::{BackendTable, DiscoveryTable, TierTable};
use super::{Backend, Discovery, Problem};
use crate::placement::{Ranking, Tier};

/// The most backends in one pool.
pub const MAX_BACKENDS: usize = 100_000;

/// `refuse` words a problem that is the whole pool's and no one entry's.
pub(super) fn validate(
    backends: Vec<Spanned<BackendTable>>,
    discover: Vec<Spanned<DiscoveryTable>>,
    tiers: Vec<Spanned<TierTable>>,
    refuse: impl Fn(&str) -> Problem,
) -> Result<(Vec<Backend>, Vec<Discovery>, Ranking), Problem> {
    if backends.is_empty() && discover.is_empty() {
        return Err(refuse(
            "has no backends; add backends = [{ address = \"HOST:PORT\" }]",
        ));
    }
    if backends.len() > MAX_BACKENDS {
        return Err(refuse(&format!(
            "has over {MAX_BACKENDS} backends; split it"
        )));
    }

    let mut tier_names = AHashSet::new();
    let tiers = each(tiers, |table| {
        let tier = Tier::from(table);
        unique(&mut tier_names, &tier.name, "tier").map(|()| tier)
    })?;
    let mut names = AHashSet::new();
    let backends = each(backends, |table| {
        let backend = table.validate()?;
        unique(&mut names, &backend.member.name, "backend")?;
        in_tier(&tier_names, backend.member.tier.as_ref()).map(|()| backend)
    })?;
    let discover = each(discover, |table| {
        let source = table.validate()?;
        in_tier(&tier_names, source.tier.as_ref()).map(|()| source)
    })?;
    let members = backends
        .iter()
        .map(|backend| backend.member.clone())
        .collect();
    let ranking =
        Ranking::new(members, tiers).map_err(|error| refuse(&format!("is invalid: {error}")))?;
    Ok((backends, discover, ranking))
}

/// Validates each entry of a list, and blames the entry's own line for an error.
fn each<Entry, Valid>(
    entries: Vec<Spanned<Entry>>,
    mut validate: impl FnMut(Entry) -> Result<Valid, String>,
) -> Result<Vec<Valid>, Problem> {
    let validate = |entry: Spanned<Entry>| {
        let span = entry.span();
        validate(entry.into_inner()).map_err(|message| Problem::at(span, message))
    };
    entries.into_iter().map(validate).collect()
}

fn unique(seen: &mut AHashSet<String>, name: &str, kind: &str) -> Result<(), String> {
    match seen.insert(name.into()) {
        true => Ok(()),
        false => Err(format!(
            "duplicate {kind} name {name:?}; give each {kind} a name of its own"
        )),
    }
}

fn in_tier(tiers: &AHashSet<String>, tier: Option<&String>) -> Result<(), String> {
    match tier {
        Some(tier) if !tiers.contains(tier) => Err(format!(
            "there is no tier {tier:?}; add it to the pool's `tiers`"
        )),
        None if !tiers.is_empty() => Err("the pool has tiers; add `tier` to this entry".into()),
        _ => Ok(()),
    }
}
