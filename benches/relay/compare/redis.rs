//! A real Redis under `redis-benchmark`.

use std::{net::SocketAddr, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};

use super::rows::REDIS_VALUE_BYTES;
use crate::{
    process::{Process, STEP_TIMEOUT, free_addresses},
    system::{self, Cores},
};

pub struct Redis {
    _server: Process,
    pub address: SocketAddr,
    cores: Cores,
}

impl Redis {
    pub fn start(cores: Cores, directory: &Path) -> Result<Self> {
        let [address] = free_addresses()?;
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--save", "", "--port"]);
        command
            .arg(address.port().to_string())
            .current_dir(directory);
        let mut server = Process::start(&mut command, &[cores.load], None)?;
        server.wait_for_port(address)?;
        Ok(Self {
            _server: server,
            address,
            cores,
        })
    }

    fn client(
        &self,
        program: &str,
        address: SocketAddr,
        arguments: &str,
        limit: Duration,
    ) -> Result<String> {
        let mut command = Command::new(program);
        command.args(["-h", "127.0.0.1", "-p"]);
        command
            .arg(address.port().to_string())
            .args(arguments.split(' '));
        let mut process = Process::start(&mut command, &[self.cores.load], None)?;
        process
            .finish(limit)
            .with_context(|| format!("{program} failed"))?;
        process.output()
    }

    /// Makes `each` SETs and as many GETs through `target`, and returns requests per second.
    pub fn benchmark(&self, target: SocketAddr, each: usize) -> Result<f64> {
        let arguments = format!("-t set,get -c 50 -d {REDIS_VALUE_BYTES} -n {each} --csv");
        let report = self.client(
            "redis-benchmark",
            target,
            &arguments,
            STEP_TIMEOUT + Duration::from_millis(each as u64),
        )?;
        let mut seconds_per_pair = 0.0;
        for test in ["\"SET\",\"", "\"GET\",\""] {
            let line = report.lines().find_map(|line| line.strip_prefix(test));
            let rate = line.and_then(|line| line.split('"').next()?.parse::<f64>().ok());
            seconds_per_pair += 1.0 / rate.context("redis-benchmark reported no rate")?;
        }
        Ok(2.0 / seconds_per_pair)
    }

    /// `redis-benchmark` parses replies but does not compare them, so ask Redis what it saw.
    pub fn verify(&self, gets: usize) -> Result<()> {
        let statistics = self.client("redis-cli", self.address, "info stats", STEP_TIMEOUT)?;
        let hits: usize = system::field(&statistics, "keyspace_hits")?.parse()?;
        ensure!(hits >= gets, "Redis counted {hits} hits for {gets} GETs");
        self.client("redis-cli", self.address, "config resetstat", STEP_TIMEOUT)?;
        Ok(())
    }
}
