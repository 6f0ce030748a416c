//! Files, flags and variables: what starts a proxy, and what is said about those that do not.

use crate::rig::*;

mod flags;
mod limits;
mod mistakes;
mod ports;
mod released;
mod saved_files;
mod unused;

/// A valid file, which tests break one line at a time.
const GOOD: &str = "\
[admin]
address = '$ADMIN'

[[listener]]
address = '$LISTEN'
pool = 'cache'

[pool.cache]
mode = 'bounded'
health = { interval = '1h' }
backends = [
  { name = 'a', address = '127.0.0.1:1' },
  { name = 'b', address = '127.0.0.1:2' },
]
";

#[track_caller]
fn good_but(old: &str, new: &str) -> String {
    assert!(GOOD.contains(old));
    GOOD.replacen(old, new, 1)
}

/// Runs `subcommand` on a file of these bytes.
fn spawn_on_file(subcommand: &str, bytes: impl AsRef<[u8]>) -> Proxy {
    Launch::args([subcommand, "--config", "$CONFIG"])
        .file_bytes(bytes)
        .spawn()
}

#[track_caller]
fn expect_valid(bytes: impl AsRef<[u8]>) {
    let check = spawn_on_file("check", bytes);
    assert!(check.wait_for_exit().success());
}

/// Waits for a failure that is not a crash, and returns a message that has all of `words`.
#[track_caller]
fn expect_failure(proxy: &Proxy, words: &[&str]) -> String {
    let status = proxy.wait_for_exit();
    assert!(matches!(status.code(), Some(1..100)), "{status}");
    let message = proxy.log();
    for word in words {
        assert!(message.contains(word), "the message lacks {word:?}");
    }
    message
}

/// Both `check` and `run` must refuse the file, in one short message that names it, the line if one
/// is given, and all of `words`.
#[track_caller]
fn expect_refusal(bytes: impl AsRef<[u8]>, line: Option<usize>, words: &[&str]) {
    for subcommand in ["check", "run"] {
        let proxy = spawn_on_file(subcommand, &bytes);
        let message = expect_failure(&proxy, words);
        let path = proxy.config_path().display().to_string();
        let place = line.map_or(format!("{path}:"), |line| format!("{path}:{line}: "));
        assert!(message.contains(&place), "the message lacks {place:?}");
        assert_eq!(message.matches(&path).count(), 1);
        assert!(
            message.lines().count() <= 4 && message.len() < 1500,
            "the message is too long"
        );
        assert_eq!(proxy.stdout(), "");
    }
}
