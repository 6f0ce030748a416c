//! Which link a request may use, and when.

use super::scene::Scene;
use super::worker::{TIMEOUT, fleet};
use crate::protocol::hash_of;
use crate::protocol::redis::command;
use crate::router::core::OwnLink;

#[test]
fn a_request_in_another_database_waits_for_the_clients_earlier_ones() {
    let mut scene = Scene::pinned();
    scene.send("GET k\r\n");
    scene.step();
    let first = *scene.worker.links.keys().next().unwrap();
    scene.send("SELECT 1\r\nGET k\r\n");
    (0..3).for_each(|_| scene.step());
    scene.asked.clear();

    scene.send("MOVE k 1\r\nSELECT 1\r\nGET k\r\n");
    scene.worker.run(scene.now);
    let others = scene.worker.links.keys().filter(|&&link| link != first);
    (others.copied().collect::<Vec<_>>().into_iter()).for_each(|link| scene.answer(link));
    (0..3).for_each(|_| scene.step());
    let commands = scene.asked.iter().map(|words| &words[0][..]);
    let commands: Vec<_> = commands.filter(|&name| name != b"SELECT").collect();
    assert_eq!(commands, [&b"MOVE"[..], b"GET"]);
}

#[test]
fn a_borrowed_link_is_kept_for_the_next_client_unless_it_gave_an_error() {
    let mut scene = Scene::pinned();
    let mut links_after = |reply| {
        scene.reply = reply;
        scene.send("BLPOP k 0\r\n");
        (0..2).for_each(|_| scene.step());
        scene.worker.links.len()
    };
    assert_eq!(links_after(|_| b"*-1\r\n".into()), 1);
    assert_eq!(links_after(|_| b"-ERR no\r\n".into()), 0);
}

#[test]
fn once_16_mib_wait_behind_a_timeout_more_requests_fail_at_once() {
    let mut scene = Scene::pinned();
    scene.send("GET k\r\n");
    scene.step();
    scene.send("GET k\r\n");
    scene.worker.run(scene.now);
    scene.now += TIMEOUT * 5 / 4;
    scene.worker.core.tick(scene.now);
    let write = command(&[b"SET", b"k", &vec![0; 1_000_000]]);
    let is_queued = |_: &usize| {
        let client = scene.send(&write);
        scene.worker.run(scene.now);
        scene.take_output(client) == 0
    };
    assert_eq!((0..30).take_while(is_queued).count(), 17);
}

#[test]
fn a_client_that_is_handed_over_does_not_go_on_waiting_at_its_keys_old_home() {
    let (mut scene, key) = (Scene::pinned(), hash_of(b"k"));
    let (client, elsewhere) = (scene.client(), (fleet(0).layout.home(key) + 1) % 3);
    let own = OwnLink {
        backend: "old".into(),
        blocks: true,
        key: Some(key),
    };
    scene.worker.core.adopt_link(client, &own, Some(elsewhere));
    let output = String::from_utf8_lossy(scene.worker.core.client_output(client));
    assert!(output.contains("new home"), "{output}");
}
