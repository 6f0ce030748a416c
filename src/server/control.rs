//! The main loop: it waits for signals, the watched file, DNS rounds and the time to stop.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::Server;
use super::channel::UpgradeChannel;
use super::stopping::Stage;
use crate::discovery::look_up;
use crate::proxy::Stop;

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
        let mut successor = None::<UpgradeChannel>;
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
                    upgraded = self.upgrade(stage) => if let Some(channel) = upgraded {
                        successor = Some(channel);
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
                    let (config, known) = (Arc::clone(&self.config), self.dns.clone());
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
}

async fn nudge_from(channel: &mut Option<UpgradeChannel>) -> bool {
    match channel {
        Some(channel) => channel.nudged().await,
        None => pending().await,
    }
}
