//! Threads that run one at a time, in a fixed rotation.
//!
//! A shared machine's speed can change by half within a second. Contestants that take short turns
//! run at nearly the same machine speed, unlike whole trials run one after the other.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex};

pub struct Schedule {
    /// The thread at the front is the one that runs.
    queue: Mutex<VecDeque<usize>>,
    moved: Condvar,
}

/// A thread's place in the rotation. Dropping it removes the thread.
pub struct Turn<'a> {
    schedule: &'a Schedule,
    member: usize,
}

impl Schedule {
    pub fn new(members: usize) -> Self {
        Self {
            queue: Mutex::new((0..members).collect()),
            moved: Condvar::new(),
        }
    }

    pub fn wait_for_turn(&self, member: usize) -> Turn<'_> {
        self.wait(member);
        Turn {
            schedule: self,
            member,
        }
    }

    fn wait(&self, member: usize) {
        let queue = self.queue.lock().unwrap();
        drop(self.moved.wait_while(queue, |queue| queue[0] != member));
    }
}

impl Turn<'_> {
    /// Lets everyone else run once.
    pub fn pass(&self) {
        self.schedule.queue.lock().unwrap().rotate_left(1);
        self.schedule.moved.notify_all();
        self.schedule.wait(self.member);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.schedule.queue.lock().unwrap().pop_front();
        self.schedule.moved.notify_all();
    }
}
