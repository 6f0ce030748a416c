//! Bytes keep moving, promptly, at the pace of the receiver.

use std::io::Read;
use std::thread;
use std::time::Instant;

use socket2::SockRef;

use super::*;

on_every_path!(a_slow_reader_gets_all_of_a_large_stream_from_a_sender_that_has_closed);
fn a_slow_reader_gets_all_of_a_large_stream_from_a_sender_that_has_closed(link: &Link) {
    let stream = &seeded_bytes(1, 8 * MIB);
    link.each_way(|mut sender, mut receiver| {
        // A fixed buffer keeps the kernel from absorbing the stream.
        SockRef::from(&receiver)
            .set_recv_buffer_size(128 * KIB)
            .unwrap();
        thread::scope(|scope| {
            scope.spawn(move || sender.send(stream));
            for chunk in stream.chunks(60_000) {
                receiver.expect_bytes(chunk);
                thread::sleep(Duration::from_millis(1));
            }
            receiver.expect_rest("", Ending::Eof);
        });
    });
    for direction in ["to_client", "to_backend"] {
        let greetings = if direction == "to_client" { 2 } else { 0 };
        let (labels, bytes) = ([("direction", direction)], stream.len() + greetings);
        link.proxy
            .wait_for_metric("hrw_backend_bytes_total", &labels, bytes as f64);
    }
}

on_every_path!(large_streams_cross_in_both_directions_at_once);
fn large_streams_cross_in_both_directions_at_once(link: &Link) {
    let (mut client, mut server) = link.open();
    // The upload is stuck, and the download must not wait for it.
    let upload = fill(&mut client);
    transfer(&mut server, &mut client, 4 * MIB);
    server.expect_bytes(upload);
}

// A pipe has a slot for each fragment, however small, and a pipe that is out of slots looks just
// like a socket that is out of data.
on_every_path!(the_tail_of_many_tiny_segments_arrives);
fn the_tail_of_many_tiny_segments_arrives(link: &Link) {
    let elsewhere = Manual::start();
    let mut spacer = connect(elsewhere.address);
    let mut send_tiny = |sender: &mut TcpStream, bytes: &[u8]| {
        for segment in bytes.chunks(3) {
            sender.send(segment);
            // The kernel would join fragments that lie side by side in memory.
            spacer.send("x");
        }
    };
    let (bulk, tail) = (seeded_bytes(2, 200 * KIB), seeded_bytes(3, 3000));
    link.each_way(|mut sender, mut receiver| {
        sender.send(&bulk);
        link.at_once(|| send_tiny(&mut sender, &tail));
        send_tiny(&mut sender, &tail);
        receiver.expect_bytes([&bulk[..], &tail, &tail].concat());
        // No later segment comes to wake the proxy this time.
        transfer(&mut sender, &mut receiver, 256 * KIB);
        link.at_once(|| {
            send_tiny(&mut sender, &tail);
            deliver(&mut sender, "");
        });
        receiver.expect_bytes(&tail);
    });
}

fn send_around_urgent_byte(sender: &mut TcpStream, then_finish: bool) {
    sender.send("before");
    SockRef::from(&*sender).send_out_of_band(b"!").unwrap();
    sender.send("after\n");
    if then_finish {
        sender.finish();
    }
}

#[track_caller]
fn expect_data_around_urgent_byte(receiver: &mut TcpStream, then_end: bool) {
    // The urgent byte itself may be dropped or passed on in line.
    assert_eq!(receiver.line().replacen("e!a", "ea", 1), "beforeafter");
    if then_end {
        receiver.expect_rest("", Ending::Eof);
    }
}

on_every_path!(data_after_an_urgent_byte_arrives);
fn data_after_an_urgent_byte_arrives(link: &Link) {
    for (lead_bytes, finish) in [(1, false), (1, true), (256 * KIB, false), (256 * KIB, true)] {
        link.each_way(|mut sender, mut receiver| {
            transfer(&mut sender, &mut receiver, lead_bytes);
            send_around_urgent_byte(&mut sender, false);
            expect_data_around_urgent_byte(&mut receiver, false);
            transfer(&mut sender, &mut receiver, lead_bytes);
            link.at_once(|| send_around_urgent_byte(&mut sender, finish));
            expect_data_around_urgent_byte(&mut receiver, finish);
        });
    }
    for finish in [false, true] {
        let _client = link.at_once(|| {
            let mut client = link.proxy.connect("key");
            send_around_urgent_byte(&mut client, finish);
            client
        });
        expect_data_around_urgent_byte(&mut link.backend.accept(), finish);
    }
}

/// Times two one-byte messages and a reply, with the receiver's acknowledgements delayed. Nagle's
/// algorithm would hold the second message for 40 ms, and a corked socket the first for 200 ms.
fn time_small_exchange(sender: &mut TcpStream, receiver: &mut TcpStream) -> Duration {
    SockRef::from(&*receiver).set_tcp_quickack(false).unwrap();
    let start = Instant::now();
    for _ in 0..2 {
        sender.send("?");
        receiver.read_exact(&mut [0]).unwrap();
    }
    receiver.send("!");
    sender.expect_bytes("!");
    start.elapsed()
}

on_every_path!(small_messages_after_a_large_transfer_are_not_held_back);
fn small_messages_after_a_large_transfer_are_not_held_back(link: &Link) {
    link.each_way(|mut sender, mut receiver| {
        assert_no_stall(Duration::from_millis(35), || {
            transfer(&mut sender, &mut receiver, 256 * KIB);
            time_small_exchange(&mut sender, &mut receiver)
        });
    });
}

on_every_path!(a_receiver_that_never_reads_holds_up_only_its_own_sender);
fn a_receiver_that_never_reads_holds_up_only_its_own_sender(link: &Link) {
    let (mut other_client, mut other_server) = link.open();
    transfer(&mut other_server, &mut other_client, MIB);
    link.each_way(|mut sender, mut receiver| {
        let memory_before = link.proxy.resident_bytes();
        let sent = fill(&mut sender);
        let growth = link.proxy.resident_bytes().saturating_sub(memory_before);
        assert!(growth < 2 * MIB, "grew by {growth} bytes");

        eventually("the proxy rests", || {
            let cpu_before = link.proxy.cpu_seconds();
            dawdle();
            link.proxy.cpu_seconds() == cpu_before
        });
        assert_no_stall(Duration::from_millis(35), || {
            time_small_exchange(&mut other_client, &mut other_server)
        });
        receiver.expect_bytes(sent);
    });
}

#[test]
fn by_default_small_messages_are_copied_and_streams_are_spliced() {
    let link = Link::start("auto", &[]);
    let (mut client, mut server) = link.open();
    for _ in 0..20 {
        transfer(&mut client, &mut server, 64);
        transfer(&mut server, &mut client, 256);
    }
    drop((client, server));
    link.proxy.wait_until_idle();
    assert_eq!(link.spliced_bytes(), 0.0);

    link.each_way(|mut sender, mut receiver| {
        let before = link.spliced_bytes();
        transfer(&mut sender, &mut receiver, 8 * MIB);
        drop((sender, receiver));
        link.proxy.wait_until_idle();
        let spliced = link.spliced_bytes() - before;
        assert!(spliced > MIB as f64, "spliced {spliced} bytes");
    });
}
