//! Replacing the process on the same sockets, and running under systemd.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::rig::*;

fn patient(config: Config) -> Config {
    config.process("drain_timeout = '1h'")
}

/// Starts the binary as `$DIR/hrw-proxy`, which a test can then replace.
fn start_installed(config: Config, directory: &Path) -> Proxy {
    let path = directory.join("hrw-proxy");
    symlink(binary().get_program(), &path).unwrap();
    Launch::config(config).program(&path).start()
}

#[test]
fn no_client_is_lost_through_a_hundred_reloads_and_two_upgrades() {
    let fleet = NamedFleet::start(&[("a", 1.0), ("b", 1.0), ("c", 1.0)]);
    let config = fleet.add_to(Config::bounded());
    let proxy = &Proxy::start(&config);
    let client = |number: usize| {
        move || {
            let (mut client, _) = proxy.greeted(format!("key:{number}"));
            client.send("request");
            client.finish();
            client.expect_rest("request", Ending::Eof);
        }
    };
    under_load((0..3).map(client), |load| {
        for round in 0..100 {
            proxy.reload(config.clone().without(["a", "b", "c"][round % 3]));
            if round % 50 == 25 {
                proxy.upgrade();
                load.run_for(3);
            }
        }
    });
    assert!(proxy.wait_for_exit().success());
    proxy.wait_until_idle();
}

#[test]
fn the_binary_now_on_disk_takes_over_while_the_old_one_drains() {
    let (backend, directory) = (Mock::named("a"), TempDir::new().unwrap());
    let config = patient(Config::bounded()).backend("a", backend.address);
    let proxy = start_installed(config, directory.path());
    let (mut held, _) = proxy.greeted("key");
    let descriptors = proxy.open_descriptors();

    let path = directory.path().canonicalize().unwrap().join("hrw-proxy");
    fs::remove_file(&path).unwrap();
    // By another process: a file that one of our threads has open for writing cannot be run.
    assert!(
        run(Command::new("cp").arg(binary().get_program()).arg(&path))
            .status
            .success()
    );
    let pid = proxy.upgrade();
    assert_eq!(fs::read_link(format!("/proc/{pid}/exe")).unwrap(), path);
    assert_eq!(proxy.status()["pid"], pid);
    assert_eq!(proxy.backend_of("key"), "a");
    held.expect_echo();
    drop(held);
    assert!(proxy.wait_for_exit().success());
    assert_eq!(proxy.backend_of("key"), "a");
    eventually("no descriptor is inherited by mistake", || {
        proxy.open_descriptors() <= descriptors
    });
}

#[test]
fn the_old_process_serves_on_if_the_new_one_cannot_start() {
    let (backend, directory) = (Mock::named("a"), TempDir::new().unwrap());
    let config = Config::bounded().backend("a", backend.address);
    let proxy = start_installed(config.clone(), directory.path());
    let path = directory.path().join("hrw-proxy");
    let expect_failure = |cause: &str| {
        let line = proxy.try_upgrade().unwrap_err();
        assert!(line.contains(cause), "{line}");
        assert_eq!(proxy.backend_of("key"), "a");
        assert_eq!(proxy.get("/readyz").status, 200);
    };
    proxy.rewrite(config.clone().pool("epsilom = 1"));
    expect_failure("ended before it was ready");
    proxy.wait_for_log("epsilom");
    proxy.rewrite(config);
    fs::remove_file(&path).unwrap();
    expect_failure("cannot run");
    symlink(program("false"), &path).unwrap();
    expect_failure("ended before it was ready");
    proxy.wait_for_metric("hrw_upgrade_failures_total", &[], 3.0);

    fs::remove_file(&path).unwrap();
    symlink(binary().get_program(), &path).unwrap();
    proxy.upgrade();
}

