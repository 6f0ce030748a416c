//! Running out of descriptors, pipes and ports on the proxy's own host.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use crate::rig::*;

const LOCAL_ERRORS: &str = "hrw_local_errors_total";

/// Runs `action` while the proxy can open nothing.
fn without_descriptors(proxy: &Proxy, action: impl FnOnce()) {
    let before = forbid_descriptors(proxy.pid());
    action();
    limit_descriptors(proxy.pid(), before);
}

#[track_caller]
fn expect_no_blame(proxy: &Proxy) {
    let metrics = proxy.metrics();
    assert_eq!(metrics.get("hrw_backend_up", &[]), 1.0);
    assert_eq!(metrics.get("hrw_backend_errors_total", &[]), 0.0);
    assert_eq!(
        metrics.get(
            "hrw_rejected_connections_total",
            &[("reason", "local_error")]
        ),
        1.0
    );
}

#[test]
fn the_soft_limit_is_raised_and_max_connections_follows_from_it() {
    let config = Config::bounded().set("limits", "max_connections = 100000");
    let launch = Launch::config(config.backend("a", refusing()));
    let proxy = launch.under(&["prlimit", "--nofile=64:1024"]).start();
    assert_eq!(proxy.metric("hrw_process_max_fds", &[]), 1024.0);
    let most = proxy.metric("hrw_max_connections", &[]);
    assert!((400.0..512.0).contains(&most), "{most}");
    proxy.wait_for_log("lowering limits.max_connections from 100000");
}

#[test]
fn clients_past_the_descriptor_limit_wait_and_harm_nobody() {
    let backend = Mock::named("a");
    for (limit, clients) in [(64, 200), (1024, 600)] {
        let config = Config::bounded().backend("a", backend.address);
        let launch = Launch::config(&config);
        let proxy = launch
            .under(&["prlimit", &format!("--nofile={limit}")])
            .start();
        let most = proxy.metric("hrw_max_connections", &[]);
        let mut open: Vec<_> = (0..clients).map(|_| proxy.connect("key")).collect();
        let queued = open.split_off(most as usize);
        open.iter_mut().for_each(|client| client.send("request"));
        open.iter_mut()
            .for_each(|client| client.expect_bytes("a\nrequest"));
        proxy.reload(config);
        assert_eq!(proxy.metric("hrw_open_connections", &[]), most);
        eventually("it rests", || {
            let before = proxy.cpu_seconds();
            std::thread::sleep(Duration::from_millis(200));
            proxy.cpu_seconds() - before < 0.015
        });

        drop(open);
        for mut client in queued {
            assert_eq!(client.line(), "a");
        }
        proxy.wait_until_idle();
        assert_eq!(proxy.metric(LOCAL_ERRORS, &[]), 0.0);
        assert!(!proxy.log().contains("WARN"));
    }
}

#[test]
fn running_out_of_descriptors_is_not_blamed_on_a_backend() {
    let backend = Mock::named("a");
    let config = (Config::bounded().health("interval = '10ms'"))
        .health("timeout = '1h'")
        .health("fall = 1")
        .health("eject_after = 1");
    let proxy = Proxy::start(config.backend("a", backend.address));
    let ((mut held, _), mut accepted) = (proxy.greeted("key"), connect(proxy.address));
    proxy.wait_for_metric("hrw_waiting_connections", &[], 1.0);
    let mut queued = None;
    without_descriptors(&proxy, || {
        accepted.send(header("key"));
        accepted.expect_reset();
        queued = Some(proxy.connect("key"));
        // Long enough for several probes to have met the shortage too.
        proxy.wait_for_nth_log(3, "cannot accept");
        held.expect_echo();
    });
    assert_eq!(queued.unwrap().line(), "a");
    expect_no_blame(&proxy);
    assert_eq!(proxy.metric(LOCAL_ERRORS, &[("operation", "connect")]), 1.0);
    let retries = proxy.metric(LOCAL_ERRORS, &[("operation", "accept")]);
    assert!(retries < 1000.0, "a busy loop: {retries} accepts");
}

/// Runs the calling test again in a network namespace of its own, and says whether this is that run.
fn is_in_own_network() -> bool {
    const INSIDE: &str = "IN_OWN_NETWORK";
    if std::env::var_os(INSIDE).is_none() {
        let mut command = Command::new(program("unshare"));
        command.args(["--map-root-user", "--net"]).env(INSIDE, "1");
        command.arg(std::env::current_exe().unwrap());
        let inner = run(command.args(["--exact", std::thread::current().name().unwrap()]));
        assert!(inner.stdout.contains(" 1 passed"), "{inner:#?}");
        return false;
    }
    let loopback = run(Command::new(program("ip")).args(["link", "set", "lo", "up"]));
    assert!(loopback.status.success());
    true
}

#[test]
fn an_ipv6_backend_is_down_where_ipv6_is_off() {
    if !is_in_own_network() {
        return;
    }
    std::fs::write("/proc/sys/net/ipv6/conf/all/disable_ipv6", "1").unwrap();
    let backend = Mock::named("b");
    let config = (Config::bounded().backend("a", "[::1]:11211")).backend("b", backend.address);
    let key = Homes::equal(&["a", "b"]).key_for(&["a"]);
    // Found by probes alone, and by clients alone.
    for (interval, clients) in [("1s", 0), ("1h", 3)] {
        let proxy = Proxy::start(config.clone().health(format!("interval = '{interval}'")));
        (0..clients).for_each(|_| assert_eq!(proxy.backend_of(&key), "b"));
        assert!(proxy.wait_for_log("backend is down").contains("IPv6"));
        assert_eq!(proxy.metric(LOCAL_ERRORS, &[]), 0.0);
    }
}

