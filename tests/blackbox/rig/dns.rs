//! A real DNS server on loopback, which knows only `.test` and asks nobody else.

use std::net::SocketAddr;
use std::ops::Deref;
use std::process::Command;

use super::{Config, Process, eventually, eventually_some, free_address, program};

/// dnsmasq. `kill`, `freeze` and `thaw` come from [`Process`].
pub struct Dns {
    pub address: SocketAddr,
    process: Process,
}

impl Deref for Dns {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Dns {
    /// Each record is one of dnsmasq's options, such as `host-record=a.test,127.0.0.1`.
    pub fn start(records: &[String]) -> Self {
        Self::start_at(free_address(), records)
    }

    fn start_at(address: SocketAddr, records: &[String]) -> Self {
        let mut command = Command::new(program("dnsmasq"));
        command
            .args(["--keep-in-foreground", "--log-facility=-", "--pid-file="])
            .args(["--conf-file=/dev/null", "--bind-interfaces"])
            .args(["--no-resolv", "--no-hosts", "--local=/test/"])
            .arg(format!("--listen-address={}", address.ip()))
            .arg(format!("--port={}", address.port()))
            .args(records.iter().map(|record| format!("--{record}")));
        // After a restart the port can still be taken for a moment, and dnsmasq then exits.
        let process = eventually_some("dnsmasq gets its port", || {
            let process = Process::spawn(&mut command);
            let has_started = || process.log().contains("started");
            eventually("dnsmasq starts or exits", || {
                has_started() || process.exited().is_some()
            });
            has_started().then_some(process)
        });
        Self { address, process }
    }

    /// Starts it again with these records only.
    pub fn serve(&mut self, records: &[String]) {
        self.kill();
        *self = Self::start_at(self.address, records);
    }

    /// Makes `config` ask this server, and often.
    pub fn add_to(&self, config: Config) -> Config {
        config
            .set("dns", format!("servers = ['{}']", self.address))
            .set("dns", "refresh = '20ms'")
    }
}
