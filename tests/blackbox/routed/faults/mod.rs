//! Clients and backends that misbehave.
