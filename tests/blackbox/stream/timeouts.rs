//! Connections that have stopped are freed, and those that have not are left alone.

use std::thread;
use std::time::Instant;

use socket2::SockRef;

use super::*;

/// Sends a byte on each pair every 300 ms, for well over a second. Returns the time of the last.
fn trickle(pairs: &mut [(&mut TcpStream, &mut TcpStream)]) -> Instant {
    let mut last = Instant::now();
    for _ in 0..6 {
        thread::sleep(Duration::from_millis(300));
        last = Instant::now();
        for (sender, receiver) in pairs.iter_mut() {
            sender.send(".");
            receiver.expect_bytes(".");
        }
    }
    last
}

on_every_path!(
    traffic_in_one_direction_keeps_the_idle_timeout_away,
    "idle_timeout = '1s'"
);
fn traffic_in_one_direction_keeps_the_idle_timeout_away(link: &Link) {
    let (mut listener, mut publisher) = link.open();
    let (mut uploader, mut collector) = link.open();
    let last = trickle(&mut [
        (&mut publisher, &mut listener),
        (&mut uploader, &mut collector),
    ]);
    let (quiet, unanswered) = (Ending::Eof, Ending::Reset);
    for (mut end, ending) in [
        (listener, quiet),
        (publisher, quiet),
        (uploader, unanswered),
        (collector, unanswered),
    ] {
        end.expect_rest("", ending);
        assert!(
            last.elapsed() >= Duration::from_secs(1),
            "ended after {:?}",
            last.elapsed()
        );
    }
    link.expect_closed("idle_timeout", 2.0);
}

#[test]
fn a_peer_that_ignores_the_end_is_dropped_at_the_half_close_timeout() {
    let link = Link::start("auto", &["half_close_timeout = '200ms'"]);
    let (mut idle_client, mut idle_server) = link.open();
    link.each_way(|mut leaver, _deaf| {
        leaver.finish();
        leaver.expect_reset();
    });
    link.expect_closed("half_close_timeout", 2.0);
    link.proxy
        .wait_for_metric("hrw_backend_active_connections", &[], 1.0);
    transfer(&mut idle_client, &mut idle_server, 1);
}

#[test]
fn a_reply_that_keeps_coming_outlasts_the_half_close_timeout() {
    let link = Link::start("auto", &["half_close_timeout = '1s'"]);
    let (mut client, mut server) = link.open();
    client.finish();
    trickle(&mut [(&mut server, &mut client)]);
    drop(server);
    client.expect_rest("", Ending::Eof);
}

#[test]
fn a_reader_that_is_working_through_the_kernels_buffer_is_not_idle() {
    let link = Link::start("auto", &["idle_timeout = '1s'"]);
    let reply = seeded_bytes(1, MIB);
    let (mut client, mut server) = link.open();
    SockRef::from(&client)
        .set_recv_buffer_size(64 * KIB)
        .unwrap();
    // The proxy hands all of it to the kernel at once, and moves no byte after that.
    server.send(&reply);
    for chunk in reply.chunks(64 * KIB) {
        thread::sleep(Duration::from_millis(130));
        client.expect_bytes(chunk);
    }
}

#[test]
fn the_idle_timeout_also_ends_a_half_closed_connection() {
    let link = Link::start(
        "auto",
        &["idle_timeout = '1s'", "half_close_timeout = '1h'"],
    );
    let (mut client, mut server) = link.open();
    client.finish();
    server.expect_rest("", Ending::Eof);
    client.expect_reset();
    link.expect_closed("idle_timeout", 1.0);
}

/// Makes the socket drop every packet, like a host that has lost power: none has this many hops left.
#[allow(unsafe_code)]
fn vanish(stream: &TcpStream) {
    let least_ttl: libc::c_int = 255;
    let (value, length) = ((&raw const least_ttl).cast(), size_of_val(&least_ttl) as _);
    let descriptor = stream.as_raw_fd();
    // SAFETY: the descriptor is open, and `value` points to a live local of `length` bytes.
    let result =
        unsafe { libc::setsockopt(descriptor, libc::IPPROTO_IP, libc::IP_MINTTL, value, length) };
    assert_eq!(result, 0);
}

#[test]
fn keepalive_frees_a_vanished_peer_and_keeps_an_idle_one() {
    let link = Link::start("auto", &["keepalive = '1s'"]);
    let (mut idle_client, mut idle_server) = link.open();
    let (lost_client, mut its_server) = link.open();
    let (mut its_client, lost_server) = link.open();
    vanish(&lost_client);
    vanish(&lost_server);

    its_server.expect_reset();
    its_client.expect_reset();
    link.expect_closed("client_reset", 1.0);
    link.expect_closed("backend_reset", 1.0);
    link.proxy.wait_for_metric("hrw_open_connections", &[], 1.0);
    transfer(&mut idle_client, &mut idle_server, 1);
}
