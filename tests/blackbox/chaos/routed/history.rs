//! The rules that judge a round. That each reply is whole and is its own request's was checked as it came.
//!
//! - No counter is raised twice, and nothing is carried out that was cut short or said not to be sent.
//! - A request fails only while its home is out of service.
//! - A read finds the last write that was acknowledged before it was sent, or a later one, or one whose
//!   fate nobody knows. It never finds one that was sent after it.
//! - A miss instead needs a home that was emptied, or in bounded mode stood in for. An older value needs
//!   a change of the fleet, after which old copies stay until they are pruned.

use std::collections::HashMap;

use super::client::Record;
use super::request::{Key, Outcome, Request};
use super::tally::Tally;
use super::timeline::Timeline;
use super::{Setup, Totals};
use crate::routed::Protocol::Memcached;

pub struct History {
    setup: Setup,
    records: Vec<Record>,
    timeline: Timeline,
    tally: Tally,
}

/// What became of a request, or the rule that it broke.
type Verdict = Result<&'static str, String>;

impl Record {
    fn is_acknowledged(&self) -> bool {
        matches!(self.outcome, Outcome::Served(_))
    }

    fn may_have_run(&self) -> bool {
        match &self.outcome {
            Outcome::Failed(error) => !error.contains("nothing was sent"),
            outcome => *outcome != Outcome::Cut,
        }
    }

    /// Whether it had to take effect before `other`, if it took effect and was acknowledged.
    fn precedes(&self, other: &Self) -> bool {
        match self.client == other.client {
            true => self.number < other.number,
            false => self.ended < other.sent,
        }
    }

    /// What a read finds after this write.
    fn leaves(&self) -> Option<u64> {
        matches!(self.request, Request::Write { .. }).then_some(self.number)
    }
}

impl History {
    pub fn new(setup: Setup, records: Vec<Record>, timeline: Timeline, tally: Tally) -> Self {
        Self {
            setup,
            records,
            timeline,
            tally,
        }
    }

    pub fn describe_faults(&self) -> String {
        format!("{:?}", self.timeline)
    }

    /// Adds up what happened, and returns the violations.
    pub fn judge(&self, totals: &mut Totals) -> Vec<String> {
        let mut writes = HashMap::<Key, Vec<&Record>>::new();
        for record in self.records.iter().filter(|record| record.may_have_run()) {
            if let Request::Write { key, .. } | Request::Delete { key, .. } = record.request {
                writes.entry(key).or_default().push(record);
            }
        }
        let mut violations = Vec::new();
        for record in &self.records {
            let mut verdicts = vec![self.judge_outcome(record)];
            if let Request::Count { key, number } = record.request {
                verdicts.push(self.judge_counter(record, &key.counter(number)));
            }
            if let Outcome::Served(versions) = &record.outcome {
                verdicts.extend(
                    record
                        .request
                        .keys()
                        .iter()
                        .zip(versions)
                        .map(|(key, found)| {
                            self.judge_read(
                                record,
                                *key,
                                *found,
                                writes.get(key).map_or(&[], |it| it),
                            )
                        }),
                );
            }
            for verdict in verdicts {
                match verdict {
                    Ok(what) => *totals.entry(what).or_default() += 1,
                    Err(rule) => violations.push(format!("{}\n  {rule}", self.describe(record))),
                }
            }
        }
        violations
    }

    fn describe(&self, record: &Record) -> String {
        let [sent, ended] = [record.sent, record.ended].map(|it| self.timeline.since_start(it));
        let Record {
            client,
            number,
            request,
            outcome,
            ..
        } = record;
        format!(
            "client {client}, request {number}, {sent:?} to {ended:?}: {request:?}, {outcome:?}"
        )
    }

    /// In bounded mode a connection's key may be served by any backend, and each keeps what it was given.
    fn keeps_one_value(&self) -> bool {
        self.setup.is_pinned || self.setup.by_request
    }

    fn judge_outcome(&self, record: &Record) -> Verdict {
        let is_excused = |&key: &Key| {
            let trouble = self.timeline.trouble(key, record.sent..record.ended);
            trouble.home_was_out || (trouble.any_was_out && !self.keeps_one_value())
        };
        Ok(match (&record.outcome, &record.request) {
            (Outcome::Failed(_), request) if !request.keys().iter().any(is_excused) => {
                return Err("it failed, although no fault touched its home".into());
            }
            (Outcome::Failed(_), _) => "requests failed",
            (Outcome::Abandoned, _) => "requests abandoned",
            (Outcome::Cut, _) => "requests cut short or never sent",
            (Outcome::Served(_), Request::Read { .. }) => "reads answered",
            (Outcome::Served(_), _) => "writes acknowledged",
        })
    }

    fn judge_counter(&self, record: &Record, counter: &str) -> Verdict {
        match self.tally.times_raised(counter) {
            0 => Ok("counters not found"),
            1 if record.may_have_run() => Ok("counters found"),
            times => Err(format!("it was carried out {times} times")),
        }
    }

    /// `writes` are those of the key that may have run, in their writer's order.
    fn judge_read(
        &self,
        read: &Record,
        key: Key,
        found: Option<u64>,
        writes: &[&Record],
    ) -> Verdict {
        let earlier = &writes[..writes.partition_point(|write| !read.precedes(write))];
        let last = (earlier.iter()).rposition(|it| it.is_acknowledged() && it.precedes(read));
        let is_current = |(index, write): (usize, &&Record)| {
            write.leaves() == found && (Some(index) >= last || !write.is_acknowledged())
        };
        if earlier.iter().enumerate().rev().any(is_current) || (found, last) == (None, None) {
            return Ok(if found.is_some() { "hits" } else { "misses" });
        }
        let was_written = found.is_none() || earlier.iter().any(|write| write.leaves() == found);
        let Some(last) = last.map(|index| earlier[index]).filter(|_| was_written) else {
            return Err(format!("{key:?} cannot have had version {found:?}"));
        };

        let since_write = self.timeline.trouble(key, last.sent..read.ended);
        let had_stand_in = since_write.home_was_out && !self.setup.is_pinned;
        let may_have_failed = self.setup.protocol == Memcached
            && self
                .timeline
                .trouble(key, read.sent..read.ended)
                .home_was_out;
        let is_anywhere = since_write.moved || !self.keeps_one_value();
        match found {
            None if is_anywhere
                || since_write.home_was_emptied
                || had_stand_in
                || may_have_failed =>
            {
                Ok("misses after a fault")
            }
            Some(_) if is_anywhere || (had_stand_in && since_write.fleet_has_changed) => {
                Ok("old values of keys that had moved")
            }
            _ => Err(format!(
                "{key:?} had {found:?} after {}",
                self.describe(last)
            )),
        }
    }
}
