//! Every row.

use crate::{
    key::Key,
    load::bytes::HUGE_BYTES,
    metric::{Metric, whole},
    row::{Group, Operation, Phase, Row, Setting, Setup, Work},
    stream::{
        Command::{self, Get, GetMany, Set, SetAndGet},
        Pace,
        Protocol::{self, Memcached, Redis, Synthetic},
        Stream,
    },
};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const FLEETS: [usize; 3] = [10, 1_000, 10_000];
const IDLE_CONNECTIONS: usize = 4_000;

const CPU: &[Metric] = &[Metric::Cpu];
const LATENCY: &[Metric] = &[Metric::P50, Metric::P99];
const IDLE: Phase = phase(Setting::Idle, 2.0, &[Metric::Memory]);
const BESIDE_BULK: Phase = phase(Setting::PerSecond(5_000), 2.0, &[Metric::P99]);

const fn phase(setting: Setting, length: f64, ranked: &'static [Metric]) -> Phase {
    Phase {
        setting,
        length,
        ranked,
    }
}

fn saturated_and_whole(ranked: &'static [Metric]) -> [Phase; 2] {
    [Setting::Saturated, Setting::WholeCore].map(|setting| phase(setting, 1.5, ranked))
}

pub fn all() -> Vec<Row> {
    let mut rows = [relay(), operations(), routed(Redis), routed(Memcached)].concat();
    rows.sort_by_key(|row| row.group as u8);
    rows
}

/// A row of requests through one worker. A cache's protocol goes before the name, and is routed.
fn row(group: Group, name: &str, title: &str, stream: Stream) -> Row {
    let is_routed = stream.protocol != Synthetic && group != Group::Relay;
    let (name, key, backends) = match is_routed {
        true => (format!("{}-{name}", stream.protocol), Key::Request, 4),
        false => (name.to_owned(), Key::Header, 3),
    };
    Row {
        name,
        title: title.to_owned(),
        group,
        setup: Setup {
            key,
            is_routed,
            backends,
            workers: 1,
            tables: "",
        },
        stream,
        beside: None,
        work: Work::Traffic(saturated_and_whole(CPU).into()),
    }
}

impl Row {
    fn key(mut self, key: Key) -> Self {
        self.setup.key = key;
        self
    }

    fn backends(mut self, backends: usize) -> Self {
        self.setup.backends = backends;
        self
    }

    fn workers(mut self, workers: usize) -> Self {
        self.setup.workers = workers;
        self
    }

    fn tables(mut self, tables: &'static str) -> Self {
        self.setup.tables = tables;
        self
    }

    fn during(mut self, phases: &[Phase]) -> Self {
        self.work = Work::Traffic(phases.to_vec());
        self
    }

    fn doing(mut self, operation: Operation) -> Self {
        self.work = Work::Operation(operation);
        self
    }

    fn beside(mut self, bulk: Stream, pace: Pace) -> Self {
        self.beside = Some((bulk, pace));
        self.during(&[BESIDE_BULK])
    }

    /// One row for each size of fleet.
    fn fleets(self, sizes: &[usize]) -> Vec<Self> {
        let sized = |&size: &usize| Self {
            name: format!("{}-{size}", self.name),
            title: format!("{}, {} backends", self.title, whole(size)),
            ..self.clone().backends(size)
        };
        sizes.iter().map(sized).collect()
    }
}

