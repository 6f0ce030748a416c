//! A Redis probe that logs in.

use std::fs;

use tempfile::TempDir;

use super::{default_probes, loading_redis};
use crate::rig::*;

const SECRET: &str = "open-sesame-1234";

fn with_password(directory: &TempDir, content: impl AsRef<[u8]>) -> Config {
    let path = directory.path().join("password");
    fs::write(&path, content).unwrap();
    (default_probes().health(format!("password_file = {path:?}"))).set("log", "level = 'debug'")
}

#[track_caller]
fn expect_no_secret(proxy: &Proxy) {
    for text in [proxy.log(), proxy.get("/status").body, proxy.metrics().text] {
        assert!(!text.contains(SECRET), "{text}");
    }
}

#[test]
fn a_redis_with_a_password_is_down_while_it_loads() {
    let directory = TempDir::new().unwrap();
    let rule = format!(">{SECRET}-too");
    let options = [
        "--requirepass",
        SECRET,
        "--user",
        "probe",
        "on",
        &rule,
        "+ping",
    ];
    let redis = loading_redis(&directory, &options, Some(SECRET));
    // As `echo` and Notepad save it.
    let start = |config: Config| Proxy::start(config.backend("a", redis.address));
    let default_user = start(with_password(&directory, format!("{SECRET}\n")));
    let named = with_password(&directory, format!("\u{feff}{SECRET}-too\r\n"));
    let proxies = [default_user, start(named.health("username = 'probe'"))];
    for proxy in &proxies {
        assert!(proxy.wait_for_log("backend is down").contains("LOADING"));
    }
    let mut client = RedisClient(connect(redis.address));
    client.call(&format!("AUTH {SECRET}"));
    client.call("CONFIG SET key-load-delay 0");
    for proxy in &proxies {
        proxy.wait_for_health("a", true);
        expect_no_secret(proxy);
    }
}

#[test]
fn a_wrong_password_is_warned_of_and_takes_no_backend_down() {
    let (directory, redis) = (
        TempDir::new().unwrap(),
        Cache::redis_with(&["--requirepass", "new"]),
    );
    let config = with_password(&directory, SECRET).health("fall = 1");
    let proxy = Proxy::start(config.backend("a", redis.address));
    proxy.wait_for_nth_log(1, "login was refused");
    assert_eq!(proxy.metric("hrw_backend_up", &[]), 1.0);
    expect_no_secret(&proxy);
}

#[test]
fn a_reload_reads_the_password_again() {
    let (directory, backend) = (TempDir::new().unwrap(), Manual::start());
    let config = with_password(&directory, "old").backend("a", backend.address);
    let proxy = Proxy::start(&config);
    let password = || {
        let mut probe = backend.accept();
        [(); 5].map(|()| probe.try_line().unwrap_or_default())[4].clone()
    };
    assert_eq!(password(), "old");
    fs::write(directory.path().join("password"), "new").unwrap();
    proxy.reload(config);
    eventually("the new password", || password() == "new");
}

#[test]
fn a_server_that_repeats_the_password_cannot_put_it_in_the_log() {
    let directory = TempDir::new().unwrap();
    for reply in [
        "-ERR unknown 'AUTH' $\r\n",
        "+OK\r\n-ERR $\r\n",
        "+OK\r\n-LOADING $\r\n",
    ] {
        let backend = Mock::start(move |mut stream| {
            while stream.line() != "PING" {}
            stream.send(reply.replace('$', SECRET));
        });
        let config = with_password(&directory, SECRET).health("fall = 1");
        let proxy = Proxy::start(config.backend("a", backend.address));
        proxy.wait_for_log("backend is down");
        expect_no_secret(&proxy);
    }
}

#[test]
fn a_login_that_cannot_work_is_refused_with_the_reason() {
    let directory = TempDir::new().unwrap();
    let expect_refusal = |config: Config, reason: &str| {
        let proxy = Launch::config(config.backend("a", refusing())).spawn();
        assert!(!proxy.wait_for_exit().success());
        let log = proxy.log();
        assert!(log.contains(reason) && !log.contains(SECRET), "{log}");
    };
    for (content, reason) in [
        (b"\n".to_vec(), "is empty"),
        (format!("user\n{SECRET}\n").into(), "more than one line"),
        (SECRET.repeat(100).into(), "limit of 1024 bytes"),
        (b"\xff\xfes\0".to_vec(), "not UTF-8"),
    ] {
        expect_refusal(with_password(&directory, content), reason);
    }
    let memcached = with_password(&directory, SECRET).health("probe = 'memcached'");
    expect_refusal(memcached, "only the Redis probe");
    for (option, reason) in [
        ("username = 'me'", "add health.password_file"),
        ("password_file = '$DIR/missing'", "cannot be read"),
        ("password_file = '$DIR'", "not a regular file"),
    ] {
        expect_refusal(default_probes().health(option), reason);
    }
}
