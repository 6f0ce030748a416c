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

#[test]
fn a_used_socket_serves_only_its_own_address_family() {
    let four = Mock::named("four");
    let six = Mock::named_at("[::1]:0".parse().unwrap(), "six");
    let config = (Config::pinned().process("workers = 1"))
        .backend("four", four.address)
        .backend("six", six.address);
    Proxy::start(config).expect_homes(&Homes::equal(&["four", "six"]));
}

#[test]
fn a_worker_keeps_at_most_64_spare_sockets() {
    let link = Link::start("auto", &["keepalive = 'off'"]);
    let at_rest = sockets(&link).len();
    let (mut clients, mut servers): (Vec<_>, Vec<_>) = (0..100).map(|_| link.open()).unzip();
    clients.iter().for_each(Wire::finish);
    for server in &mut servers {
        server.expect_rest("", Ending::Eof);
    }
    link.at_once(|| drop(servers));
    for client in &mut clients {
        client.expect_rest("", Ending::Eof);
    }
    // The last backend socket may not be closed yet.
    let kept = sockets(&link).len().saturating_sub(at_rest + 1);
    assert!(kept <= 64, "kept {kept}");
}

#[test]
fn a_socket_that_has_had_keepalive_is_not_used_again() {
    let link = Link::start("auto", &["keepalive = '1s'"]);
    let (mut client, mut server) = link.open();
    let used = eventually_some("keepalive is set", || {
        const KEEPALIVE_TIMER: &str = "02:";
        let mut towards_backend = sockets_towards(link.backend.address).into_iter();
        let fields = towards_backend.find(|fields| fields[5].starts_with(KEEPALIVE_TIMER))?;
        Some(format!("socket:[{}]", fields[9]))
    });
    assert!(sockets(&link).contains(&used));
    client.finish();
    server.expect_rest("", Ending::Eof);
    drop(server);
    client.expect_rest("", Ending::Eof);

    let _next = link.open();
    assert!(!sockets(&link).contains(&used));
}
