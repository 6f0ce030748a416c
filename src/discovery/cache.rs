//! The last good answer for each name.

use std::net::{IpAddr, SocketAddr};

use ahash::{AHashMap, AHashSet};

use super::answer::{Addresses, Answers, Service};
use super::loops::Loops;
use super::resolver::Question;
use crate::config::{self, Address, Config, Host, Query};
use crate::placement::Mode;

/// No list in it is empty.
#[derive(Clone, Default)]
pub struct DnsCache {
    pub(super) services: AHashMap<Host, Vec<Service>>,
    pub(super) hosts: AHashMap<Host, Addresses>,
    pub(super) loops: Loops,
}

impl DnsCache {
    /// What must be looked up for `pool`, the targets of its known SRV records included.
    pub(super) fn questions(&self, pool: &config::Pool) -> Vec<Question> {
        let mut questions = Vec::new();
        for backend in &pool.backends {
            if let Address::Host(host, _) = &backend.address {
                questions.push(Question::Addresses(host.clone()));
            }
        }
        for source in &pool.discover {
            questions.push(Question::from(&source.query));
            if let Query::Srv(name) = &source.query {
                let services = self.services.get(name).into_iter().flatten();
                questions.extend(services.map(|found| Question::Addresses(found.target.clone())));
            }
        }
        questions
    }

    pub(super) fn answers(&self, question: &Question) -> bool {
        match question {
            Question::Services(name) => self.services.contains_key(name),
            Question::Addresses(host) => self.hosts.contains_key(host),
        }
    }

    /// From the lowest, IPv4 first.
    pub(super) fn ips_of(&self, host: &Host) -> &[IpAddr] {
        self.hosts.get(host).map_or(&[], |known| &known.ips)
    }

    /// Takes in what was answered, and forgets the names that `config` does not use. Returns the names
    /// of the pools whose members or addresses have changed.
    pub fn update<'a>(&mut self, answers: Answers, config: &'a Config) -> Vec<&'a str> {
        let mut changed = AHashSet::new();
        for (name, services) in answers.services {
            if self.services.get(&name) != Some(&services) {
                self.services.insert(name.clone(), services);
                changed.insert(Question::Services(name));
            }
        }
        for (host, answer) in answers.hosts {
            let addresses = self.completed(&host, answer);
            if self.ips_of(&host) != addresses.ips {
                changed.insert(Question::Addresses(host.clone()));
            }
            self.hosts.insert(host, addresses);
        }
        let old_loops = self.loops.clone();
        if !changed.is_empty() {
            self.loops = self.loops.found_again(config, self);
        }

        let (mut used, mut changed_pools) = (AHashSet::new(), Vec::new());
        for (name, pool) in &config.pools {
            let questions = self.questions(pool);
            if questions.iter().any(|question| changed.contains(question))
                || self.loops.of(pool) != old_loops.of(pool)
            {
                changed_pools.push(name.as_str());
            }
            used.extend(questions);
        }
        (self.services).retain(|name, _| used.contains(&Question::Services(name.clone())));
        (self.hosts).retain(|host, _| used.contains(&Question::Addresses(host.clone())));
        changed_pools
    }

    /// Says where this process listens, and for which pool, so that no pool is given an address that
    /// leads back to itself. Call it for each new `config`, after [`Self::update`].
    pub fn set_listeners(&mut self, listeners: Vec<(SocketAddr, String)>, config: &Config) {
        self.loops = Loops::new(listeners).found_again(config, self);
    }

    /// A family whose look-up failed keeps its addresses, if the name is still that of the same host.
    fn completed(&self, host: &Host, mut answer: Addresses) -> Addresses {
        if let Some((family, last)) = answer.failed_family.take().zip(self.hosts.get(host))
            && last.canonical_name == answer.canonical_name
        {
            answer.ips.extend(last.of(family));
        }
        // Servers rotate their answers. Every replica must try the same address first.
        answer.ips.sort_unstable();
        answer.ips.dedup();
        answer
    }

    /// A name that `config` uses, for which this knows more than `fresh`, a cache that has only
    /// `answers`.
    pub fn lost_in(&self, fresh: &Self, answers: Answers, config: &Config) -> Option<Host> {
        let mut kept = self.clone();
        kept.update(answers, config);
        let service = (kept.services.keys()).find(|name| !fresh.services.contains_key(name));
        let host = || (kept.hosts.keys()).find(|host| kept.ips_of(host) != fresh.ips_of(host));
        service.or_else(host).cloned()
    }

    /// A source that has never answered, if the pool is pinned: ranking only some of its backends would
    /// give keys other homes than the other replicas do.
    pub fn awaited_by<'a>(&self, pool: &'a config::Pool) -> Option<&'a Host> {
        let mut queries = pool.discover.iter().map(|source| &source.query);
        let silent = queries.find(|&query| !self.answers(&query.into()))?;
        (pool.rules.mode == Mode::Pinned).then(|| silent.name())
    }
}

impl From<&Query> for Question {
    fn from(query: &Query) -> Self {
        match query {
            Query::Srv(name) => Self::Services(name.clone()),
            Query::Addresses(host, _) => Self::Addresses(host.clone()),
        }
    }
}
