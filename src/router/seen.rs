//! The state of a pool that a router has last seen, and the core's fleet for it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;

use super::core::{Fleet, Report, Server, Settings};
use crate::pool::traffic::{HotRequestKey, RequestReport};
use crate::pool::{Pool, View};
use crate::protocol::{Cause, Layout};
use crate::telemetry::KeyLabel;

pub(super) struct Seen {
    pub view: Arc<View>,
    failover_epoch: u64,
    /// Whether any backend is covered, so that writes may have to be remembered.
    pub has_cover: bool,
    skipped: Box<[bool]>,
    layout: Rc<Layout>,
}

impl Seen {
    pub fn is_current(&self, pool: &Pool) -> bool {
        pool.generation() == self.view.generation && pool.failover.epoch() == self.failover_epoch
    }

    pub fn with_names(&self, report: Report) -> RequestReport {
        let live = |index: usize| {
            (index < self.view.backends().len()).then(|| self.view.backend(index).live)
        };
        let backends = report.backends.into_iter();
        let hottest = report.hottest.into_iter().filter_map(|(heavy, plain)| {
            Some(HotRequestKey {
                key: KeyLabel {
                    hash: heavy.key,
                    plain,
                },
                home: Arc::clone(&live(heavy.backend)?.name),
                per_second: heavy.per_second,
            })
        });
        RequestReport {
            backends: backends
                .filter_map(|(index, traffic)| Some((Arc::clone(live(index)?), traffic)))
                .collect(),
            hottest: hottest.collect(),
            ..report.counts
        }
    }

    pub fn now(pool: &Arc<Pool>, worker: usize, earlier: Option<&Self>) -> (Self, Fleet) {
        let view = pool.view();
        let plan = pool.failover_plan(&view);
        let can_skip = view.fails_over_requests() && plan.covered.contains(&false);
        let skipped = if can_skip {
            plan.covered.clone()
        } else {
            Box::default()
        };
        let same_ranking = earlier.filter(|earlier| {
            let (old, new) = (earlier.view.ranking(), view.ranking());
            earlier.view.homes_generation == view.homes_generation
                || (old.members() == new.members() && old.tiers() == new.tiers())
        });
        let layout = match same_ranking {
            Some(earlier) if earlier.skipped == skipped => Rc::clone(&earlier.layout),
            Some(earlier) => Rc::new(Layout::new(
                Rc::clone(earlier.layout.ranking()),
                skipped.clone(),
            )),
            None => Rc::new(Layout::new(
                Rc::new(view.ranking().clone()),
                skipped.clone(),
            )),
        };

        let hasher = RandomState::with_seeds(1, 2, 3, 4);
        let (timeouts, routing) = (view.settings.timeouts, view.settings.routing);
        let by_request = view.settings.is_by_request();
        let servers = view.backends().map(|backend| {
            // It may have values that were replaced elsewhere, and its keys have nowhere else to go.
            let is_withheld = !can_skip && plan.covered.get(backend.index) == Some(&true);
            Server {
                name: Arc::clone(&backend.live.name),
                place: hasher.hash_one(backend.addresses),
                refusal: match backend.draining && (is_withheld || !view.fails_over_requests()) {
                    // A connection that is placed as a whole has been admitted by the pool's own rules.
                    _ if !by_request => {
                        (is_withheld && !backend.draining).then_some(Cause::HomeDown)
                    }
                    true => Some(Cause::HomeDraining),
                    false => (is_withheld || !backend.up).then_some(Cause::HomeDown),
                },
            }
        });
        let servers: Vec<_> = servers.collect();
        // A new pool can have the address and the generation of one that has been freed.
        let places: Vec<_> = servers
            .iter()
            .map(|server| (&server.name, server.place))
            .collect();
        let id = hasher.hash_one((Arc::as_ptr(pool), view.generation, plan.epoch, places));
        let (remember_pool, remember_view) = (Arc::clone(pool), Arc::clone(&view));
        let (lost_pool, lost_view) = (Arc::clone(pool), Arc::clone(&view));
        let fleet = Fleet {
            id,
            layout: Rc::clone(&layout),
            servers,
            settings: Settings {
                request_timeout: timeouts.request,
                idle_timeout: timeouts.idle,
                half_close_timeout: timeouts.half_close,
                split_transactions: routing.is_some_and(|routing| routing.split_transactions),
                epsilon: view.settings.rules.epsilon,
                max_stale: routing
                    .filter(|_| view.fails_over_requests())
                    .map_or(Duration::ZERO, |routing| routing.max_stale()),
                worker: worker as u16,
            },
            token: plan.token,
            remember: Box::new(move |identity, key, stand_in, passed_over| {
                let name = |index: &usize| &remember_view.backend(*index).live.name;
                remember_pool.failover.remember(
                    identity,
                    key,
                    name(&stand_in),
                    passed_over.iter().map(name),
                )
            }),
            note_lost_write: Box::new(move |key, backend, cause| {
                lost_pool.note_lost_write(&lost_view, backend, key, cause);
            }),
        };
        let seen = Self {
            view,
            failover_epoch: plan.epoch,
            has_cover: !plan.covered.is_empty(),
            skipped,
            layout,
        };
        (seen, fleet)
    }
}
