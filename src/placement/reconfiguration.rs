//! A change of members in small steps, for a balancer that is shared behind a lock.
//!
//! The new fleet is built without the balancer. The counts are then copied into it a few backends at
//! a time, and the old fleet keeps admitting until the last step swaps the two.

use ahash::AHashMap;

use super::fleet::Fleet;
use super::{Balancer, Condition, Ranking, Rules};

/// New members and rules that are not yet in force.
#[derive(Debug)]
pub struct Reconfiguration {
    ranking: Ranking,
    rules: Rules,
    fleet: Fleet,
    indexes: AHashMap<String, usize>,
    /// First one for each backend of the old fleet, then one for each new member.
    steps_done: usize,
}

impl Reconfiguration {
    /// `old_backends` is [`Balancer::tracked_backends`]. With it,
    /// no step has to grow a table.
    pub fn new(ranking: Ranking, rules: Rules, old_backends: usize) -> Self {
        let names = ranking.members().iter().map(|member| member.name.clone());
        Self {
            fleet: Fleet::new(&ranking, old_backends),
            indexes: names.zip(0..).collect(),
            ranking,
            rules,
            steps_done: 0,
        }
    }

    /// Sets the condition with which a member starts.
    pub fn set_condition(&mut self, index: usize, condition: Condition) {
        self.fleet.set_condition(index, condition);
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.indexes.get(name).copied()
    }

    /// Takes up to `steps` steps, and says whether the new fleet is complete.
    fn advance(&mut self, old: (&Ranking, &Fleet), steps: usize) -> bool {
        let (old_backends, last_id) = (old.1.backends.len(), old.1.last_id);
        let total = old_backends + self.ranking.members().len();
        let end = total.min(self.steps_done.saturating_add(steps));
        self.fleet.last_id = self.fleet.last_id.max(last_id);
        for step in self.steps_done..end {
            match step.checked_sub(old_backends) {
                None => self.copy_count(old, step),
                Some(index) => self.fleet.identify_if_new(index),
            }
        }
        self.steps_done = end;
        end == total
    }

    /// Keeps up with a count that has changed in the old fleet.
    pub(super) fn follow(&mut self, old: (&Ranking, &Fleet), index: usize) {
        if index < self.steps_done {
            self.copy_count(old, index);
        }
    }

    fn copy_count(&mut self, (ranking, fleet): (&Ranking, &Fleet), old_index: usize) {
        let (name, old) = (fleet.name(ranking, old_index), &fleet.backends[old_index]);
        match self.fleet.position(old.id).or_else(|| self.index_of(name)) {
            Some(index) => self.fleet.adopt(index, old),
            None if old.active > 0 => self.fleet.keep_removed(name, old),
            None => {}
        }
    }
}

impl Balancer {
    /// Changes members and rules. Counts and conditions carry over by name, and leases stay valid. A
    /// removed backend that returns has its remaining connections and the default condition.
    pub fn reconfigure(&mut self, ranking: Ranking, rules: Rules) {
        let mut next = Reconfiguration::new(ranking, rules, self.tracked_backends());
        for (member, backend) in self.ranking.members().iter().zip(&self.fleet.backends) {
            if let Some(index) = next.index_of(&member.name) {
                next.set_condition(index, backend.condition);
            }
        }
        self.begin_reconfiguring(next);
        self.continue_reconfiguring(usize::MAX);
    }

    /// Starts a change that [`Self::continue_reconfiguring`] completes. Counts carry over, and
    /// conditions do not.
    #[doc(hidden)]
    pub fn begin_reconfiguring(&mut self, next: Reconfiguration) {
        self.pending = Some(Box::new(next));
    }

    /// Works on up to `steps` backends. The call that puts the change in force returns the old
    /// members, so that the caller can free them after releasing its lock.
    #[doc(hidden)]
    pub fn continue_reconfiguring(&mut self, steps: usize) -> Option<Box<Reconfiguration>> {
        let old = (&self.ranking, &self.fleet);
        let mut next = self.pending.take_if(|next| next.advance(old, steps))?;
        std::mem::swap(&mut self.ranking, &mut next.ranking);
        std::mem::swap(&mut self.fleet, &mut next.fleet);
        self.rules = next.rules;
        Some(next)
    }

    /// The members, and the removed backends whose counts are remembered.
    #[doc(hidden)]
    pub fn tracked_backends(&self) -> usize {
        self.fleet.backends.len()
    }
}
