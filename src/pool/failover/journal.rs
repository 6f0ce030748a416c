//! Which keys have been written away from their homes, and where their old values may be. Pure.

use std::collections::VecDeque;
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use serde::{Deserialize, Serialize};

use crate::protocol::Identity;

/// About 600,000 keys of 40 bytes, each listed for its home and its stand-in.
const MAX_BYTES: usize = 128 << 20;
const ENTRY_BYTES: usize = 72;

/// A key, with the user and database that can delete it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Written {
    pub identity: Identity,
    pub key: Box<[u8]>,
}

type Keys = AHashSet<Arc<Written>>;

/// A set being worked through. Taking from a hash set's front again and again would be quadratic.
type Backlog = VecDeque<std::collections::hash_set::IntoIter<Arc<Written>>>;

#[derive(Default)]
struct Record {
    is_covered: bool,
    /// Written elsewhere since, so they are to be deleted here.
    stale: Keys,
    /// Written here while it stood in for another.
    guests: Keys,
    /// Guests whose home may have come back. Each becomes stale, or a guest again.
    unsorted: Backlog,
    /// Stale keys on their way to `deleting`.
    queued: Backlog,
    /// Stale keys whose deletion has yet to be confirmed.
    deleting: Vec<Arc<Written>>,
}

impl Record {
    fn is_clean(&self) -> bool {
        self.stale.is_empty()
            && self.unsorted.is_empty()
            && self.queued.is_empty()
            && self.deleting.is_empty()
    }

    fn into_keys(self) -> impl Iterator<Item = Arc<Written>> {
        let backlog = self.unsorted.into_iter().chain(self.queued).flatten();
        (backlog.chain(self.stale).chain(self.guests)).chain(self.deleting)
    }
}

/// What a stand-in is to a guest now.
pub enum Standing {
    Home,
    StandIn,
    Neither,
}

#[derive(Default)]
pub struct Journal {
    records: AHashMap<Arc<str>, Record>,
    bytes: usize,
    /// Its login is tried for keys whose own writer's no longer works.
    pub latest_writer: Identity,
}

fn cost(written: &Written) -> usize {
    ENTRY_BYTES + written.key.len()
}

fn take(backlog: &mut Backlog, most: usize) -> Vec<Arc<Written>> {
    let taken = backlog.iter_mut().flatten().take(most).collect();
    backlog.retain(|keys| keys.len() > 0);
    taken
}

fn enqueue(keys: &mut Keys, backlog: &mut Backlog) {
    backlog.extend((!keys.is_empty()).then(|| std::mem::take(keys).into_iter()));
}

impl Journal {
    pub fn is_covered(&self, backend: &str) -> bool {
        self.records
            .get(backend)
            .is_some_and(|record| record.is_covered)
    }

    /// Covers the backends that are `out`, and returns whether any was not covered before. It does
    /// nothing while a backend that would stand in still has a value from an earlier failover.
    pub fn cover(&mut self, out: &AHashSet<&Arc<str>>) -> bool {
        let is_unsafe = |(name, record): (_, &Record)| {
            !record.is_covered && !out.contains(name) && !record.is_clean()
        };
        if out.iter().all(|name| self.is_covered(name)) || self.records.iter().any(is_unsafe) {
            return false;
        }
        for &name in out {
            self.withhold(name);
        }
        true
    }

    /// Covers a backend whatever the others hold, which is safe if none stands in. Returns whether it was
    /// not covered before.
    pub fn withhold(&mut self, backend: &Arc<str>) -> bool {
        let record = self.records.entry(Arc::clone(backend)).or_default();
        !std::mem::replace(&mut record.is_covered, true)
    }

    /// Puts `backend` back in service if nothing is left to delete from it, and returns whether it did.
    pub fn uncover(&mut self, backend: &str) -> bool {
        let Some(record) = self
            .records
            .get_mut(backend)
            .filter(|record| record.is_clean())
        else {
            return false;
        };
        record.is_covered = false;
        self.review_guests();
        true
    }

    fn review_guests(&mut self) {
        for record in self.records.values_mut() {
            enqueue(&mut record.guests, &mut record.unsorted);
        }
    }

