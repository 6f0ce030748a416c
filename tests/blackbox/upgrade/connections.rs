//! What a connection takes with it.

use std::io::Read;
use std::time::{Duration, Instant};

use super::*;
use crate::routed::Fleet;

#[test]
fn bytes_that_wait_in_memory_or_in_a_pipe_arrive_whole() {
    for path in ["copy", "splice"] {
        let backend = Manual::start();
        let config = Config::bounded().process(format!("relay = '{path}'"));
        let proxy = Proxy::start(config.backend("a", backend.address));
        let (client, server) = open(&proxy, &backend);
        let bytes = seeded_bytes(1, 24 << 20);
        std::thread::scope(|scope| {
            for mut end in [&client, &server] {
                let bytes = &bytes;
                scope.spawn(move || std::io::Write::write_all(&mut end, bytes).unwrap());
            }
            for expected in bytes.chunks(4 << 20) {
                proxy.upgrade();
                for mut end in [&client, &server] {
                    let mut piece = vec![0; expected.len()];
                    end.read_exact(&mut piece).unwrap();
                    assert_same_bytes(&piece, expected);
                }
            }
        });
    }
}

#[test]
fn a_half_close_and_a_reset_are_passed_on_afterwards_as_before() {
    let backend = Manual::start();
    let proxy = Proxy::start(Config::bounded().backend("a", backend.address));
    let [(mut client, mut server), (other, mut other_server)] =
        [(); 2].map(|()| open(&proxy, &backend));
    client.finish();
    server.expect_rest("", Ending::Eof);
    proxy.upgrade();
    server.send("the end");
    server.finish();
    client.expect_rest("the end", Ending::Eof);
    other.reset();
    other_server.expect_reset();
    proxy.wait_until_idle();
}

#[test]
fn a_client_in_the_middle_of_its_header_or_of_a_connect_goes_on() {
    let (hole, homes) = (BlackHole::start(), Homes::equal(&["hole", "a"]));
    let backend = Mock::named("a");
    let config =
        (Config::bounded().pool("connect_timeout = '1h'")).listener("header_timeout = '1h'");
    let config = config.backend("a", backend.address);
    let proxy = Proxy::start(config.clone().backend("hole", hole.address));
    let (mut slow, greeting) = (connect(proxy.address), header(homes.key_for(&["a"])));
    slow.send(&greeting[..3]);
    let mut dialling = connect(proxy.address);
    dialling.send([header(homes.key_for(&["hole"])), b"first".into()].concat());
    proxy.wait_for_metric(
        "hrw_backend_active_connections",
        &[("backend", "hole")],
        1.0,
    );
    proxy.upgrade();
    assert_eq!(proxy.metric("hrw_waiting_connections", &[]), 1.0);
    slow.send(&greeting[3..]);
    assert_eq!(slow.line(), "a");
    proxy.reload(config);
    proxy.upgrade();
    dialling.expect_bytes("a\nfirst");
}

#[test]
fn timeouts_run_on_through_upgrades_and_stay_those_that_a_connection_opened_with() {
    let backend = Manual::start();
    let config = Config::bounded().backend("a", backend.address);
    let proxy = Proxy::start(&config);
    let (mut timeless, mut timeless_server) = open(&proxy, &backend);
    let config = (config.pool("idle_timeout = '1s'")).pool("half_close_timeout = '900ms'");
    proxy.reload(config.listener("header_timeout = '1s'"));
    let [(mut idle, _server), (mut half_closed, _other)] = [(); 2].map(|()| open(&proxy, &backend));
    half_closed.finish();
    let mut silent = connect(proxy.address);
    proxy.wait_for_metric("hrw_open_connections", &[], 4.0);
    eventually("three connections time out", || {
        proxy.upgrade();
        proxy.metric("hrw_open_connections", &[]) == 1.0
    });
    idle.expect_close();
    half_closed.expect_reset();
    silent.expect_reset();
    timeless.send("?");
    timeless_server.expect_bytes("?");
}

