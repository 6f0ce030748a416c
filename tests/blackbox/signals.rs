//! Signals that must not end the proxy, whenever they come.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use tempfile::TempDir;

use crate::rig::*;

fn logging_to(backend: &Mock, path: &str) -> Config {
    let config = Config::bounded().backend("a", backend.address);
    config.set("log", format!("access = '$DIR/{path}'"))
}

#[track_caller]
fn expect_a_line_in(proxy: &Proxy, name: &str) {
    let size = || fs::metadata(proxy.directory().join(name)).unwrap().len();
    let before = size();
    assert_eq!(proxy.backend_of("key"), "a");
    eventually("a line is logged", || size() > before);
}

#[test]
fn sigusr1_and_a_refused_sighup_reopen_the_access_log() {
    let backend = Mock::named("a");
    let proxy = Proxy::start(logging_to(&backend, "access.log"));
    let path = proxy.directory().join("access.log");
    proxy.rewrite("not a configuration");
    for (round, signal) in [Signal::USR1, Signal::HUP].into_iter().enumerate() {
        fs::rename(&path, path.with_extension(round.to_string())).unwrap();
        proxy.signal(signal);
        proxy.wait_for_nth_log(round, "access log reopened");
        expect_a_line_in(&proxy, "access.log");
    }
    proxy.wait_for_metric("hrw_config_reloads_total", &[], 1.0);
}

#[test]
fn an_access_log_that_cannot_be_reopened_goes_on_in_its_old_file() {
    let backend = Mock::named("a");
    let proxy = Proxy::start(logging_to(&backend, "access.log"));
    let path = proxy.directory().join("access.log");
    fs::rename(&path, path.with_extension("old")).unwrap();
    fs::create_dir(&path).unwrap();
    proxy.signal(Signal::USR1);
    proxy.wait_for_log("stays in its old file");
    expect_a_line_in(&proxy, "access.old");
}

#[test]
fn signals_that_come_while_the_file_is_read_are_acted_on_afterwards() {
    let (backend, directory) = (Mock::named("a"), TempDir::new().unwrap());
    let pipe = directory.path().join("config");
    assert!(run(Command::new("mkfifo").arg(&pipe)).status.success());
    let proxy = Launch::args(["run", "--config"])
        .arg(pipe.display())
        .file(Config::bounded().backend("a", backend.address))
        .spawn();
    let text = fs::read(proxy.config_path()).unwrap();
    // Opening waits for the proxy to open the pipe, and the proxy then waits for its end.
    let mut writer = File::options().write(true).open(&pipe).unwrap();
    proxy.signal(Signal::HUP);
    proxy.signal(Signal::USR1);
    fs::rename(proxy.config_path(), &pipe).unwrap();
    writer.write_all(&text).unwrap();
    drop(writer);
    proxy.wait_for_log("reloaded");
    assert_eq!(proxy.backend_of("key"), "a");
}

#[test]
fn an_access_log_at_the_limit_on_file_size_loses_lines_and_nothing_else() {
    let (backend, directory) = (Mock::named("a"), TempDir::new().unwrap());
    let path = directory.path().join("access.log");
    File::create(&path).unwrap().set_len(1 << 20).unwrap();
    let config = Config::bounded()
        .backend("a", backend.address)
        .set("log", format!("access = {path:?}"));
    let proxy = Launch::config(config)
        .under(&["prlimit", "--fsize=1048576"])
        .start();
    assert_eq!(proxy.backend_of("key"), "a");
    proxy.wait_for_metric("hrw_log_dropped_lines_total", &[("cause", "output")], 1.0);
    assert_eq!(proxy.backend_of("key"), "a");
}
