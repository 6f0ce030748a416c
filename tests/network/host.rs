//! A network namespace.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::rig::program;

/// It starts with loopback alone and no route out, and is removed when dropped.
pub struct Host {
    name: String,
}

impl Host {
    pub fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        assert!(
            rustix::process::geteuid().is_root(),
            "these tests need root: run scripts/test-network"
        );
        let name = format!(
            "hrw-{}-{}",
            std::process::id(),
            NEXT.fetch_add(1, Ordering::Relaxed)
        );
        execute(&format!("ip netns add {name}"));
        let host = Self { name };
        host.execute("ip link set lo up");
        host
    }

    /// Moves this thread in, and with it the sockets, threads and processes that it makes from now on.
    pub fn enter(&self) {
        let namespace = File::open(format!("/run/netns/{}", self.name)).expect("open a namespace");
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
            .expect("enter a namespace");
    }

    /// Does something inside, and leaves this thread where it is.
    pub fn within<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let inside = || {
            self.enter();
            work()
        };
        std::thread::scope(|scope| scope.spawn(inside).join().expect("work in a namespace"))
    }

    /// Runs a command inside, split at spaces, and returns what it printed.
    pub fn execute(&self, line: &str) -> String {
        self.within(|| execute(line))
    }

    /// Sets one of `net.ipv4`.
    pub fn tune(&self, setting: &str, value: &str) {
        self.within(|| fs::write(format!("/proc/sys/net/ipv4/{setting}"), value))
            .expect("change a kernel setting");
    }

    /// Joins two hosts with a veth pair, on which this one is `subnet`.1 and the other `subnet`.2.
    pub fn link(&self, other: &Self, device: &str, subnet: &str) {
        let peer = &other.name;
        self.execute(&format!(
            "ip link add {device} type veth peer name {device} netns {peer}"
        ));
        for (host, number) in [(self, 1), (other, 2)] {
            host.execute(&format!("ip address add {subnet}.{number}/24 dev {device}"));
            // Or a whole 64 KiB batch of segments would cross, and be dropped, as one packet.
            host.execute(&format!("ip link set {device} gso_max_segs 1 up"));
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // The script's private mount takes the name with it if this fails.
        let _ = Command::new(program("ip"))
            .args(["netns", "delete", &self.name])
            .status();
    }
}

fn execute(line: &str) -> String {
    let (name, arguments) = line.split_once(' ').expect("a program and its arguments");
    let output = (Command::new(program(name))
        .args(arguments.split_whitespace())
        .output())
    .expect("run a program");
    assert!(
        output.status.success(),
        "{line}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}
