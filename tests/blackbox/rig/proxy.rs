//! The built binary, running.

use std::fmt::Display;
use std::net::{SocketAddr, TcpStream};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use super::launch::Place;
use super::{
    Homes, Labels, Launch, Metrics, Process, Response, Signal, Wire, connect, eventually,
    eventually_eq, eventually_some, header, http_get,
};

/// A running proxy. Its log, signals and descriptors come from [`Process`].
pub struct Proxy {
    pub address: SocketAddr,
    pub admin: SocketAddr,
    process: Process,
    place: Place,
}

impl Deref for Proxy {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Proxy {
    pub(super) fn new(process: Process, place: Place) -> Self {
        Self {
            address: place.address,
            admin: place.admin,
            process,
            place,
        }
    }

    /// Starts from a [`Config`](super::Config) or TOML text. [`Launch`] has the other ways.
    #[track_caller]
    pub fn start(config: impl Display) -> Self {
        Launch::config(config).start()
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        eventually("the proxy is ready", || {
            assert_eq!(self.exited(), None, "the proxy did not start");
            http_get(self.admin, "/readyz").is_ok_and(|response| response.status == 200)
        });
    }

    /// Connects and sends the header for `key`.
    #[track_caller]
    pub fn connect(&self, key: impl AsRef<[u8]>) -> TcpStream {
        let mut stream = connect(self.address);
        stream.send(header(key));
        stream
    }

    /// The name of the [`Mock::named`](super::Mock::named) that a new connection for `key` reaches.
    #[track_caller]
    pub fn backend_of(&self, key: impl AsRef<[u8]>) -> String {
        self.connect(key).line()
    }

    /// A connection that has reached a [`Mock::named`](super::Mock::named), and its name.
    #[track_caller]
    pub fn greeted(&self, key: impl AsRef<[u8]>) -> (TcpStream, String) {
        let mut stream = self.connect(key);
        let name = stream.line();
        (stream, name)
    }

    /// Each of many keys must reach its home.
    #[track_caller]
    pub fn expect_homes(&self, homes: &Homes) {
        for key in (0..100).map(|number| format!("key:{number}")) {
            // To the end, so that connections cannot pile up and overflow.
            let (mut stream, name) = self.greeted(&key);
            stream.finish();
            stream.rest();
            assert_eq!(name, homes.of(&key), "{key}");
        }
    }

    pub fn directory(&self) -> &Path {
        self.place.directory.path()
    }

    pub fn config_path(&self) -> PathBuf {
        self.place.config_path()
    }

    /// Replaces the file in one step, and tells nobody.
    pub fn rewrite(&self, config: impl Display) {
        self.place.write_config(&config.to_string());
    }

    /// Rewrites the file, sends SIGHUP, waits for the outcome and says whether it was accepted.
    #[track_caller]
    pub fn try_reload(&self, config: impl Display) -> bool {
        let counts = || {
            let metrics = self.metrics();
            ["success", "failure"].map(|result| {
                metrics
                    .find("hrw_config_reloads_total", &[("result", result)])
                    .unwrap_or(0.0)
            })
        };
        let before = counts();
        self.rewrite(config);
        self.signal(Signal::HUP);
        let after = eventually_some("a reload", || Some(counts()).filter(|now| *now != before));
        after[0] > before[0]
    }

    #[track_caller]
    pub fn reload(&self, config: impl Display) {
        assert!(self.try_reload(config), "the reload was refused");
    }

    /// Sends SIGUSR2. Returns the pid that serves afterwards, and follows it, or returns the log's reason.
    #[track_caller]
    pub fn try_upgrade(&self) -> Result<u32, String> {
        let earlier = self.log().len();
        self.signal(Signal::USR2);
        let is_outcome = |line: &&str| line.contains(" upgraded: ") || line.contains(" no upgrade");
        let line = eventually_some("the upgrade's outcome", || {
            let log = self.log();
            let mut lines = log[earlier..]
                .split_inclusive('\n')
                .filter(|line| line.ends_with('\n'));
            Some(lines.find(is_outcome)?.trim_end().to_owned())
        });
        let pid = line
            .split_once(" pid=")
            .and_then(|(_, pid)| pid.parse().ok());
        pid.inspect(|&pid| self.follow(pid)).ok_or(line)
    }

    #[track_caller]
    pub fn upgrade(&self) -> u32 {
        self.try_upgrade().expect("an upgrade")
    }

    #[track_caller]
    pub fn wait_for_health(&self, backend: &str, up: bool) {
        self.wait_for_metric("hrw_backend_up", &[("backend", backend)], up.into());
    }

    /// Asks the admin port.
    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        http_get(self.admin, path).expect("an answer from the admin port")
    }

    #[track_caller]
    pub fn status(&self) -> serde_json::Value {
        serde_json::from_str(&self.get("/status").body).expect("JSON from /status")
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        Metrics::parse(self.get("/metrics").body)
    }

    /// [`Metrics::get`] on a new scrape.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: Labels) -> f64 {
        self.metrics().get(name, labels)
    }

    /// Waits until the matching series sum to `expected`.
    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, labels: Labels, expected: f64) {
        eventually_eq(&format!("{name} {labels:?}"), Some(expected), || {
            self.metrics().find(name, labels)
        });
    }

    /// Waits until every count of connections and keys is exactly 0.
    #[track_caller]
    pub fn wait_until_idle(&self) {
        const COUNTS: [&str; 7] = [
            "hrw_open_connections",
            "hrw_waiting_connections",
            "hrw_worker_connections",
            "hrw_pool_active_connections",
            "hrw_pool_active_keys",
            "hrw_backend_active_connections",
            "hrw_backend_away_connections",
        ];
        eventually_eq("every count returns to 0", Vec::new(), || {
            let metrics = self.metrics();
            (COUNTS.into_iter())
                .map(|name| (name, metrics.values(name, &[])))
                .filter(|(_, values)| values.is_empty() || values.iter().any(|&count| count != 0.0))
                .collect()
        });
    }
}
