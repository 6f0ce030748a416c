//! The values of `log.access`.

use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use super::*;

/// Starts a proxy in `directory`, and has one connection relayed.
fn relay_one(access: &str, directory: &Path, redirect: impl FnOnce(&mut Command)) -> Process {
    let (backend, listen) = (Mock::named("a"), free_address());
    let config = (Config::bounded().backend("a", backend.address))
        .listener(format!("address = '{listen}'"))
        .set("admin", format!("address = '{}'", free_address()))
        .set("log", format!("access = {access}"));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();
    let mut command = binary();
    command.current_dir(directory).args(["run", "--config"]);
    let proxy = Process::spawn_with(command.arg(file.path()), redirect);
    let mut client = eventually_some("the proxy listens", || {
        assert_eq!(proxy.exited(), None);
        try_connect(listen).ok()
    });
    client.send(header("key"));
    client.finish();
    client.expect_rest("a\n", Ending::Eof);
    proxy.signal(Signal::TERM);
    assert!(proxy.wait_for_exit().success());
    proxy
}

const ENTRY: &str = r#""backend":"a""#;

#[test]
fn words_name_a_stream_or_turn_it_off_and_make_no_file() {
    for (access, expected) in [
        ("'stdout'", (1, 0)),
        ("'STDOUT'", (1, 0)),
        ("'-'", (1, 0)),
        ("'/dev/stdout'", (1, 0)),
        ("'stderr'", (0, 1)),
        ("'/dev/stderr'", (0, 1)),
        ("'off'", (0, 0)),
        ("'None'", (0, 0)),
        ("false", (0, 0)),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let proxy = relay_one(access, directory.path(), |_| {});
        let entries = |text: String| text.matches(ENTRY).count();
        let found = (entries(proxy.stdout()), entries(proxy.log()));
        assert_eq!(found, expected, "{access}");
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 0, "{access}");
    }
}

#[test]
fn a_file_may_still_be_named_like_one_of_the_words() {
    let directory = tempfile::tempdir().unwrap();
    relay_one("'./off'", directory.path(), |_| {});
    let entry = wait_for_entry(&directory.path().join("off"), 0);
    assert_eq!(entry["backend"], "a");
}

// systemd connects both streams to the journal by a socket, which cannot be opened by its path.
#[test]
fn a_path_to_a_standard_stream_works_when_that_is_a_socket() {
    let directory = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/dev/stdout", directory.path().join("link")).unwrap();
    for (access, is_stdout) in [
        ("'/dev/stdout'", true),
        ("'/proc/self/fd/1'", true),
        ("'link'", true),
        ("'/dev/stderr'", false),
    ] {
        let (journal, stream) = UnixStream::pair().unwrap();
        relay_one(access, directory.path(), |command| {
            match is_stdout {
                true => command.stdout(OwnedFd::from(stream)),
                false => command.stderr(OwnedFd::from(stream)),
            };
        });
        journal.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut lines = BufReader::new(journal).lines();
        assert!(lines.any(|line| line.unwrap().contains(ENTRY)), "{access}");
    }
}

#[test]
fn a_value_that_names_no_destination_is_refused() {
    for access in ["''", "true", "'on'"] {
        let config = Config::bounded().backend("a", refusing());
        let file = config.set("log", format!("access = {access}"));
        let check = Launch::args(["check", "--config", "$CONFIG"]).file(file);
        let check = check.spawn();
        assert!(!check.wait_for_exit().success());
        assert!(check.log().contains("\"stdout\", \"stderr\" or \"off\""));
    }
}
