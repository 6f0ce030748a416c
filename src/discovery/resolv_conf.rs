//! The system's DNS settings, for what `getaddrinfo` cannot do: ask for SRV records, and say whether
//! a domain of the search list failed.

use std::net::SocketAddr;
use std::time::Duration;

use crate::config::Host;

const DNS_PORT: u16 = 53;
/// The C library ignores the rest.
const MAX_SERVERS: usize = 3;

/// By default it has no search list, which suits `dns.servers`.
#[derive(Default)]
pub struct ResolvConf {
    pub servers: Vec<SocketAddr>,
    search: Vec<String>,
    ndots: usize,
    server_timeout: Duration,
}

impl ResolvConf {
    /// As for the C library, a missing file or a bad line leaves the defaults.
    pub fn read() -> Self {
        let mut text = std::fs::read("/etc/resolv.conf").unwrap_or_default();
        for (variable, keyword) in [("LOCALDOMAIN", "search"), ("RES_OPTIONS", "options")] {
            if let Ok(value) = std::env::var(variable) {
                text.extend(format!("\n{keyword} {value}").bytes());
            }
        }
        let (file, _bad_lines) = resolv_conf::Config::parse_with_errors(&text);
        let mut search: Vec<_> = file.get_last_search_or_domain().cloned().collect();
        if search.is_empty() {
            let own_name = dns_lookup::get_hostname().unwrap_or_default();
            search.extend(own_name.split_once('.').map(|(_, domain)| domain.into()));
        }
        let servers = file
            .get_nameservers_or_local()
            .into_iter()
            .take(MAX_SERVERS);
        Self {
            servers: (servers.map(|ip| SocketAddr::new(ip.into(), DNS_PORT))).collect(),
            search,
            ndots: file.ndots as usize,
            server_timeout: Duration::from_secs(file.timeout.into()),
        }
    }

    /// The absolute names that `name` may stand for, in the order in which they are tried.
    pub fn candidates(&self, name: &Host) -> Vec<Host> {
        if name.is_absolute() {
            return vec![name.clone()];
        }
        let in_domain = |domain: &String| {
            let full = format!("{}.{}", name.as_str(), domain.trim_matches('.'));
            full.parse().ok().as_ref().map(Host::to_absolute)
        };
        let mut names: Vec<_> = self.search.iter().filter_map(in_domain).collect();
        match name.as_str().matches('.').count() >= self.ndots {
            true => names.insert(0, name.to_absolute()),
            false => names.push(name.to_absolute()),
        }
        names
    }

    /// How long the system's resolver may wait on dead servers in a look-up that the last one answers.
    pub fn failover_time(&self) -> Duration {
        let waits = self.servers.len().saturating_sub(1) * (self.search.len() + 1);
        self.server_timeout.saturating_mul(waits as u32)
    }
}
