//! The main loop: it waits for signals, the watched file, DNS rounds and the time to stop.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep_until};

use super::Server;
use super::signals::{CommandSignals, StopSignals};
use super::stopping::{Next, Stage};

const WATCH_INTERVAL: Duration = Duration::from_millis(250);
const STOPPING_INTERVAL: Duration = Duration::from_millis(10);
/// Deleting the keys of a full failover journal takes a few seconds.
const JOURNAL_PATIENCE: Duration = Duration::from_secs(5);

impl Server {
    /// Returns when the process should exit.
    pub(super) async fn control(&mut self, mut stop: StopSignals, mut commands: CommandSignals) {
        let mut stage = Stage::Serving;
        let [mut last_watch, mut last_tick] = [Instant::now(); 2];
        self.lookups.refreshed = Instant::now();
        loop {
            let next_refresh = self.lookups.refreshed + self.config.dns.refresh;
            // While stopping too: pinned connections must follow the file for as long as they last.
            let follows = !self.is_replaced;
            let (watches, is_idle) = (self.config.process.watch, self.lookups.is_idle());
            let mut next = Next::Continue;
            tokio::select! {
                () = stop.recv() => next = self.told_to_stop(&mut stage),
                _ = commands.reload.recv(), if follows => self.begin_reload(),
                _ = commands.reopen_log.recv() => self.reopen_access_log(),
                _ = commands.upgrade.recv() => next = self.upgrade(&mut stage, &mut stop).await,
                () = sleep_until(next_refresh), if follows && is_idle => self.begin_refresh(),
                (answers, purpose) = self.lookups.finished(), if follows => {
                    self.apply_answers(answers, purpose);
                }
                () = sleep_until(last_watch + WATCH_INTERVAL), if follows && watches => {
                    last_watch = Instant::now();
                    if self.source.has_changed() {
                        self.begin_reload();
                    }
                }
                () = sleep_until(last_tick + STOPPING_INTERVAL), if stage != Stage::Serving => {
                    match self.advance(stage) {
                        Some(next) => stage = next,
                        None => break,
                    }
                    last_tick = Instant::now();
                }
            }
            if next == Next::Exit {
                return self.end_service(Duration::ZERO).await;
            }
        }
        self.end_service(JOURNAL_PATIENCE).await;
        self.close_admin();
        self.admin_tasks.close();
        self.admin_tasks.wait().await;
    }

    async fn end_service(&self, patience: Duration) {
        self.proxy.close_connections().await;
        let pools = &self.proxy.topology.load_full().pools;
        join_all(pools.iter().map(|pool| pool.empty_journal(patience))).await;
    }
}
