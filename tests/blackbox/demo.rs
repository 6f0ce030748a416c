//! `hrw-proxy demo`.

use std::net::TcpListener;

use crate::rig::*;

fn demo() -> Launch {
    Launch::args("demo --seconds 4 --listen $LISTEN --admin $ADMIN".split(' '))
}

/// The number that follows `words`.
#[track_caller]
fn figure(output: &str, words: &str) -> f64 {
    let (_, rest) = output.split_once(words).expect(output);
    let number = rest.split([' ', '%', '\n']).next().unwrap();
    number.trim_end_matches('.').parse().expect(output)
}

#[test]
fn measures_and_ends_with_few_descriptors_and_its_ports_taken() {
    let taken = [free_address(), free_address()];
    let _holders = taken.map(|address| TcpListener::bind(address).unwrap());
    let launch = demo().listen(taken[0]).admin(taken[1]);
    let demo = launch.under(&["prlimit", "--nofile=256:"]).spawn();
    assert!(demo.wait_for_exit().success());

    let output = demo.stdout();
    assert_eq!(demo.log(), "");
    assert_eq!(output.matches("is taken").count(), 2, "{output}");
    assert!(!output.contains(['\x1b', '\r']), "{output}");
    assert!(
        output.lines().all(|line| line.chars().count() <= 80),
        "{output}"
    );
    assert!(
        figure(&output, "peaked at ") < figure(&output, "given it "),
        "{output}"
    );
    assert!(figure(&output, "spread over ") > 1.0, "{output}");
    assert_eq!(figure(&output, "in all, "), 0.0);
    let [plain, capped] = ["cache-a served ", "and with it "].map(|words| figure(&output, words));
    // The cap acts on rates, so on a starved machine the demo has to explain itself instead.
    assert!(
        capped < plain || output.contains("so quiet a fleet"),
        "{output}"
    );
}

#[test]
fn stays_up_for_clients_and_takes_the_proxy_with_it_when_killed() {
    // A hard limit this time, so it has to send fewer clients.
    let demo = demo()
        .arg("--stay")
        .under(&["prlimit", "--nofile=256"])
        .spawn();
    eventually("it says how to connect", || {
        demo.stdout().contains("sidecar")
    });
    assert!(demo.stdout().contains(&format!("http://{}/", demo.admin)));

    let mut client = MemcachedClient(demo.connect("user:42"));
    let value = seeded_bytes(1, 100_000);
    client.set("item", &value);
    assert_eq!(client.get("item"), Some(value));
    client.0.send("add item 0 0 1\r\nx\r\ndelete item noreply\r\nset old 0 -1 1\r\nx\r\nget item old\r\nwhat\r\n");
    client
        .0
        .expect_bytes("NOT_STORED\r\nSTORED\r\nEND\r\nERROR\r\n");
    client.0.send("set huge 0 0 99999999999\r\n");
    assert!(client.0.line().starts_with("CLIENT_ERROR"));

    let connections = || demo.metric("hrw_backend_connections_total", &[]);
    let so_far = connections();
    eventually("the traffic goes on", || connections() > so_far + 10.0);
    assert_eq!(demo.metric("hrw_backend_up", &[]), 4.0);

    demo.kill();
    eventually("the proxy ends", || try_connect(demo.address).is_err());
}
