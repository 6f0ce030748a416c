//! Valid requests with random damage. Whatever they have become, the link stays open and in step.

use super::*;
use crate::rig::*;

const ROUNDS: u64 = 500;
const REDIS: &[&str] = &[
    "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$2\r\n10\r\n",
    "*3\r\n$4\r\nMGET\r\n$1\r\nk\r\n$1\r\nj\r\n",
    "MULTI\r\nINCR k\r\nEXEC\r\n",
    "EVAL \"return {1,{err='E'}}\" 1 k\r\n",
    "MSET k 'a b' j \"\\x00\"\r\n",
    "SCAN 0 COUNT 5\r\n",
];
const MEMCACHED: &[&str] = &[
    "set k 0 0 2\r\n10\r\n",
    "cas k 1 0 2 7 noreply\r\n10\r\n",
    "get k j k\r\n",
    "gats 100 k j\r\n",
    "incr k 1 noreply\r\n",
    "touch k 100\r\n",
    "delete j noreply\r\n",
    "ms k 2 T100 F1 q\r\n10\r\n",
    "ms aw== 2 b k\r\n10\r\n",
    "mg k v k O1 q\r\n",
    "ma k v N0 q\r\n",
    "md j q\r\n",
    "me k\r\n",
];

fn damaged(requests: &[&str], seed: u64) -> Vec<u8> {
    const BYTES: &[u8] = b"\0\r\n \t-+*$\"019qv\x80\xff";
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = Vec::new();
    for _ in 0..3 {
        bytes.extend(random.choice(requests).unwrap().bytes());
    }
    for _ in 0..random.usize(1..4) {
        let (at, byte) = (random.usize(..bytes.len()), *random.choice(BYTES).unwrap());
        let copies = *random.choice(&[0, 1, 1, 1, 2, 20, 251, 3000]).unwrap();
        bytes.splice(at..at + random.usize(0..2), vec![byte; copies]);
    }
    bytes
}

#[test]
fn no_damaged_request_closes_or_shifts_a_link() {
    for protocol in BOTH {
        let site = Site::start(protocol, 1);
        let mut other = site.served_client();
        let before = site.connections_made(0);
        for seed in 0..ROUNDS {
            let request = damaged(protocol.either(REDIS, MEMCACHED), seed);
            let mut client = site.client();
            client.send(&request);
            client.finish();
            let replies = client.rest().0.escape_ascii().to_string();
            let request = request.escape_ascii();
            assert!(!replies.contains("backend a"), "{request}: {replies}");
            protocol.expect_service(&mut other, "other");
        }
        assert_eq!(site.connections_made(0), before + 1, "a link was replaced");
    }
}
