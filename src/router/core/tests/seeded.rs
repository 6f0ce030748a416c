//! Seeded runs, and what the fuzzer and the chaos test have found.

use std::time::Duration;

use super::dialogue;
use super::simulation::{self, Totals, Trouble};
use super::worker::{TIMEOUT, Worker, fleet, usage};
use crate::protocol::Protocol::{self, Memcached, Redis};
use crate::protocol::tests::inputs::damaged;
use crate::router::core::{Detached, Placement, Status};

fn simulate(trouble: Trouble) -> Vec<Totals> {
    let run = |seed| {
        println!("seed {seed}");
        simulation::run(trouble, seed, &[])
    };
    let runs: Vec<_> = (0..100).map(run).collect();
    assert!(runs.iter().filter(|run| run.shared > 0).count() > 50);
    assert!(runs.iter().filter(|run| run.copied > 0).count() > 10);
    runs
}

#[test]
fn pieces_hand_overs_and_changes_of_membership_cost_no_reply_and_keep_each_keys_order() {
    assert!(simulate(Trouble::Changes).iter().all(|run| run.failed == 0));
}

#[test]
fn under_stalls_and_broken_links_each_request_gets_its_own_reply_or_an_error() {
    let runs = simulate(Trouble::Failures);
    assert!(runs.iter().filter(|run| run.failed > 0).count() > 50);
}

fn script(turns: &[&str]) -> Vec<u8> {
    let turns: Vec<_> = turns.iter().map(|turn| turn.as_bytes()).collect();
    turns.join(&dialogue::END_OF_TURN)
}

/// Each with what its client gets.
fn dialogues() -> [(Protocol, Vec<u8>, &'static str); 2] {
    let redis = [
        "aDBSIZE\n",
        "0:1\r\n",
        "0:2\r\n",
        "0:3\r\n",
        "aSCAN 0\n",
        "0*2\r\n$1\r\n0\r\n*0\r\n",
        "0-ERR no\r\n",
        "aMULTI\nINCR k\n",
        "h0",
        "aEXEC\n",
        "0+OK\r\n+QUEUED\r\n*1\r\n:1\r\n",
    ];
    let memcached = [
        "astats\r\n",
        "0STAT a 1\r\nEND\r\n",
        "0STAT a 2\r\nEND\r\n",
        "0STAT a 3\r\nEND\r\n",
        "aset k 0 0 2\r\na",
        "h0",
        "ab\r\nget k\r\n",
        "0STORED\r\nVALUE k 0 2\r\nab\r\nEND\r\n",
    ];
    [
        (
            Redis,
            script(&redis),
            ":6\r\n-ERR no\r\n+OK\r\n+QUEUED\r\n*1\r\n:1\r\n",
        ),
        (
            Memcached,
            script(&memcached),
            "STAT a 6\r\nEND\r\nSTORED\r\nVALUE k 0 2\r\nab\r\nEND\r\n",
        ),
    ]
}

#[test]
fn damaged_requests_and_replies_leave_links_in_step_and_nothing_behind() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (protocol, script, replies) in dialogues() {
        assert_eq!(
            str::from_utf8(&dialogue::run(protocol, &script)),
            Ok(replies)
        );
        for _ in 0..300 {
            dialogue::run(protocol, &damaged(&script, &mut rng));
        }
    }
}

#[test]
fn the_wait_for_a_backend_does_not_make_a_client_idle() {
    let (mut worker, mut fleet) = (Worker::new(Redis, &usage(1024, 8)), fleet(0));
    fleet.settings.idle_timeout = Some(TIMEOUT / 2);
    worker.core.set_fleet(fleet);
    let client = worker.core.add_client(Detached::new(Redis), Duration::ZERO);
    worker.core.client_received(client, b"GET k\r\n");
    worker.core.place(client, Placement::ByRequest);
    worker.run(Duration::ZERO);
    worker.core.tick(TIMEOUT);
    assert!(
        worker
            .core
            .client_output(client)
            .starts_with(b"-ERR hrw-proxy: ")
    );
    assert_eq!(worker.core.status(client), Status::Reading);
}

#[test]
fn a_meta_sets_length_may_be_written_in_any_way_that_memcached_reads() {
    for request in ["ams k 1\r T0\r\nx\r\n", "ams k -0\r\n\r\n"] {
        let script = script(&[request, "0HD\r\n"]);
        assert_eq!(dialogue::run(Memcached, &script), b"HD\r\n");
    }
}
