//! Making a request for each home out of one with many keys.

use ahash::AHashMap;

use super::request::Args;
use super::resp;
use crate::placement::KeyHash;
use crate::protocol::{KeyRead, Layout, hash_of};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    home: usize,
    /// Among the command's keys.
    place: usize,
    routing_key: KeyHash,
}

/// The homes of the keys of a command such as `MGET` or `MSET`.
pub struct Split<'a> {
    args: Args<'a>,
    /// Arguments for each key, the key included.
    step: usize,
    /// Sorted.
    keys: Vec<Key>,
    /// The keys that each have a part to themselves, after the other parts.
    apart: Vec<(Key, KeyRead)>,
}

impl<'a> Split<'a> {
    /// `None` if the last key lacks its value.
    pub fn new(args: Args<'a>, step: usize, layout: &Layout) -> Option<Self> {
        if !(args.len() - 1).is_multiple_of(step) {
            return None;
        }
        let hashes = args.from(1).step_by(step).map(hash_of).enumerate();
        let key = |(place, routing_key)| Key {
            home: layout.home(routing_key),
            place,
            routing_key,
        };
        let mut keys: Vec<_> = hashes.map(key).collect();
        keys.sort_unstable();
        Some(Self {
            args,
            step,
            keys,
            apart: Vec::new(),
        })
    }

    /// Shows `wanted` each key with its home, and gives those that it wants a part of their own. Keys with
    /// one routing key stay together, since they are read at one moment.
    pub fn set_apart(&mut self, mut wanted: impl FnMut(usize, &[u8]) -> Option<KeyRead>) {
        let mut reads = AHashMap::new();
        for key in &self.keys {
            if let Some(read) = wanted(key.home, self.args.get(1 + key.place * self.step)) {
                reads.insert(key.routing_key, (read, 0));
            }
        }
        if reads.is_empty() {
            return;
        }
        for key in &self.keys {
            reads
                .entry(key.routing_key)
                .and_modify(|(_, count)| *count += 1);
        }
        self.keys.retain(|key| {
            let alone = reads.get(&key.routing_key).filter(|(_, count)| *count == 1);
            self.apart.extend(alone.map(|&(read, _)| (*key, read)));
            alone.is_none()
        });
    }

    fn parts(&self) -> impl Iterator<Item = (&[Key], Option<KeyRead>)> {
        let by_home = self
            .keys
            .chunk_by(|a, b| a.home == b.home)
            .map(|keys| (keys, None));
        by_home.chain(
            self.apart
                .iter()
                .map(|(key, read)| (std::slice::from_ref(key), Some(*read))),
        )
    }

    /// Calls `send` with each part's home, its request, and its read if it was set apart. Returns the
    /// number of parts.
    pub fn each_part(
        &self,
        request: &mut Vec<u8>,
        mut send: impl FnMut(usize, &[u8], Option<KeyRead>),
    ) -> usize {
        let write = |(keys, read): (&[Key], _)| {
            request.clear();
            resp::put_header(request, b'*', 1 + keys.len() * self.step);
            resp::put_bulk(request, self.args.get(0));
            for key in keys {
                let arguments = self.args.from(1 + key.place * self.step).take(self.step);
                arguments.for_each(|argument| resp::put_bulk(request, argument));
            }
            send(keys[0].home, request, read);
        };
        self.parts().map(write).count()
    }

    /// For each key in the order asked, the number of the part that has it.
    pub fn order(&self) -> Vec<u32> {
        let mut order = vec![0; self.keys.len() + self.apart.len()];
        for ((keys, _), part) in self.parts().zip(0..) {
            keys.iter().for_each(|key| order[key.place] = part);
        }
        order
    }
}
