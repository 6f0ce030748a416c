//! A pool's `backends`, `discover` and `tiers`, checked against each other.

use std::ops::Range;

use toml::Spanned;

use super::backend::{BackendTable, DiscoveryTable, TierTable};
use super::{Backend, Discovery, Problem};
use crate::placement::{Member, Ranking, RankingError, Tier, Weight};

/// The most backends in one pool.
pub const MAX_BACKENDS: usize = 100_000;

/// `refuse` makes the error for a problem of the whole pool, rather than of one entry.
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

    let (backend_spans, source_spans) = (spans(&backends), spans(&discover));
    let tier_spans = spans(&tiers);
    let tiers = each(tiers, |table| Ok(Tier::from(table)))?;
    let backends = each(backends, BackendTable::validate)?;
    let discover = each(discover, DiscoveryTable::validate)?;

    let rank = |members: Vec<Member>, member_spans: &[Range<usize>]| {
        Ranking::new(members.clone(), tiers.clone()).map_err(|error| {
            let members = members.iter().map(|member| &member.name).zip(member_spans);
            let tiers = tiers.iter().map(|tier| &tier.name).zip(&tier_spans);
            let span = match &error {
                RankingError::DuplicateTier(name) => nth_named(1, name, tiers),
                RankingError::DuplicateMember(name) => nth_named(1, name, members),
                RankingError::UnknownTier { member, .. } | RankingError::MissingTier(member) => {
                    nth_named(0, member, members)
                }
            };
            match span {
                Some(span) => Problem::at(span, error.to_string()),
                None => refuse(&format!("is invalid: {error}")),
            }
        })
    };
    let members = backends.iter().map(|backend| backend.member.clone());
    let ranking = rank(members.collect(), &backend_spans)?;
    // A source's tier is checked now, on one member that stands for those that it will find.
    let examples = discover.iter().zip(1..).map(|(source, number)| Member {
        name: format!("{} (discover entry {number})", source.query.name().as_str()),
        weight: Weight::ONE,
        tier: source.tier.clone(),
    });
    rank(examples.collect(), &source_spans)?;
    Ok((backends, discover, ranking))
}

fn spans<Entry>(entries: &[Spanned<Entry>]) -> Vec<Range<usize>> {
    entries.iter().map(Spanned::span).collect()
}

fn nth_named<'a>(
    index: usize,
    name: &str,
    entries: impl Iterator<Item = (&'a String, &'a Range<usize>)>,
) -> Option<Range<usize>> {
    let (_, span) = entries.filter(|(other, _)| *other == name).nth(index)?;
    Some(span.clone())
}

/// Validates each entry of a list, and reports an error at the entry's own line.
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
