//! A machine of a test's own: only loopback, and its own hosts file and resolv.conf.

use std::collections::BTreeSet;
use std::fs;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::rig::{program, run};

/// Set inside the namespaces, to the directory whose files are mounted over those in /etc.
const FILES: &str = "TEST_ETC";
const SET_UP: &str = r#"
    ip link set lo up
    for file in hosts resolv.conf nsswitch.conf; do mount --bind "$TEST_ETC/$file" "/etc/$file"; done
    # A caching daemon outside would answer for this machine.
    if [ -d /var/run/nscd ]; then mount -t tmpfs none /var/run/nscd; fi
    exec "$@"
"#;

/// Proof that the files in /etc are the test's own.
pub struct Machine(());

impl Machine {
    pub fn hosts(&self, text: &str) {
        fs::write("/etc/hosts", text).unwrap();
    }

    pub fn resolv_conf(&self, text: &str) {
        fs::write("/etc/resolv.conf", text).unwrap();
    }

    /// What `getent ahosts` prints for `name`.
    pub fn getent(&self, name: &str) -> BTreeSet<IpAddr> {
        let found = run(Command::new(program("getent")).args(["ahosts", name]));
        let first_word = |line: &str| line.split(' ').next().unwrap().parse().unwrap();
        found.stdout.lines().map(first_word).collect()
    }
}

/// Runs `test` in new namespaces. A process with threads cannot enter a user namespace, so the
/// calling test is run again there, in a process of its own.
pub fn on_own_machine(test: impl FnOnce(&Machine)) {
    if let Some(files) = std::env::var_os(FILES) {
        let identity = |path: &Path| {
            fs::metadata(path)
                .map(|file| (file.dev(), file.ino()))
                .unwrap()
        };
        let own_hosts = Path::new(&files).join("hosts");
        assert_eq!(identity(Path::new("/etc/hosts")), identity(&own_hosts));
        return test(&Machine(()));
    }
    let files = TempDir::new().unwrap();
    for (name, text) in [
        ("hosts", ""),
        ("resolv.conf", "nameserver 127.0.0.1\n"),
        ("nsswitch.conf", "hosts: files dns\n"),
    ] {
        fs::write(files.path().join(name), text).unwrap();
    }
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
    let name = std::thread::current().name().unwrap().to_owned();
    let output = Command::new(program("unshare"))
        .args([
            "--map-root-user",
            "--mount",
            "--net",
            "sh",
            "-ec",
            SET_UP,
            "sh",
        ])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", &name])
        .env("PATH", path)
        .env(FILES, files.path())
        .env_remove("LOCALDOMAIN")
        .env_remove("RES_OPTIONS")
        .output()
        .unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(
        output.status.success() && out.contains(" 1 passed"),
        "{out}{errors}"
    );
}
