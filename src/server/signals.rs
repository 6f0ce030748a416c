//! The signals that the process acts on. One that arrives while it is busy is kept for later.

use std::io;

use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// SIGTERM and SIGINT.
pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    pub fn install() -> io::Result<Self> {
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
