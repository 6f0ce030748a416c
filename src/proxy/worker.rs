//! Relay threads, each with a single-threaded runtime. A connection stays on one for life.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::task::Waker;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use slab::Slab;
use tokio::runtime::{Builder, Handle};
use tokio_util::sync::CancellationToken;

use crate::config::RelayPath;
use crate::net::Spares;
use crate::relay::{PipeCounts, Scratch};

/// Shorter than any timer that a new connection sets. A timer that is the runtime's earliest makes it
/// wake itself with a system call, and this one keeps that from happening for each connection.
const UPKEEP_INTERVAL: Duration = Duration::from_millis(500);

pub struct Worker {
    pub index: usize,
    pub runtime: Handle,
    pub connections: AtomicUsize,
    pub pipes: Arc<PipeCounts>,
    /// Only this worker's thread takes the lock.
    pub(super) scratch: Mutex<Scratch>,
    pub(super) spares: Spares,
    /// Of the connections that have a backend.
    pub(super) wakers: Mutex<Slab<Waker>>,
}

impl Worker {
    pub(super) fn wake_connections(&self) {
        // Copied first, so that the worker is not kept from its lock while it is being woken.
        let wakers = self.wakers.lock().clone();
        wakers.into_iter().for_each(|(_, waker)| waker.wake());
    }

    async fn upkeep(&self) {
        loop {
            tokio::time::sleep(UPKEEP_INTERVAL).await;
            self.scratch.lock().upkeep();
            self.spares.clear();
        }
    }
}

/// The threads. Dropping this ends them, and resets the connections that they still have.
#[derive(Default)]
pub struct Workers {
    threads: Vec<JoinHandle<()>>,
    stop: CancellationToken,
}

impl Workers {
    pub fn start_one(
        &mut self,
        path: RelayPath,
        max_pipes: u64,
        max_spares: usize,
    ) -> io::Result<Arc<Worker>> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let pipes = Arc::<PipeCounts>::default();
        let worker = Arc::new(Worker {
            index: self.threads.len(),
            runtime: runtime.handle().clone(),
            connections: AtomicUsize::new(0),
            scratch: Mutex::new(Scratch::new(path, max_pipes, Arc::clone(&pipes))),
            pipes,
            spares: Spares::new(max_spares),
            wakers: Mutex::default(),
        });
        let (own, stop) = (Arc::clone(&worker), self.stop.clone());
        let thread = std::thread::Builder::new().name(format!("worker-{}", worker.index));
        self.threads.push(thread.spawn(move || {
            runtime.block_on(stop.run_until_cancelled(own.upkeep()));
        })?);
        Ok(worker)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.stop.cancel();
        for thread in self.threads.drain(..) {
            // A thread that panicked has said so already.
            let _ = thread.join();
        }
    }
}
