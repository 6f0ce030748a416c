//! The task that runs one pool's core on one worker, and carries out what it asks for.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use ahash::{AHashMap, RandomState};
use slotmap::SecondaryMap;
use tokio::task::spawn_local;

use super::client::ClientSocket;
use super::core::{Action, ClientId, Core, Effects, Fleet, LinkId, Server, Settings, Usage};
use super::link::LinkSocket;
use crate::pool::{Pool, View};
use crate::protocol::{Cause, Layout, Protocol};

const READ_BYTES: usize = 64 << 10;

/// One worker's routers. Each lasts while it has a client or a link.
pub struct Routers {
    worker: usize,
    usage: Arc<Usage>,
    by_pool: RefCell<AHashMap<(*const Pool, Protocol), Weak<Router>>>,
}

pub(super) struct Router {
    pub pool: Arc<Pool>,
    pub protocol: Protocol,
    pub worker: usize,
    started: Instant,
    pub state: RefCell<State>,
}

pub(super) struct State {
    pub core: Core,
    /// What the core's fleet was made from.
    pub view: Arc<View>,
    layout: Rc<Layout>,
    pub clients: SecondaryMap<ClientId, ClientSocket>,
    pub links: SecondaryMap<LinkId, LinkSocket>,
    pub buffer: Box<[u8]>,
    /// The router's own task, while it has nothing to do.
    idle: Option<Waker>,
}

impl Routers {
    pub fn new(worker: usize, usage: Arc<Usage>) -> Self {
        Self {
            worker,
            usage,
            by_pool: RefCell::default(),
        }
    }

    pub(super) fn get(&self, pool: &Arc<Pool>, protocol: Protocol) -> Rc<Router> {
        let (mut routers, key) = (self.by_pool.borrow_mut(), (Arc::as_ptr(pool), protocol));
        if let Some(router) = routers.get(&key).and_then(Weak::upgrade) {
            return router;
        }
        let view = pool.view();
        let layout = Rc::new(Layout::new(view.ranking().clone().into(), [].into()));
        let fleet = fleet(&view, &layout, self.worker);
        let router = Rc::new(Router {
            pool: Arc::clone(pool),
            protocol,
            worker: self.worker,
            started: Instant::now(),
            state: RefCell::new(State {
                core: Core::new(protocol, fleet, Arc::clone(&self.usage)),
                view,
                layout,
                clients: SecondaryMap::new(),
                links: SecondaryMap::new(),
                buffer: vec![0; READ_BYTES].into(),
                idle: None,
            }),
        });
        routers.retain(|_, router| router.strong_count() > 0);
        routers.insert(key, Rc::downgrade(&router));
        spawn_local(Rc::clone(&router).run());
        router
    }
}

fn fleet(view: &View, layout: &Rc<Layout>, worker: usize) -> Fleet {
    let hasher = RandomState::with_seeds(1, 2, 3, 4);
    let servers = view.backends().map(|backend| Server {
        name: Arc::clone(&backend.live.name),
        place: hasher.hash_one(backend.addresses),
        refusal: match (backend.draining, backend.up) {
            (true, _) => Some(Cause::HomeDraining),
            (_, false) => Some(Cause::HomeDown),
            _ => None,
        },
    });
    let (timeouts, routing) = (view.settings.timeouts, view.settings.routing);
    Fleet {
        layout: Rc::clone(layout),
        servers: servers.collect(),
        settings: Settings {
            request_timeout: timeouts.request,
            idle_timeout: timeouts.idle,
            half_close_timeout: timeouts.half_close,
            split_transactions: routing.is_some_and(|routing| routing.split_transactions),
            worker: worker as u16,
        },
    }
}

impl State {
    /// Call it after anything is handed to the core.
    pub fn wake_if_needed(&mut self) {
        if let Some(task) = self.idle.take_if(|_| self.core.has_work()) {
            task.wake();
        }
    }
}

impl Router {
    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Brings the core up to date with the pool. It costs one atomic load when nothing has changed.
    pub fn follow_pool(&self, state: &mut State) {
        if self.pool.generation() == state.view.generation {
            return;
        }
        let view = self.pool.view();
        let (old, new) = (state.layout.ranking(), view.ranking());
        if view.homes_generation != state.view.homes_generation
            && (old.members() != new.members() || old.tiers() != new.tiers())
        {
            state.layout = Rc::new(Layout::new(new.clone().into(), [].into()));
        }
        state
            .core
            .set_fleet(fleet(&view, &state.layout, self.worker));
        state.view = view;
    }

    async fn run(self: Rc<Self>) {
        let mut effects = Effects::default();
        let mut tick = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
        loop {
            let is_due = poll_fn(|cx| {
                let mut state = self.state.borrow_mut();
                let is_due = tick.as_mut().poll(cx).is_ready();
                if is_due || state.core.has_work() {
                    return Poll::Ready(is_due);
                }
                state.idle = Some(cx.waker().clone());
                Poll::Pending
            });
            let is_due = is_due.await;
            let has_more = {
                let state = &mut *self.state.borrow_mut();
                if is_due {
                    if state.core.is_empty() && Rc::strong_count(&self) == 1 {
                        return;
                    }
                    state.core.tick(self.now());
                    tick.as_mut()
                        .reset(tokio::time::Instant::now() + state.core.tick_interval());
                }
                self.pass(state, &mut effects);
                state.core.has_work()
            };
            // New events are looked for first, so that a long pipeline cannot keep the others waiting.
            if has_more {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Sends every ready request, with one write to each link and to each client.
    fn pass(self: &Rc<Self>, state: &mut State, effects: &mut Effects) {
        self.follow_pool(state);
        state.core.run(self.now());
        std::mem::swap(effects, state.core.effects());
        for action in effects.actions.drain(..) {
            match action {
                Action::Connect { link, backend } => self.connect(state, link, backend),
                Action::Blame(link, fault) => self.blame(state, link, &fault),
                Action::Close(link) => drop(state.links.remove(link)),
                Action::KeepAlive(client) => {
                    let keepalive = state.view.settings.timeouts.keepalive;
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
            self.pool.failed_requests.add(cause, std::mem::take(count));
        }
    }
}
