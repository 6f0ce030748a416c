//! The configuration of HAProxy and of nginx, at their defaults and tuned.

use std::net::SocketAddr;

use crate::{
    contestant::{Job, Tuning, each_backend},
    floor::Direction,
};

/// The peers refuse a row of 5,000 connections at their default limits.
const PEER_CONNECTIONS: usize = 5_200;
const PIPES: &str = "tune.pipesize 1048576";

/// Room for a whole value in one read, up to the size past which the CPU's cache suffers.
fn buffer_bytes(job: &Job) -> usize {
    (job.value_bytes * 2).clamp(32 << 10, 256 << 10)
}

pub fn haproxy_config(tuning: Tuning, job: &Job, listen: SocketAddr) -> String {
    let (global, splice) = match (tuning, job.direction) {
        (Tuning::Buffers, _) => (format!("tune.bufsize {}", buffer_bytes(job)), ""),
        (Tuning::Splice, Direction::Upload) => (PIPES.to_owned(), "option splice-request"),
        (Tuning::Splice, Direction::Download) => (PIPES.to_owned(), "option splice-response"),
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
    let balance = match job.has_header {
        true => {
            "tcp-request inspect-delay 5s
             tcp-request content set-var(sess.key) req.payload_lv(0,2) \
                 if { req.payload_lv(0,2) -m found }
             balance hash var(sess.key)"
        }
        false => "balance source",
    };
    let servers = each_backend(job, |name, at| format!("server {name} {at} weight 256")).join("\n");
    format!(
        "global
             nbthread 1
             maxconn {PEER_CONNECTIONS}
             {polling}
             {global}
         listen cache
             mode tcp
             bind {listen}
             timeout connect 5s
             timeout client 1h
             timeout server 1h
             {packets}
             {splice}
             {balance}
             hash-type consistent
             hash-balance-factor 125
             {servers}\n"
    )
}

/// nginx cannot read the header, so it hashes the client's address, which differs with the key.
/// Without a master, the worker is the one process to measure.
pub fn nginx_config(tuning: Tuning, job: &Job, listen: SocketAddr) -> String {
    let buffer = match tuning {
        Tuning::Buffers => format!("proxy_buffer_size {};", buffer_bytes(job)),
        Tuning::Lean => "proxy_buffer_size 1k;".to_owned(),
        _ => String::new(),
    };
    let (accept, backlog) = match tuning {
        Tuning::Default => ("", ""),
        _ => ("multi_accept on;", "backlog=4096"),
    };
    let servers = each_backend(job, |_, at| format!("server {at};")).join(" ");
    let connections = PEER_CONNECTIONS * 2;
    format!(
        "load_module /usr/lib/nginx/modules/ngx_stream_module.so;
         daemon off;
         master_process off;
         events {{ worker_connections {connections}; {accept} }}
         stream {{
             upstream cache {{ hash $remote_addr consistent; {servers} }}
             server {{ listen {listen} {backlog}; proxy_pass cache; {buffer} }}
         }}\n"
    )
}
