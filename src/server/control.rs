//! The main loop: it waits for signals, the watched file, DNS rounds and the time to stop.

use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Server;
use super::apply::{Next, ReloadCause};
use super::channel::UpgradeChannel;
use super::signals::{CommandSignals, StopSignals};
use super::stopping::Stage;
use crate::proxy::Stop;

const WATCH_INTERVAL: Duration = Duration::from_millis(250);
const STOPPING_INTERVAL: Duration = Duration::from_millis(10);

impl Server {
    /// Returns when the process should exit.
    pub(super) async fn control(mut self, mut stop: StopSignals, mut commands: CommandSignals) {
        let mut stage = Stage::Serving;
        let mut successor = None::<UpgradeChannel>;
        let [mut last_watch, mut last_tick] = [Instant::now(); 2];
        self.lookups.refreshed = Instant::now();
        loop {
            let next_refresh = self.lookups.refreshed + self.config.dns.refresh;
            let is_idle = self.lookups.is_idle();
            let next = tokio::select! {
                () = stop.recv() => self.told_to_stop(&mut stage),
                _ = commands.reload.recv() => self.begin_reload(ReloadCause::Operator),
                _ = commands.reopen_log.recv() => {
                    self.reopen_access_log();
                    Next::Continue
                }
                _ = commands.upgrade.recv() => tokio::select! {
                    upgraded = self.upgrade(stage) => match upgraded {
                        Some(channel) => {
                            successor = Some(channel);
                            stage = self.stop_accepting(Stop::HandOver);
                            self.begin_reload(ReloadCause::Successor)
                        }
                        None => Next::Continue,
                    },
                    // Dropping the attempt kills the new process.
                    () = stop.recv() => self.told_to_stop(&mut stage),
                },
                notified = notice_from(&mut successor) => match notified {
                    true => self.begin_reload(ReloadCause::Successor),
                    false => {
                        successor = None;
                        Next::Continue
                    }
                },
                () = sleep_until(next_refresh), if is_idle => {
                    self.begin_refresh();
                    Next::Continue
                }
                (answers, purpose) = self.lookups.finished() => self.apply_answers(answers, purpose),
                // While stopping too: pinned connections must follow the file for as long as they last.
                () = sleep_until(last_watch + WATCH_INTERVAL), if self.config.process.watch => {
                    last_watch = Instant::now();
                    match self.source.has_changed() {
                        true => self.begin_reload(ReloadCause::Operator),
                        false => Next::Continue,
                    }
                }
                () = sleep_until(last_tick + STOPPING_INTERVAL), if stage != Stage::Serving => {
                    match self.advance(stage, successor.is_some()) {
                        Some(next) => stage = next,
                        None => break,
                    }
                    last_tick = Instant::now();
                    Next::Continue
                }
            };
            if next == Next::Exit {
                return;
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