    pub fn remember<'a>(
        &mut self,
        written: Arc<Written>,
        stand_in: &Arc<str>,
        passed_over: impl Iterator<Item = &'a Arc<str>>,
    ) -> bool {
        self.latest_writer.clone_from(&written.identity);
        let guests = &mut self.records.entry(Arc::clone(stand_in)).or_default().guests;
        let written = match guests.get(&written) {
            Some(known) => Arc::clone(known),
            None if self.bytes >= MAX_BYTES => return false,
            None => {
                self.bytes += cost(&written);
                guests.insert(Arc::clone(&written));
                written
            }
        };
        passed_over.for_each(|name| self.add_stale(Arc::clone(&written), name));
        true
    }

    /// Lists a key to be deleted from `backend`, if there is room.
    pub fn note_stale(&mut self, written: Arc<Written>, backend: &Arc<str>) {
        if self.bytes < MAX_BYTES {
            self.add_stale(written, backend);
        }
    }

    fn add_stale(&mut self, written: Arc<Written>, backend: &Arc<str>) {
        let (bytes, record) = (cost(&written), self.records.entry(Arc::clone(backend)));
        if record.or_default().stale.insert(written) {
            self.bytes += bytes;
        }
    }

    /// Empties it, and gives the keys that each backend must lose if nothing is to be remembered.
    pub fn take_all(&mut self) -> Vec<(Arc<str>, Vec<Arc<Written>>)> {
        let records = std::mem::take(&mut self.records).into_iter();
        self.bytes = 0;
        let keys = records.map(|(name, record)| (name, record.into_keys().collect()));
        keys.collect()
    }

    /// Drops the backends that have left the pool or have nothing recorded, and lists the others.
    pub fn tidy(&mut self, is_member: impl Fn(&str) -> bool) -> Vec<Arc<str>> {
        let left: Vec<_> = self
            .records
            .extract_if(|name, _| !is_member(name))
            .collect();
        if !left.is_empty() {
            self.review_guests();
        }
        for (_, record) in left {
            self.bytes -= record.into_keys().map(|it| cost(&it)).sum::<usize>();
        }
        self.records.retain(|_, record| {
            record.is_covered || !record.is_clean() || !record.guests.is_empty()
        });
        self.records.keys().cloned().collect()
    }

    /// Up to `most` keys to delete from `backend`, and whether there may be more. They are given again
    /// until they are [confirmed](Self::confirm).
    pub fn next_batch(
        &mut self,
        backend: &str,
        most: usize,
        standing: impl Fn(&Written) -> Standing,
    ) -> (Vec<Arc<Written>>, bool) {
        let Some(record) = self.records.get_mut(backend) else {
            return (Vec::new(), false);
        };
        for written in take(
            &mut record.unsorted,
            most.saturating_sub(record.deleting.len()),
        ) {
            let bytes = cost(&written);
            let is_kept = match standing(&written) {
                Standing::Home => false,
                Standing::StandIn => record.guests.insert(written),
                Standing::Neither => {
                    record.deleting.push(written);
                    true
                }
            };
            self.bytes -= if is_kept { 0 } else { bytes };
        }
        if record.queued.is_empty() {
            enqueue(&mut record.stale, &mut record.queued);
        }
        let room = most.saturating_sub(record.deleting.len());
        record.deleting.extend(take(&mut record.queued, room));
        let has_more =
            !record.unsorted.is_empty() || !record.queued.is_empty() || record.stale.len() >= most;
        (record.deleting.clone(), has_more)
    }

    pub fn confirm(&mut self, backend: &str) {
        if let Some(record) = self.records.get_mut(backend) {
            self.bytes -= record
                .deleting
                .drain(..)
                .map(|written| cost(&written))
                .sum::<usize>();
        }
    }

    pub fn save(&mut self) -> SavedJournal {
        let copy = |keys: &mut dyn Iterator<Item = &Arc<Written>>| {
            keys.map(|key| Written::clone(key)).collect()
        };
        let save = |(name, record): (&Arc<str>, &mut Record)| {
            let [unsorted, queued] = [&mut record.unsorted, &mut record.queued].map(|backlog| {
                let mut keys: Keys = backlog.drain(..).flatten().collect();
                let list: Vec<_> = keys.iter().cloned().collect();
                enqueue(&mut keys, backlog);
                list
            });
            SavedRecord {
                backend: name.to_string(),
                is_covered: record.is_covered,
                stale: copy(&mut record.stale.iter().chain(&queued).chain(&record.deleting)),
                guests: copy(&mut record.guests.iter().chain(&unsorted)),
            }
        };
        SavedJournal(self.records.iter_mut().map(save).collect())
    }

    pub fn restore(saved: SavedJournal) -> Self {
        let mut journal = Self::default();
        for saved in saved.0 {
            let [stale, guests] = [saved.stale, saved.guests]
                .map(|keys| keys.into_iter().map(Arc::new).collect::<Keys>());
            journal.bytes += stale
                .iter()
                .chain(&guests)
                .map(|written| cost(written))
                .sum::<usize>();
            let record = Record {
                is_covered: saved.is_covered,
                stale,
                guests,
                ..Record::default()
            };
            journal.records.insert(saved.backend.into(), record);
        }
        journal.review_guests();
        journal
    }
}

/// A journal in the form in which another process takes it over. It holds keys, and may hold passwords.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedJournal(Vec<SavedRecord>);

#[derive(Serialize, Deserialize)]
struct SavedRecord {
    backend: String,
    is_covered: bool,
    stale: Vec<Written>,
    guests: Vec<Written>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_failover_begins_while_a_stand_in_has_values_from_the_last() {
        let [home, stand_in]: [Arc<str>; 2] = ["a".into(), "b".into()];
        let (mut journal, out) = (Journal::default(), [&home].into_iter().collect());
        let written = Written {
            identity: Identity::default(),
            key: b"k"[..].into(),
        };
        let delete_from = |journal: &mut Journal, backend: &str| {
            let (keys, _) = journal.next_batch(backend, 10, |_| Standing::Neither);
            assert_eq!(keys.len(), 1);
            journal.confirm(backend);
        };
        assert!(journal.cover(&out));
        assert!(journal.remember(Arc::new(written), &stand_in, [&home].into_iter()));
        assert!(!journal.uncover(&home));
        delete_from(&mut journal, &home);
        assert!(journal.uncover(&home));

        assert!(!journal.cover(&out));
        delete_from(&mut journal, &stand_in);
        assert!(journal.cover(&out));
        assert_eq!(journal.bytes, 0);
    }
}
