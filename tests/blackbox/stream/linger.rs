//! Cut streams are reset even where accepted sockets do not inherit their listener's options.

use std::fs;
use std::net::TcpListener;

use socket2::SockRef;
use tempfile::TempDir;

use crate::rig::*;

#[test]
fn a_client_is_reset_although_its_socket_inherited_no_linger() {
    let (backend, listener) = (Manual::start(), TcpListener::bind(free_address()).unwrap());
    // The test keeps a copy of the proxy's listening socket, which it passes as descriptor 3.
    let script = "LISTEN_PID=$$ LISTEN_FDS=1 exec \"$@\" 3<&2 2>/dev/null";
    let proxy = Launch::config(Config::bounded().backend("a", backend.address))
        .listen(listener.local_addr().unwrap())
        .stderr(std::os::fd::OwnedFd::from(listener.try_clone().unwrap()))
        .under(&["sh", "-c", script, "sh"])
        .start();
    // Clients that were queued at the start are prepared one by one in any case.
    proxy.reload(Config::bounded().backend("a", backend.address));
    SockRef::from(&listener).set_linger(None).unwrap();
    for _ in 0..3 {
        let (mut client, mut server) = (proxy.connect("key"), backend.accept());
        server.send("half a re");
        server.reset();
        client.expect_rest("half a re", Ending::Reset);
    }
}

#[test]
fn where_sockets_inherit_linger_only_the_first_is_examined() {
    let (backend, directory) = (Mock::named("a"), TempDir::new().unwrap());
    let trace = directory.path().join("trace");
    let strace = [
        "strace",
        "-D",
        "-f",
        "-e",
        "trace=getsockopt,setsockopt",
        "-o",
        trace.to_str().unwrap(),
    ];
    let launch = Launch::config(Config::bounded().backend("a", backend.address));
    let proxy = launch.under(&strace).start();
    let _clients = [(); 20].map(|()| proxy.greeted("key"));
    let calls = fs::read_to_string(trace).unwrap();
    // One for each backend socket, and a few for the listener.
    let lingers = calls.matches("SO_LINGER").count();
    assert!((20..30).contains(&lingers), "{calls}");
}
