//! SYNs that go unanswered.

use crate::lab::{BACKEND_A, BACKEND_B, Lab};
use crate::rig::{Config, Ending, Homes, Wire, connect, header};

const SYNS: &str = "tcp flags & (syn|ack) == syn";
const A: (&str, &str) = ("backend", "a");

fn two_backends(config: Config) -> (Config, String) {
    let config = config.backend("a", BACKEND_A).backend("b", BACKEND_B);
    (config, Homes::equal(&["a", "b"]).key_for(&["a"]))
}

#[test]
fn clients_fail_over_from_a_backend_that_drops_syns_and_return_when_it_answers() {
    let lab = Lab::new();
    let _backends = [
        lab.start_backend("a", BACKEND_A),
        lab.start_backend("b", BACKEND_B),
    ];
    let (config, key) = two_backends(
        Config::bounded()
            .pool("connect_timeout = '500ms'")
            .pool("slow_start = '0s'"),
    );
    let proxy = lab.start_proxy(&config);
    let mut established = proxy.connect(&key);
    assert_eq!(established.line(), "a");

    lab.drop_packets(BACKEND_A, SYNS);
    for _ in 0..5 {
        let mut client = connect(proxy.address);
        client.send([header(&key), b"sent once".into()].concat());
        client.finish();
        client.expect_rest("b\nsent once", Ending::Eof);
    }
    // After three, nobody else is made to wait for it.
    assert_eq!(
        proxy.metric("hrw_backend_errors_total", &[A, ("kind", "timeout")]),
        3.0
    );
    assert_eq!(proxy.metric("hrw_backend_up", &[A]), 0.0);
    established.send("unharmed");
    established.expect_bytes("unharmed");

    lab.heal();
    proxy.reload(config.health("interval = '50ms'"));
    proxy.wait_for_metric("hrw_backend_up", &[A], 1.0);
    assert_eq!(proxy.backend_of(&key), "a");
    drop(established);
    proxy.wait_until_idle();
}

#[test]
fn one_lost_syn_moves_no_key_with_the_default_timeout() {
    let lab = Lab::new();
    let _backends = [
        lab.start_backend("a", BACKEND_A),
        lab.start_backend("b", BACKEND_B),
    ];
    let (config, key) = two_backends(Config::bounded());
    let proxy = lab.start_proxy(&config);

    lab.drop_packets(BACKEND_A, &format!("{SYNS} numgen inc mod 1000 == 0"));
    assert_eq!(proxy.backend_of(&key), "a");
    lab.wait_for_drops(1);
    assert_eq!(proxy.metric("hrw_backend_errors_total", &[]), 0.0);
}

#[test]
fn a_pinned_client_is_reset_when_its_home_drops_syns() {
    let lab = Lab::new();
    let backends = [
        lab.start_backend("a", BACKEND_A),
        lab.start_backend("b", BACKEND_B),
    ];
    let (config, key) = two_backends(Config::pinned().pool("connect_timeout = '300ms'"));
    let proxy = lab.start_proxy(&config);

    lab.drop_packets(BACKEND_A, SYNS);
    proxy.connect(&key).expect_reset();
    proxy.wait_until_idle();
    assert_eq!(
        proxy.metric("hrw_backend_errors_total", &[A, ("kind", "timeout")]),
        1.0
    );
    assert_eq!(backends.map(|backend| backend.accepted()), [0, 0]);
}
