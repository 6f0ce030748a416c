//! The text of open connections' keys, kept only where the operator has asked to see keys.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use parking_lot::Mutex;

use crate::placement::KeyHash;

#[derive(Default)]
pub struct ShownKeys(Mutex<BTreeMap<KeyHash, ShownKey>>);

struct ShownKey {
    text: Box<[u8]>,
    connections: u32,
}

impl ShownKeys {
    pub fn add(&self, key: KeyHash, text: &[u8]) {
        let mut keys = self.0.lock();
        let shown = keys.entry(key).or_insert_with(|| ShownKey {
            text: text.into(),
            connections: 0,
        });
        shown.connections += 1;
    }

    pub fn remove(&self, key: KeyHash) {
        if let Entry::Occupied(mut shown) = self.0.lock().entry(key) {
            shown.get_mut().connections -= 1;
            if shown.get().connections == 0 {
                shown.remove();
            }
        }
    }

    pub fn get(&self, key: KeyHash) -> Option<Box<[u8]>> {
        Some(self.0.lock().get(&key)?.text.clone())
    }
}
