//! What the other side is owed once one side has failed, and for how long.

use std::io::Read;
use std::thread;
use std::time::Instant;

use socket2::{Domain, SockRef, Socket, Type};

use super::*;

#[test]
fn a_sender_that_reads_only_after_a_long_write_still_gets_its_reply() {
    let link = Link::start("auto", &["reset_timeout = '1m'"]);
    let reply = seeded_bytes(1, 512 * KIB);
    link.each_way(|mut uploader, mut refuser| {
        deliver(&mut refuser, &reply);
        refuser.reset();
        // More than every buffer on the way can hold.
        uploader.send(vec![0; 48 * MIB]);
        uploader.expect_rest(&reply, Ending::Reset);
    });
}

#[test]
fn last_words_before_a_reset_do_not_wait_for_a_fin() {
    let link = Link::start("copy", &[]);
    // The kernel would hold them for 200 ms.
    assert_no_stall(Duration::from_millis(150), || {
        let (mut client, mut server) = link.open();
        link.at_once(|| {
            // Sending this uses up the error, so the read after the last words looks like an end.
            client.send("are you there?");
            deliver(&mut server, "last words");
            server.reset();
        });
        let start = Instant::now();
        client.expect_bytes("last words");
        start.elapsed()
    });
}

#[test]
fn the_reset_deadline_runs_from_the_failure() {
    // The idle timeout gives the connection a timer that is both old and far off.
    let options = [
        "reset_timeout = '300ms'",
        "idle_timeout = '1h'",
        "keepalive = 'off'",
    ];
    let link = Link::start("auto", &options);
    let (_client, mut server) = link.open();
    deliver(&mut server, vec![0; 512 * KIB]);
    let deadline = Duration::from_millis(300);
    thread::sleep(deadline);
    let failed = Instant::now();
    server.reset();
    link.expect_closed("backend_reset", 1.0);
    assert!(failed.elapsed() >= deadline, "{:?}", failed.elapsed());
}

#[test]
fn a_slow_reader_cannot_put_off_the_reset_deadline() {
    let link = Link::start("auto", &["reset_timeout = '600ms'"]);
    let (mut client, mut server) = link.open();
    SockRef::from(&client)
        .set_recv_buffer_size(64 * KIB)
        .unwrap();
    deliver(&mut server, vec![0; MIB]);
    server.reset();
    // At this pace the whole reply takes over three seconds.
    let mut chunk = vec![0; 32 * KIB];
    let error = (0..MIB / chunk.len()).find_map(|_| {
        thread::sleep(Duration::from_millis(100));
        client.read_exact(&mut chunk).err()
    });
    assert_eq!(
        error.map(|error| error.kind()),
        Some(ErrorKind::ConnectionReset)
    );
}

#[test]
fn a_backend_that_speaks_and_hangs_up_during_the_connect_is_heard() {
    // A full queue drops the proxy's first SYN, and the kernel sends another while it is stopped.
    let address = free_address();
    let listener = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    listener.set_read_timeout(Some(PATIENCE)).unwrap();
    listener.bind(&address.into()).unwrap();
    listener.listen(0).unwrap();
    let accept = || TcpStream::from(uninterrupted(|| listener.accept()).unwrap().0);
    let _filler = connect(address);

    let config = Config::bounded().pool("connect_timeout = '1m'");
    let proxy = Proxy::start(config.backend("a", address));
    let mut client = connect(proxy.address);
    client.send([&header("key")[..], b"request"].concat());
    eventually("the proxy is connecting", || {
        const SYN_SENT: &str = "02";
        (sockets_towards(address).iter()).any(|fields| fields[3] == SYN_SENT)
    });
    proxy.freeze();
    drop(accept());
    let mut server = accept();
    deliver(&mut server, "too many clients");
    server.reset();
    proxy.thaw();
    client.expect_rest("too many clients", Ending::Reset);
}
