//! Child processes: their output, signals and what `/proc` says about them.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
use tempfile::TempDir;

use super::{eventually, eventually_some};

/// A file of this project, from its root.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A number from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| {
        (text.parse()).unwrap_or_else(|_| panic!("{name} must be a whole number"))
    })
}

/// Finds an installed program.
pub fn program(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .chain(["/usr/sbin".into(), "/sbin".into()])
        .map(|directory| directory.join(name))
        .find(|candidate| candidate.is_file())
        .unwrap_or_else(|| panic!("{name} is not installed: scripts/test installs what tests need"))
}

/// Lets a process open no descriptor, and returns the limit that it had.
pub fn forbid_descriptors(pid: u32) -> Rlimit {
    let none = Rlimit {
        current: Some(0),
        ..getrlimit(Resource::Nofile)
    };
    limit_descriptors(pid, none)
}

pub fn limit_descriptors(pid: u32, limit: Rlimit) -> Rlimit {
    let pid = Pid::from_raw(pid.cast_signed());
    prlimit(pid, Resource::Nofile, limit).expect("set a process's limit")
}

/// What a command left behind.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command that must end by itself.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    let process = Process::spawn(command);
    Finished {
        status: process.wait_for_exit(),
        stdout: process.stdout(),
        stderr: process.log(),
    }
}

/// A child that is killed when dropped, and whose log is printed if the test is failing.
pub struct Process {
    child: Mutex<Child>,
    pid: AtomicU32,
    /// They are not our children, so their pids could be used again once they have ended.
    successors: Mutex<Vec<OwnedFd>>,
    output: TempDir,
}

impl Process {
    /// Starts `command` with its output captured.
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with(command, |_| {})
    }

    /// The same, but `adjust` has the last word, so it can redirect a stream.
    pub fn spawn_with(command: &mut Command, adjust: impl FnOnce(&mut Command)) -> Self {
        let output = TempDir::new().expect("make a directory");
        let file = |name| File::create(output.path().join(name)).expect("make a file");
        adjust(
            command
                .stdin(Stdio::null())
                .stdout(file("stdout"))
                .stderr(file("stderr")),
        );
        let child = (command.spawn()).unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self {
            pid: child.id().into(),
            child: child.into(),
            successors: Mutex::default(),
            output,
        }
    }

    pub fn pid(&self) -> u32 {
        self.pid.load(Ordering::SeqCst)
    }

    /// From now on signals, `/proc` and the final kill also mean `pid`, a successor that the child
    /// started. [`Self::exited`] still means the child.
    pub fn follow(&self, pid: u32) {
        self.pid.store(pid, Ordering::SeqCst);
        let handle = pidfd_open(self.process_id(), PidfdFlags::empty()).expect("a running process");
        self.successors.lock().expect("the successors").push(handle);
    }

    /// Standard error so far.
    pub fn log(&self) -> String {
        read(&self.output.path().join("stderr"))
    }

    /// Standard output so far.
    pub fn stdout(&self) -> String {
        read(&self.output.path().join("stdout"))
    }

    /// Waits for a whole line of the log that contains `text`, and returns the first.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        self.wait_for_nth_log(0, text)
    }

    /// The same for a later one, counting from 0.
    #[track_caller]
    pub fn wait_for_nth_log(&self, index: usize, text: &str) -> String {
        eventually_some(&format!("a log line with {text:?}"), || {
            (self.log().split_inclusive('\n'))
                .filter(|line| line.ends_with('\n') && line.contains(text))
                .nth(index)
                .map(|line| line.trim_end().to_owned())
        })
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        kill_process(self.process_id(), signal).expect("send a signal");
    }

    fn process_id(&self) -> Pid {
        Pid::from_raw(self.pid().cast_signed()).expect("a pid")
    }

    /// Sends SIGSTOP, and waits until every thread has stopped.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        eventually("every thread stops", || {
            (self.proc_entries("task").iter())
                .all(|task| read(&task.join("status")).contains("State:\tT"))
        });
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Kills the child and every successor that was followed, and waits until the child has gone.
    pub fn kill(&self) {
        let mut child = self.child.lock().expect("the child");
        for successor in self.successors.lock().expect("the successors").drain(..) {
            let _ = pidfd_send_signal(successor, Signal::KILL);
        }
        self.pid.store(child.id(), Ordering::SeqCst);
        let _ = child.kill();
        let _ = child.wait();
    }

    pub fn exited(&self) -> Option<ExitStatus> {
        self.child
            .lock()
            .expect("the child")
            .try_wait()
            .expect("poll the child")
    }

    #[track_caller]
    pub fn wait_for_exit(&self) -> ExitStatus {
        eventually_some("the process exits", || self.exited())
    }

    /// What each open descriptor is, such as `socket:[123]` or `pipe:[456]`.
    pub fn descriptors(&self) -> Vec<String> {
        (self.proc_entries("fd").iter())
            .filter_map(|entry| Some(fs::read_link(entry).ok()?.display().to_string()))
            .collect()
    }

    pub fn open_descriptors(&self) -> usize {
        self.proc_entries("fd").len()
    }

    pub fn resident_bytes(&self) -> usize {
        let statm = read(&self.proc_path("statm"));
        let pages = statm
            .split(' ')
            .nth(1)
            .and_then(|field| field.parse::<usize>().ok());
        pages.expect("resident pages") * rustix::param::page_size()
    }

    /// The most that has ever been resident.
    pub fn peak_resident_bytes(&self) -> usize {
        let status = read(&self.proc_path("status"));
        let mut words = status.split_whitespace();
        let kib = words.find(|&word| word == "VmHWM:").and(words.next());
        kib.and_then(|it| it.parse::<usize>().ok()).expect("a peak") << 10
    }

    /// User and system time so far.
    pub fn cpu_seconds(&self) -> f64 {
        let stat = read(&self.proc_path("stat"));
        let (_, fields) = stat
            .rsplit_once(") ")
            .expect("the end of the command's name");
        let ticks =
            (fields.split(' ').skip(11).take(2)).map(|field| field.parse::<f64>().expect("ticks"));
        ticks.sum::<f64>() / rustix::param::clock_ticks_per_second() as f64
    }

    fn proc_path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid()).into()
    }

    fn proc_entries(&self, name: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.proc_path(name)).expect("a running process");
        entries.flatten().map(|entry| entry.path()).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "--- log of process {} (exit: {:?})\n{}",
                self.pid(),
                self.exited(),
                self.log()
            );
        }
        self.kill();
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
