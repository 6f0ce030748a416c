//! The look-ups of a round that is under way.

use std::sync::Arc;

use ahash::AHashSet;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};

use super::answer::{Answers, Family, LookupError, Outcome, Records};
use super::resolver::{Question, Upstream};
use super::system::HostLookup;
use super::{Round, Scope};
use crate::config::{Host, Query};

enum Event {
    Answered(Question, Outcome),
    AnsweredForIpv4(Host, Outcome),
}

pub struct Progress<'a> {
    round: &'a Round,
    upstream: Arc<Upstream>,
    /// The names whose addresses are themselves backends.
    sources: AHashSet<&'a Host>,
    lookups: FuturesUnordered<BoxFuture<'a, Event>>,
    asked: AHashSet<Question>,
    open: AHashSet<Question>,
    without_ipv4_lookup: AHashSet<Host>,
    answers: Answers,
}

impl<'a> Progress<'a> {
    pub fn new(round: &'a Round) -> Self {
        let sources = round.config.pools.values().flat_map(|pool| &pool.discover);
        Self {
            round,
            upstream: Arc::new(Upstream::new(&round.config.dns)),
            sources: sources
                .map(|source| &source.query)
                .map(Query::name)
                .collect(),
            lookups: FuturesUnordered::new(),
            asked: AHashSet::new(),
            open: AHashSet::new(),
            without_ipv4_lookup: AHashSet::new(),
            answers: Answers::default(),
        }
    }

    pub fn ask(&mut self, question: Question) {
        if !self.asked.insert(question.clone()) {
            return;
        }
        self.open.insert(question.clone());
        let (resolver, upstream) = (&self.round.resolver, Arc::clone(&self.upstream));
        let lookup = match &question {
            Question::Services(name) => upstream.services(name.clone()).boxed(),
            Question::Addresses(host) => {
                self.without_ipv4_lookup.insert(host.clone());
                upstream.addresses(self.host_lookup(host, None)).boxed()
            }
        };
        self.lookups.push(Box::pin(async move {
            let outcome = resolver.ask(&question, lookup).await;
            Event::Answered(question, outcome)
        }));
    }

    /// Returns when no question is open, or DNS has been silent for too long.
    pub async fn wait(&mut self) {
        let timeout = self.round.config.dns.timeout;
        let longest_silence = timeout + self.upstream.failover_time();
        let mut last_answer = Instant::now();
        while !self.open.is_empty() {
            tokio::select! {
                biased;
                Some(event) = self.lookups.next() => if self.record(event) {
                    last_answer = Instant::now();
                },
                () = sleep_until(last_answer + timeout / 2), if !self.without_ipv4_lookup.is_empty() => {
                    self.ask_for_ipv4();
                }
                () = sleep_until(last_answer + longest_silence) => break,
            }
        }
    }

    /// Some servers and firewalls drop AAAA queries, and a look-up of both families then takes many
    /// seconds. This also repeats a query that was lost.
    fn ask_for_ipv4(&mut self) {
        for host in std::mem::take(&mut self.without_ipv4_lookup) {
            let lookup = self.host_lookup(&host, Some(Family::V4));
            let lookup = Arc::clone(&self.upstream).addresses(lookup);
            let outcome = self.round.resolver.ask_for_ipv4(lookup);
            let event = outcome.map(|outcome| Event::AnsweredForIpv4(host, outcome));
            self.lookups.push(event.boxed());
        }
    }

    fn host_lookup(&self, host: &Host, family: Option<Family>) -> HostLookup {
        let last = self.round.known.hosts.get(host);
        HostLookup {
            host: host.clone(),
            family,
            last_canonical_name: last.and_then(|last| last.canonical_name.clone()),
            // A new backend can be used with either family, so its first answer does not wait.
            check_families: last.is_some() || self.sources.contains(host),
        }
    }

    /// Returns whether the event shows that DNS is answering.
    fn record(&mut self, event: Event) -> bool {
        let (Event::Answered(_, outcome) | Event::AnsweredForIpv4(_, outcome)) = &event;
        let is_answer = outcome.records.is_some()
            || (outcome.error.as_ref()).is_some_and(LookupError::is_negative_answer);
        match event {
            Event::Answered(question, outcome) => self.record_outcome(&question, outcome),
            Event::AnsweredForIpv4(host, outcome) => {
                if let Some(Records::Addresses(mut addresses)) = outcome.records {
                    addresses.failed_family = Some(Family::V6);
                    self.answers.hosts.entry(host).or_insert(addresses);
                }
            }
        }
        is_answer
    }

    fn record_outcome(&mut self, question: &Question, outcome: Outcome) {
        let name = question.name();
        self.open.remove(question);
        self.without_ipv4_lookup.remove(name);
        if let Some(error) = outcome.error {
            self.answers.add_failure(name, error);
        }
        match outcome.records {
            Some(Records::Addresses(found)) => _ = self.answers.hosts.insert(name.clone(), found),
            Some(Records::Services(services)) => {
                for service in &services {
                    let target = Question::Addresses(service.target.clone());
                    let is_wanted = match self.round.scope {
                        Scope::All => true,
                        Scope::Unknown => !self.round.known.answers(&target),
                        Scope::Sources => false,
                    };
                    if is_wanted {
                        self.ask(target);
                    }
                }
                self.answers.services.insert(name.clone(), services);
            }
            None => {}
        }
    }

    /// Counts the questions that are still open as failures.
    pub fn finish(mut self) -> Answers {
        let mut still_wanted = AHashSet::new();
        for question in &self.open {
            let name = question.name();
            let ipv4 = self.answers.hosts.get(name);
            let known = self.round.known.ips_of(name);
            // A late answer would be older than the IPv4 one, and could undo the change in that.
            if ipv4.is_none_or(|ipv4| ipv4.ips.iter().all(|ip| known.contains(ip))) {
                still_wanted.insert(question);
            }
            let error = match ipv4 {
                Some(_) => LookupError::OneFamily(Family::V6, LookupError::TimedOut.into()),
                None => LookupError::TimedOut,
            };
            self.answers.add_failure(name, error);
        }
        (self.round.resolver).retain(|question| still_wanted.contains(question));
        self.answers
    }
}
