//! One round of DNS look-ups. It runs beside the data path, which only ever sees the results.

use std::future::pending;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::{StreamExt, stream};
use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolverConfig};
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::{RData, RecordType};
use tokio::time::{Instant, sleep_until};

use super::DnsCache;
use super::cache::Service;
use crate::config::{Config, Dns, Host};
use crate::telemetry::process::COUNTERS;

#[derive(Default)]
pub struct Answers {
    pub(super) services: Vec<(Host, Vec<Service>)>,
    /// The A and the AAAA records; `None` where that look-up failed.
    pub(super) ips: Vec<(Host, [Option<Vec<IpAddr>>; 2])>,
}

/// Looks up the names that `config` uses, `at_once` at a time. With a `deadline`, someone is waiting:
/// only names that are not yet `known` are asked for, and the round ends then with what it has.
pub async fn look_up(
    config: Arc<Config>,
    mut known: DnsCache,
    at_once: usize,
    deadline: Option<Instant>,
) -> Answers {
    let wanted_hosts = |known: &DnsCache| {
        let mut hosts = known.host_names(&config);
        hosts.retain(|host| deadline.is_none() || !known.knows_host(host));
        hosts
    };
    let service_names = DnsCache::service_names(&config);
    let wanted_services: Vec<_> = service_names
        .filter(|name| deadline.is_none() || !known.services.contains_key(name))
        .cloned()
        .collect();
    if wanted_services.is_empty() && wanted_hosts(&known).is_empty() {
        return Answers::default();
    }
    let resolver = match resolver(&config.dns) {
        Ok(inner) => Resolver { inner, deadline },
        Err(error) => {
            failed("any name", &format_args!("{error}; set dns.servers"));
            return Answers::default();
        }
    };

    let services = stream::iter(wanted_services).map(|name| services(&resolver, name));
    let services: Vec<_> = services.buffer_unordered(at_once).collect().await;
    let services: Vec<_> = services.into_iter().flatten().collect();
    known.services.extend(services.iter().cloned());
    let ips = stream::iter(wanted_hosts(&known)).map(|host| ips(&resolver, host));
    let ips = ips.buffer_unordered(at_once).collect().await;
    Answers { services, ips }
}

struct Resolver {
    inner: TokioResolver,
    deadline: Option<Instant>,
}

async fn out_of_time(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}

/// Made for each round, so that it has no stale cache and sees edits to resolv.conf and hosts.
fn resolver(settings: &Dns) -> Result<TokioResolver, NetError> {
    let servers = settings.servers.iter().map(|address| {
        let mut server = NameServerConfig::udp_and_tcp(address.ip());
        server
            .connections
            .iter_mut()
            .for_each(|connection| connection.port = address.port());
        server
    });
    let mut builder = match settings.servers[..] {
        [] => TokioResolver::builder_tokio()?,
        _ => TokioResolver::builder_with_config(
            ResolverConfig::from_name_servers(servers.collect()),
            TokioRuntimeProvider::default(),
        ),
    };
    let options = builder.options_mut();
    (options.timeout, options.attempts, options.cache_size) = (settings.timeout, 0, 0);
    builder.build()
}

async fn records(
    resolver: &Resolver,
    name: &Host,
    kind: RecordType,
) -> Result<Vec<RData>, NetError> {
    // For each record type on its own, so that a server that ignores AAAA does not cost the A records.
    let found = tokio::select! {
        biased;
        () = out_of_time(resolver.deadline) => Err(NetError::Timeout),
        found = resolver.inner.lookup(name.as_str(), kind) => found,
    };
    match found {
        Ok(found) => Ok(found
            .answers()
            .iter()
            .map(|record| record.data.clone())
            .collect()),
        Err(error) if error.is_no_records_found() => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

async fn services(resolver: &Resolver, name: Host) -> Option<(Host, Vec<Service>)> {
    let found = records(resolver, &name, RecordType::SRV).await;
    let found = found
        .inspect_err(|error| failed(name.as_str(), error))
        .ok()?;
    let usable = found.into_iter().filter_map(|record| {
        let RData::SRV(record) = record else {
            return None;
        };
        let service = Service {
            // A target of "." says that there is no such service, and is no host name.
            target: record
                .target
                .to_ascii()
                .trim_end_matches('.')
                .parse()
                .ok()?,
            port: record.port,
            weight: record.weight,
        };
        Some((record.priority, service))
    });
    let mut usable: Vec<_> = usable.collect();
    usable.sort_unstable();
    let Some(&(best, _)) = usable.first() else {
        failed(name.as_str(), &"it has no SRV records");
        return None;
    };
    let services = usable
        .into_iter()
        .take_while(|&(priority, _)| priority == best);
    Some((name, services.map(|(_, service)| service).collect()))
}

async fn ips(resolver: &Resolver, host: Host) -> (Host, [Option<Vec<IpAddr>>; 2]) {
    let (v4, v6) = tokio::join!(
        records(resolver, &host, RecordType::A),
        records(resolver, &host, RecordType::AAAA)
    );
    let families = [v4, v6].map(|found| {
        found.map(|records| {
            records
                .iter()
                .filter_map(RData::ip_addr)
                .collect::<Vec<_>>()
        })
    });
    if families.iter().flatten().all(Vec::is_empty) {
        match &families[0] {
            Err(error) => failed(host.as_str(), error),
            Ok(_) => failed(host.as_str(), &"it has no address"),
        }
    }
    (host, families.map(Result::ok))
}

fn failed(name: &str, error: &dyn std::fmt::Display) {
    COUNTERS.dns_failures.fetch_add(1, Relaxed);
    tracing::warn!(name, %error, "cannot resolve; the last good answer, if any, stays");
}
