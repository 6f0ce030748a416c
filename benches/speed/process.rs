//! A child process that is pinned, measured from outside, and killed when dropped.

use std::{
    fs::{self, File},
    net::{SocketAddr, TcpStream},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::NamedTempFile;

use crate::system;

/// How long any one step may take before the trial counts as failed.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Process {
    child: Child,
    /// Standard output and error. A file, since a pipe would need a reader.
    output: NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command, cores: &[usize], input: Option<File>) -> Result<Self> {
        let output = NamedTempFile::new()?;
        system::pin_command(command, cores);
        let child = command
            .stdin(input.map_or_else(Stdio::null, Stdio::from))
            .stdout(output.as_file().try_clone()?)
            .stderr(output.as_file().try_clone()?)
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { child, output })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        system::cpu_time(self.pid())
    }

    /// Counted from the page tables: the figure in `status` is only approximate.
    pub fn resident_bytes(&self) -> Result<u64> {
        let summary = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid()))?;
        let kibibytes = system::field(&summary, "Rss")?.trim_end_matches(" kB");
        Ok(kibibytes.parse::<u64>()? * 1024)
    }

    pub fn descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.pid()))?.count())
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn output(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.output.path())?).into_owned())
    }

    /// The end of the output, for an error message.
    pub fn output_tail(&self) -> String {
        let output = self.output().unwrap_or_default();
        let mut lines: Vec<_> = output.lines().rev().take(5).collect();
        lines.reverse();
        format!("the process last wrote {:?}", lines.join("\n"))
    }

    /// Polls until `condition` holds, and gives up if the process ends first.
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut() -> bool) -> Result<()> {
        let started = Instant::now();
        while !condition() {
            if self.child.try_wait()?.is_some() || started.elapsed() > STEP_TIMEOUT {
                bail!("gave up waiting for {what}: {}", self.output_tail());
            }
            thread::sleep(Duration::from_micros(500));
        }
        Ok(())
    }

    pub fn wait_for_port(&mut self, address: SocketAddr) -> Result<()> {
        self.wait_until("its port to open", || TcpStream::connect(address).is_ok())
    }

    /// Waits for a successful exit, and returns all the CPU time that the process used.
    pub fn finish(&mut self, limit: Duration) -> Result<Duration> {
        let started = Instant::now();
        // The CPU clock can be read only until the process is reaped.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | WaitIdOptions::NOHANG;
        while waitid(WaitId::Pid(Pid::from_child(&self.child)), options)?.is_none() {
            ensure!(started.elapsed() < limit, "still running after {limit:?}");
            // Sees the exit within 1% of the running time.
            thread::sleep(started.elapsed() / 100);
        }
        let cpu_time = self.cpu_time()?;
        let status = self.child.wait()?;
        ensure!(status.success(), "{status}: {}", self.output_tail());
        Ok(cpu_time)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the process has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
