//! Runs look-ups, a bounded number at a time.
//!
//! A call to the system's resolver cannot be interrupted, so each has a thread that nothing waits
//! for. A look-up that outlasts its round goes on, and the next round takes its result.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ahash::AHashMap;
use hickory_resolver::config::ResolveHosts;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot, watch};

use super::answer::{LookupError, Outcome};
use super::name_servers::NameServers;
use super::resolv_conf::ResolvConf;
use super::system::HostLookup;
use crate::config::{Dns, Host};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Question {
    Services(Host),
    Addresses(Host),
}

impl Question {
    pub fn name(&self) -> &Host {
        let (Self::Services(name) | Self::Addresses(name)) = self;
        name
    }
}

type Pending = watch::Receiver<Option<Outcome>>;

/// Each kind of look-up has slots of its own, because those for both families may all be waiting for
/// IPv6 answers that never come.
pub struct Resolver {
    address_slots: Arc<Semaphore>,
    ipv4_slots: Arc<Semaphore>,
    service_slots: Arc<Semaphore>,
    pending: Mutex<AHashMap<Question, Pending>>,
}

impl Resolver {
    /// Runs `at_once` look-ups of each kind.
    pub fn new(at_once: usize) -> Self {
        let slots = || Arc::new(Semaphore::new(at_once));
        Self {
            address_slots: slots(),
            ipv4_slots: slots(),
            service_slots: slots(),
            pending: Mutex::default(),
        }
    }

    /// Runs `lookup`, unless the same question is already under way or was answered late.
    pub(super) async fn ask(
        &self,
        question: &Question,
        lookup: impl Future<Output = Outcome> + Send + 'static,
    ) -> Outcome {
        let slots = match question {
            Question::Services(_) => &self.service_slots,
            Question::Addresses(_) => &self.address_slots,
        };
        let pending = {
            let mut all = self.pending.lock();
            let has_failed = |pending: &Pending| {
                (pending.borrow().as_ref()).is_some_and(|outcome| outcome.records.is_none())
            };
            if all.get(question).is_none_or(has_failed) {
                all.insert(question.clone(), start(slots, lookup));
            }
            all[question].clone()
        };
        let outcome = outcome_of(pending).await;
        self.pending.lock().remove(question);
        outcome
    }

    pub(super) fn ask_for_ipv4<F>(&self, lookup: F) -> impl Future<Output = Outcome> + use<F>
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        outcome_of(start(&self.ipv4_slots, lookup))
    }

    /// Gives up the look-ups that no round is waiting for, except those that `keep` accepts.
    pub(super) fn retain(&self, keep: impl Fn(&Question) -> bool) {
        self.pending.lock().retain(|question, _| keep(question));
    }
}

fn start(
    slots: &Arc<Semaphore>,
    lookup: impl Future<Output = Outcome> + Send + 'static,
) -> Pending {
    let (slots, (sender, receiver)) = (Arc::clone(slots), watch::channel(None));
    tokio::spawn(async move {
        let _slot = tokio::select! {
            biased;
            () = sender.closed() => return,
            slot = slots.acquire() => slot,
        };
        // To its end even if nobody wants it any more, because its thread must keep the slot.
        sender.send_replace(Some(lookup.await));
    });
    receiver
}

async fn outcome_of(mut pending: Pending) -> Outcome {
    let outcome = pending.wait_for(Option::is_some).await;
    let outcome = outcome.ok().and_then(|outcome| outcome.clone());
    outcome.unwrap_or_else(|| LookupError::failed("the look-up ended without a result").into())
}

/// Whom to ask. It is made for each round, so that edits to resolv.conf and hosts are seen.
pub(super) struct Upstream {
    system_resolves_hosts: bool,
    settings: ResolvConf,
    servers: NameServers,
}

impl Upstream {
    pub fn new(dns: &Dns) -> Self {
        let system_resolves_hosts = dns.servers.is_empty();
        let settings = (system_resolves_hosts.then(ResolvConf::read)).unwrap_or_default();
        let servers = match system_resolves_hosts {
            true => NameServers::new(&settings.servers, dns.timeout, ResolveHosts::Never),
            false => NameServers::new(&dns.servers, dns.timeout, ResolveHosts::Always),
        };
        Self {
            system_resolves_hosts,
            settings,
            servers,
        }
    }

    /// How much longer than `dns.timeout` a look-up may take and still succeed.
    pub fn failover_time(&self) -> Duration {
        (self.settings.failover_time()).max(self.servers.failover_time())
    }

    pub async fn services(self: Arc<Self>, name: Host) -> Outcome {
        let candidates = self.settings.candidates(&name);
        self.servers.services(&candidates).await
    }

    pub async fn addresses(self: Arc<Self>, lookup: HostLookup) -> Outcome {
        if !self.system_resolves_hosts {
            return self.servers.addresses(&lookup.host, lookup.family).await;
        }
        let (sender, receiver) = oneshot::channel();
        let run = move || _ = sender.send(lookup.run(&self.settings));
        let outcome = match thread::Builder::new().name("resolver".into()).spawn(run) {
            Ok(_detached) => receiver.await.map_err(LookupError::failed),
            Err(error) => Err(LookupError::failed(format!(
                "cannot start a thread: {error}"
            ))),
        };
        outcome.unwrap_or_else(Outcome::from)
    }
}
