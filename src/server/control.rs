//! The main loop: it waits for signals, the watched file, DNS rounds and the time to stop.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::Server;
use super::channel::UpgradeChannel;
use super::signals::{CommandSignals, StopSignals};
use super::stopping::Stage;
use crate::discovery::look_up;
use crate::proxy::Stop;

const WATCH_INTERVAL: Duration = Duration::from_millis(250);
const STOPPING_INTERVAL: Duration = Duration::from_millis(10);

/// Work during which the main loop heeds only the signals to stop, because it waits for DNS or for
/// another process.
#[derive(Clone, Copy)]
enum Job {
    Reload,
    Upgrade,
    FollowSuccessor,
}

impl Server {
    /// Returns when the process should exit.
    pub(super) async fn control(mut self, mut stop: StopSignals, mut commands: CommandSignals) {
        let mut stage = Stage::Serving;
        let mut successor = None::<UpgradeChannel>;
        let mut lookups = JoinSet::new();
        let [mut last_lookup, mut last_watch, mut last_tick] = [Instant::now(); 3];
        let mut next_job = None;
        loop {
            if let Some(job) = next_job.take() {
                let work = async {
                    match job {
                        Job::Reload => _ = self.reload().await,
                        Job::FollowSuccessor => return self.follow_successor().await,
                        Job::Upgrade => {
                            if let Some(channel) = self.upgrade(stage).await {
                                successor = Some(channel);
                                stage = self.stop_accepting(Stop::HandOver);
                                next_job = Some(Job::FollowSuccessor);
                            }
                        }
                    }
                    true
                };
                tokio::select! {
                    biased;
                    may_go_on = work => if !may_go_on {
                        return;
                    },
                    // Dropping an upgrade kills the new process.
                    () = stop.recv() => {
                        let Some(next) = self.told_to_stop(stage) else { return };
                        stage = next;
                        match job {
                            // Pinned connections must follow the successor for as long as they last.
                            Job::FollowSuccessor => next_job = Some(job),
                            Job::Reload => tracing::warn!("told to stop; the reload is abandoned"),
                            Job::Upgrade => {}
                        }
                    }
                }
                continue;
            }
            tokio::select! {
                () = stop.recv() => match self.told_to_stop(stage) {
                    Some(next) => stage = next,
                    None => return,
                },
                _ = commands.reload.recv() => next_job = Some(Job::Reload),
                _ = commands.reopen_log.recv() => self.reopen_access_log(),
                _ = commands.upgrade.recv() => next_job = Some(Job::Upgrade),
                notified = notice_from(&mut successor) => match notified {
                    true => next_job = Some(Job::FollowSuccessor),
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
                        next_job = Some(Job::Reload);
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

async fn notice_from(channel: &mut Option<UpgradeChannel>) -> bool {
    match channel {
        Some(channel) => channel.notified().await,
        None => pending().await,
    }
}
