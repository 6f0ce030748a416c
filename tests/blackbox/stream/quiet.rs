//! The proxy closes cleanly what is between exchanges, and resets what is in the middle of one.

use super::*;

type Cause = fn(&Proxy, Config);

/// Every reason for which the proxy ends a relayed connection, other than rebalancing.
const REASONS: [(&str, Cause); 5] = [
    ("idle_timeout = '1s'", |_, _| {}),
    ("", |proxy, config| {
        proxy.reload(config.backend("a", refusing()))
    }),
    ("", |proxy, config| {
        proxy.reload(
            config
                .pool("protocol = 'redis'")
                .listener("key = 'request'"),
        );
    }),
    ("drain_timeout = '10ms'", |proxy, _| {
        proxy.signal(Signal::TERM)
    }),
    ("drain_timeout = '1h'", |proxy, _| {
        proxy.signal(Signal::TERM);
        proxy.wait_for_log("draining");
        proxy.signal(Signal::TERM);
    }),
];

#[test]
fn only_a_connection_in_mid_exchange_is_reset_whatever_the_reason() {
    for (option, cause) in REASONS {
        let backend = Manual::start();
        let config = Config::pinned().backend("a", backend.address);
        let config = match option {
            "" => config,
            _ if option.starts_with("drain") => config.process(option),
            _ => config.pool(option),
        };
        let proxy = Proxy::start(&config);
        let open = |request: &str| {
            let mut client = connect(proxy.address);
            client.send([header("key"), request.into()].concat());
            let mut server = backend.accept();
            server.expect_bytes(request);
            (client, server)
        };
        let [unused, asking, mut behind, mut answered, mut asking_again] =
            ["", "?", "?", "?", "?"].map(open);
        behind.1.set_nonblocking(true).unwrap();
        while behind.1.write(&[0; 64 * KIB]).is_ok() {}
        for (client, server) in [&mut answered, &mut asking_again] {
            server.send("!");
            client.expect_bytes("!");
        }
        asking_again.0.send("?");
        asking_again.1.expect_bytes("?");

        cause(&proxy, config);
        for (mut client, mut server) in [unused, answered] {
            client.expect_close();
            server.expect_close();
        }
        for (mut client, mut server) in [asking, asking_again] {
            client.expect_reset();
            server.expect_reset();
        }
        eventually("the reader that is behind is reset", || {
            behind.0.take_error().unwrap().is_some()
        });
    }
}

#[test]
fn a_stream_that_is_flowing_is_reset_although_no_byte_of_it_is_waiting() {
    let backend = Mock::start(|mut stream| {
        while stream.write_all(b".").is_ok() {
            std::thread::sleep(Duration::from_micros(200));
        }
    });
    let config = Config::pinned().backend("a", backend.address);
    // A busy machine can hold the stream up for long enough to pass for a whole reply.
    let endings = (0..8).map(|_| {
        let proxy = Proxy::start(&config);
        let mut client = proxy.connect("key");
        client.expect_bytes("...");
        proxy.reload(config.clone().backend("a", refusing()));
        client.rest().1
    });
    assert!(endings.filter(|&ending| ending == Ending::Reset).count() >= 6);
}

#[test]
fn an_idle_client_whose_backend_has_closed_is_not_reset_later() {
    let link = Link::start("auto", &["half_close_timeout = '100ms'"]);
    let (mut client, mut server) = link.open();
    transfer(&mut server, &mut client, 1);
    drop(server);
    link.expect_closed("half_close_timeout", 1.0);
    link.proxy.wait_until_idle();
    // After a reset this would fail, and some clients then take the server for dead.
    client.send("get key\r\n");
}
