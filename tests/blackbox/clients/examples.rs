//! The programs in examples/clients.

use std::io::Write;

use super::*;

/// Its length differs in bytes and in characters, and needs both bytes of the header's.
fn key() -> String {
    "é".repeat(200)
}

/// The example reaches its key's home, the second choice when the home dies, and the second choice
/// again through a proxy that has been restarted.
fn expect_to_follow_its_key(mut example: Command, caches: &Caches, shown: impl Fn(&str) -> String) {
    let (homes, address) = (Homes::equal(&NAMES), free_address());
    let order = homes.order(key());
    let start = || {
        Launch::config(caches.add_to(Config::bounded()))
            .listen(address)
            .start()
    };
    let proxy = start();

    let (reader, mut input) = std::io::pipe().unwrap();
    example.args([address.ip().to_string(), address.port().to_string(), key()]);
    let process = Process::spawn_with(&mut example, |command| {
        command.stdin(reader);
    });
    let mut expected = String::new();
    let mut expect_answer = |name: &str| {
        input.write_all(b"who\n").unwrap();
        expected += &(shown(name) + "\n");
        eventually("an answer", || {
            assert_eq!(process.exited(), None);
            process.stdout().len() >= expected.len()
        });
        assert_eq!(process.stdout(), expected);
    };

    expect_answer(order[0]);
    caches.named(order[0]).kill();
    expect_answer(order[1]);
    assert_eq!(proxy.metric("hrw_rejected_connections_total", &[]), 0.0);
    drop(proxy);
    let _proxy = start();
    expect_answer(order[1]);
    drop(input);
    assert!(process.wait_for_exit().success());
}

fn expect_python_to_follow_its_key(script: &str, caches: &Caches) {
    let mut example = python();
    example.arg(script);
    expect_to_follow_its_key(example, caches, |name| format!("b'{name}'"));
}

#[test]
fn redis_py() {
    expect_python_to_follow_its_key("redis_sync.py", &Caches::redis());
}

#[test]
fn redis_py_with_asyncio() {
    expect_python_to_follow_its_key("redis_asyncio.py", &Caches::redis());
}

#[test]
fn pymemcache() {
    expect_python_to_follow_its_key("memcached.py", &Caches::memcached());
}

#[test]
fn ioredis() {
    prepared("node_modules/ioredis");
    let mut example = Command::new(program("node"));
    example.arg(in_repository("examples/clients/ioredis.mjs"));
    expect_to_follow_its_key(example, &Caches::redis(), str::to_owned);
}

#[test]
fn the_redis_crate() {
    let example = Command::new(prepared("target/debug/redis-example"));
    expect_to_follow_its_key(example, &Caches::redis(), |name| format!("Some({name:?})"));
}

#[test]
fn pymemcache_reports_a_refused_delete() {
    // The backend hangs up only once it has the request, so sending it cannot be what fails.
    let backend = Mock::start(|mut stream| {
        stream.line();
        stream.reset();
    });
    let proxy = Proxy::start(Config::pinned().backend("a", backend.address));
    let (ip, port) = (proxy.address.ip(), proxy.address.port());
    let script = format!("import memcached; memcached.connect('{ip}', {port}, b'key').delete('x')");
    let finished = run(python().args(["-B", "-c", &script]));
    assert!(
        finished.stderr.contains("ConnectionResetError"),
        "{finished:?}"
    );
}
