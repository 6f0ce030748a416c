//! Busy connections of every kind, each checking every byte, through one upgrade after another.
//!
//! `UPGRADE_CONNECTIONS` and `UPGRADES` set the size, as `scripts/test-upgrade` does.

mod peer;
mod relayed;
mod routed;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::watch;

use crate::rig::*;

type Script = fn(Client) -> BoxFuture<'static, ()>;

/// The pool, what its clients do, and how many of every thousand connections they are.
const KINDS: &[(&str, Script, u64)] = &[
    ("relay", |it| relayed::small(it).boxed(), 250),
    ("relay", |it| relayed::streaming(it).boxed(), 10),
    ("relay", |it| relayed::not_reading(it).boxed(), 4),
    ("relay", |it| relayed::client_has_finished(it).boxed(), 30),
    ("relay", |it| relayed::backend_has_finished(it).boxed(), 30),
    ("relay", |it| relayed::in_its_header(it).boxed(), 30),
    ("redis-request", |it| routed::counting(it).boxed(), 120),
    ("redis-header", |it| routed::counting(it).boxed(), 120),
    (
        "redis-request",
        |it| routed::in_a_transaction(it).boxed(),
        25,
    ),
    (
        "redis-header",
        |it| routed::in_a_transaction(it).boxed(),
        25,
    ),
    ("redis-request", |it| routed::watching(it).boxed(), 20),
    ("redis-header", |it| routed::watching(it).boxed(), 20),
    ("redis-request", |it| routed::blocked(it).boxed(), 20),
    ("redis-header", |it| routed::blocked(it).boxed(), 20),
    ("redis-header", |it| routed::subscribed(it).boxed(), 32),
    ("redis-request", |it| routed::not_reading(it).boxed(), 2),
    ("redis-header", |it| routed::not_reading(it).boxed(), 2),
    ("memcached-request", |it| routed::storing(it).boxed(), 100),
    ("memcached-header", |it| routed::storing(it).boxed(), 100),
    ("memcached-request", |it| routed::in_a_value(it).boxed(), 20),
    ("memcached-header", |it| routed::in_a_value(it).boxed(), 20),
];
const POOLS: [&str; 5] = [
    "relay",
    "redis-request",
    "redis-header",
    "memcached-request",
    "memcached-header",
];
/// So that the whole crowd makes at most 10,000 rounds a second.
const PAUSE_PER_CONNECTION: Duration = Duration::from_micros(100);

/// One client's place in the crowd.
struct Client {
    number: u64,
    address: SocketAddr,
    sends_header: bool,
    pause: Duration,
    /// How many upgrades are still to come. `None` ends the run.
    upgrades_left: watch::Receiver<Option<u64>>,
    rounds: Arc<AtomicU64>,
}

impl Client {
    /// Says that a round went well, and rests. Returns whether to go on.
    async fn rest(&mut self) -> bool {
        self.rounds.fetch_add(1, SeqCst);
        tokio::time::sleep(self.pause.mul_f64(0.5 + (self.number % 100) as f64 / 100.0)).await;
        self.upgrades_left.borrow().is_some()
    }

    /// The same, but it stays as it is until an upgrade has passed.
    async fn hold(&mut self) -> bool {
        self.rounds.fetch_add(1, SeqCst);
        self.upgrades_left.changed().await.unwrap();
        self.upgrades_left.borrow().is_some()
    }
}

fn config(addresses: &[SocketAddr; 5], relayed: SocketAddr, caches: [&[Cache]; 2]) -> String {
    let mut text = "[admin]\naddress = '$ADMIN'\n".to_owned();
    for (pool, address) in POOLS.iter().zip(addresses) {
        let (protocol, key) = pool.split_once('-').unwrap_or(("tcp", "header"));
        let backends = match protocol {
            "tcp" => vec![relayed],
            _ => Vec::from_iter(
                caches[usize::from(protocol != "redis")]
                    .iter()
                    .map(|it| it.address),
            ),
        };
        let backends: String = backends
            .iter()
            .map(|it| format!("{{ address = '{it}' }},"))
            .collect();
        let timeout = if *pool == "relay" {
            "header_timeout = '1h'"
        } else {
            ""
        };
        text += &format!(
            "[[listener]]\naddress = '{address}'\npool = '{pool}'\nkey = '{key}'\n{timeout}\n\
             [pool.{pool}]\nmode = 'pinned'\nprotocol = '{protocol}'\nbackends = [{backends}]\n"
        );
    }
    text
}

