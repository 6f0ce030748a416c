//! A clean end stays clean, a reset stays a reset, and neither overtakes data.

use super::*;

on_every_path!(a_reply_sent_after_the_other_side_has_finished_arrives_whole);
fn a_reply_sent_after_the_other_side_has_finished_arrives_whole(link: &Link) {
    for length in [1, MIB] {
        link.each_way(|mut asker, mut answerer| {
            transfer(&mut asker, &mut answerer, length);
            asker.send("last words");
            asker.finish();
            answerer.expect_rest("last words", Ending::Eof);
            transfer(&mut answerer, &mut asker, length);
            drop(answerer);
            asker.expect_rest("", Ending::Eof);
        });
    }
    link.expect_closed("finished", 4.0);
}

on_every_path!(an_end_that_comes_with_the_last_bytes_is_not_missed);
fn an_end_that_comes_with_the_last_bytes_is_not_missed(link: &Link) {
    link.each_way(|mut sender, mut receiver| {
        link.at_once(|| {
            sender.send("last words");
            sender.finish();
        });
        receiver.expect_rest("last words", Ending::Eof);
    });
}

on_every_path!(a_reset_in_mid_message_is_passed_on_as_a_reset);
fn a_reset_in_mid_message_is_passed_on_as_a_reset(link: &Link) {
    link.each_way(|mut sender, mut receiver| {
        transfer(&mut sender, &mut receiver, 256 * KIB);
        deliver(&mut sender, "half a mess");
        sender.reset();
        receiver.expect_rest("half a mess", Ending::Reset);
    });
    link.expect_closed("client_reset", 1.0);
    link.expect_closed("backend_reset", 1.0);
    let resets = link
        .proxy
        .metric("hrw_backend_errors_total", &[("kind", "reset")]);
    assert_eq!(
        resets, 1.0,
        "only the backend's own reset counts against it"
    );
}

// A failed send uses up the socket's error, and the next read then looks like a clean end.
on_every_path!(a_reset_that_the_proxy_meets_while_sending_is_still_a_reset);
fn a_reset_that_the_proxy_meets_while_sending_is_still_a_reset(link: &Link) {
    for last_words in ["", "half a mess"] {
        link.each_way(|mut quitter, mut talker| {
            link.at_once(|| {
                talker.send("are you there?");
                deliver(&mut quitter, last_words);
                quitter.reset();
            });
            talker.expect_rest(last_words, Ending::Reset);
        });
    }
}

on_every_path!(
    a_whole_reply_before_a_reset_reaches_a_late_reader,
    "reset_timeout = '1m'"
);
fn a_whole_reply_before_a_reset_reaches_a_late_reader(link: &Link) {
    // More than the reader's window, so the rest waits in the proxy's send queue.
    let reply = seeded_bytes(1, 200 * KIB);
    link.each_way(|mut sender, mut receiver| {
        deliver(&mut sender, &reply);
        sender.reset();
        dawdle();
        receiver.expect_rest(&reply, Ending::Reset);
    });
}

on_every_path!(
    all_that_the_proxy_had_received_is_delivered_before_a_reset,
    "reset_timeout = '1m'"
);
fn all_that_the_proxy_had_received_is_delivered_before_a_reset(link: &Link) {
    link.each_way(|mut sender, mut receiver| {
        let sent = fill(&mut sender);
        let received_by_proxy = sent.len() - unacknowledged(&sender);
        sender.reset();
        dawdle();
        let (bytes, ending) = receiver.rest();
        assert!(
            bytes.len() >= received_by_proxy,
            "{} of {received_by_proxy}",
            bytes.len()
        );
        assert_same_bytes(&bytes, &sent[..bytes.len()]);
        assert_eq!(ending, Ending::Reset);
    });
}

on_every_path!(
    a_reply_that_cuts_an_upload_short_arrives_whole,
    "reset_timeout = '1m'"
);
fn a_reply_that_cuts_an_upload_short_arrives_whole(link: &Link) {
    let reply = seeded_bytes(2, 200 * KIB);
    let (mut client, mut server) = link.open();
    fill(&mut client);
    deliver(&mut server, &reply);
    // Closing with unread data is a reset.
    drop(server);
    dawdle();
    client.expect_rest(&reply, Ending::Reset);
}

on_every_path!(
    sending_to_a_backend_that_has_closed_does_not_lose_its_reply,
    "reset_timeout = '1m'"
);
fn sending_to_a_backend_that_has_closed_does_not_lose_its_reply(link: &Link) {
    let reply = seeded_bytes(3, 200 * KIB);
    let (mut client, mut server) = link.open();
    deliver(&mut server, &reply);
    drop(server);
    // The first draws a reset from the backend's host, and the second fails in the proxy.
    for _ in 0..2 {
        let _ = client.write(b"more");
        dawdle();
    }
    assert_same_bytes(&client.rest().0, &reply);
}

on_every_path!(
    a_reader_that_never_comes_is_reset_at_the_deadline,
    "reset_timeout = '200ms'"
);
fn a_reader_that_never_comes_is_reset_at_the_deadline(link: &Link) {
    link.each_way(|mut sender, mut receiver| {
        let sent = fill(&mut sender);
        sender.reset();
        link.proxy.wait_until_idle();
        let (bytes, ending) = receiver.rest();
        assert_same_bytes(&bytes, &sent[..bytes.len()]);
        assert_eq!(ending, Ending::Reset);
    });
}

on_every_path!(
    bytes_of_a_dead_connection_never_reach_another,
    "reset_timeout = '50ms'"
);
fn bytes_of_a_dead_connection_never_reach_another(link: &Link) {
    let a_new_connection_gets_only_its_own = || {
        let (mut client, mut server) = link.open();
        transfer(&mut server, &mut client, 256 * KIB);
        transfer(&mut client, &mut server, 256 * KIB);
        drop(server);
        client.expect_rest("", Ending::Eof);
    };

    // The bytes are held for a receiver that is behind, and then either side dies.
    for receiver_dies in [true, false] {
        let (client, mut server) = link.open();
        fill(&mut server);
        a_new_connection_gets_only_its_own();
        let (dying, _survivor) = if receiver_dies {
            (client, server)
        } else {
            (server, client)
        };
        dying.reset();
        link.proxy.wait_until_idle();
        a_new_connection_gets_only_its_own();
    }

    // The bytes have just been read when the receiver turns out to be dead.
    link.each_way(|mut sender, mut receiver| {
        transfer(&mut sender, &mut receiver, 256 * KIB);
        link.at_once(|| {
            sender.send(seeded_bytes(4, 32 * KIB));
            receiver.reset();
        });
        sender.expect_reset();
        a_new_connection_gets_only_its_own();
    });
}
