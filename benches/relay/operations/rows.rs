//! The operations, on small inputs and on large ones.

use crate::{load::Opening, results::whole};

const FLEETS: [usize; 3] = [10, 1_000, 10_000];

#[derive(Clone, Copy)]
pub enum Action {
    Start,
    Reload,
    Fetch(&'static str),
}

#[derive(Clone, Copy)]
pub enum Operation {
    /// Short connections to a listener with these options.
    Connect {
        opening: Opening,
        options: &'static str,
    },
    Serve {
        action: Action,
        loaded: bool,
    },
    Check,
    Route {
        tiers: usize,
    },
    Plan,
    Simulate {
        arguments: &'static [&'static str],
    },
    /// Lasting connections that arrive this many at a time.
    Spread {
        together: usize,
    },
}

pub struct Row {
    pub name: String,
    pub title: String,
    pub backends: usize,
    pub operation: Operation,
}

#[rustfmt::skip]
pub fn all() -> Vec<Row> {
    let mut rows = Vec::new();
    let mut add = |name: &str, title: &str, fleets: &[usize], operation| {
        rows.extend(fleets.iter().map(|&backends| {
            let (name, title) = match fleets.len() {
                1 => (name.to_owned(), title.to_owned()),
                _ => (format!("{name}-{backends}"), format!("{title}, {} backends", whole(backends))),
            };
            Row { name, title, backends, operation }
        }));
    };

    let connect = |opening, options| Operation::Connect { opening, options };
    let behind_balancer = "key = 'client-ip'\nproxy_protocol_from = ['127.0.0.0/8']";
    add("key-header", "Header", &FLEETS, connect(Opening::Header, ""));
    add("key-client-ip", "Client address", &[10], connect(Opening::Nothing, "key = 'client-ip'"));
    add("key-sni", "TLS server name", &[10], connect(Opening::ClientHello, "key = 'sni'"));
    add("key-fixed", "Fixed key", &[10], connect(Opening::Nothing, "key = 'fixed'\nfixed_key = 'one'"));
    add("key-proxy-v2", "Address from PROXY v2", &[10], connect(Opening::ProxyV2, behind_balancer));
    add("access-log", "Header, with the access log", &[10], connect(Opening::Header, "[log]\naccess = 'access.log'"));

    let serve = |action, loaded| Operation::Serve { action, loaded };
    add("start", "Start", &FLEETS, serve(Action::Start, false));
    for (name, title, action) in [
        ("reload", "Reload", Action::Reload),
        ("metrics", "`/metrics`", Action::Fetch("/metrics")),
        ("status", "`/status`", Action::Fetch("/status")),
    ] {
        add(name, title, &FLEETS, serve(action, false));
        add(&format!("{name}-loaded"), &format!("{title} under load"), &FLEETS, serve(action, true));
    }

    add("check", "`check`", &FLEETS, Operation::Check);
    add("route", "`route`, a million keys", &FLEETS[..2], Operation::Route { tiers: 0 });
    add("route-tiers", "`route`, a million keys, 10,000 backends in 100 tiers", &[10_000], Operation::Route { tiers: 100 });
    add("plan", "`plan`, adding one backend", &FLEETS, Operation::Plan);
    add("simulate", "`simulate`, with its defaults", &[10], Operation::Simulate { arguments: &[] });

    add("spread-singly", "One at a time", &[10], Operation::Spread { together: 1 });
    add("spread-bursts", "32 at a time", &[10], Operation::Spread { together: 32 });
    rows
}
