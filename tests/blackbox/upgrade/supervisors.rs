//! Containers and systemd. `scripts/test-systemd` has the real service manager.

use std::os::unix::net::UnixDatagram;

use super::*;

#[test]
fn the_first_process_of_a_container_is_upgraded_in_place_or_not_at_all() {
    let (backend, installed) = (Mock::named("a"), Installed::new());
    let proxy = (installed.launch(Config::bounded().backend("a", backend.address)))
        .under(&["unshare", "--map-root-user", "--pid", "--kill-child"])
        .start();
    assert_eq!(proxy.status()["pid"], 1);
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", proxy.pid()));
    proxy.follow(children.unwrap().trim().parse().unwrap());
    let (mut held, _) = proxy.greeted("key");
    proxy.signal(Signal::USR2);
    proxy.wait_for_log("upgraded: ");
    held.expect_echo();

    installed.build_without_hand_over("");
    assert!(proxy.try_upgrade().unwrap_err().contains("PID 1"));
    drop(held);
    // The kernel gives PID 1 only the signals that it handles.
    proxy.signal(Signal::TERM);
    assert!(proxy.wait_for_exit().success());
}

#[test]
fn systemd_passes_the_sockets_and_hears_of_each_stage() {
    let (backend, installed) = (Mock::named("a"), Installed::new());
    let path = installed.path().with_extension("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let expect = |expected: &str| {
        let mut message = [0; 256];
        let length = uninterrupted(|| systemd.recv(&mut message)).unwrap();
        assert_eq!(
            String::from_utf8_lossy(&message[..length]).trim_end(),
            expected
        );
    };
    let variable = format!("--setenv=NOTIFY_SOCKET={}", path.display());
    let activate = [
        "systemd-socket-activate",
        "-l",
        "$ADMIN",
        "-l",
        "$LISTEN",
        &variable,
    ];
    let config = Config::bounded().backend("a", backend.address);
    let proxy = installed.launch(config).under(&activate).spawn();

    // This connection is what starts the proxy.
    let mut first = eventually_some("the socket", || try_connect(proxy.address).ok());
    first.send(header("key"));
    assert_eq!(first.line(), "a");
    let ready = format!("MAINPID={}\nREADY=1", proxy.pid());
    expect(&ready);
    proxy.upgrade();
    expect(&ready);
    first.expect_echo();

    installed.build_without_hand_over("");
    let pid = proxy.upgrade();
    expect(&format!("MAINPID={pid}\nREADY=1"));
    expect(&format!("MAINPID={pid}"));
    assert_eq!(proxy.backend_of("key"), "a");
    proxy.signal(Signal::TERM);
    expect("STOPPING=1");
}
