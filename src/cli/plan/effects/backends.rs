//! The effects of draining, of new addresses and of a change of mode.

use std::collections::BTreeSet;

use ahash::AHashMap;

use super::{COLD, COLD_OR_STALE, Effect, Outcome, REFUSED, STALE, Scope};
use crate::config::{Backend, Pool};
use crate::placement::Mode;

pub fn effects<'a>(before: &Pool, after: &'a Pool) -> Vec<Effect<'a>> {
    let earlier: AHashMap<_, _> = (before.backends.iter())
        .map(|backend| (&backend.member.name, backend))
        .collect();
    // The backends for which `test` holds, and the sum of their `shares`.
    let select = |shares: Vec<f64>, test: &dyn Fn(Option<&Backend>, &Backend) -> bool| {
        let chosen = (after.backends.iter().zip(shares)).filter(|&(backend, share)| {
            share > 0.0 && test(earlier.get(&backend.member.name).copied(), backend)
        });
        let (names, shares): (BTreeSet<_>, Vec<_>) = chosen
            .map(|(backend, share)| (backend.member.name.as_str(), share))
            .unzip();
        (!names.is_empty()).then(|| (names, Some(shares.iter().sum::<f64>().min(1.0))))
    };
    let kept = || after.ranking.kept_shares(&before.ranking);
    let effect = |scope, share, (outcomes, cause): (&'static [Outcome], &str)| Effect {
        outcomes,
        share,
        scope,
        cause: cause.to_owned(),
    };

    let mut effects = Vec::from_iter(of_mode(before, after));
    if let Some((names, share)) = select(after.ranking.shares(), &|_, now| now.drain) {
        effects.push(effect(Scope::HomedOn(names), share, of_draining(after)));
    }
    let returns =
        |was: Option<&Backend>, now: &Backend| was.is_some_and(|was| was.drain) && !now.drain;
    if let Some(outcome) = of_returning(before, after)
        && let Some((names, share)) = select(kept(), &returns)
    {
        effects.push(effect(Scope::StayingOn(names), share, outcome));
    }
    let is_elsewhere = |was: Option<&Backend>, now: &Backend| {
        was.is_some_and(|was| was.address.plain_spelling() != now.address.plain_spelling())
    };
    if let Some((names, share)) = select(kept(), &is_elsewhere) {
        let cause = "a new address; unless it is the same server, start it empty";
        effects.push(effect(
            Scope::StayingOn(names),
            share,
            (COLD_OR_STALE, cause),
        ));
    }
    effects
}

fn of_draining(pool: &Pool) -> (&'static [Outcome], &'static str) {
    match pool.rules.mode {
        Mode::Pinned => (REFUSED, "draining, and no other backend takes a pinned key"),
        _ if pool.backends.iter().all(|backend| backend.drain) => {
            (REFUSED, "the whole pool is draining")
        }
        _ if pool.is_by_request() => (
            COLD,
            "draining, so other backends stand in; prune first, or they may have old values",
        ),
        _ => (
            COLD_OR_STALE,
            "draining, so other backends stand in, with whatever copies they have",
        ),
    }
}

/// `None` if nobody took the backend's writes while it drained.
fn of_returning(before: &Pool, after: &Pool) -> Option<(&'static [Outcome], &'static str)> {
    match (before.rules.mode, after.rules.mode) {
        (Mode::Pinned, _) => None,
        (_, Mode::Bounded) if before.is_by_request() && after.is_by_request() => Some((
            COLD,
            "back from draining; the keys that were written meanwhile are deleted first",
        )),
        _ => Some((
            STALE,
            "back from draining, without the writes that others took; flush it first",
        )),
    }
}

fn of_mode<'a>(before: &Pool, after: &Pool) -> Option<Effect<'a>> {
    let cause = match (before.rules.mode, after.rules.mode) {
        (Mode::Pinned, Mode::Bounded) if after.is_by_request() => {
            "bounded from now on: a hot key by up to max_stale, and any key in a failover that \
             several replicas share"
        }
        (Mode::Pinned, Mode::Bounded) => {
            "bounded from now on, so a key can be in several caches, of which a write reaches one"
        }
        (Mode::Bounded, Mode::Pinned) if before.is_by_request() => {
            "pinned from now on; if a failover is under way, its home lacks the writes, so wait for \
             that to end"
        }
        (Mode::Bounded, Mode::Pinned) => {
            "pinned from now on, and a home lacks the writes that other backends took; flush them all \
             afterwards"
        }
        _ => return None,
    };
    Some(Effect::on(Scope::All, STALE, cause))
}
