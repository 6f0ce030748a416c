//! What shows from outside only as latency or as a rare race.

use std::future::poll_fn;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Wake, Waker};

use socket2::{Domain, Socket, Type};

use super::*;
use crate::config::RelayPath;

/// More than a turn, and less than a socket holds under Linux's default limit.
const QUEUED_BYTES: usize = 320 << 10;

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// The relay's end of a connection, and its peer's.
fn connection() -> (Endpoint, Socket) {
    let (near, far) = Socket::pair(Domain::UNIX, Type::STREAM, None).unwrap();
    for socket in [&near, &far] {
        socket.set_nonblocking(true).unwrap();
        socket.set_send_buffer_size(2 * QUEUED_BYTES).unwrap();
    }
    (Endpoint::new(near).unwrap(), far)
}

#[tokio::test]
async fn a_stream_stops_after_its_turn_and_goes_on_once_the_runtime_has_looked_for_events() {
    let ((client, mut sender), (backend, _receiver)) = (connection(), connection());
    sender.write_all(&vec![0; QUEUED_BYTES]).unwrap();
    poll_fn(|cx| client.poll_readable(cx).map(drop)).await;
    let mut relay = Relay::new(client, backend, &[]);
    let mut scratch = Scratch::new(RelayPath::Copy, 0, Arc::default());
    let (woken, mut moved) = (Arc::<Woken>::default(), Moved::default());
    let waker = Waker::from(Arc::clone(&woken));

    let mut take_turn = || {
        let polled = relay.poll(
            &mut Context::from_waker(&waker),
            &mut scratch,
            &|| true,
            &mut moved,
        );
        assert!(polled.is_pending());
        moved[Direction::ToBackend]
    };
    assert_eq!(take_turn(), 256 << 10);
    assert!(!woken.0.load(SeqCst), "woken ahead of new events");
    tokio::task::yield_now().await;
    assert!(woken.0.load(SeqCst));
    assert_eq!(take_turn(), QUEUED_BYTES as u64);
}

#[tokio::test]
async fn bytes_that_may_not_be_sent_wait_for_a_later_poll() {
    for path in [RelayPath::Copy, RelayPath::Splice] {
        let ((client, mut sender), (backend, _receiver)) = (connection(), connection());
        sender.write_all(b"get").unwrap();
        poll_fn(|cx| client.poll_readable(cx).map(drop)).await;
        let mut relay = Relay::new(client, backend, &[]);
        let (mut scratch, mut moved) = (Scratch::new(path, 1, Arc::default()), Moved::default());
        for (may_send, sent) in [(false, 0), (false, 0), (true, 3)] {
            let cx = &mut Context::from_waker(Waker::noop());
            let polled = relay.poll(cx, &mut scratch, &|| may_send, &mut moved);
            assert!(polled.is_pending());
            assert_eq!(moved[Direction::ToBackend], sent);
        }
    }
}

#[tokio::test]
async fn a_stream_takes_short_turns_after_another_connections_small_reply() {
    let mut scratch = Scratch::new(RelayPath::Copy, 0, Arc::default());
    for (reply_bytes, first_turn) in [(QUEUED_BYTES, 256 << 10), (5, 5), (QUEUED_BYTES, 64 << 10)] {
        let ((client, _receiver), (backend, mut sender)) = (connection(), connection());
        sender.write_all(&vec![0; reply_bytes]).unwrap();
        poll_fn(|cx| backend.poll_readable(cx).map(drop)).await;
        let (mut relay, mut moved) = (Relay::new(client, backend, &[]), Moved::default());
        let cx = &mut Context::from_waker(Waker::noop());
        let polled = relay.poll(cx, &mut scratch, &|| true, &mut moved);
        assert!(polled.is_pending());
        assert_eq!(moved[Direction::ToClient], first_turn);
    }
}
