//! The proxy's host runs short of local ports, or hands out an awkward one.

use crate::lab::{BACKEND_A, BACKEND_B, Lab};
use crate::rig::{Config, Ending, Homes, Wire, connect, eventually, header};

#[test]
fn exhausted_ports_are_a_local_error_that_marks_no_backend_down() {
    const PORTS: usize = 8;
    let lab = Lab::new();
    lab.proxy.tune(
        "ip_local_port_range",
        &format!("40000 {}", 40000 + PORTS - 1),
    );
    // Or each probe would keep its port for a minute.
    lab.proxy.tune("tcp_max_tw_buckets", "0");
    let (_backend, spare) = (
        lab.start_backend("a", BACKEND_A),
        lab.start_backend("b", BACKEND_B),
    );
    let config = (Config::bounded().backend("a", BACKEND_A))
        .backend_with("b", BACKEND_B, "drain = true")
        .health("eject_after = 1")
        .health("fall = 1");
    let proxy = lab.start_proxy(&config);
    let mut clients: Vec<_> = (0..PORTS).map(|_| proxy.connect("key")).collect();
    clients
        .iter_mut()
        .for_each(|client| assert_eq!(client.line(), "a"));

    for _ in 0..10 {
        proxy.connect("key").expect_reset();
    }
    proxy.wait_for_log("ip_local_port_range");
    proxy.wait_for_metric(
        "hrw_rejected_connections_total",
        &[("reason", "local_error")],
        10.0,
    );
    assert_eq!(
        proxy.metric("hrw_local_errors_total", &[("operation", "connect")]),
        10.0
    );

    // Probes find no port either. Ports are counted for each destination, so the spare's get through.
    proxy.reload(config.health("interval = '20ms'").health("timeout = '10s'"));
    eventually("several rounds of probes", || spare.accepted() >= 10);
    assert_eq!(proxy.metric("hrw_backend_up", &[]), 2.0);
    assert_eq!(proxy.metric("hrw_backend_errors_total", &[]), 0.0);

    for mut client in clients {
        client.send("unharmed");
        client.finish();
        client.expect_rest("unharmed", Ending::Eof);
    }
    proxy.wait_until_idle();
    assert_eq!(proxy.backend_of("key"), "a");
}

/// With one port to hand out, every connect to the dead backend is given that backend's own port. TCP
/// then joins the socket to itself, and a client would get its request back as the reply.
#[test]
fn the_proxy_never_connects_to_itself_in_place_of_a_dead_local_backend() {
    let key = Homes::equal(&["dead", "live"]).key_for(&["dead"]);
    let spellings = [
        "10.0.2.1:40000",
        "127.0.0.1:40000",
        "[::1]:40000",
        "[::ffff:127.0.0.1]:40000",
        "0.0.0.0:40000",
        "[::]:40000",
    ];
    for dead in spellings {
        let lab = Lab::new();
        lab.proxy.tune("ip_local_port_range", "40000 40000");
        let _backend = lab.start_backend("live", BACKEND_A);
        let config = (Config::bounded()
            .backend("dead", dead)
            .backend("live", BACKEND_A))
        .health("eject_after = 1000");
        let proxy = lab.start_proxy(&config);

        let mut client = connect(proxy.address);
        client.send([header(&key), b"request\n".into()].concat());
        assert_eq!(client.line(), "live", "in place of {dead}");
        client.reset();

        proxy.reload(config.health("interval = '20ms'"));
        proxy.wait_for_metric("hrw_backend_up", &[("backend", "dead")], 0.0);
        proxy.wait_until_idle();
    }
}