#[test]
fn running_out_of_ports_is_not_blamed_on_a_backend() {
    if !is_in_own_network() {
        return;
    }
    std::fs::write("/proc/sys/net/ipv4/ip_local_port_range", "40000 40199").unwrap();
    let backend = Mock::named("a");
    let config = Config::bounded().health("eject_after = 1");
    let proxy = Proxy::start(config.backend("a", backend.address));
    // Ports run out for each destination, so the proxy can still be reached.
    let hogs: Vec<_> = (0..200).map(|_| connect(backend.address)).collect();
    proxy.connect("key").expect_reset();
    proxy.wait_for_log("ip_local_port_range");
    expect_no_blame(&proxy);
    hogs.into_iter().for_each(Wire::reset);
    assert_eq!(proxy.backend_of("key"), "a");
}

#[test]
fn an_idle_connection_holds_two_descriptors_and_no_pipe() {
    let backend = Manual::start();
    let config = Config::bounded().process("relay = 'splice'");
    let proxy = Proxy::start(config.backend("a", backend.address));
    let before = proxy.open_descriptors();
    let open_a_hundred = |_| {
        let mut clients = [(); 100].map(|()| proxy.connect("key"));
        let mut servers = [(); 100].map(|()| backend.accept());
        servers.iter_mut().for_each(|server| server.send("reply"));
        clients
            .iter_mut()
            .for_each(|client| client.expect_bytes("reply"));
        (clients, servers)
    };
    let _idle: Vec<_> = (0..20).map(open_a_hundred).collect();
    eventually("two descriptors each", || {
        proxy.open_descriptors() <= before + 4000
    });
    assert!(proxy.metric("hrw_spliced_bytes_total", &[]) > 0.0);
    assert!(proxy.metric("hrw_pipes", &[]) <= 2.0);
}

#[test]
fn copying_takes_over_when_no_pipe_can_be_had() {
    let backend = Mock::named("a");
    let config = (Config::bounded().process("relay = 'splice'"))
        .process("workers = 1")
        .set("log", "level = 'debug'");
    let proxy = Proxy::start(config.backend("a", backend.address));
    let [(mut stalled, _), (mut other, _)] = [(); 2].map(|()| proxy.greeted("key"));
    let bytes = seeded_bytes(1, 32 << 10);
    stalled.set_nonblocking(true).unwrap();
    without_descriptors(&proxy, || {
        eventually("the only pipe is stuck", || {
            // It never reads, so its echo backs up into the pipe.
            let _ = (0..100).try_for_each(|_| stalled.write(&bytes).map(drop));
            other.send(&bytes);
            other.expect_bytes(&bytes);
            proxy.log().contains("copying instead")
        });
        other.send(&bytes);
        other.expect_bytes(&bytes);
    });
    assert!(proxy.metric(LOCAL_ERRORS, &[("operation", "pipe")]) > 0.0);
}

#[test]
fn splicing_goes_on_beside_more_stalled_readers_than_there_are_pipes() {
    const STREAM_BYTES: usize = 16 << 20;
    let (backend, bytes) = (Manual::start(), seeded_bytes(2, STREAM_BYTES));
    let config = Config::bounded().process("workers = 1");
    // So few descriptors leave the worker one pipe, as 128 workers would.
    let launch = Launch::config(config.backend("a", backend.address));
    let proxy = launch.under(&["prlimit", "--nofile=128"]).start();
    let stalled = [(); 4].map(|()| {
        let (client, mut server) = (proxy.connect("key"), backend.accept());
        server
            .set_write_timeout(Some(Duration::from_millis(100)))
            .unwrap();
        let mut sent = 0;
        while let Ok(length @ 1..) = server.write(&bytes[sent..]) {
            sent += length;
        }
        assert!(sent < STREAM_BYTES, "the reader never fell behind");
        (client, server, sent)
    });

    let spliced = || proxy.metric("hrw_spliced_bytes_total", &[]);
    let (before, mut client, mut server) = (spliced(), proxy.connect("key"), backend.accept());
    std::thread::scope(|scope| {
        scope.spawn(|| server.send(&bytes));
        client.expect_bytes(&bytes);
    });
    assert!(spliced() - before > STREAM_BYTES as f64 / 2.0);
    assert_eq!(proxy.metric("hrw_pipes", &[]), 1.0);
    for (mut client, _server, sent) in stalled {
        client.expect_bytes(&bytes[..sent]);
    }
}

#[test]
fn every_one_of_many_workers_counts_its_bytes() {
    let backend = Mock::named("a");
    let proxy = Proxy::start(
        Config::bounded()
            .process("workers = 40")
            .backend("a", backend.address),
    );
    let _clients = [(); 40].map(|()| proxy.greeted("key"));
    assert_eq!(
        proxy.metrics().values("hrw_worker_connections", &[]),
        [1.0; 40]
    );
    proxy.wait_for_metric("hrw_backend_bytes_total", &[], 80.0);
}
