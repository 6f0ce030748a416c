//! What a stream carries when its key gets another home.

use super::*;

#[test]
fn once_a_pinned_key_has_moved_no_byte_comes_from_its_old_home() {
    let (backend, new_home) = (Manual::start(), Manual::start());
    let config = |address| {
        Config::pinned()
            .process("workers = 1")
            .backend("a", address)
    };
    let proxy = Proxy::start(config(backend.address));
    let link = Link { proxy, backend };
    // Enough that the worker is stopped before it has looked at them all.
    let (mut clients, servers): (Vec<_>, Vec<_>) = (0..250).map(|_| link.open()).unzip();

    link.proxy.rewrite(config(new_home.address));
    link.proxy.signal(Signal::HUP);
    assert_eq!(clients.remove(0).rest().0, b"");
    link.at_once(|| {
        for mut server in &servers {
            // It may have been closed already.
            let _ = server.write(b"stale");
        }
    });
    for mut client in clients {
        assert_eq!(client.rest().0, b"");
    }
}

#[test]
fn rebalancing_waits_until_the_client_has_taken_its_reply() {
    let (backend, home) = (Manual::start(), Manual::start());
    let key = Homes::equal(&["away", "home"]).key_for(&["home"]);
    let config = (Config::bounded().pool("slow_start = '0s'"))
        .pool("rebalance = true")
        .pool("rebalance_quiet = '20ms'")
        .pool("rebalance_per_second = 1000")
        .backend("away", backend.address);
    let proxy = Proxy::start(&config);
    let reply = seeded_bytes(1, 512 * KIB);
    let [(mut late, _late_server), (mut prompt, _prompt_server)] = [(); 2].map(|()| {
        let (client, mut server) = (proxy.connect(&key), backend.accept());
        deliver(&mut server, &reply);
        (client, server)
    });

    proxy.reload(config.backend("home", home.address));
    prompt.expect_rest(&reply, Ending::Eof);
    dawdle();
    late.expect_rest(&reply, Ending::Eof);
}