#[test]
fn busy_connections_of_every_kind_notice_nothing() {
    let (size, upgrades) = (setting("UPGRADE_CONNECTIONS", 200), setting("UPGRADES", 6));
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();
    let redis = [(); 2].map(|()| Cache::redis_with(&["--requirepass", routed::PASSWORD]));
    let memcached = [(); 2].map(|()| Cache::memcached());
    let (addresses, backend) = (POOLS.map(|_| free_address()), free_address());

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(relayed::start_backend(backend));
    let (handle, (_running, stopped)) = (
        runtime.handle().clone(),
        tokio::sync::oneshot::channel::<()>(),
    );
    std::thread::spawn(move || runtime.block_on(stopped));
    let proxy = Proxy::start(config(&addresses, backend, [&redis, &memcached]));

    let (upgrades_left, longest_wait_us) = (
        watch::Sender::new(Some(upgrades)),
        Arc::<AtomicU64>::default(),
    );
    let mut crowd = Vec::new();
    let mut add = |pool: &str, script: &dyn Fn(Client) -> BoxFuture<'static, ()>| {
        let rounds = Arc::<AtomicU64>::default();
        let client = Client {
            number: crowd.len() as u64,
            address: addresses[POOLS.iter().position(|&it| it == pool).unwrap()],
            sends_header: !pool.ends_with("request"),
            pause: PAUSE_PER_CONNECTION * size as u32,
            upgrades_left: upgrades_left.subscribe(),
            rounds: Arc::clone(&rounds),
        };
        crowd.push((handle.spawn(script(client)), rounds));
    };
    for (pool, script, share) in KINDS {
        (0..(size * share).div_ceil(1000)).for_each(|_| add(pool, script));
    }
    add("relay", &|it| relayed::coming_and_going(it).boxed());
    add("relay", &|it| {
        relayed::timing(it, Arc::clone(&longest_wait_us)).boxed()
    });

    let rounds = || Vec::from_iter(crowd.iter().map(|(_, rounds)| rounds.load(SeqCst)));
    let wait_for_a_round_since = |before: Vec<u64>| {
        for ((task, rounds), before) in crowd.iter().zip(before) {
            eventually("every client goes on", || {
                assert!(!task.is_finished(), "a client failed; its message is above");
                rounds.load(SeqCst) > before
            });
        }
    };
    wait_for_a_round_since(vec![0; crowd.len()]);
    longest_wait_us.store(0, SeqCst);
    let mut times = Vec::new();
    for left in (0..upgrades).rev() {
        let began = Instant::now();
        proxy.upgrade();
        times.push(began.elapsed().as_millis() as u64);
        let before = rounds();
        upgrades_left.send_replace(Some(left));
        wait_for_a_round_since(before);
    }
    let total: u64 = rounds().iter().sum();
    upgrades_left.send_replace(None);
    for (task, _) in crowd {
        eventually("every client ends", || task.is_finished());
        task.now_or_never().unwrap().expect("a client's checks");
    }
    proxy.wait_for_metric("hrw_open_connections", &[], 0.0);

    let log = proxy.log();
    assert!(!log.contains("WARN") && !log.contains("ERROR"));
    let logged = |field: &str| {
        let values = log
            .split_whitespace()
            .filter_map(|word| word.strip_prefix(field));
        Vec::from_iter(values.map(|value| value.parse::<u64>().unwrap()))
    };
    assert!(logged("connections=").iter().all(|&count| count >= size));
    println!("{upgrades} upgrades, {total} checked rounds");
    for (what, mut values) in [
        ("connections handed over", logged("connections=")),
        ("ms paused, by the proxy's log", logged("paused_ms=")),
        ("ms from SIGUSR2 until the new binary serves", times),
    ] {
        values.sort_unstable();
        let (median, most) = (values[values.len() / 2], values[values.len() - 1]);
        println!("{what}: median {median}, most {most}");
    }
    println!(
        "longest wait of a client that never rests: {} ms",
        longest_wait_us.load(SeqCst) / 1000
    );
}
