//! The threads that serve connections, each with a runtime of its own. A connection stays on one for
//! life, so its task need not be `Send`, and shares the worker's state without a lock.

use std::cell::{OnceCell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, mpsc as blocking};
use std::thread::JoinHandle;
use std::time::Duration;

use socket2::Socket;
use tokio::runtime::{Handle, LocalRuntime};
use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_local;
use tokio_util::sync::CancellationToken;

use super::connection;
use super::frozen::{Frozen, Thaw};
use super::order::{Order, Orders};
use super::record::ConnectionRecord;
use super::subscription::{Subscribers, wake_in_batches};
use crate::config::RelayPath;
use crate::net::Spares;
use crate::relay::{PipeCounts, Scratch};
use crate::router::{Routers, Usage};

/// Shorter than any timer that a new connection sets. A timer that is the runtime's earliest makes it
/// wake itself with a system call, and this one keeps that from happening for each connection.
const UPKEEP_INTERVAL: Duration = Duration::from_millis(500);

thread_local! {
    /// Set on the workers' threads. The acceptors use it to start a connection without a message.
    static STATE: OnceCell<Rc<WorkerState>> = const { OnceCell::new() };
}

/// A worker as other threads see it.
pub struct Worker {
    pub index: usize,
    pub runtime: Handle,
    pub connections: AtomicUsize,
    pub pipes: Arc<PipeCounts>,
    inbox: mpsc::UnboundedSender<Message>,
}

/// What the connections of one worker share. No borrow of it may be held across an `await`.
pub struct WorkerState {
    pub index: usize,
    pub scratch: RefCell<Scratch>,
    pub spares: Spares,
    pub subscribers: RefCell<Subscribers>,
    pub routers: Routers,
    pub orders: Orders,
    /// Starts the upkeep timer. A timer that was always set would add a little to every wait for events.
    pub needs_upkeep: Rc<Notify>,
}

/// The most descriptors of each kind that one worker keeps.
#[derive(Clone, Copy)]
pub struct WorkerLimits {
    pub pipes: u64,
    pub spares: usize,
}

enum Message {
    Client(ConnectionRecord, Socket),
    Review,
    Drain,
    /// The token is dropped once that is done.
    GiveUpUnconfirmedWrites(Arc<()>),
    Order(Order),
    Thaw(Box<Frozen>, Thaw),
}

impl Worker {
    /// Starts a client's task on this worker.
    pub(super) fn serve(&self, record: ConnectionRecord, socket: Socket) {
        self.deliver(Message::Client(record, socket));
    }

    /// Wakes this worker's connections to the pools whose homes may have changed.
    pub(super) fn review(&self) {
        self.deliver(Message::Review);
    }

    pub(super) fn drain(&self) {
        self.deliver(Message::Drain);
    }

    pub(super) fn give_up_unconfirmed_writes(&self, token: &Arc<()>) {
        self.deliver(Message::GiveUpUnconfirmedWrites(Arc::clone(token)));
    }

    pub(super) fn order(&self, order: Order) {
        self.deliver(Message::Order(order));
    }

    pub(super) fn thaw(&self, frozen: Frozen, how: Thaw) {
        self.deliver(Message::Thaw(Box::new(frozen), how));
    }

    fn deliver(&self, message: Message) {
        STATE.with(|state| match state.get() {
            Some(state) if state.index == self.index => state.handle(message),
            // If the worker has stopped, dropping a client resets and counts it.
            _ => drop(self.inbox.send(message)),
        });
    }
}

impl WorkerState {
    fn handle(self: &Rc<Self>, message: Message) {
        match message {
            Message::Client(record, socket) => {
                self.needs_upkeep.notify_one();
                spawn_local(connection::serve(Rc::clone(self), record, socket));
            }
            Message::Review => {
                spawn_local(wake_in_batches(self.subscribers.borrow_mut().outdated()));
            }
            Message::Drain => self.routers.drain(),
            Message::GiveUpUnconfirmedWrites(_token) => self.routers.give_up_unconfirmed_writes(),
            Message::Order(order) => {
                self.orders.set(order);
                self.subscribers.borrow().wake_all();
            }
            Message::Thaw(frozen, how) => frozen.thaw_on(self, how),
        }
    }

    async fn run(self: Rc<Self>, mut inbox: mpsc::UnboundedReceiver<Message>) {
        STATE.with(|state| _ = state.set(Rc::clone(&self)));
        spawn_local(Rc::clone(&self).upkeep());
        while let Some(message) = inbox.recv().await {
            self.handle(message);
        }
    }

    async fn upkeep(self: Rc<Self>) {
        loop {
            self.needs_upkeep.notified().await;
            tokio::time::sleep(UPKEEP_INTERVAL).await;
            self.scratch.borrow_mut().upkeep();
            self.spares.clear();
            self.subscribers.borrow_mut().forget_unused_pools();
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
        limits: WorkerLimits,
        usage: Arc<Usage>,
    ) -> io::Result<Arc<Worker>> {
        let (index, stop) = (self.threads.len(), self.stop.clone());
        // A local runtime has to be made on the thread that runs it.
        let (report, started) = blocking::channel();
        let run = move || {
            let runtime = match LocalRuntime::new() {
                Ok(runtime) => runtime,
                Err(error) => return drop(report.send(Err(error))),
            };
            let (inbox, messages) = mpsc::unbounded_channel();
            let pipes = Arc::<PipeCounts>::default();
            let scratch = Scratch::new(path, limits.pipes, Arc::clone(&pipes));
            let state = Rc::new(WorkerState {
                index,
                needs_upkeep: Rc::clone(&scratch.needs_upkeep),
                scratch: RefCell::new(scratch),
                spares: Spares::new(limits.spares),
                subscribers: RefCell::default(),
                routers: Routers::new(index, usage),
                orders: Orders::default(),
            });
            runtime.spawn_local(state.run(messages));
            let _ = report.send(Ok(Arc::new(Worker {
                index,
                runtime: runtime.handle().clone(),
                connections: AtomicUsize::new(0),
                pipes,
                inbox,
            })));
            runtime.block_on(stop.cancelled());
        };
        let thread = std::thread::Builder::new().name(format!("worker-{index}"));
        self.threads.push(thread.spawn(run)?);
        started.recv().map_err(io::Error::other)?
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