#[test]
fn the_access_log_has_one_line_for_a_connections_whole_life() {
    let backend = Mock::named("a");
    let config =
        (Config::bounded().set("log", "access = '$DIR/access'")).set("log", "show_keys = true");
    let proxy = Proxy::start(config.backend("a", backend.address));
    let (mut client, _) = proxy.greeted("tenant");
    let began = Instant::now();
    for _ in 0..2 {
        client.expect_echo();
        proxy.upgrade();
    }
    let life = began.elapsed();
    client.finish();
    client.rest();
    let line: serde_json::Value = eventually_some("one line", || {
        serde_json::from_slice(&fs::read(proxy.directory().join("access")).ok()?).ok()
    });
    let fields = [
        "key",
        "backend",
        "placed",
        "bytes_to_backend",
        "bytes_to_client",
        "closed",
    ];
    assert_eq!(
        fields.map(|field| line[field].to_string()).join(" "),
        r#""tenant" "a" "home" 24 26 "finished""#
    );
    // Its duration leaves out the pauses.
    assert!(Duration::from_micros(line["duration_us"].as_u64().unwrap()) > life / 20);
}

#[test]
fn connections_outlive_their_backend_their_listener_and_their_pool() {
    let [a, b] = ["a", "b"].map(Mock::named);
    let config = Config::bounded().backend("a", a.address);
    let proxy = Proxy::start(&config);
    let (mut held, _) = proxy.greeted("key");
    let only_b = config.clone().without("a").backend("b", b.address);
    proxy.reload(&only_b);
    proxy.upgrade();
    held.expect_echo();
    proxy.reload(&config);
    proxy.wait_for_metric("hrw_backend_active_connections", &[("backend", "a")], 1.0);

    let moved = only_b.listener(format!("address = '{}'", free_address()));
    for file in [
        moved.to_string(),
        moved.to_string().replace("cache", "other"),
    ] {
        proxy.reload(file);
        proxy.upgrade();
        proxy.upgrade();
        held.expect_echo();
    }
    drop(held);
    proxy.wait_until_idle();
}

#[test]
fn a_slow_request_gets_its_reply_while_other_clients_are_served() {
    let fleet = Fleet::redis();
    let homes = Homes::equal(&["a", "b", "c", "d"]);
    let [mut slow, mut other] = [(); 2].map(|()| RedisClient(connect(fleet.proxy.address)));
    let (at_a, at_b) = (homes.key_for(&["a"]), homes.key_for(&["b"]));
    slow.call(&format!("SET {at_a} 41"));
    fleet.caches[0].freeze();
    slow.0.send(format!("INCR {at_a}\r\n"));
    fleet
        .proxy
        .wait_for_metric("hrw_backend_requests_total", &[], 2.0);
    fleet.proxy.signal(Signal::USR2);
    fleet.proxy.wait_for_log("waits for slow requests");
    assert_eq!(other.call(&format!("INCR {at_b}")).unwrap(), "1");
    fleet.caches[0].thaw();
    assert_eq!(slow.0.line(), ":42");
    fleet.proxy.wait_for_log("upgraded: ");
    assert_eq!(slow.call(&format!("INCR {at_a}")).unwrap(), "43");
}

#[test]
fn a_password_is_in_no_variable_and_no_file_stays_open() {
    let cache = || Cache::redis_with(&["--requirepass", "open-sesame"]);
    let fleet = Fleet::start("redis", cache, |config| config);
    let mut client = RedisClient(connect(fleet.proxy.address));
    client.call("AUTH open-sesame");
    let pid = fleet.proxy.upgrade();
    assert_eq!(client.call("INCR counter").unwrap(), "1");
    let variables = fs::read(format!("/proc/{pid}/environ")).unwrap();
    assert!(!String::from_utf8_lossy(&variables).contains("sesame"));
    let descriptors = fleet.proxy.descriptors();
    assert!(
        !descriptors.iter().any(|it| it.contains("memfd")),
        "{descriptors:?}"
    );
}
