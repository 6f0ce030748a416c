//! Random histories, checked against the bound worked out afresh at each step.

use std::collections::HashMap;

use hrw_proxy::placement::*;
use proptest::prelude::*;

use crate::fleets::*;

const NAMES: usize = 10;

#[derive(Clone, Debug)]
enum Step {
    /// A key, and how many of its connects fail.
    Open(usize, usize),
    Close(prop::sample::Index),
    Set(usize, Condition),
    Reconfigure(Ranking, Rules),
}

fn any_rules() -> impl Strategy<Value = Rules> {
    let epsilon = prop_oneof![Just(Epsilon::Auto), (0.01..1.0).prop_map(Epsilon::Fixed)];
    let overflow = prop_oneof![Just(Overflow::HotFirst), Just(Overflow::Classic)];
    (epsilon, prop_oneof![Just(0), 0..20u32], overflow, 1..5u32).prop_map(
        |(epsilon, min_share, overflow, jitter)| Rules {
            mode: Mode::Bounded,
            epsilon,
            min_share,
            overflow,
            jitter,
        },
    )
}

fn any_step() -> impl Strategy<Value = Step> {
    let (flag, maximum) = (prop::bool::weighted, prop::option::weighted(0.3, 0..15u32));
    let condition = (
        flag(0.6),
        flag(0.15),
        maximum,
        prop_oneof![Just(1.0), 0.01..1.0],
    )
        .prop_map(|(up, draining, max_connections, ramp)| Condition {
            up,
            draining,
            max_connections,
            ramp,
        });
    let open = (
        prop_oneof![Just(0), 0..20usize],
        prop_oneof![9 => Just(0), 1 => 0..NAMES],
    );
    prop_oneof![
        60 => open.prop_map(|(key, failures)| Step::Open(key, failures)),
        25 => any::<prop::sample::Index>().prop_map(Step::Close),
        6 => (0..NAMES, condition).prop_map(|(index, condition)| Step::Set(index, condition)),
        1 => (any_ranking(NAMES, any_weight()), any_rules()).prop_map(|(ranking, rules)| Step::Reconfigure(ranking, rules)),
    ]
}

struct Model {
    pool: Pool,
    open: Vec<(String, Lease)>,
    conditions: HashMap<String, Condition>,
}

impl Model {
    fn name(&self, index: usize) -> String {
        self.pool.0.ranking().members()[index].name.clone()
    }

    fn leases(&self, index: usize) -> impl Iterator<Item = &Lease> {
        let name = self.name(index);
        self.open
            .iter()
            .filter(move |open| open.0 == name)
            .map(|open| &open.1)
    }

    /// Each candidate's count, share and cap before rounding up.
    fn candidates(&self, tried: &[usize]) -> HashMap<usize, (f64, f64, f64)> {
        let (weights, rules) = (self.pool.0.ranking().shares(), self.pool.0.rules());
        let condition = |index| {
            self.conditions
                .get(&self.name(index))
                .copied()
                .unwrap_or_default()
        };
        let mut candidates: Vec<_> = (0..weights.len())
            .map(|index| (index, condition(index), self.leases(index).count() as u32))
            .filter(|&(index, condition, active)| {
                !tried.contains(&index)
                    && !condition.draining
                    && active < condition.max_connections.unwrap_or(u32::MAX)
            })
            .collect();
        if candidates.iter().any(|candidate| candidate.1.up) {
            candidates.retain(|candidate| candidate.1.up);
        }
        let live: u32 = candidates.iter().map(|candidate| candidate.2).sum();
        let total: f64 = candidates
            .iter()
            .map(|(index, condition, _)| weights[*index] * condition.ramp)
            .sum();
        let limits = |(index, condition, active): (usize, Condition, u32)| {
            let share = condition.ramp
                * (f64::from(live + 1) * weights[index] / total).max(rules.min_share.into());
            let epsilon = match rules.epsilon {
                Epsilon::Fixed(epsilon) => epsilon,
                Epsilon::Auto => 1.0 / share.sqrt(),
            };
            (index, (active.into(), share, (1.0 + epsilon) * share))
        };
        candidates.into_iter().map(limits).collect()
    }

    fn open(&mut self, key: KeyHash, failures: usize) {
        let (mut tried, mut tried_ids) = (Vec::new(), Vec::new());
        let ranked = order(self.pool.0.ranking(), key);
        loop {
            let candidates = self.candidates(&tried);
            let Ok(admission) = self.pool.attempt(key, &tried_ids) else {
                return assert!(candidates.is_empty(), "refused with {candidates:?}");
            };
            let (active, _, cap) = candidates[&admission.index];
            assert!(active < cap, "admitted to {active} under a cap of {cap}");

            let best = *ranked
                .iter()
                .find(|index| candidates.contains_key(index))
                .unwrap();
            let (active, share, _) = candidates[&best];
            assert!(
                admission.index == best || active >= share * 0.999_999,
                "left a home under its share"
            );
            let placed = match admission.index == ranked[0] {
                true => Placed::Home,
                false if best == ranked[0] => Placed::Overflow,
                false => Placed::Failover,
            };
            assert_eq!(admission.placed, placed);

            if tried.len() == failures {
                return self
                    .open
                    .push((self.name(admission.index), admission.lease));
            }
            tried.push(admission.index);
            tried_ids.push(admission.lease.backend());
            self.pool.0.release(admission.lease);
        }
    }

    fn close(&mut self, position: usize) {
        let (_, lease) = self.open.swap_remove(position);
        let (key, promised) = (lease.key(), self.pool.0.home_has_room(&lease));
        self.pool.0.release(lease);
        let again = self.pool.attempt(key, &[]).ok();
        assert_eq!(
            promised,
            again
                .as_ref()
                .is_some_and(|admission| admission.placed == Placed::Home)
        );
        again
            .into_iter()
            .for_each(|admission| self.pool.0.release(admission.lease));
    }

    fn step(&mut self, step: Step) {
        let count = self.pool.active().len();
        match step {
            Step::Open(number, failures) => self.open(key(number), failures),
            Step::Close(_) if self.open.is_empty() => {}
            Step::Close(position) => self.close(position.index(self.open.len())),
            Step::Set(index, condition) => {
                self.conditions.insert(self.name(index % count), condition);
                self.pool.0.set_condition(index % count, condition);
            }
            Step::Reconfigure(ranking, rules) => {
                self.conditions
                    .retain(|name, _| ranking.members().iter().any(|member| member.name == *name));
                self.pool.0.reconfigure(ranking, rules);
            }
        }
    }

    fn check_counts(&self) {
        for index in 0..self.pool.active().len() {
            assert_eq!(
                self.pool.0.load(index).active as usize,
                self.leases(index).count()
            );
        }
        let keys: u32 = self
            .pool
            .0
            .hottest(usize::MAX)
            .iter()
            .map(|hot| hot.1)
            .sum();
        assert_eq!(keys as usize, self.open.len());
    }
}

proptest! {
    #![proptest_config(seeded(80))]

    #[test]
    fn the_bound_holds_and_only_an_empty_set_refuses(
        ranking in any_ranking(NAMES, any_weight()),
        rules in any_rules(),
        steps in prop::collection::vec(any_step(), 100..400),
    ) {
        let mut model = Model { pool: Pool::new(&ranking, rules), open: Vec::new(), conditions: HashMap::new() };
        steps.into_iter().for_each(|step| model.step(step));
        model.check_counts();
        while !model.open.is_empty() {
            model.close(0);
        }
        model.check_counts();
        prop_assert_eq!(model.pool.0.tracked_keys(), 0);
    }
}
