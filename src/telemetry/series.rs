//! The name, type and help of every metric. `docs/metrics.md` explains them.

use std::marker::PhantomData;

/// A metric family. Its kind is a type, so that it can be scraped only as what it is declared to be.
pub struct Series<Kind> {
    pub name: &'static str,
    pub help: &'static str,
    kind: PhantomData<Kind>,
}

pub enum Counter {}
pub enum Gauge {}
pub enum Histogram {}

macro_rules! series {
    ($($constant:ident: $kind:ident $name:literal $help:literal;)*) => {$(
        #[doc = $help]
        pub const $constant: Series<$kind> =
            Series { name: concat!("hrw_", $name), help: $help, kind: PhantomData };
    )*};
}

series! {
    BACKEND_ACTIVE: Gauge "backend_active_connections" "Connections counted against the backend.";
    BACKEND_SHARE: Gauge "backend_share" "The backend's fair share of connections.";
    BACKEND_CAP: Gauge "backend_cap" "The count at which the backend takes no more; 0 if none applies.";
    BACKEND_AWAY: Gauge "backend_away_connections" "Its connections whose key's home is another backend.";
    BACKEND_WEIGHT: Gauge "backend_weight" "The backend's weight.";
    BACKEND_UP: Gauge "backend_up" "1 when the backend is healthy.";
    BACKEND_DRAINING: Gauge "backend_draining" "1 when the backend is set to drain.";
    BACKEND_CONNECTIONS: Counter "backend_connections_total" "Connections made, by how they were placed.";
    BACKEND_BYTES: Counter "backend_bytes_total" "Bytes relayed.";
    BACKEND_REQUESTS: Counter "backend_requests_total" "Requests put on its links.";
    BACKEND_ASKED_KEYS: Counter "backend_asked_keys_total" "Keys that clients asked of it.";
    BACKEND_SENT_KEYS: Counter "backend_sent_keys_total" "Keys that reached it.";
    BACKEND_TRAFFIC_SHARE: Gauge "backend_traffic_share" "Its fair part of the pool's traffic, from 0 to 1.";
    BACKEND_ANSWERS: Counter "backend_answers_total" "Replies that were timed or, on the relay, probes.";
    BACKEND_ANSWER_TIME: Counter "backend_answer_seconds_total" "The time that those answers took.";
    BACKEND_SLOWEST: Gauge "backend_slowest_answer_seconds" "The longest of them in the last minute.";
    BACKEND_ERRORS: Counter "backend_errors_total" "Failed connects and probes, and resets.";

    POOL_ACTIVE: Gauge "pool_active_connections" "The pool's connections, to removed backends too.";
    POOL_KEYS: Gauge "pool_active_keys" "Distinct keys among the pool's connections.";
    POOL_BACKENDS: Gauge "pool_backends" "Backends, listed and discovered.";
    POOL_MEMBERSHIP: Gauge "pool_membership_fingerprint" "Equal on replicas that agree on every home.";
    POOL_ADDRESSES: Gauge "pool_address_fingerprint" "Equal on replicas that have each backend at the same addresses.";
    POOL_PINNED: Gauge "pool_pinned" "1 in pinned mode, 0 in bounded mode.";
    POOL_CLOSED: Counter "pool_closed_connections_total" "Connections that ended.";
    POOL_FAILED_REQUESTS: Counter "pool_failed_requests_total" "Requests that got no reply from a backend.";
    POOL_REQUESTED_KEYS: Counter "pool_requested_keys_total" "Keys that clients read or wrote.";
    POOL_LOOKUPS: Counter "pool_lookups_total" "Keys that a read found or did not find.";
    POOL_SPARED_READS: Counter "pool_spared_reads_total" "Keys that were read without a request of their own to a backend.";
    POOL_REFUSED_COMMANDS: Counter "pool_refused_commands_total" "Commands that the proxy would not route.";
    CONNECT_DURATION: Histogram "connect_duration_seconds" "Time that a successful connect took.";
    CONNECTION_DURATION: Histogram "connection_duration_seconds" "Life of a client connection.";

    REJECTED: Counter "rejected_connections_total" "Clients that never reached a backend.";
    OPEN: Gauge "open_connections" "Client connections.";
    MAX_OPEN: Gauge "max_connections" "The limit on client connections.";
    WAITING: Gauge "waiting_connections" "Client connections still without a key.";
    WORKER_CONNECTIONS: Gauge "worker_connections" "Client connections on the worker.";
    LINKS: Gauge "links" "Backend connections of pools with a protocol.";
    MAX_LINKS: Gauge "max_links" "The limit on links.";
    QUEUED_BYTES: Gauge "queued_bytes" "Requests and replies that are held in memory.";
    PIPES: Gauge "pipes" "Pipes open for splicing.";
    SPLICED_BYTES: Counter "spliced_bytes_total" "Bytes that went through a pipe.";
    LOCAL_ERRORS: Counter "local_errors_total" "Shortages of descriptors, ports or memory on this host.";
    DRAINING: Gauge "draining" "1 once the process has been told to stop.";

    RELOADS: Counter "config_reloads_total" "Reloads of the configuration.";
    RELOAD_SUCCESSFUL: Gauge "config_last_reload_successful" "0 if the last reload was refused.";
    RELOAD_TIME: Gauge "config_last_reload_success_timestamp_seconds" "When the configuration was loaded.";
    UPGRADE_FAILURES: Counter "upgrade_failures_total" "Upgrades that were declined or failed.";
    DNS_FAILURES: Counter "dns_failures_total" "Look-ups that failed, in whole or in part.";
    DROPPED_LINES: Counter "log_dropped_lines_total" "Lines that were not logged.";

    BUILD: Gauge "build_info" "The version, as a label.";
    CPU: Counter "process_cpu_seconds_total" "User and system CPU time.";
    START_TIME: Gauge "process_start_time_seconds" "When the process started.";
    MAX_FDS: Gauge "process_max_fds" "The limit on open descriptors.";
    OPEN_FDS: Gauge "process_open_fds" "Open descriptors.";
    RESIDENT: Gauge "process_resident_memory_bytes" "Resident memory.";
}
