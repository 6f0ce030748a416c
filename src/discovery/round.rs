//! One round of look-ups: the names of a configuration, and the targets of its SRV records.
//!
//! A round lasts for as long as answers keep coming, so many names or a slow server make it longer
//! and lose nothing. It ends when DNS has been silent for `dns.timeout`, and what is left has failed.

use std::sync::Arc;

use super::progress::Progress;
use super::resolver::{Question, Resolver};
use super::{Answers, DnsCache};
use crate::config::Config;

/// Which of a configuration's names to look up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    All,
    /// Those that have no answer yet. Someone is waiting for them, so they do not queue behind others.
    Unknown,
    /// Those in `discover`, which are enough to name the members.
    Sources,
}

pub struct Round {
    pub(super) resolver: Arc<Resolver>,
    pub(super) config: Arc<Config>,
    pub(super) known: DnsCache,
    pub(super) scope: Scope,
    questions: Vec<Question>,
}

impl Round {
    pub fn new(
        resolver: &Arc<Resolver>,
        config: &Arc<Config>,
        known: &DnsCache,
        scope: Scope,
    ) -> Self {
        let mut questions = Vec::new();
        for pool in config.pools.values() {
            match scope {
                Scope::All | Scope::Unknown => questions.extend(known.questions(pool)),
                Scope::Sources => {
                    questions.extend(pool.discover.iter().map(|source| (&source.query).into()))
                }
            }
        }
        questions.retain(|question| scope == Scope::All || !known.answers(question));
        Self {
            questions,
            resolver: Arc::clone(resolver),
            config: Arc::clone(config),
            known: known.clone(),
            scope,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.questions.is_empty()
    }

    pub async fn run(self) -> Answers {
        if self.is_empty() {
            return Answers::default();
        }
        if self.scope == Scope::Unknown {
            self.resolver.retain(|_| false);
        }
        let mut progress = Progress::new(&self);
        (self.questions.iter()).for_each(|question| progress.ask(question.clone()));
        progress.wait().await;
        progress.finish()
    }
}
