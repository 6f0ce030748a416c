//! Replacing the binary under traffic.

mod beside;
mod connections;
mod crowd;
mod failures;
mod knowledge;
mod supervisors;

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::rig::*;

/// The place from which a proxy is started, where a test puts other programs.
struct Installed(TempDir);

impl Installed {
    fn new() -> Self {
        let installed = Self(TempDir::new().unwrap());
        installed.this_build();
        installed
    }

    fn path(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap().join("hrw-proxy")
    }

    fn launch(&self, config: impl std::fmt::Display) -> Launch {
        Launch::config(config).program(&self.path())
    }

    fn link(&self, program: impl AsRef<Path>) {
        let draft = self.0.path().join("draft");
        symlink(program, &draft).unwrap();
        fs::rename(draft, self.path()).unwrap();
    }

    fn this_build(&self) {
        self.link(binary().get_program());
    }

    /// By another process: a file that one of our threads has open for writing cannot be run.
    fn copy(&self, program: impl AsRef<Path>) {
        let mut install = Command::new("install");
        assert!(
            run(install.arg(program.as_ref()).arg(self.path()))
                .status
                .success()
        );
    }

    /// A shell script that runs `first`, and then becomes this build. `$HRW_HANDOVER` begins with the
    /// step of the upgrade for which it is run.
    fn script(&self, first: &str) {
        let (draft, build) = (self.0.path().join("script"), binary());
        let (path, build) = (self.path(), build.get_program());
        let text = format!("#!/bin/bash\n{first}\nexec -a {path:?} {build:?} \"$@\"\n");
        fs::write(&draft, text).unwrap();
        self.copy(draft);
    }

    /// As one from before hand-overs, it only says how it is used when it is given no arguments.
    fn build_without_hand_over(&self, first: &str) {
        self.script(&format!("(($#)) || exit 2\n{first}"));
    }
}

/// The client's and the backend's ends of a connection on which a request has been answered.
fn open(proxy: &Proxy, backend: &Manual) -> (TcpStream, TcpStream) {
    let mut client = proxy.connect("key");
    client.send("?");
    let mut server = backend.accept();
    server.expect_bytes("?");
    server.send("!");
    client.expect_bytes("!");
    (client, server)
}

#[test]
fn no_client_is_lost_through_a_hundred_reloads_and_ten_upgrades() {
    let fleet = NamedFleet::start(&[("a", 1.0), ("b", 1.0), ("c", 1.0)]);
    let config = fleet.add_to(Config::bounded());
    let proxy = &Proxy::start(&config);
    let client = |number: usize| {
        move || {
            let (mut client, _) = proxy.greeted(format!("key:{number}"));
            client.send("request");
            client.finish();
            client.expect_rest("request", Ending::Eof);
        }
    };
    under_load((0..3).map(client), |load| {
        for round in 0..100 {
            proxy.reload(config.clone().without(["a", "b", "c"][round % 3]));
            if round % 10 == 5 {
                proxy.upgrade();
                load.run_for(3);
            }
        }
    });
    proxy.wait_until_idle();
}

#[test]
fn the_binary_now_on_disk_takes_over_the_process_and_its_connections() {
    let (backend, installed) = (Mock::named("a"), Installed::new());
    let config = Config::bounded().backend("a", backend.address);
    let proxy = installed.launch(&config).start();
    let (mut held, _) = proxy.greeted("key");
    let (pid, descriptors) = (proxy.pid(), proxy.open_descriptors());
    let limit = proxy.metric("hrw_max_connections", &[]);

    installed.copy(binary().get_program());
    assert_eq!(proxy.upgrade(), pid);
    assert_eq!(
        fs::read_link(format!("/proc/{pid}/exe")).unwrap(),
        installed.path()
    );
    held.expect_echo();
    assert_eq!(proxy.backend_of("key"), "a");
    assert_eq!(proxy.metric("hrw_max_connections", &[]), limit);
    eventually("no descriptor is inherited by mistake", || {
        proxy.open_descriptors() <= descriptors
    });

    proxy.rewrite(config.process("workers = 3"));
    proxy.upgrade();
    held.expect_echo();
    assert_eq!(
        proxy.metrics().values("hrw_worker_connections", &[]).len(),
        3
    );
}

#[test]
fn a_proxy_started_by_name_and_with_flags_is_upgraded() {
    let (backend, installed) = (Mock::named("a"), Installed::new());
    let flags = format!(
        "run --mode pinned --listen $LISTEN --admin $ADMIN --backend a={}",
        backend.address
    );
    let proxy = (Launch::args(flags.split(' ')).program("hrw-proxy".as_ref()))
        .env("PATH", format!("/nowhere:{}", installed.0.path().display()))
        .start();
    let (mut held, _) = proxy.greeted("key");
    proxy.upgrade();
    held.expect_echo();
}

#[test]
fn at_the_descriptor_limit_with_300_listeners_it_goes_forward_and_back() {
    let (backend, installed) = (Mock::named("a"), Installed::new());
    let addresses: Vec<_> = (0..300).map(|_| free_address()).collect();
    let mut config = Config::bounded().backend("a", backend.address).to_string();
    for address in &addresses {
        config += &format!("[[listener]]\naddress = '{address}'\npool = 'cache'\n");
    }
    let launch = installed.launch(config);
    let proxy = launch.under(&["prlimit", "--nofile=1024"]).start();
    let limit = proxy.metric("hrw_max_connections", &[]) as usize;
    let mut held: Vec<_> = (0..limit).map(|_| proxy.greeted("key").0).collect();
    let waiting = addresses.iter().map(|&address| {
        let mut client = connect(address);
        client.send(header("key"));
        client
    });
    let waiting: Vec<_> = waiting.collect();
    for _ in 0..3 {
        proxy.upgrade();
        held.iter_mut().for_each(Wire::expect_echo);
        assert_eq!(proxy.metric("hrw_open_connections", &[]), limit as f64);
    }
    installed.build_without_hand_over("");
    proxy.upgrade();
    held.iter_mut().for_each(Wire::expect_echo);
    drop(held);
    for mut client in waiting {
        assert_eq!(client.line(), "a");
    }
}
