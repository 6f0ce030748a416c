//! Making a request for each home out of one with many keys.

use ahash::AHashMap;

use super::request::Args;
use super::resp;
use crate::protocol::{CacheKey, KeyRead, Layout};

/// A key's home, and then its place among the command's keys. One number sorts quickest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Placed(u64);

impl Placed {
    fn new(home: usize, place: usize) -> Self {
        Self((home as u64) << 32 | place as u64)
    }

    fn home(self) -> usize {
        (self.0 >> 32) as usize
    }

    fn place(self) -> usize {
        self.0 as u32 as usize
    }
}

/// The homes of the keys of a command such as `MGET` or `MSET`.
pub struct Split<'a> {
    args: Args<'a>,
    /// Arguments for each key, the key included.
    step: usize,
    /// In the order asked.
    keys: Vec<CacheKey<'a>>,
    /// Sorted.
    placed: Vec<Placed>,
    /// The keys that each have a part to themselves, after the other parts.
    apart: Vec<(Placed, KeyRead)>,
}

impl<'a> Split<'a> {
    /// `None` if the last key lacks its value.
    pub fn new(args: Args<'a>, step: usize, layout: &Layout) -> Option<Self> {
        if !(args.len() - 1).is_multiple_of(step) {
            return None;
        }
        let keys: Vec<_> = args.from(1).step_by(step).map(CacheKey::new).collect();
        let homes = keys.iter().map(|key| layout.home(key.routing_key));
        let mut placed: Vec<_> = (homes.enumerate())
            .map(|(place, home)| Placed::new(home, place))
            .collect();
        placed.sort_unstable();
        Some(Self {
            args,
            step,
            keys,
            placed,
            apart: Vec::new(),
        })
    }

    /// Shows `wanted` each key with its home, and gives those that it wants a part of their own. Keys with
    /// one routing key stay together, since they are read at one moment.
    pub fn set_apart(&mut self, mut wanted: impl FnMut(usize, CacheKey<'_>) -> Option<KeyRead>) {
        let read = |placed: &Placed| wanted(placed.home(), self.keys[placed.place()]);
        let reads: Vec<_> = self.placed.iter().filter_map(read).collect();
        if reads.is_empty() {
            return;
        }
        let mut reads: AHashMap<_, _> = (reads.into_iter())
            .map(|read| (read.routing_key, (read, 0)))
            .collect();
        for key in &self.keys {
            reads
                .entry(key.routing_key)
                .and_modify(|(_, count)| *count += 1);
        }
        self.placed.retain(|&placed| {
            let read = reads.get(&self.keys[placed.place()].routing_key);
            let alone = read.filter(|(_, count)| *count == 1);
            self.apart.extend(alone.map(|&(read, _)| (placed, read)));
            alone.is_none()
        });
    }

    fn parts(&self) -> impl Iterator<Item = (&[Placed], Option<KeyRead>)> {
        let by_home = self.placed.chunk_by(|a, b| a.home() == b.home());
        let apart = self.apart.iter();
        (by_home.map(|keys| (keys, None)))
            .chain(apart.map(|(key, read)| (std::slice::from_ref(key), Some(*read))))
    }

    /// Calls `send` with each part's home, its request, and its read if it was set apart. Returns the
    /// number of parts.
    pub fn each_part(
        &self,
        request: &mut Vec<u8>,
        mut send: impl FnMut(usize, &[u8], Option<KeyRead>),
    ) -> usize {
        let write = |(keys, read): (&[Placed], _)| {
            request.clear();
            resp::put_header(request, b'*', 1 + keys.len() * self.step);
            resp::put_bulk(request, self.args.get(0));
            for key in keys {
                let first = 1 + key.place() * self.step;
                request.extend_from_slice(self.args.as_written(first..first + self.step));
            }
            send(keys[0].home(), request, read);
        };
        self.parts().map(write).count()
    }

    /// For each key in the order asked, the number of the part that has it.
    pub fn order(&self) -> Vec<u32> {
        let mut order = vec![0; self.keys.len()];
        for ((keys, _), part) in self.parts().zip(0..) {
            keys.iter().for_each(|key| order[key.place()] = part);
        }
        order
    }
}
