//! What the tool asks of the kernel. All of its `unsafe` is here.
#![allow(unsafe_code)]

use std::{
    fs, io,
    os::{fd::AsRawFd, unix::process::CommandExt},
    process::Command,
    sync::{
        Barrier,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::{
    process::{self, Resource, Signal},
    thread::{CpuSet, UnshareFlags, sched_getaffinity, sched_setaffinity, unshare_unsafe},
};
use socket2::Socket;

/// The core for the program under test, and the core for its clients and backends.
#[derive(Clone, Copy)]
pub struct Cores {
    pub proxy: usize,
    pub load: usize,
}

impl Cores {
    /// Takes the last and the first core that this process may use.
    pub fn choose() -> Result<Self> {
        let allowed = sched_getaffinity(None)?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        match (cores.next(), cores.next_back()) {
            (Some(load), Some(proxy)) => Ok(Self { proxy, load }),
            _ => bail!("the benchmark needs two cores, and this process may use only one"),
        }
    }
}

fn pin(cores: &[usize]) -> io::Result<()> {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    Ok(sched_setaffinity(None, &set)?)
}

/// Makes the command run on `cores` alone, and die with the thread that starts it.
pub fn pin_command(command: &mut Command, cores: &[usize]) {
    let cores = cores.to_vec();
    let prepare = move || {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        pin(&cores)
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(prepare) };
}

/// Runs `work` on the load core, in a new network namespace that has only loopback.
///
/// A trial thus starts with every port free and no socket in TIME_WAIT, whatever ran before it.
pub fn isolated<T: Send>(cores: Cores, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let enter_and_work = || {
        // SAFETY: only unsharing the descriptor table can break Rust's assumptions.
        unsafe { unshare_unsafe(UnshareFlags::NEWNET) }
            .context("cannot make a network namespace: run as root, or allow user namespaces")?;
        pin(&[cores.load])?;
        // Linux's default. A host that has chosen BBR would add its pacing timers to every figure.
        let route = |to| format!("route change local {to} dev lo table local congctl cubic");
        for command in [
            "link set lo up".into(),
            route("127.0.0.0/8"),
            route("127.0.0.1"),
        ] {
            let status = Command::new("ip")
                .args(command.split(' '))
                .status()
                .context("cannot run `ip`: install iproute2")?;
            ensure!(status.success(), "`ip {command}` failed");
        }
        work()
    };
    thread::scope(|scope| joined(scope.spawn(enter_and_work)))
}

/// Runs `work` while a busy loop competes for `core`, and so takes half of it.
pub fn beside_busy_loop<T>(core: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (pinned, done) = (Barrier::new(2), AtomicBool::new(false));
    thread::scope(|scope| {
        let busy = scope.spawn(|| {
            let outcome = pin(&[core]);
            pinned.wait();
            while !done.load(Ordering::Relaxed) {
                std::hint::spin_loop();
            }
            outcome
        });
        pinned.wait();
        let outcome = work();
        done.store(true, Ordering::Relaxed);
        joined(busy)?;
        outcome
    })
}

/// Waits for a thread and passes its panic on, if it had one.
pub fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Lets this process and its children open as many descriptors as the hard limit allows.
pub fn raise_descriptor_limit() -> io::Result<()> {
    let mut limit = process::getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    Ok(process::setrlimit(Resource::Nofile, limit)?)
}

pub fn descriptor_limit() -> usize {
    let limit = process::getrlimit(Resource::Nofile).maximum;
    limit.map_or(usize::MAX, |limit| limit as usize)
}

/// User and kernel time of all of a process's threads, ended ones included, to the nanosecond.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let mut clock = 0;
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: each call writes only through its pointer, which refers to a live local.
    let failed = unsafe {
        libc::clock_getcpuclockid(pid.cast_signed(), &raw mut clock) != 0
            || libc::clock_gettime(clock, &raw mut time) != 0
    };
    ensure!(!failed, "cannot read the CPU clock of process {pid}");
    Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// Makes `bind` leave the choice of a port to `connect`. A port taken by `bind` is closed to
/// every other socket, which would lengthen the proxy's own search for one.
pub fn defer_port_choice(socket: &Socket) -> io::Result<()> {
    let enable: libc::c_int = 1;
    // SAFETY: the descriptor is open, and the pointer and the length describe `enable`.
    let outcome = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_IP,
            libc::IP_BIND_ADDRESS_NO_PORT,
            (&raw const enable).cast(),
            size_of_val(&enable) as libc::socklen_t,
        )
    };
    match outcome {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// TCP segments sent so far by every process in this thread's network namespace.
pub fn segments_sent() -> Result<u64> {
    let table = fs::read_to_string("/proc/thread-self/net/snmp")?;
    let mut lines = table.lines().filter(|line| line.starts_with("Tcp:"));
    let (names, values) = lines.next().zip(lines.next()).context("no TCP counters")?;
    let mut counters = names.split(' ').zip(values.split(' '));
    let (_, value) = counters
        .find(|&(name, _)| name == "OutSegs")
        .context("no OutSegs counter")?;
    Ok(value.parse()?)
}

/// The value of the first `name: value` line of a text.
pub fn field<'a>(text: &'a str, name: &str) -> Result<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim())
        .with_context(|| format!("no field named {name}"))
}

/// One sentence on the hardware and the kernel.
pub fn describe_machine() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    Ok(format!(
        "{}, {} cores, Linux {}",
        field(&processors, "model name").unwrap_or(std::env::consts::ARCH),
        thread::available_parallelism()?,
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
    ))
}
