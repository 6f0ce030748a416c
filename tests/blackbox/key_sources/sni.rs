//! Routing by TLS server name, with real TLS clients and servers and with hellos built here.

use std::io;
use std::process::Command;

use tempfile::TempDir;

use super::*;
use crate::parsers::client_hello::{extension, message, server_name};
use crate::parsers::invariants::records;
use crate::parsers::proxy_protocol::v1;

const BY_NAME: &str = "key = 'sni'";
const NAMES: [&str; 3] = ["a", "b", "c"];

/// Redis servers that take TLS and hold their own name under `who`, behind a proxy.
struct TlsFleet {
    proxy: Proxy,
    directory: TempDir,
    _caches: [Cache; 3],
}

impl TlsFleet {
    fn start() -> Self {
        let directory = TempDir::new().unwrap();
        let made = run(Command::new(program("openssl"))
            .args(
                "req -x509 -nodes -newkey ed25519 -subj /CN=cache -keyout key -out cert".split(' '),
            )
            .current_dir(&directory));
        assert!(made.status.success(), "{made:?}");

        let mut config = Config::pinned().listener(BY_NAME);
        let caches = NAMES.map(|name| {
            let address = free_address();
            let cache = Cache::redis_with(&[
                "--dir",
                directory.path().to_str().unwrap(),
                "--tls-port",
                &address.port().to_string(),
                "--tls-cert-file",
                "cert",
                "--tls-key-file",
                "key",
                "--tls-auth-clients",
                "no",
            ]);
            RedisClient(connect(cache.address)).call(&format!("SET who {name}"));
            config = config.clone().backend(name, address);
            cache
        });
        Self {
            proxy: Proxy::start(config),
            directory,
            _caches: caches,
        }
    }

    /// Checks the certificate, so the session is with a Redis server and not with the proxy.
    fn redis_cli(&self, address: SocketAddr, name: &str) -> String {
        let (ip, port) = (address.ip().to_string(), address.port().to_string());
        let finished = run(Command::new(program("redis-cli"))
            .args([
                "-h", &ip, "-p", &port, "--tls", "--cacert", "cert", "--sni", name,
            ])
            .args(["get", "who"])
            .current_dir(&self.directory));
        finished.stdout.trim().to_owned() + &finished.stderr
    }

    fn s_client(&self, address: SocketAddr, options: &[&str]) -> Finished {
        let path = self.directory.path().join("commands");
        std::fs::write(&path, "GET who\r\nQUIT\r\n").unwrap();
        let mut command = Command::new(program("openssl"));
        command.args(["s_client", "-quiet", "-connect", &address.to_string()]);
        let process = Process::spawn_with(command.args(options), |command| {
            command.stdin(std::fs::File::open(path).unwrap());
        });
        Finished {
            status: process.wait_for_exit(),
            stdout: process.stdout(),
            stderr: process.log(),
        }
    }
}

/// One record's content.
fn read_record(stream: &mut TcpStream) -> Vec<u8> {
    let head = stream.receive(5);
    stream.receive(u16::from_be_bytes([head[3], head[4]]).into())
}

/// A hop before the proxy that cuts each client's first record into pieces, as `cut` says.
fn recutter(proxy: SocketAddr, cut: impl Fn(&[u8]) -> Vec<u8> + Send + Sync + 'static) -> Mock {
    Mock::start(move |mut client| {
        let mut server = connect(proxy);
        server.send(cut(&read_record(&mut client)));
        std::thread::scope(|scope| {
            for (mut from, mut to) in [(&client, &server), (&server, &client)] {
                scope.spawn(move || {
                    let _ = io::copy(&mut from, &mut to);
                    let _ = to.shutdown(std::net::Shutdown::Write);
                });
            }
        });
    })
}

