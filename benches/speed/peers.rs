//! The commands that run the other proxies, at their defaults and tuned.

use std::{env, process::Command};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    fleet::{ADMIN, Fleet, LISTEN},
    row::Row,
    stream::{self, Protocol},
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Tuning {
    Default,
    /// Fewer packets and system calls for each connection and message. For twemproxy, which gives
    /// each message a buffer, small buffers.
    Small,
    /// `Small`, with buffers that suit the row's values.
    Buffers,
    /// `Small`, with splice in the direction of the row's values.
    Splice,
    /// The least memory.
    Lean,
    /// `Buffers`, with several connections to each cache.
    Links,
}

const PIPES: &str = "tune.pipesize 1048576";

/// HAProxy and nginx refuse thousands of connections at their default limits.
pub fn connection_limit(row: &Row) -> usize {
    row.stream.connections.max(5_000) + 200
}

/// Room for a whole value in one read, up to the size past which the CPU's cache suffers.
fn buffer_bytes(row: &Row) -> usize {
    (row.heaviest_stream().value_bytes * 2).clamp(32 << 10, 256 << 10)
}

fn is_upload(row: &Row) -> bool {
    row.heaviest_stream().command == stream::Command::Set
}

pub fn haproxy(tuning: Tuning, fleet: &Fleet) -> Result<Command> {
    let row = fleet.row;
    let (global, splice) = match tuning {
        Tuning::Buffers => (format!("tune.bufsize {}", buffer_bytes(row)), ""),
        Tuning::Splice if is_upload(row) => (PIPES.to_owned(), "option splice-request"),
        Tuning::Splice => (PIPES.to_owned(), "option splice-response"),
        _ => (String::new(), ""),
    };
    let (polling, packets) = match tuning {
        Tuning::Default => ("", ""),
        _ => (
            "expose-experimental-directives\n tune.fd.edge-triggered on",
            "option tcp-smart-accept\n option tcp-smart-connect",
        ),
    };
    // Hashing the fetch itself, without the variable, falls back to round robin.
    let balance = match row.stream.protocol {
        Protocol::Synthetic => {
            "tcp-request inspect-delay 5s
             tcp-request content set-var(sess.key) req.payload_lv(0,2) \
                 if { req.payload_lv(0,2) -m found }
             balance hash var(sess.key)"
        }
        // It cannot remove a header, which a real cache would refuse.
        _ => "balance source",
    };
    let servers = fleet
        .each(|name, at| format!("server {name} {at} weight 256"))
        .join("\n");
    let (threads, connections) = (row.setup.workers, connection_limit(row));
    let config = format!(
        "global
             nbthread {threads}
             maxconn {connections}
             {polling}
             {global}
         listen cache
             mode tcp
             bind {LISTEN}
             timeout connect 5s
             timeout client 1h
             timeout server 1h
             {packets}
             {splice}
             {balance}
             hash-type consistent
             hash-balance-factor 125
             {servers}\n"
    );
    let mut command = Command::new("haproxy");
    command
        .args(["-db", "-f"])
        .arg(fleet.save("config", &config)?);
    Ok(command)
}

/// nginx cannot read the header, so it hashes the client's address, which differs with the key.
/// Without a master, the worker is the one process to measure.
pub fn nginx(tuning: Tuning, fleet: &Fleet) -> Result<Command> {
    let buffer = match tuning {
        Tuning::Buffers => format!("proxy_buffer_size {};", buffer_bytes(fleet.row)),
        Tuning::Lean => "proxy_buffer_size 1k;".to_owned(),
        _ => String::new(),
    };
    let (accept, backlog) = match tuning {
        Tuning::Default => ("", ""),
        _ => ("multi_accept on;", "backlog=4096"),
    };
    let servers = fleet.each(|_, at| format!("server {at};")).join(" ");
    let connections = connection_limit(fleet.row) * 2;
    let pid_file = fleet.directory.path().join("pid").display().to_string();
    let config = format!(
        "load_module /usr/lib/nginx/modules/ngx_stream_module.so;
         pid {pid_file};
         daemon off;
         master_process off;
         events {{ worker_connections {connections}; {accept} }}
         stream {{
             upstream cache {{ hash $remote_addr consistent; {servers} }}
             server {{ listen {LISTEN} {backlog}; proxy_pass cache; {buffer} }}
         }}\n"
    );
    let mut command = Command::new("nginx");
    command
        .args(["-e", "stderr", "-c"])
        .arg(fleet.save("config", &config)?);
    Ok(command)
}

/// One connection to each cache lets it batch the most. With several, a large value delays fewer
/// small ones, but a client's requests can overtake each other.
pub fn twemproxy(tuning: Tuning, fleet: &Fleet) -> Result<Command> {
    let buffer_bytes = match tuning {
        Tuning::Default => 16 << 10,
        Tuning::Lean => 512,
        Tuning::Small => 2 << 10,
        _ => buffer_bytes(fleet.row),
    };
    let links = if tuning == Tuning::Links { 4 } else { 1 };
    let is_redis = fleet.row.stream.protocol == Protocol::Redis;
    let servers = fleet
        .each(|name, at| format!("   - {at}:1 {name}\n"))
        .concat();
    let config = format!(
        "cache:
  listen: {LISTEN}
  backlog: 4096
  redis: {is_redis}
  hash: murmur
  distribution: ketama
  preconnect: true
  server_connections: {links}
  servers:
{servers}"
    );
    let mut command = Command::new("nutcracker");
    command.args([
        "-v",
        "4",
        "-o",
        "/dev/stderr",
        "-m",
        &buffer_bytes.to_string(),
    ]);
    command.args([
        "-a",
        &ADMIN.ip().to_string(),
        "-s",
        &ADMIN.port().to_string(),
    ]);
    command.arg("-p").arg(fleet.directory.path().join("pid"));
    command.arg("-c").arg(fleet.save("config", &config)?);
    Ok(command)
}

pub fn floor(tuning: Tuning, fleet: &Fleet) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("floor").arg(format!("--listen={LISTEN}"));
    command.args(fleet.each(|_, at| format!("--backend={at}")));
    if tuning == Tuning::Splice {
        let direction = if is_upload(fleet.row) {
            "upload"
        } else {
            "download"
        };
        command.args(["--splice", direction]);
    }
    Ok(command)
}
