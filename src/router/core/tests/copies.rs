//! What makes a copy, and what ends it.

use std::sync::Arc;
use std::time::Duration;

use super::scene::Scene;
use super::worker::usage;
use crate::router::core::Usage;

const READ: &str = "GET {tag}hot\r\n";

/// The key is hot, and its copies do not expire.
fn heated(usage: &Arc<Usage>) -> Scene {
    let mut scene = Scene::new(usage, Duration::from_secs(60));
    for _ in 0..500 {
        scene.run(READ);
    }
    scene
}

impl Scene {
    fn run(&mut self, request: &str) {
        let client = self.send(request);
        self.step();
        assert!(self.take_output(client) > 0);
        self.worker.core.remove_client(client);
    }

    fn is_copied(&mut self, read: &str) -> bool {
        // This puts the backend over its cap, so that a copy is used if there is one.
        self.run(&"INCR {tag}other\r\n".repeat(16));
        let before = self.asked.len();
        self.run(read);
        self.asked.len() == before
    }
}

#[test]
fn a_copy_that_one_worker_makes_serves_another() {
    let usage = usage(1 << 20, 8);
    let [mut one, mut other] = [(); 2].map(|()| heated(&usage));
    other.run("SET {tag}hot v\r\n");
    assert!(!other.is_copied(READ));
    assert!(one.is_copied(READ));
}

#[test]
fn a_script_with_the_keys_tag_or_a_write_of_very_many_keys_ends_its_copy() {
    let many: String = (0..300).map(|key| format!("{{tag}}{key} v ")).collect();
    let mut scene = heated(&usage(1 << 20, 8));
    for write in [
        "EVALSHA 0123 1 {tag}other\r\n".into(),
        format!("MSET {many} {{tag}}hot v\r\n"),
    ] {
        assert!(scene.is_copied(READ));
        scene.run(&write);
        assert!(!scene.is_copied(READ), "{write:.20}");
    }
}

#[test]
fn an_error_is_not_copied() {
    let mut scene = heated(&usage(1 << 20, 8));
    scene.reply = |_| b"-ERR not now\r\n".into();
    scene.run("DEL {tag}hot\r\n");
    assert_eq!([(); 2].map(|()| scene.is_copied(READ)), [false; 2]);
}

#[test]
fn copies_take_64_mib_and_no_more_and_each_8_mib() {
    fn value_of(bytes: usize, command: &[u8]) -> Vec<u8> {
        let length = match command {
            b"GETRANGE" => bytes - "$8000000\r\n\r\n".len(),
            _ => 1,
        };
        format!("${length}\r\n{}\r\n", "v".repeat(length)).into()
    }
    let mut scene = heated(&usage(1 << 24, 8));
    let count_copies = |scene: &mut Scene, reads: usize| {
        let reads = (0..reads).map(|end| format!("GETRANGE {{tag}}hot 0 {end}\r\n"));
        (reads.filter(|read| !scene.is_copied(read) && scene.is_copied(read))).count()
    };
    scene.reply = |command| value_of((8 << 20) + 1, command);
    assert_eq!(count_copies(&mut scene, 1), 0);
    scene.reply = |command| value_of(8 << 20, command);
    // Each also counts a few hundred bytes for itself.
    assert_eq!(count_copies(&mut scene, 9), 7);
}