#[rustfmt::skip]
fn routed(protocol: Protocol) -> Vec<Row> {
    use Group::{Inputs, Latency, Operations, Routed, Scale};
    let small = |command| protocol.stream(command, 256, 256);
    let get = |bytes, connections| protocol.stream(Get, bytes, connections);
    let set = |bytes, connections| protocol.stream(Set, bytes, connections);
    let whole_core = |ranked| [phase(Setting::WholeCore, 2.0, ranked)];
    // Each has at least 250 replies in a turn, for a 99th percentile.
    let rates = [(1_000, 5.0), (5_000, 1.5), (20_000, 1.0), (40_000, 1.0), (60_000, 1.0), (80_000, 1.0)];
    let rates = rates.map(|(rate, length)| phase(Setting::PerSecond(rate), length, LATENCY));
    let mut rows = vec![
        row(Routed, "get", "256 B reads, 256 connections", small(Get)).during(&saturated_and_whole(&[Metric::Cpu, Metric::CacheCpu])),
        row(Routed, "header", "256 B reads, by header", small(Get)).key(Key::Header),
        row(Routed, "deep", "256 B reads, 16 deep", small(Get).pipelined(16)),
        row(Routed, "deep-header", "256 B reads, 16 deep, by header", small(Get).pipelined(16)).key(Key::Header),
        row(Routed, "20-keys", "20 keys in a read", small(GetMany(20))),
        row(Routed, "connect", "Connect, read, close", get(256, 32).reconnecting()),
        row(Routed, "one", "One connection", get(256, 1)).during(&whole_core(&[Metric::Cpu, Metric::P50, Metric::P99])),
        row(Routed, "get-16k", "16 KiB reads", get(16 * KIB, 64)),
        row(Routed, "set-16k", "16 KiB writes", set(16 * KIB, 64)),
        row(Routed, "get-256k", "256 KiB reads", get(256 * KIB, 32)),
        row(Routed, "set-256k", "256 KiB writes", set(256 * KIB, 32)),
        row(Routed, "idle", "Idle client", get(256, IDLE_CONNECTIONS)).during(&[IDLE]),

        row(Inputs, "set", "256 B writes", small(Set)),
        row(Inputs, "mixed", "Writes and reads by turns, 16 deep", small(SetAndGet).pipelined(16)),

        row(Scale, "16-backends", "16 backends", small(Get)).backends(16),
        row(Scale, "100-backends", "100 backends", small(Get)).backends(100),
        row(Scale, "10000-clients", "10,000 connections", get(256, 10_000)),
        row(Scale, "workers", "Two workers on two cores", small(Get)).workers(2).during(&whole_core(CPU)),
        row(Scale, "1000-keys", "1,000 keys in a read", protocol.stream(GetMany(1_000), 256, 4)),
        row(Scale, "get-100m", "100 MB reads", get(HUGE_BYTES, 1)).backends(1).during(&whole_core(CPU)),
        row(Scale, "set-100m", "100 MB writes", set(HUGE_BYTES, 1)).backends(1).during(&whole_core(CPU)),

        row(Latency, "rates", "256 B reads", small(Get)).during(&rates),
        row(Latency, "beside-reads", "Beside 1 MiB reads", get(256, 16)).backends(1).beside(get(MIB, 2), Pace::PerSecond(200)),
        row(Latency, "beside-writes", "Beside 1 MiB writes", get(256, 16)).backends(1).beside(set(MIB, 2), Pace::PerSecond(200)),
    ];
    rows.extend(match protocol {
        Redis => vec![
            row(Inputs, "hash", "`HGETALL` of 8 fields", small(Command::Hash { resp: 2 })),
            row(Inputs, "resp3", "`HGETALL` in RESP3", small(Command::Hash { resp: 3 })),
            row(Inputs, "transaction", "`MULTI`, `SET`, `GET`, `EXEC`", small(Command::Transaction)),
            row(Inputs, "script", "`EVALSHA`", small(Command::Script)),
        ],
        _ => vec![
            row(Inputs, "meta-get", "`mg`", small(Command::MetaGet)),
            row(Inputs, "meta-set", "`ms`", small(Command::MetaSet)),
        ],
    });
    for keys in [25_000, 250_000] {
        let row = |name, title| row(Operations, &format!("{name}-{keys}"), &format!("{title}, {} keys in each of 4 caches", whole(keys)), get(16, 1));
        rows.extend((protocol == Redis).then(|| row("scan", "`SCAN`").doing(Operation::Scan { keys })));
        rows.push(row("prune", "`prune --delete`").doing(Operation::Prune { keys }));
    }
    rows
}