/// A server name for each backend to be the home of.
fn names_by_home() -> [(String, &'static str); 3] {
    let homes = Homes::equal(&NAMES);
    NAMES.map(|home| {
        let mut names = (0..1000).map(|number| format!("tenant-{number}.cache.test"));
        (names.find(|name| homes.of(name) == home).unwrap(), home)
    })
}

#[test]
fn redis_cli_reaches_the_home_of_its_server_name() {
    let fleet = TlsFleet::start();
    let in_pieces = recutter(fleet.proxy.address, |hello| records(hello, 40));
    for (name, home) in names_by_home() {
        assert_eq!(fleet.redis_cli(fleet.proxy.address, &name), home);
        assert_eq!(
            fleet.redis_cli(in_pieces.address, &name.to_uppercase()),
            home
        );
    }
}

#[test]
fn openssl_reaches_the_home_of_its_server_name() {
    let fleet = TlsFleet::start();
    let protocols = vec!["p".repeat(200); 30].join(",");
    let large = ["-max_send_frag", "512", "-alpn", &protocols];
    // Passes on only a first record that holds less than its hello.
    let only_pieces = recutter(fleet.proxy.address, |first| {
        assert!(first.len() < u16::from_be_bytes([first[2], first[3]]).into());
        records(first, first.len())
    });
    let ways = [
        (fleet.proxy.address, &["-tls1_2"][..]),
        (fleet.proxy.address, &["-tls1_3"]),
        (only_pieces.address, &large),
    ];
    for ((name, home), (address, options)) in names_by_home().into_iter().zip(ways) {
        let finished = fleet.s_client(address, &[&["-servername", &name], options].concat());
        assert_eq!(
            finished.stdout,
            format!("$1\r\n{home}\r\n+OK\r\n"),
            "{finished:?}"
        );
    }

    let nameless = fleet.s_client(fleet.proxy.address, &["-noservername"]);
    assert!(!nameless.status.success() && nameless.stdout.is_empty());
    eventually_eq("a count", 1.0, || rejected(&fleet.proxy, "no_server_name"));
    fleet.proxy.wait_for_log("make the client send SNI");
}

#[test]
fn a_hello_may_be_split_anywhere_and_is_passed_on_untouched() {
    let message = message(&[extension(21, &[0; 4]), server_name("Cache.Test.")]);
    let mirror = Mirror::start(&[BY_NAME]);
    for hello in [records(&message, 512), records(&message, 30)] {
        mirror.expect_at_every_split(&hello, "cache.test", &hello);
    }

    let (hello, opening) = (records(&message, 50), v1(end("[::1]:1"), end("[::1]:2")));
    let mirror = Mirror::start(&[BY_NAME, TRUST_LOOPBACK]);
    mirror.expect_at_every_split(&[&opening[..], &hello].concat(), "cache.test", &hello);
}

#[test]
fn a_hello_of_32_kib_passes_and_a_longer_one_is_refused() {
    let hello = |padding| {
        let extensions = [extension(21, &vec![0; padding]), server_name("cache.test")];
        records(&message(&extensions), 16_384)
    };
    let padding = 20_000 + 32_768 - hello(20_000).len();
    let mirror = Mirror::start(&[BY_NAME]);
    let longest = hello(padding);
    assert_eq!(longest.len(), 32_768);
    (mirror.send(&longest)).expect_bytes([header("cache.test"), longest].concat());

    mirror.expect_refusal(&hello(padding + 1)[..32_768], "bad_client_hello");
    mirror.proxy.wait_for_log("over 32 KiB");
    // One that says it is too long is not waited for, and nor are endless empty records.
    mirror.expect_refusal(&hello(40_000)[..9], "bad_client_hello");
    mirror.expect_refusal(
        &b"\x16\x03\x01\0\0".repeat(7000)[..32_768],
        "bad_client_hello",
    );
}

#[test]
fn a_client_that_does_not_speak_tls_is_refused_at_once() {
    let mirror = Mirror::start(&[BY_NAME]);
    let server_hello = records(&[2], 1);
    let malformed = records(&[1, 0, 0, 1, 3], 5);
    for bytes in [&b"*"[..], &header("key"), &server_hello, &malformed] {
        mirror.expect_refusal(bytes, "bad_client_hello");
    }
    mirror.proxy.wait_for_log("takes only TLS clients");
}
