//! What is held back for the sake of a larger batch, and what never is.

use std::time::Duration;

use super::scene::Scene;
use super::worker::fleet;
use crate::protocol::hash_of;
use crate::protocol::redis::command;

#[test]
fn a_crowds_reads_of_a_hot_key_linger_for_a_millisecond_at_most() {
    let mut scene = Scene::pinned();
    assert_eq!(scene.read_one_key(100, 3000), 10);
    assert!(scene.asked.len() < 1500, "{}", scene.asked.len());
}

#[test]
fn the_reads_of_a_few_clients_never_linger() {
    for clients in [1, 7] {
        let mut scene = Scene::pinned();
        assert_eq!(scene.read_one_key(clients, 3000), 0);
        assert_eq!(scene.asked.len(), 3000);
    }
}

#[test]
fn a_pipelines_first_reply_waits_for_the_rest_but_not_for_long() {
    let (mut scene, layout) = (Scene::pinned(), fleet(0).layout);
    let key_at = |backend| {
        let mut keys = (0..).map(|number| format!("key:{number}"));
        keys.find(|key| layout.home(hash_of(key.as_bytes())) == backend)
    };
    let pipeline = [0, 1].map(|backend| format!("GET {}\r\n", key_at(backend).unwrap()));
    let (client, pipeline) = (scene.client(), pipeline.concat());
    (scene.worker.core).client_received(client, pipeline.as_bytes());
    scene.step();
    assert_eq!(scene.take_output(client), 14);

    scene.now = Duration::from_secs(1) / 2;
    (scene.worker.core).client_received(client, pipeline.as_bytes());
    scene.worker.run(scene.now);
    let first = *scene.worker.links.keys().next().unwrap();
    scene.answer(first);
    assert_eq!(scene.worker.core.effects().clients_to_write, []);
    let deadline = scene.worker.core.deadline().unwrap();
    assert_eq!(deadline - scene.now, Duration::from_millis(2));
    scene.worker.core.run(deadline);
    assert_eq!(scene.worker.core.effects().clients_to_write, [client]);
}

#[test]
fn large_and_small_requests_reach_the_link_whole_and_in_order_however_they_are_read() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        let mut scene = Scene::pinned();
        let client = scene.client();
        let set = |number: u8| {
            let length = [10, 9_000, 40_000, 300_000][rng.usize(..4)];
            vec![b"SET".to_vec(), b"k".to_vec(), vec![number; length]]
        };
        let requests: Vec<_> = (0..10).map(set).collect();
        let bytes = requests.iter().map(|it| command(&[&it[0], &it[1], &it[2]]));
        let bytes = bytes.collect::<Vec<_>>().concat();
        let mut left = &bytes[..];
        while !left.is_empty() {
            let read = (left.split_off(..rng.usize(1..=left.len().min(64 << 10)))).unwrap();
            let core = &mut scene.worker.core;
            match core.client_room(client) {
                Some((input, _)) => {
                    input.extend_from_slice(read);
                    core.client_appended(client);
                }
                None => core.client_filled(client, &mut read.to_vec()),
            }
            scene.worker.run(scene.now);
            match scene.worker.links.keys().next() {
                Some(&link) if rng.bool() => scene.worker.write_link(link, rng.usize(..100_000)),
                _ if rng.u8(..8) == 0 => scene.step(),
                _ => {}
            }
        }
        (0..4).for_each(|_| scene.step());
        assert!(scene.asked == requests);
    }
}
