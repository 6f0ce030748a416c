//! A backend socket that has finished one connection makes another, and brings nothing along.

use super::*;

/// The sockets that the proxy has open, by their kernel identities.
fn sockets(link: &Link) -> Vec<String> {
    let mut sockets = link.proxy.descriptors();
    sockets.retain(|target| target.starts_with("socket:"));
    sockets
}

/// Opens a connection whose backend socket has served a whole exchange before.
fn open_on_a_used_socket(link: &Link) -> (TcpStream, TcpStream) {
    let always_open = sockets(link);
    // Spares are dropped twice a second, so an attempt can find none.
    eventually_some("a socket is used again", || {
        let (mut client, mut server) = link.open();
        let mut used = sockets(link);
        used.retain(|socket| !always_open.contains(socket));
        transfer(&mut client, &mut server, 100 * KIB);
        client.finish();
        assert_eq!(server.rest(), (Vec::new(), Ending::Eof));
        server.send("for the first client");
        drop(server);
        assert_eq!(client.rest(), (b"for the first client".into(), Ending::Eof));

        let ends = link.open();
        let is_reused = sockets(link).iter().any(|socket| used.contains(socket));
        is_reused.then_some(ends)
    })
}

on_every_path!(a_used_socket_carries_only_the_new_stream);
fn a_used_socket_carries_only_the_new_stream(link: &Link) {
    let (mut client, mut server) = open_on_a_used_socket(link);
    transfer(&mut client, &mut server, MIB);
    transfer(&mut server, &mut client, MIB);
    client.finish();
    assert_eq!(server.rest(), (Vec::new(), Ending::Eof));
    drop(server);
    assert_eq!(client.rest(), (Vec::new(), Ending::Eof));
}

#[test]
fn a_used_socket_still_passes_a_reset_on() {
    let link = Link::start("auto", &[]);
    let (mut client, mut server) = open_on_a_used_socket(&link);
    deliver(&mut client, "half a mess");
    client.reset();
    assert_eq!(server.rest(), (b"half a mess".into(), Ending::Reset));
}

#[test]
fn a_socket_that_still_owes_bytes_is_not_taken_back() {
    let link = Link::start("auto", &[]);
    let (mut client, mut server) = link.open();
    // More than a backend that is not reading will take, and less than the proxy's kernel will hold.
    let upload = seeded_bytes(1, 512 * KIB);
    client.send(&upload);
    client.finish();
    let sent = [("direction", "to_backend")];
    link.proxy
        .wait_for_metric("hrw_backend_bytes_total", &sent, upload.len() as f64);
    server.finish();
    link.expect_closed("finished", 1.0);

    let (received, ending) = server.rest();
    assert_same_bytes(&received, &upload);
    assert_eq!(ending, Ending::Eof);
}

#[test]
fn a_quiet_proxy_keeps_no_spare_socket() {
    let link = Link::start("auto", &[]);
    link.proxy.wait_until_idle();
    let at_rest = sockets(&link);
    drop(open_on_a_used_socket(&link));
    eventually("the spares are closed", || {
        sockets(&link).iter().all(|socket| at_rest.contains(socket))
    });
}

#[test]
fn a_killed_proxy_resets_both_sides() {
    let link = Link::start("auto", &[]);
    let (mut client, mut server) = open_on_a_used_socket(&link);
    link.proxy.kill();
    assert_eq!(client.rest(), (Vec::new(), Ending::Reset));
    assert_eq!(server.rest(), (Vec::new(), Ending::Reset));
}
