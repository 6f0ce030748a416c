//! Putting new members and settings in force, and taking a pool out of service.

use std::sync::Arc;
use std::time::Instant;

use ahash::AHashSet;
use tokio_util::task::AbortOnDropHandle;

use super::change::Change;
use super::control::{BackendState, Control};
use super::counts::BATCH;
use super::health::{Health, Ramp};
use super::probe::CloseBehavior;
use super::view::{Homes, Members};
use super::{LiveBackend, Pool, View, probe, random_source};
use crate::config;
use crate::discovery::MemberList;
use crate::placement::{Mode, Reconfiguration};

impl Pool {
    /// Puts new settings and members in force, and logs the difference. Without a list the members
    /// stay.
    pub fn install(self: &Arc<Self>, settings: Arc<config::Pool>, member_list: Option<MemberList>) {
        let mut control = self.control.lock();
        let old = self.view();
        let list = member_list.map_or_else(|| Arc::clone(&old.members.list), Arc::new);
        let change = Change::between((&old.settings, &old.members.list), (&settings, &list));
        let mut view = View {
            settings,
            ..View::clone(&old)
        };
        if change.is_empty() {
            if !Arc::ptr_eq(&old.settings, &view.settings) {
                self.published.publish(view, Homes::Same, || ());
            }
            return;
        }
        view.members = Arc::new(self.carry_over(&mut control, &old, list, &view.settings));
        view.up = control.states.iter().map(|state| state.health.up).collect();
        self.start_probes(
            &mut control,
            &view,
            old.settings.health != view.settings.health,
        );
        self.switch_to(view, &control);
        change.log(&self.name);
    }

    /// Makes the new members, and lines the states up with them. A backend that keeps its name keeps
    /// its counters, health and probe.
    fn carry_over(
        &self,
        control: &mut Control,
        old: &View,
        list: Arc<MemberList>,
        settings: &config::Pool,
    ) -> Members {
        let now = Instant::now();
        let mut old_states: Vec<_> = control.states.drain(..).map(Some).collect();
        let warm_parts = old.ranking().warm_parts(&list.ranking);
        let mut live = Vec::with_capacity(list.backends.len());
        for (backend, warm_part) in list.backends.iter().zip(warm_parts) {
            let before = old.find(&backend.member.name);
            let kept = before.and_then(|before| old_states[before.index].take());
            let mut state = kept.unwrap_or(BackendState {
                health: Health::UP,
                ramp: None,
                habits: CloseBehavior::default(),
                probe: None,
            });
            if before.is_some_and(|before| *before.addresses != list.addresses[live.len()]) {
                state.habits = CloseBehavior::default();
            }
            let undrained = before.is_some_and(|before| before.draining && !backend.drain);
            let warm_part = if undrained { 0.0 } else { warm_part };
            if warm_part < 1.0 {
                state.ramp =
                    Ramp::starting(state.ramp_level() * warm_part, now, settings.slow_start);
            }
            control.states.push(state);
            live.push(match before {
                Some(before) => Arc::clone(before.live),
                None => Arc::new(LiveBackend::new(&backend.member.name, self.context.workers)),
            });
        }
        let names = live.iter().map(|backend| Arc::clone(&backend.name));
        Members {
            number: old.members.number + 1,
            indexes: names.zip(0..).collect(),
            list,
            live,
        }
    }

    fn start_probes(self: &Arc<Self>, control: &mut Control, view: &View, restart: bool) {
        let mut rng = random_source();
        for (state, backend) in control.states.iter_mut().zip(view.backends()) {
            if restart || state.probe.is_none() {
                let first = probe::first_delay(&view.settings.health, rng.f64());
                let task = probe::keep_probing(Arc::clone(self), Arc::clone(backend.live), first);
                state.probe = Some(AbortOnDropHandle::new(self.context.runtime.spawn(task)));
            }
        }
    }

    /// Moves the counts to the view's members a batch at a time, and publishes it with the last batch.
    fn switch_to(&self, view: View, control: &Control) {
        let old_backends = self.with_counts(|counts| counts.balancer.tracked_backends());
        let mut next =
            Reconfiguration::new(view.ranking().clone(), view.settings.rules, old_backends);
        let backends = control.states.iter().zip(&view.members.list.backends);
        for (index, (state, settings)) in backends.enumerate() {
            next.set_condition(index, state.condition(settings));
        }
        self.with_counts(|counts| counts.balancer.begin_reconfiguring(next));
        let mut view = Some(view);
        while view.is_some() {
            // The old members are returned so that they are freed outside the lock.
            drop(self.with_counts(|counts| {
                let replaced = counts.balancer.continue_reconfiguring(BATCH)?;
                let view = view.take()?;
                counts.members_number = view.members.number;
                self.published.publish(view, Homes::Changed, || ());
                Some(replaced)
            }));
        }
    }

    /// Runs `move_listeners`, which points listeners at other pools, as one step for this pool's
    /// connections: each looks at its listener again before it passes another byte.
    pub fn release_listeners(&self, move_listeners: impl FnOnce()) {
        let _control = self.control.lock();
        let view = View::clone(&self.view());
        self.published.publish(view, Homes::Changed, move_listeners);
    }

    /// The same for a pool that has left the configuration, whose probes stop. Connections whose
    /// listener has gone too follow `successor`, or carry on if there is none.
    pub fn retire(&self, successor: Option<Arc<Pool>>, move_listeners: impl FnOnce()) {
        let mut control = self.control.lock();
        control
            .states
            .iter_mut()
            .for_each(|state| state.probe = None);
        let view = View {
            successor,
            ..View::clone(&self.view())
        };
        self.published.publish(view, Homes::Changed, move_listeners);
    }

    /// The one of the `added` pools that is this pinned pool under a new name: it is pinned too, and
    /// has the most servers in common with it.
    pub fn successor_among<'a>(
        &self,
        added: impl Iterator<Item = &'a Arc<Pool>>,
    ) -> Option<Arc<Pool>> {
        let pinned_servers = |pool: &Pool| -> AHashSet<_> {
            let view = pool.view();
            let backends = view
                .backends()
                .filter(|_| view.settings.rules.mode == Mode::Pinned);
            backends
                .flat_map(|backend| backend.addresses.to_vec())
                .collect()
        };
        let own = pinned_servers(self);
        let in_common = added.map(|pool| (pinned_servers(pool).intersection(&own).count(), pool));
        let (servers, pool) = in_common.max_by_key(|&(servers, _)| servers)?;
        (servers > 0).then(|| Arc::clone(pool))
    }
}
