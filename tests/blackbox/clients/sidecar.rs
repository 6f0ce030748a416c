//! `hrw-proxy sidecar`, with clients that know nothing of the header.

use super::*;
use crate::handbook::blocks;

fn sidecar(key: &str, proxies: &[&Proxy]) -> Launch {
    let launch = Launch::args([
        "sidecar", "--key", key, "--listen", "$LISTEN", "--admin", "$ADMIN",
    ]);
    (proxies.iter()).fold(launch, |launch, proxy| {
        launch.arg("--to").arg(proxy.address)
    })
}

/// Runs every shell command of docs/clients.md, on this test's addresses.
#[test]
fn the_documented_commands_reach_the_keys_home() {
    let caches = Caches::redis();
    let proxy = Proxy::start(caches.add_to(Config::pinned()));
    let local = free_address();
    let page = std::fs::read_to_string(in_repository("docs/clients.md")).unwrap();
    let page = page
        .replace("127.0.0.1:7400", &proxy.address.to_string())
        .replace("127.0.0.1:7401", &local.to_string())
        .replace(
            "127.0.0.1 -p 7401",
            &format!("{} -p {}", local.ip(), local.port()),
        );
    let mut commands = (blocks(&page, "sh").into_iter())
        .flat_map(str::lines)
        .map(|line| line.split(' ').collect::<Vec<_>>());

    let first = commands.next().unwrap();
    assert_eq!(first[..4], ["hrw-proxy", "sidecar", "--key", "tenant-42"]);
    let _sidecar = Process::spawn(binary().args(&first[1..]));
    eventually("the sidecar listens", || try_connect(local).is_ok());
    for words in commands {
        let finished = run(Command::new(program(words[0])).args(&words[1..]));
        assert!(
            finished.status.success() && finished.stderr.is_empty(),
            "{finished:?}"
        );
    }

    let homes = Homes::equal(&NAMES);
    for name in NAMES {
        let mut cache = RedisClient(connect(caches.named(name).address));
        let is_home = name == homes.of("tenant-42");
        assert_eq!(cache.call("GET greeting"), is_home.then(|| "hello".into()));
        // The benchmark's counter.
        assert_eq!(
            cache.call("GET counter:__rand_int__"),
            is_home.then(|| "1000".into())
        );
    }
}

#[test]
fn a_stock_memcached_client_reaches_the_keys_home() {
    let (caches, key) = (Caches::memcached(), "a \"key\" with\n\\ and é");
    let proxy = Proxy::start(caches.add_to(Config::pinned()));
    let sidecar = sidecar(key, &[&proxy]).start();
    let script = format!(
        "import pymemcache; print(pymemcache.Client('{}').get('who'))",
        sidecar.address
    );
    let finished = run(python().args(["-c", &script]));
    let expected = format!("b'{}'\n", Homes::equal(&NAMES).of(key));
    assert_eq!(finished.stdout, expected, "{finished:?}");
}

#[test]
fn either_replica_is_enough() {
    let fleet = NamedFleet::start(&NAMES.map(|name| (name, 1.0)));
    for dead in [0, 1] {
        let replicas = [(); 2].map(|()| Proxy::start(fleet.add_to(Config::pinned())));
        let sidecar = sidecar("key", &replicas.each_ref()).start();
        replicas[dead].kill();
        for _ in 0..8 {
            assert_eq!(connect(sidecar.address).line(), fleet.homes.of("key"));
        }
    }
}

#[test]
fn it_is_ready_only_while_some_proxy_is_up() {
    let (backend, addresses) = (Mock::named("a"), [free_address(), free_address()]);
    let start = |address| {
        let config = Config::bounded().backend("a", backend.address);
        Launch::config(config).listen(address).start()
    };
    let launch = sidecar("key", &[]).env(
        "HRW_SIDECAR_TO",
        format!("{} {}", addresses[0], addresses[1]),
    );
    let sidecar = launch.spawn();
    let readiness = || http_get(sidecar.admin, "/readyz").ok();
    let first = eventually_some("the admin port answers", readiness);
    assert_eq!(first.status, 503);
    assert!(first.body.contains("no backend"), "{first:?}");

    let proxy = start(addresses[1]);
    sidecar.wait_until_ready();
    assert_eq!(connect(sidecar.address).line(), "a");
    proxy.kill();
    eventually_eq("it is not ready", 503, || sidecar.get("/readyz").status);
    assert_eq!(sidecar.get("/healthz").status, 200);
}

#[test]
fn a_proxy_whose_backends_are_all_down_is_still_ready() {
    let config = Config::bounded().backend("a", refusing());
    let proxy = Proxy::start(config.health("interval = '10ms'"));
    proxy.wait_for_health("a", false);
    assert_eq!(proxy.get("/readyz").status, 200);
}

#[test]
fn any_white_space_separates_proxies() {
    let proxies = [(); 3].map(|()| Mock::start(echo));
    let [a, b, c] = proxies.each_ref().map(|proxy| proxy.address.to_string());
    let list = format!("  {a}\r\n\t{b}   {c}\n");
    for launch in [
        sidecar("key", &[]).env("HRW_SIDECAR_TO", &list),
        sidecar("key", &[]).arg("--to").arg(&list),
    ] {
        let status = launch.start().status();
        let backends = status["pools"][0]["backends"].as_array().unwrap();
        let names: Vec<_> = backends.iter().map(|backend| &backend["name"]).collect();
        assert_eq!(names, [&a, &b, &c]);
    }
}

#[test]
fn the_environment_can_stand_for_every_flag() {
    let proxy = Mock::start(echo);
    let sidecar = Launch::args(["sidecar"])
        .env("HRW_SIDECAR_KEY", "secret")
        .env(
            "HRW_SIDECAR_TO",
            format!("{} {}", refusing(), proxy.address),
        )
        .env("HRW_SIDECAR_LISTEN", "$LISTEN")
        .env("HRW_SIDECAR_ADMIN", "$ADMIN")
        .env("HRW_SIDECAR_LENGTH_BYTES", 4)
        .start();
    let mut client = connect(sidecar.address);
    client.expect_bytes("\0\0\0\x06secret");

    let help = run(binary()
        .args(["sidecar", "--help"])
        .env("HRW_SIDECAR_KEY", "secret"));
    for shown in [help.stdout, sidecar.log(), sidecar.get("/status").body] {
        assert!(!shown.contains("secret"), "{shown}");
    }
}

#[test]
fn a_mistake_is_named_before_anything_starts() {
    let (listen, to) = (free_address().to_string(), refusing().to_string());
    for (arguments, message) in [
        (
            ["--key", "", "--to", &to, "--length-bytes", "2"],
            "1 to 65535 bytes",
        ),
        (["--key", "k", "--to", &to, "--length-bytes", "3"], "2 or 4"),
        (
            ["--key", "k", "--to", " ", "--length-bytes", "2"],
            "--to is empty",
        ),
        (
            ["--key", "k", "--to", "127.0.0.1", "--length-bytes", "2"],
            "needs a port",
        ),
        (
            ["--key", "k", "--to", &listen, "--length-bytes", "2"],
            "another port",
        ),
    ] {
        let finished = run(binary()
            .args(["sidecar", "--listen", &listen])
            .args(arguments));
        assert!(
            !finished.status.success() && finished.stderr.contains(message),
            "{finished:?}"
        );
    }
}
