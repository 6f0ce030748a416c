//! Sharing out the descriptor limit, so that clients cannot starve the admin port, probes or reloads.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::config::Config;
use crate::telemetry::process::open_descriptors;

/// Linux's default ceiling. Some container runtimes set a limit of a billion, which no host's memory
/// could fill, so more than this is used only for an explicit `max_connections`.
const MOST: u64 = 1 << 20;
/// For systems that cannot say how many are open.
const USUALLY_OPEN: u64 = 16;
const PER_WORKER: u64 = 4;
/// The socket, and a client that has been accepted and waits for room.
const PER_PORT: u64 = 2;
/// Two record types, each asked of two servers.
const PER_LOOKUP: u64 = 4;
/// The configuration file and the access log twice over during a reload, or an upgrade's state and pipes.
pub const OCCASIONAL: u64 = 8;
/// At 256 KiB each, half of what Linux lets an ordinary user's pipes hold.
const MAX_PIPES: u64 = 128;

#[derive(Clone, Copy)]
pub struct Budget {
    pub admin_clients: usize,
    pub probes: usize,
    pub lookups: usize,
    pub pipes_per_worker: u64,
    pub spares_per_worker: usize,
    limit: u64,
    for_ports_and_clients: u64,
}

impl Budget {
    /// Raises the soft limit as far as it goes, and divides it. Of the descriptors that are open,
    /// `inherited` are ports and clients, which have their own part.
    pub fn plan(workers: usize, inherited: u64) -> Self {
        let open = open_descriptors().map_or(USUALLY_OPEN, |open| open.saturating_sub(inherited));
        Self::divide(raise_limit(), open, workers as u64)
    }

    fn divide(limit: u64, open: u64, workers: u64) -> Self {
        let fixed = open + workers * PER_WORKER + OCCASIONAL;
        let spare = limit.saturating_sub(fixed);
        let admin_clients = (spare / 16).clamp(3, 64);
        let probes = (spare / 128).clamp(2, 512);
        let lookups = (spare / 128).clamp(1, 32);
        let pipes_per_worker = ((spare / 64).min(MAX_PIPES) / workers).max(1);
        let spares_per_worker = (spare / 128 / workers).min(64);
        let per_worker = pipes_per_worker * 2 + spares_per_worker;
        let others = admin_clients + probes + lookups * PER_LOOKUP + workers * per_worker;
        Self {
            admin_clients: admin_clients as usize,
            probes: probes as usize,
            lookups: lookups as usize,
            pipes_per_worker,
            spares_per_worker: spares_per_worker as usize,
            limit,
            for_ports_and_clients: spare.saturating_sub(others),
        }
    }

    /// The most client connections, the most of those that may be without a key, and the most links.
    pub fn connection_limits(&self, config: &Config) -> (u64, u64, u64) {
        let ports = config.listeners.len() as u64 + 1;
        let available = self.for_ports_and_clients.saturating_sub(ports * PER_PORT);
        let is_routed = || {
            (config.listeners.iter()).map(|listener| config.pools[&listener.pool].routing.is_some())
        };
        let links = match is_routed().any(|is_routed| is_routed) {
            true => self.grant(
                "max_links",
                config.limits.max_links,
                available.min(MOST) / 4,
                available * 3 / 4,
            ),
            false => 0,
        };
        // A relayed client has a backend connection of its own. A routed one's counts as a link.
        let per_client = if is_routed().all(|is_routed| is_routed) {
            1
        } else {
            2
        };
        let possible = available.saturating_sub(links) / per_client;
        let open = self.grant(
            "max_connections",
            config.limits.max_connections,
            possible.min(MOST / 2),
            possible,
        );
        (
            open,
            config
                .limits
                .max_waiting
                .map_or(open.div_ceil(2), u64::from),
            links,
        )
    }

    fn grant(&self, option: &str, asked: Option<u32>, default: u64, possible: u64) -> u64 {
        let (wanted, possible) = (asked.map_or(default.max(1), u64::from), possible.max(1));
        if wanted > possible {
            tracing::warn!(
                "lowering limits.{option} from {wanted} to {possible}, which is what {} descriptors \
                 allow; raise the hard limit (LimitNOFILE, ulimit -Hn)",
                self.limit
            );
        }
        wanted.min(possible)
    }
}

/// Raises the soft limit as far as it goes, and returns it.
pub fn raise_limit() -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.unwrap_or(MOST);
    // macOS refuses values above a ceiling that it does not report as the hard limit.
    let halves = std::iter::successors(Some(maximum.unwrap_or(MOST).min(MOST)), |limit| {
        Some(limit / 2)
    });
    let mut higher = halves.take_while(|&limit| limit > current);
    let accepted = |&limit: &u64| {
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(limit),
                maximum,
            },
        )
        .is_ok()
    };
    higher.find(accepted).unwrap_or(current)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_of_a_billion_is_used_only_on_request() {
        let budget = Budget::divide(1 << 30, USUALLY_OPEN, 8);
        let text = "listener = [{ address = '127.0.0.1:7400', pool = 'p' }]\n\
                    pool.p = { mode = 'bounded', backends = [{ address = '127.0.0.1:1' }] }";
        let mut config = Config::parse(text, crate::config::Origin::Flags).unwrap();
        assert_eq!(budget.connection_limits(&config), (1 << 19, 1 << 18, 0));
        config.limits.max_connections = Some(2_000_000);
        assert_eq!(budget.connection_limits(&config).0, 2_000_000);
    }
}
