//! Making a request for each home out of one with many keys.

use super::request::Args;
use super::resp;
use crate::protocol::{Layout, hash_of};

/// The homes of the keys of a command such as `MGET` or `MSET`.
pub struct Split<'a> {
    args: Args<'a>,
    /// Arguments for each key, the key included.
    step: usize,
    /// Each key's home and its place among the keys, sorted.
    keys: Vec<(usize, usize)>,
    /// The keys that each have a part to themselves, after the other parts.
    apart: Vec<(usize, usize)>,
}

impl<'a> Split<'a> {
    /// `None` if the last key lacks its value.
    pub fn new(args: Args<'a>, step: usize, layout: &Layout) -> Option<Self> {
        if !(args.len() - 1).is_multiple_of(step) {
            return None;
        }
        let homes = args
            .from(1)
            .step_by(step)
            .map(|key| layout.home(hash_of(key)));
        let mut keys: Vec<_> = homes.zip(0..).collect();
        keys.sort_unstable();
        Some(Self {
            args,
            step,
            keys,
            apart: Vec::new(),
        })
    }

    /// Shows `wanted` each key with its home, and gives those that it wants a part of their own.
    pub fn set_apart(&mut self, mut wanted: impl FnMut(usize, &[u8]) -> bool) {
        let is_wanted = |&mut (home, place): &mut (usize, usize)| {
            wanted(home, self.args.get(1 + place * self.step))
        };
        self.apart = self.keys.extract_if(.., is_wanted).collect();
    }

    fn parts(&self) -> impl Iterator<Item = (&[(usize, usize)], bool)> {
        let by_home = self
            .keys
            .chunk_by(|a, b| a.0 == b.0)
            .map(|keys| (keys, false));
        by_home.chain(self.apart.chunks(1).map(|key| (key, true)))
    }

    /// Calls `send` with each part's home, its request and whether it was set apart. Returns their number.
    pub fn each_part(
        &self,
        request: &mut Vec<u8>,
        mut send: impl FnMut(usize, &[u8], bool),
    ) -> usize {
        let write = |(keys, is_apart): (&[(usize, usize)], bool)| {
            request.clear();
            resp::put_header(request, b'*', 1 + keys.len() * self.step);
            resp::put_bulk(request, self.args.get(0));
            for &(_, place) in keys {
                let arguments = self.args.from(1 + place * self.step).take(self.step);
                arguments.for_each(|argument| resp::put_bulk(request, argument));
            }
            send(keys[0].0, request, is_apart);
        };
        self.parts().map(write).count()
    }

    /// For each key in the order asked, the number of the part that has it.
    pub fn order(&self) -> Vec<u32> {
        let mut order = vec![0; self.keys.len() + self.apart.len()];
        for ((keys, _), part) in self.parts().zip(0..) {
            keys.iter().for_each(|&(_, place)| order[place] = part);
        }
        order
    }
}
