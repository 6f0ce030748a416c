//! The task that runs one pool's core on one worker, and carries out what it asks for.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::sync::{Arc, LazyLock};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use ahash::AHashMap;
use enum_map::EnumMap;
use slotmap::SecondaryMap;
use tokio::task::spawn_local;

use super::client::ClientSocket;
use super::core::{Action, ClientId, Core, Effects, LinkId, Usage};
use super::link::LinkSocket;
use super::seen::Seen;
use crate::pool::Pool;
use crate::protocol::{Cause, Failure, Protocol};

/// How long to wait before asking again whether the pool is paused.
const PAUSE: Duration = Duration::from_millis(1);
/// How often each worker logs that requests fail for one reason.
const REPORT_INTERVAL: Duration = Duration::from_secs(10);
pub(super) const READ_BYTES: usize = 64 << 10;
/// How much one socket's task reads before the others get their turn.
pub(super) const TURN_BYTES: usize = 256 << 10;

/// All cores count time from one moment, since they share copies that expire.
static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

/// One worker's routers. Each lasts while it has a client or a link.
pub struct Routers {
    worker: usize,
    usage: Arc<Usage>,
    is_draining: Cell<bool>,
    by_pool: RefCell<AHashMap<(*const Pool, Protocol), Weak<Router>>>,
}

pub(super) struct Router {
    pub pool: Arc<Pool>,
    pub protocol: Protocol,
    pub worker: usize,
    pub state: RefCell<State>,
}

pub(super) struct State {
    pub core: Core,
    /// What the core's fleet was made from.
    pub seen: Seen,
    pub clients: SecondaryMap<ClientId, ClientSocket>,
    pub links: SecondaryMap<LinkId, LinkSocket>,
    pub buffer: Vec<u8>,
    /// Empty. It is swapped with the core's.
    effects: Effects,
    /// When each kind of failure was last logged.
    reported: EnumMap<Cause, Option<Duration>>,
    /// The router's own task, while it has nothing to do, and whether the core had a deadline then.
    idle: Option<(Waker, bool)>,
}

impl Routers {
    pub fn new(worker: usize, usage: Arc<Usage>) -> Self {
        Self {
            worker,
            usage,
            is_draining: Cell::new(false),
            by_pool: RefCell::default(),
        }
    }

    /// From now on, each client is closed when it is next between requests.
    pub fn drain(&self) {
        self.is_draining.set(true);
        for router in self.by_pool.borrow().values().filter_map(Weak::upgrade) {
            router.state.borrow_mut().core.drain();
        }
    }

    pub fn give_up_unconfirmed_writes(&self) {
        for router in self.by_pool.borrow().values().filter_map(Weak::upgrade) {
            let mut state = router.state.borrow_mut();
            state.core.give_up_unconfirmed_writes();
            state.wake_if_needed();
        }
    }

    pub(super) fn get(&self, pool: &Arc<Pool>, protocol: Protocol) -> Rc<Router> {
        let (mut routers, key) = (self.by_pool.borrow_mut(), (Arc::as_ptr(pool), protocol));
        if let Some(router) = routers.get(&key).and_then(Weak::upgrade) {
            return router;
        }
        let (seen, fleet) = Seen::now(pool, self.worker, None);
        let router = Rc::new(Router {
            pool: Arc::clone(pool),
            protocol,
            worker: self.worker,
            state: RefCell::new(State {
                core: Core::new(protocol, fleet, Arc::clone(&self.usage)),
                seen,
                clients: SecondaryMap::new(),
                links: SecondaryMap::new(),
                buffer: Vec::new(),
                effects: Effects::default(),
                reported: EnumMap::default(),
                idle: None,
            }),
        });
        if self.is_draining.get() {
            router.state.borrow_mut().core.drain();
        }
        routers.retain(|_, router| router.strong_count() > 0);
        routers.insert(key, Rc::downgrade(&router));
        spawn_local(Rc::clone(&router).run());
        router
    }
}

impl State {
    /// Call it after anything is handed to the core.
    pub fn wake_if_needed(&mut self) {
        // The task also has to set its timer for a deadline that is new.
        let is_needed = |(_, had_deadline): &mut (_, bool)| {
            self.core.has_work() || (!*had_deadline && self.core.deadline().is_some())
        };
        if let Some((task, _)) = self.idle.take_if(is_needed) {
            task.wake();
        }
    }
}

impl Router {
    pub fn now(&self) -> Duration {
        STARTED.elapsed()
    }