#[rustfmt::skip]
fn relay() -> Vec<Row> {
    let row = |name, title, stream| row(Group::Relay, name, title, stream);
    // The fixed rate is one that the slowest contestant can keep.
    let requests = |name, title, stream, rate| row(name, title, stream).during(&[phase(Setting::WholeCore, 0.6, CPU), phase(Setting::PerSecond(rate), 0.4, &[])]);
    let get = |bytes, connections| Synthetic.stream(Get, bytes, connections);
    let put = |bytes, connections| Synthetic.stream(Set, bytes, connections);
    let idle = |bytes| Synthetic.stream(SetAndGet, bytes, IDLE_CONNECTIONS);
    vec![
        requests("get-256b-1", "256 B replies, 1 connection", get(256, 1), 8_000),
        requests("get-256b", "256 B replies, 256 connections", get(256, 256), 20_000),
        requests("get-256b-5000", "256 B replies, 5,000 connections", get(256, 5_000), 15_000),
        requests("pipelined", "256 B replies, 16 deep, 64 connections", get(256, 64).pipelined(16), 160_000),
        requests("get-16k", "16 KiB replies, 64 connections", get(16 * KIB, 64), 10_000),
        requests("get-128k", "128 KiB replies, 32 connections", get(128 * KIB, 32), 3_000),
        requests("get-1m", "1 MiB replies, 16 connections", get(MIB, 16), 700),
        requests("put-256b", "256 B uploads, 256 connections", put(256, 256), 20_000),
        requests("put-16k", "16 KiB uploads, 64 connections", put(16 * KIB, 64), 10_000),
        requests("put-128k", "128 KiB uploads, 32 connections", put(128 * KIB, 32), 3_000),
        requests("put-1m", "1 MiB uploads, 16 connections", put(MIB, 16), 700),
        requests("connect", "Connect, request, close", get(256, 32).reconnecting(), 3_000),
        requests("redis", "Redis SET and GET, 50 connections", Redis.stream(SetAndGet, 256, 50), 10_000).backends(1),
        row("bulk", "Beside a bulk stream at full speed", get(256, 16)).beside(get(MIB, 1).pipelined(32), Pace::FullSpeed),
        row("bulk-paced", "Beside a bulk stream of 524 MB/s", get(256, 16)).beside(get(MIB, 1), Pace::PerSecond(500)),
        row("idle", "Idle connection", idle(256)).during(&[IDLE]),
        row("idle-after", "Idle after 128 KiB each way", idle(128 * KIB)).during(&[IDLE]),
    ]
}

#[rustfmt::skip]
fn operations() -> Vec<Row> {
    let row = |name: &str, title: &str, stream| row(Group::Operations, name, title, stream).backends(10);
    let get = |connections| Synthetic.stream(Get, 256, connections);
    let connect = |name, title| row(name, &format!("Connect with {title}"), get(32).reconnecting()).during(&[phase(Setting::WholeCore, 0.6, &[])]);
    let once = |name: &str, title: &str, operation| row(name, title, get(256)).doing(operation);
    let spread = |name, title, together| row(name, &format!("640 connections over 4 workers, {title}"), get(together)).workers(4).doing(Operation::Spread { connections: 640 });
    let mut rows = connect("key-header", "a header").fleets(&FLEETS);
    rows.extend([
        connect("key-client-ip", "the client's address").key(Key::ClientIp),
        connect("key-sni", "a TLS server name").key(Key::Sni),
        connect("key-fixed", "a fixed key").key(Key::Fixed),
        connect("key-proxy-v2", "an address from PROXY v2").key(Key::ProxyV2),
        connect("access-log", "a header and the access log").tables("[log]\naccess = 'access.log'"),
    ]);
    rows.extend(once("start", "Start", Operation::Start).fleets(&FLEETS));
    for (loaded, ending, note) in [(false, "", ""), (true, "-loaded", " under load")] {
        for (name, title, operation) in [
            ("reload", "Reload", Operation::Reload { loaded }),
            ("metrics", "`/metrics`", Operation::Fetch { page: "/metrics", loaded }),
            ("status", "`/status`", Operation::Fetch { page: "/status", loaded }),
        ] {
            rows.extend(once(&format!("{name}{ending}"), &format!("{title}{note}"), operation).fleets(&FLEETS));
        }
    }
    rows.extend(once("check", "`check`", Operation::Check).fleets(&FLEETS));
    rows.extend(once("plan", "`plan`, adding one backend", Operation::Plan).fleets(&FLEETS));
    rows.extend(once("route", "`route`, a million keys", Operation::Route { tiers: 0 }).fleets(&FLEETS[..2]));
    rows.extend([
        once("route-tiers", "`route`, a million keys, 10,000 backends in 100 tiers", Operation::Route { tiers: 100 }).backends(10_000),
        once("simulate", "`simulate`, with its defaults", Operation::Simulate),
        spread("spread-singly", "one at a time", 1),
        spread("spread-bursts", "32 at a time", 32),
    ]);
    rows
}
