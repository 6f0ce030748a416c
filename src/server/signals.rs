//! The signals that the process acts on. One that arrives while it is busy is kept for later.

use std::io;
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::signal::SigSet;
use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// SIGTERM and SIGINT.
pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    pub fn install(runtime: &Runtime) -> io::Result<Self> {
        let _context = runtime.enter();
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub async fn recv(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }

    /// Whether one has been delivered and not yet received.
    pub async fn has_come(&mut self) -> bool {
        // The runtime looks for events before the timer can fire.
        (tokio::time::timeout(Duration::from_millis(1), self.recv()).await).is_ok()
    }
}

/// The signals that ask something of a running proxy, and must never end it.
pub struct CommandSignals {
    pub reload: Signal,
    pub reopen_log: Signal,
    pub upgrade: Signal,
}

impl CommandSignals {
    pub fn install(runtime: &Runtime) -> io::Result<Self> {
        let _context = runtime.enter();
        // With a handler, a log that reaches `ulimit -f` fails to grow instead of ending the process.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        Ok(Self {
            reload: signal(SignalKind::hangup())?,
            reopen_log: signal(SignalKind::user_defined1())?,
            upgrade: signal(SignalKind::user_defined2())?,
        })
    }
}

fn handled() -> SigSet {
    [SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2]
        .into_iter()
        .collect()
}

/// Lets the calling thread take the signals.
pub fn unblock() -> io::Result<()> {
    Ok(handled().thread_unblock()?)
}

/// The one thread that takes the signals, so that they can be held back for the whole process. An `exec`
/// makes them fatal again until the new binary has its handlers, but keeps those that are held back.
pub struct Delivery {
    set_blocked: mpsc::SyncSender<bool>,
    done: mpsc::Receiver<()>,
}

/// Signals wait until this is dropped.
pub struct Held<'a>(&'a Delivery);

impl Delivery {
    /// Call it before any other thread is started, so that all of them have the signals blocked.
    pub fn start() -> io::Result<Self> {
        handled().thread_block()?;
        let ((set_blocked, requests), (report, done)) = (mpsc::sync_channel(0), mpsc::channel());
        let run = move || {
            for blocked in requests {
                // These fail only for an invalid argument.
                let _ = match blocked {
                    true => handled().thread_block(),
                    false => handled().thread_unblock(),
                };
                let _ = report.send(());
            }
        };
        std::thread::Builder::new()
            .name("signals".into())
            .spawn(run)?;
        let delivery = Self { set_blocked, done };
        delivery.set_blocked(false);
        Ok(delivery)
    }

    pub fn hold(&self) -> Held<'_> {
        self.set_blocked(true);
        Held(self)
    }

    fn set_blocked(&self, blocked: bool) {
        // The thread lasts as long as `self`.
        let _ = self.set_blocked.send(blocked).map(|()| self.done.recv());
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.set_blocked(false);
    }
}
