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
        Some(Self { args, step, keys })
    }

    fn by_home(&self) -> impl Iterator<Item = &[(usize, usize)]> {
        self.keys.chunk_by(|a, b| a.0 == b.0)
    }

    /// Calls `send` with each home and its request, and returns how many there were.
    pub fn each_part(&self, request: &mut Vec<u8>, mut send: impl FnMut(usize, &[u8])) -> usize {
        let write = |keys: &[(usize, usize)]| {
            request.clear();
            resp::put_header(request, b'*', 1 + keys.len() * self.step);
            resp::put_bulk(request, self.args.get(0));
            for &(_, place) in keys {
                let arguments = self.args.from(1 + place * self.step).take(self.step);
                arguments.for_each(|argument| resp::put_bulk(request, argument));
            }
            send(keys[0].0, request);
        };
        self.by_home().map(write).count()
    }

    /// For each key in the order asked, the number of the part that has it.
    pub fn order(&self) -> Vec<u32> {
        let mut order = vec![0; self.keys.len()];
        for (keys, part) in self.by_home().zip(0..) {
            keys.iter().for_each(|&(_, place)| order[place] = part);
        }
        order
    }
}