#[test]
fn as_the_first_process_of_a_container_it_declines_and_says_why() {
    let backend = Mock::named("a");
    let proxy = Launch::config(Config::bounded().backend("a", backend.address))
        .under(&["unshare", "--map-root-user", "--pid", "--kill-child"])
        .start();
    assert_eq!(proxy.status()["pid"], 1);
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", proxy.pid()));
    proxy.follow(children.unwrap().trim().parse().unwrap());
    assert!(proxy.try_upgrade().unwrap_err().contains("PID 1"));
    assert_eq!(proxy.backend_of("key"), "a");
    // The kernel gives PID 1 only the signals that it handles.
    proxy.signal(Signal::TERM);
    assert!(proxy.wait_for_exit().success());
}

#[test]
fn a_client_that_waits_at_the_limit_is_served_after_an_upgrade() {
    let backend = Mock::named("a");
    let config = patient(Config::bounded()).set("limits", "max_connections = 1");
    let proxy = Proxy::start(config.backend("a", backend.address));
    let _held = proxy.greeted("key");
    let mut waiting = proxy.connect("key");
    proxy.upgrade();
    assert_eq!(waiting.line(), "a");
}

#[test]
fn pinned_connections_in_old_processes_follow_the_new_one() {
    let fleet = NamedFleet::start(&[("a", 1.0), ("b", 1.0), ("c", 1.0), ("d", 1.0)]);
    let mut config = patient(fleet.add_to(Config::pinned()));
    let proxy = Proxy::start(&config);
    let [mut at_a, mut at_b, mut at_c, mut at_d] =
        ["a", "b", "c", "d"].map(|name| proxy.greeted(fleet.homes.key_for(&[name])).0);

    // A change that only the upgrade puts in force.
    config = config.without("a");
    proxy.rewrite(&config);
    proxy.upgrade();
    at_a.expect_reset();

    config = config.without("b");
    proxy.reload(&config);
    at_b.expect_reset();

    // The process in between has no connections of its own.
    proxy.upgrade();
    proxy.wait_for_nth_log(4, "reloaded");
    proxy.reload(config.without("c"));
    at_c.expect_reset();

    at_d.expect_echo();
    drop(at_d);
    proxy.wait_for_nth_log(1, "stopped");
}

#[test]
fn an_old_process_that_cannot_follow_resets_its_pinned_connections() {
    let backend = Mock::named("a");
    let config = patient(Config::pinned()).backend("a", backend.address);
    let proxy = Proxy::start(&config);
    let (old, (mut held, _)) = (proxy.pid(), proxy.greeted("key"));
    proxy.upgrade();
    proxy.wait_for_log("reloaded");
    // It stands for a file that only the new binary can read.
    forbid_descriptors(old);
    proxy.reload(config);
    held.expect_reset();
    proxy.wait_for_log("cannot follow");
    assert_eq!(proxy.backend_of("key"), "a");
}

#[test]
fn systemd_passes_the_sockets_and_hears_of_each_stage() {
    let (backend, directory) = (Mock::named("a"), TempDir::new().unwrap());
    let path = directory.path().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let expect = |expected: &str| {
        let mut message = [0; 256];
        let length = systemd.recv(&mut message).unwrap();
        assert_eq!(
            String::from_utf8_lossy(&message[..length]).trim_end(),
            expected
        );
    };
    let variable = format!("--setenv=NOTIFY_SOCKET={}", path.display());
    let proxy = Launch::config(Config::bounded().backend("a", backend.address))
        .under(&[
            "systemd-socket-activate",
            "-l",
            "$ADMIN",
            "-l",
            "$LISTEN",
            &variable,
        ])
        .spawn();

    // This connection is what starts the proxy.
    let mut first = eventually_some("the socket", || try_connect(proxy.address).ok());
    first.send(header("key"));
    assert_eq!(first.line(), "a");
    expect(&format!("MAINPID={}\nREADY=1", proxy.pid()));

    let pid = proxy.upgrade();
    expect(&format!("MAINPID={pid}\nREADY=1"));
    expect(&format!("MAINPID={pid}"));
    assert_eq!(proxy.backend_of("key"), "a");
    proxy.signal(Signal::TERM);
    expect("STOPPING=1");
}