    /// Brings the core up to date with the pool. It costs two atomic loads when nothing has changed.
    pub fn follow_pool(&self, state: &mut State) {
        if !state.seen.is_current(&self.pool) {
            self.report(state);
            let (seen, fleet) = Seen::now(&self.pool, self.worker, Some(&state.seen));
            state.core.set_fleet(fleet);
            state.seen = seen;
        }
    }

    fn report(&self, state: &mut State) {
        if let Some(report) = state.core.report() {
            self.pool
                .report_requests(self.worker, state.seen.with_names(report));
        }
    }

    async fn run(self: Rc<Self>) {
        let mut timer = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
        let mut has_rung = false;
        let mut next_tick = Duration::ZERO;
        loop {
            let wait = poll_fn(|cx| {
                let mut state = self.state.borrow_mut();
                let deadline = state.core.deadline();
                let wake_at = *STARTED + deadline.map_or(next_tick, |it| it.min(next_tick));
                // A timer that is too early stays, since setting one can cost a system call.
                if wake_at < timer.deadline().into_std() || has_rung {
                    timer.as_mut().reset(wake_at.into());
                }
                has_rung = timer.as_mut().poll(cx).is_ready();
                if has_rung || state.core.has_work() {
                    return Poll::Ready(());
                }
                state.idle = Some((cx.waker().clone(), deadline.is_some()));
                Poll::Pending
            });
            wait.await;
            let (is_paused, has_more) = {
                let state = &mut *self.state.borrow_mut();
                if has_rung && self.now() >= next_tick {
                    if state.core.is_empty() && Rc::strong_count(&self) == 1 {
                        return;
                    }
                    state.core.tick(self.now());
                    self.report(state);
                    next_tick = self.now() + state.core.tick_interval();
                }
                (!self.pass(state), state.core.has_work())
            };
            if is_paused {
                tokio::time::sleep(PAUSE).await;
            } else if has_more {
                // New events are looked for first, so that a long pipeline cannot keep the others waiting.
                tokio::task::yield_now().await;
            } else if let Some(wait) = self.state.borrow_mut().core.wait_for_batch(self.now()) {
                // The runtime's timers count milliseconds, and it would wake for each event meanwhile.
                std::thread::sleep(wait);
            }
        }
    }

    /// Sends every request and reply that is ready. Returns `false` if the pool is paused.
    pub fn pass(self: &Rc<Self>, state: &mut State) -> bool {
        let has_run = self.send_requests(state);
        let mut effects = std::mem::take(&mut state.effects);
        self.carry_out(state, &mut effects);
        state.effects = effects;
        has_run
    }

    /// Puts every ready request on its link. Returns `false` if the pool is paused.
    fn send_requests(&self, state: &mut State) -> bool {
        self.follow_pool(state);
        let mut _hold = None;
        if state.seen.has_cover {
            _hold = self.pool.failover.hold();
            if _hold.is_none() {
                return false;
            }
            self.follow_pool(state);
        }
        state.core.run(self.now());
        true
    }

    /// Writes once to each link and to each client.
    fn carry_out(self: &Rc<Self>, state: &mut State, effects: &mut Effects) {
        std::mem::swap(effects, state.core.effects());
        for action in effects.actions.drain(..) {
            match action {
                Action::Connect(link) => self.connect(state, link),
                Action::Blame(link, fault) => self.blame(state, link, &fault),
                Action::Close(link) => drop(state.links.remove(link)),
                Action::KeepAlive(client) => {
                    let keepalive = state.seen.view.settings.timeouts.keepalive;
                    if let Some((socket, idle)) = state.clients.get(client).zip(keepalive) {
                        socket.endpoint.keep_alive(idle);
                    }
                }
            }
        }
        effects
            .links_to_write
            .drain(..)
            .for_each(|link| self.write_link(state, link));
        effects
            .clients_to_write
            .drain(..)
            .for_each(|client| state.write_client(client));
        effects
            .clients_to_wake
            .append(&mut state.core.effects().clients_to_wake);
        for client in effects.clients_to_wake.drain(..) {
            state.clients.get(client).inspect(|socket| socket.wake());
        }
        for (cause, count) in effects.failures.iter_mut().filter(|(_, count)| **count > 0) {
            let (pool, failure) = (&self.pool.name, Failure::from(cause));
            // Some clients hide errors, and with `noreply` they are sent none.
            if state.reported[cause].is_none_or(|last| self.now() >= last + REPORT_INTERVAL) {
                state.reported[cause] = Some(self.now());
                tracing::warn!(
                    pool,
                    reason = <&str>::from(cause),
                    "requests are failing: {failure}"
                );
            }
            self.pool.failed_requests.add(cause, std::mem::take(count));
        }
    }
}
