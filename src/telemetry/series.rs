//! The name, type and help of every metric. `docs/metrics.md` explains them.

/// A metric family.
#[derive(Clone, Copy, Debug)]
pub struct Series {
    pub name: &'static str,
    pub kind: &'static str,
    pub help: &'static str,
}

macro_rules! series {
    ($($constant:ident: $kind:ident $name:literal $help:literal;)*) => {$(
        #[doc = $help]
        pub const $constant: Series =
            Series { name: concat!("hrw_", $name), kind: stringify!($kind), help: $help };
    )*};
}

series! {
    BACKEND_ACTIVE: gauge "backend_active_connections" "Connections counted against the backend.";
    BACKEND_SHARE: gauge "backend_share" "The backend's fair share of connections.";
    BACKEND_CAP: gauge "backend_cap" "The count at which the backend takes no more; 0 if none applies.";
    BACKEND_AWAY: gauge "backend_away_connections" "Its connections whose key's home is another backend.";
    BACKEND_WEIGHT: gauge "backend_weight" "The backend's weight.";
    BACKEND_UP: gauge "backend_up" "1 when the backend is healthy.";
    BACKEND_DRAINING: gauge "backend_draining" "1 when the backend is set to drain.";
    BACKEND_CONNECTIONS: counter "backend_connections_total" "Connections made, by how they were placed.";
    BACKEND_BYTES: counter "backend_bytes_total" "Bytes relayed.";
    BACKEND_ERRORS: counter "backend_errors_total" "Failed connects and probes, and resets.";

    POOL_ACTIVE: gauge "pool_active_connections" "The pool's connections, to removed backends too.";
    POOL_KEYS: gauge "pool_active_keys" "Distinct keys among the pool's connections.";
    POOL_BACKENDS: gauge "pool_backends" "Backends, listed and discovered.";
    POOL_MEMBERSHIP: gauge "pool_membership_fingerprint" "Equal on replicas that agree on every home.";
    POOL_CLOSED: counter "pool_closed_connections_total" "Relayed connections that ended.";
    CONNECT_DURATION: histogram "connect_duration_seconds" "Time that a successful connect took.";
    CONNECTION_DURATION: histogram "connection_duration_seconds" "Life of a relayed connection.";

    REJECTED: counter "rejected_connections_total" "Clients that never reached a backend.";
    OPEN: gauge "open_connections" "Client connections.";
    MAX_OPEN: gauge "max_connections" "The limit on client connections.";
    WAITING: gauge "waiting_connections" "Client connections still without a key.";
    WORKER_CONNECTIONS: gauge "worker_connections" "Client connections on the worker.";
    PIPES: gauge "pipes" "Pipes open for splicing.";
    SPLICED_BYTES: counter "spliced_bytes_total" "Bytes that went through a pipe.";
    LOCAL_ERRORS: counter "local_errors_total" "Shortages of descriptors, ports or memory on this host.";
    DRAINING: gauge "draining" "1 once the process has been told to stop.";

    RELOADS: counter "config_reloads_total" "Reloads of the configuration.";
    RELOAD_SUCCESSFUL: gauge "config_last_reload_successful" "0 if the last reload was refused.";
    RELOAD_TIME: gauge "config_last_reload_success_timestamp_seconds" "When the configuration was loaded.";
    UPGRADE_FAILURES: counter "upgrade_failures_total" "Upgrades that were declined or failed.";
    DNS_FAILURES: counter "dns_failures_total" "Look-ups that gave no usable answer.";
    DROPPED_LINES: counter "log_dropped_lines_total" "Lines that were not logged.";

    BUILD: gauge "build_info" "The version, as a label.";
    CPU: counter "process_cpu_seconds_total" "User and system CPU time.";
    START_TIME: gauge "process_start_time_seconds" "When the process started.";
    MAX_FDS: gauge "process_max_fds" "The limit on open descriptors.";
    OPEN_FDS: gauge "process_open_fds" "Open descriptors.";
    RESIDENT: gauge "process_resident_memory_bytes" "Resident memory.";
}
