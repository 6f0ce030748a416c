//! The last good answers, in the form in which another process takes them over.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::DnsCache;
use super::answer::{Addresses, Answers, Service};

#[derive(Serialize, Deserialize)]
pub struct SavedAnswers {
    services: Vec<(String, Vec<SavedService>)>,
    hosts: Vec<SavedHost>,
}

#[derive(Serialize, Deserialize)]
struct SavedService {
    target: String,
    port: u16,
    weight: u16,
}

#[derive(Serialize, Deserialize)]
struct SavedHost {
    name: String,
    ips: Vec<IpAddr>,
    canonical_name: Option<String>,
}

impl DnsCache {
    pub fn save(&self) -> SavedAnswers {
        let service = |service: &Service| SavedService {
            target: service.target.as_str().into(),
            port: service.port,
            weight: service.weight,
        };
        let services = (self.services.iter())
            .map(|(name, found)| (name.as_str().into(), found.iter().map(service).collect()));
        let hosts = self.hosts.iter().map(|(name, found)| SavedHost {
            name: name.as_str().into(),
            ips: found.ips.clone(),
            canonical_name: found.canonical_name.clone(),
        });
        SavedAnswers {
            services: services.collect(),
            hosts: hosts.collect(),
        }
    }
}

impl From<SavedAnswers> for Answers {
    fn from(saved: SavedAnswers) -> Self {
        let service = |saved: SavedService| {
            Some(Service {
                target: saved.target.parse().ok()?,
                port: saved.port,
                weight: saved.weight,
            })
        };
        let services = saved.services.into_iter().filter_map(|(name, found)| {
            let found = found.into_iter().map(service).collect::<Option<_>>();
            name.parse().ok().zip(found)
        });
        let hosts = saved.hosts.into_iter().filter_map(|host| {
            let addresses = Addresses {
                ips: host.ips,
                canonical_name: host.canonical_name,
                failed_family: None,
            };
            Some((host.name.parse().ok()?, addresses))
        });
        Self {
            services: services.collect(),
            hosts: hosts.collect(),
            failures: Vec::new(),
        }
    }
}
