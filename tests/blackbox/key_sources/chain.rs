//! Proxies whose backends are proxies.

use super::*;

fn front_of(back: &Proxy) -> Config {
    (Config::pinned().backend("back", back.address)).pool("send_header = true")
}

#[test]
fn each_link_ranks_the_same_key() {
    let fleets = [["a", "b"], ["c", "d"]].map(|names| NamedFleet::start(&names.map(|n| (n, 1.0))));
    let backs = (fleets.each_ref())
        .map(|fleet| Proxy::start(fleet.add_to(Config::pinned()).listener("length_bytes = 4")));
    let front = Proxy::start(
        (Config::pinned().pool("send_header = true"))
            .pool("send_length_bytes = 4")
            .backend("0", backs[0].address)
            .backend("1", backs[1].address),
    );
    let regions = Homes::equal(&["0", "1"]);
    for seed in 0..32 {
        let (key, payload) = (
            seeded_bytes(seed, 1 + 33 * seed as usize),
            seeded_bytes(seed, 5000),
        );
        let fleet = &fleets[regions.of(&key).parse::<usize>().unwrap()];
        let mut client = front.connect(&key);
        client.send(&payload);
        client.finish();
        assert_eq!(client.line(), fleet.homes.of(&key));
        client.expect_rest(payload, Ending::Eof);
    }
}

#[test]
fn the_last_link_knows_the_client_and_its_refusal_reaches_it() {
    let back = Mirror::start(&[TRUST_LOOPBACK, "allow = ['127.1.0.0/16']"]);
    let config = front_of(&back.proxy).listener("key = 'client-ip'");
    let front = Proxy::start(config.pool("send_proxy_protocol = true"));
    connect_from("127.1.2.3", front.address).expect_bytes(header("127.1.2.3"));
    if let Ok(mut refused) = try_connect(front.address) {
        refused.expect_reset();
    }
    eventually_eq("a refusal", 1.0, || rejected(&back.proxy, "not_allowed"));
}

#[test]
fn protocol_probes_go_through_to_a_cache() {
    for (kind, mut cache) in [("memcached", Cache::memcached()), ("redis", Cache::redis())] {
        let config = Config::bounded().backend("cache", cache.address);
        let back = Proxy::start(config.listener(TRUST_LOOPBACK));
        let front = Proxy::start(probed(front_of(&back), kind).pool("send_proxy_protocol = true"));
        expect_probes_to_follow(&mut cache, &front);
    }
}

#[test]
fn tcp_probes_stop_at_the_next_link_and_are_not_logged() {
    let back = Mirror::start(&[TRUST_LOOPBACK]);
    let _front =
        Proxy::start(probed(front_of(&back.proxy), "tcp").pool("send_proxy_protocol = true"));
    eventually("five probes", || rejected(&back.proxy, "no_data") >= 5.0);
    assert_eq!(back.backend.accepted(), 0);
    assert!(
        !back.proxy.log().contains("client="),
        "{}",
        back.proxy.log()
    );
}

#[test]
fn one_dead_cache_does_not_take_down_the_pinned_link_before_it() {
    let cache = Cache::memcached();
    for (dead, live) in [("a", "b"), ("b", "a")] {
        let config = Config::pinned().backend(dead, refusing());
        let back = Proxy::start(config.backend(live, cache.address));
        let front = Proxy::start(probed(front_of(&back), "memcached"));
        eventually("probes reach the live cache", || {
            back.metric("hrw_backend_connections_total", &[("backend", live)]) >= 5.0
        });
        let key = Homes::equal(&["a", "b"]).key_for(&[live]);
        MemcachedClient(front.connect(key)).set("name", "value");
    }
}
