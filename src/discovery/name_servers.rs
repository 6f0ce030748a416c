//! Queries sent straight to name servers: for SRV records, and for every name if `dns.servers` is set.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::{Name, RData, RecordType};

use super::answer::{Addresses, Family, LookupError, Outcome, Records, Service};
use crate::config::Host;

/// Asks one server at a time, in order, so that the answer does not depend on which is quicker.
pub struct NameServers {
    servers: Vec<Result<TokioResolver, NetError>>,
    timeout: Duration,
    /// For each family, how many at the front have timed out. They are asked last from then on.
    silent: [AtomicUsize; 2],
}

impl NameServers {
    /// Each server has `timeout` to answer a query.
    pub fn new(addresses: &[SocketAddr], timeout: Duration, hosts_file: ResolveHosts) -> Self {
        let connect = |address: &SocketAddr| {
            let mut server = NameServerConfig::udp_and_tcp(address.ip());
            for connection in &mut server.connections {
                connection.port = address.port();
            }
            let mut builder = TokioResolver::builder_with_config(
                ResolverConfig::from_name_servers(vec![server]),
                TokioRuntimeProvider::default(),
            );
            let options = builder.options_mut();
            options.timeout = timeout;
            (options.attempts, options.cache_size) = (0, 0);
            options.use_hosts_file = hosts_file;
            builder.build()
        };
        Self {
            servers: addresses.iter().map(connect).collect(),
            timeout,
            silent: Default::default(),
        }
    }

    /// How long a query may wait on dead servers before the last one is asked.
    pub fn failover_time(&self) -> Duration {
        (self.timeout).saturating_mul(self.servers.len().saturating_sub(1) as u32)
    }

    /// The records of the first of `candidates` that has any. A failure ends the search.
    pub async fn services(&self, candidates: &[Host]) -> Outcome {
        for name in candidates {
            match self.records(name, RecordType::SRV).await {
                Ok(records) => return best_services(records),
                Err(error) if error.is_negative_answer() => {}
                Err(error) => return error.into(),
            }
        }
        LookupError::NoRecords.into()
    }

    /// Of one family, or of both.
    pub async fn addresses(&self, host: &Host, only: Option<Family>) -> Outcome {
        let ask = |family, kind| async move {
            match only.is_none_or(|only| only == family) {
                true => (family, self.records(host, kind).await),
                false => (family, Ok(Vec::new())),
            }
        };
        let (v4, v6) = tokio::join!(
            ask(Family::V4, RecordType::A),
            ask(Family::V6, RecordType::AAAA)
        );
        let (mut addresses, mut failure) = (Addresses::default(), None);
        for (family, found) in [v6, v4] {
            match found {
                Ok(records) => (addresses.ips).extend(records.iter().filter_map(RData::ip_addr)),
                Err(error) if error.is_negative_answer() => {}
                Err(error) => (addresses.failed_family, failure) = (Some(family), Some(error)),
            }
        }
        if addresses.ips.is_empty() {
            return failure.unwrap_or(LookupError::NoRecords).into();
        }
        Outcome {
            error: (addresses.failed_family.zip(failure))
                .map(|(family, error)| LookupError::OneFamily(family, error.into())),
            records: Some(Records::Addresses(addresses)),
        }
    }

    async fn records(&self, host: &Host, kind: RecordType) -> Result<Vec<RData>, LookupError> {
        // From bytes, because the parser for text refuses an underscore inside a label.
        let labels = host.without_final_dot().split('.').map(str::as_bytes);
        let name = Name::from_labels(labels).map_err(LookupError::failed)?;
        let silent = &self.silent[usize::from(kind == RecordType::AAAA)];
        let in_order = self.servers.iter().enumerate().cycle();
        let mut failure = LookupError::TimedOut;
        for (index, server) in in_order.skip(silent.load(Relaxed)).take(self.servers.len()) {
            let server = server.as_ref().map_err(LookupError::failed)?;
            match server.lookup(name.clone(), kind).await {
                Ok(found) => {
                    let records = found.answers().iter();
                    return Ok(records.map(|record| record.data.clone()).collect());
                }
                Err(error) if error.is_no_records_found() => return Err(LookupError::NoRecords),
                Err(NetError::Timeout) => _ = silent.fetch_max(index + 1, Relaxed),
                Err(error) => failure = LookupError::failed(error),
            }
        }
        Err(failure)
    }
}

/// The usable records of the best priority.
fn best_services(records: Vec<RData>) -> Outcome {
    let (mut usable, mut error) = (Vec::new(), None);
    for record in records {
        let RData::SRV(record) = record else { continue };
        let target = record.target.to_ascii();
        match target.parse::<Host>() {
            Ok(target) => usable.push((
                record.priority,
                Service {
                    target: target.to_absolute(),
                    port: record.port,
                    weight: record.weight,
                },
            )),
            // A target of "." is how a zone says that it has no such service.
            Err(_) if record.target.is_root() => {}
            Err(_) => error = Some(LookupError::UnusableTarget(target)),
        }
    }
    usable.sort_unstable();
    let Some(&(best, _)) = usable.first() else {
        return error.unwrap_or(LookupError::NoRecords).into();
    };
    usable.retain(|&(priority, _)| priority == best);
    let services = usable.into_iter().map(|(_, service)| service).collect();
    Outcome {
        records: Some(Records::Services(services)),
        error,
    }
}
