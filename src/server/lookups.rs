//! The round of DNS look-ups that runs beside the main loop, and what is done with its answers.

use std::future::pending;
use std::sync::Arc;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::Server;
use crate::config::Config;
use crate::discovery::{Answers, Round, Scope};

pub enum Purpose {
    Refresh,
    /// This configuration waits for the names that are new in it.
    Reload(Arc<Config>),
}

/// At most one round at a time.
pub struct Lookups {
    running: Option<(AbortOnDropHandle<Answers>, Purpose)>,
    /// When every name was last looked up.
    pub refreshed: Instant,
}

impl Lookups {
    pub fn new() -> Self {
        Self {
            running: None,
            refreshed: Instant::now(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_none()
    }

    /// Cancels the round that is running, if there is one.
    pub fn start(&mut self, round: Round, purpose: Purpose) {
        self.running = Some((AbortOnDropHandle::new(tokio::spawn(round.run())), purpose));
    }

    pub fn cancel_reload(&mut self) {
        self.running
            .take_if(|(_, purpose)| matches!(purpose, Purpose::Reload(_)));
    }

    pub async fn finished(&mut self) -> (Answers, Purpose) {
        let Some((task, _)) = &mut self.running else {
            return pending().await;
        };
        let answers = task.await.unwrap_or_default();
        let (_, purpose) = self.running.take().expect("the round that has just ended");
        (answers, purpose)
    }
}

impl Server {
    pub(super) fn round(&self, config: &Arc<Config>, scope: Scope) -> Round {
        Round::new(&self.resolver, config, &self.dns, scope)
    }

    pub(super) fn begin_refresh(&mut self) {
        let round = self.round(&self.config, Scope::All);
        self.lookups.start(round, Purpose::Refresh);
    }

    pub(super) fn apply_answers(&mut self, answers: Answers, purpose: Purpose) {
        if let Purpose::Reload(config) = purpose {
            return self.finish_reload(config, answers);
        }
        let changed_pools = self.dns.update(answers, &self.config);
        if !changed_pools.is_empty() {
            self.install_members(&changed_pools);
        }
        self.lookups.refreshed = Instant::now();
    }
}
