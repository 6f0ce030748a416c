//! The main loop: signals, the watched file, DNS rounds, and the stages of stopping.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::port::Inherited;
use super::upgrade::{Link, UpgradeError};
use super::{Server, ServerError, notify_systemd};
use crate::config::Pool;
use crate::placement::Mode;
use crate::pool::look_up;
use crate::proxy::Stop;
use crate::telemetry::outcome::Reload;
use crate::telemetry::process::COUNTERS;

const WATCH_INTERVAL: Duration = Duration::from_millis(250);
const STOPPING_INTERVAL: Duration = Duration::from_millis(10);

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    reload: Signal,
    upgrade: Signal,
}

impl Signals {
    pub fn install() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            reload: signal(SignalKind::hangup())?,
            upgrade: signal(SignalKind::user_defined2())?,
        })
    }
}

async fn stop_signal(terminate: &mut Signal, interrupt: &mut Signal) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Serving,
    /// Not ready, but accepting until then, for load balancers that are slow to notice.
    Leaving(Instant),
    /// Open connections have until then.
    Draining(Instant),
}

impl Server {
    /// Returns when the process should exit.
    pub(super) async fn control(mut self, signals: Signals) {
        let Signals {
            mut terminate,
            mut interrupt,
            mut reload,
            mut upgrade,
        } = signals;
        let mut stage = Stage::Serving;
        let mut successor = None::<Link>;
        let mut lookups = JoinSet::new();
        let [mut last_lookup, mut last_watch, mut last_tick] = [Instant::now(); 3];
        loop {
            tokio::select! {
                () = stop_signal(&mut terminate, &mut interrupt) => match self.told_to_stop(stage) {
                    Some(next) => stage = next,
                    None => return,
                },
                _ = reload.recv() => {
                    self.reload().await;
                }
                _ = upgrade.recv() => tokio::select! {
                    upgraded = self.upgrade(stage) => if let Some(link) = upgraded {
                        successor = Some(link);
                        stage = self.stop_accepting(Stop::HandOver);
                        if !self.follow_successor().await {
                            return;
                        }
                    },
                    // Dropping the attempt kills the new process.
                    () = stop_signal(&mut terminate, &mut interrupt) => match self.told_to_stop(stage) {
                        Some(next) => stage = next,
                        None => return,
                    },
                },
                nudged = nudge_from(&mut successor) => match nudged {
                    true => if !self.follow_successor().await {
                        return;
                    },
                    false => successor = None,
                },
                () = sleep_until(last_lookup + self.config.dns.refresh), if lookups.is_empty() => {
                    let (config, known) = (Arc::clone(&self.config), self.directory.clone());
                    lookups.spawn(look_up(config, known, self.budget.lookups, None));
                }
                Some(answers) = lookups.join_next() => {
                    self.apply_answers(answers.unwrap_or_default());
                    last_lookup = Instant::now();
                }
                // While stopping too: pinned connections must follow the file for as long as they last.
                () = sleep_until(last_watch + WATCH_INTERVAL), if self.config.process.watch => {
                    if self.source.has_changed() {
                        self.reload().await;
                    }
                    last_watch = Instant::now();
                }
                () = sleep_until(last_tick + STOPPING_INTERVAL), if stage != Stage::Serving => {
                    match self.advance(stage, successor.is_some()) {
                        Some(next) => stage = next,
                        None => break,
                    }
                    last_tick = Instant::now();
                }
            }
        }
        self.close_admin();
        self.admin_tasks.close();
        self.admin_tasks.wait().await;
    }

    /// The next stage, or `None` to exit now.
    fn told_to_stop(&self, stage: Stage) -> Option<Stage> {
        let open = self.proxy.gate.counts().open;
        if self.proxy.draining.swap(true, Relaxed) {
            tracing::warn!(open, "told to stop again; resetting open connections");
            return None;
        }
        tracing::info!(open, "draining; a second signal stops at once");
        if stage != Stage::Serving {
            return Some(stage);
        }
        notify_systemd(&[NotifyState::Stopping]);
        Some(Stage::Leaving(
            Instant::now() + self.config.process.drain_delay,
        ))
    }

    /// Does what is due, and returns the next stage, or `None` when the drain is over.
    fn advance(&mut self, stage: Stage, has_successor: bool) -> Option<Stage> {
        let (now, open) = (Instant::now(), || self.proxy.gate.counts().open);
        // An older process hears of the newest one's reloads only through this one.
        let is_needed = has_successor && self.predecessor.as_ref().is_some_and(Link::is_open);
        match stage {
            Stage::Leaving(until) if now >= until => return Some(self.stop_accepting(Stop::Close)),
            Stage::Draining(_) if self.acceptors.is_empty() && open() == 0 && !is_needed => {
                return None;
            }
            Stage::Draining(until) if now >= until => {
                tracing::warn!(
                    open = open(),
                    "drain_timeout has passed; resetting open connections"
                );
                return None;
            }
            _ => {}
        }
        Some(stage)
    }

    fn stop_accepting(&mut self, how: Stop) -> Stage {
        std::mem::take(&mut self.ports)
            .into_values()
            .for_each(|port| port.stop(how));
        self.acceptors.close();
        if how == Stop::HandOver {
            self.close_admin();
        }
        Stage::Draining(Instant::now() + self.config.process.drain_timeout)
    }

    /// Loads the file that the new process has loaded. Returns whether the drain may go on: pinned
    /// connections that cannot follow could write to one home while new ones read from another.
    async fn follow_successor(&mut self) -> bool {
        let is_pinned = |pool: &Arc<Pool>| pool.rules.mode == Mode::Pinned;
        let may_go_on = self.reload().await || !self.config.pools.values().any(is_pinned);
        if !may_go_on {
            tracing::warn!(
                "pinned pools cannot follow the new process; resetting open connections"
            );
        }
        may_go_on
    }

    /// Returns whether the file is now in force.
    async fn reload(&mut self) -> bool {
        let applied = match self.source.load() {
            Ok(config) => {
                self.apply(Arc::new(config), &mut Inherited::default())
                    .await
            }
            Err(error) => Err(ServerError::from(error)),
        };
        match &applied {
            Ok(()) => {
                self.nudge_predecessor();
                tracing::info!("reloaded");
                COUNTERS.reloaded(Reload::Success);
            }
            Err(error) => {
                tracing::error!("reload refused, the last good configuration stays: {error}");
                COUNTERS.reloaded(Reload::Failure);
            }
        }
        applied.is_ok()
    }

    async fn upgrade(&self, stage: Stage) -> Option<Link> {
        let started = match stage {
            Stage::Serving => self.start_successor().await,
            _ => Err(UpgradeError::Stopping),
        };
        match started {
            Ok((pid, link)) => {
                notify_systemd(&[NotifyState::MainPid(pid)]);
                tracing::info!(pid, "upgraded: the new process has the sockets; draining");
                Some(link)
            }
            Err(error) => {
                tracing::error!("no upgrade, this process serves on: {error}");
                COUNTERS.upgrade_failures.fetch_add(1, Relaxed);
                None
            }
        }
    }
}

async fn nudge_from(link: &mut Option<Link>) -> bool {
    match link {
        Some(link) => link.nudged().await,
        None => pending().await,
    }
}
