//! The real HAProxy as the sender and the receiver of PROXY headers.

use std::process::Command;

use super::*;

const V1: &str = "send-proxy";
const V2_WITH_FIELDS: &str = "send-proxy-v2 proxy-v2-options crc32c,unique-id";

struct Haproxy {
    address: SocketAddr,
    _process: Process,
}

impl Haproxy {
    /// One `listen` section, with `bind` options and further lines.
    fn start(bind: &str, lines: &str) -> Self {
        let (address, file) = (free_address(), tempfile::NamedTempFile::new().unwrap());
        let text = format!(
            "global\n maxconn 64\n nbthread 1\n\
             listen only\n bind {address} {bind}\n unique-id-format %ci:%cp\n\
             timeout connect 20s\n timeout client 20s\n timeout server 20s\n {lines}\n"
        );
        std::fs::write(&file, text).unwrap();
        let mut command = Command::new(program("haproxy"));
        let process = Process::spawn(command.args(["-db", "-f"]).arg(file.path()));
        eventually("HAProxy listens", || {
            assert_eq!(process.exited(), None);
            try_connect(address).is_ok()
        });
        Self {
            address,
            _process: process,
        }
    }

    fn before(proxy: &Proxy, options: &str) -> Self {
        Self::start("", &format!("server proxy {} {options}", proxy.address))
    }
}

#[test]
fn it_reports_its_clients_in_both_versions() {
    let mirror = Mirror::start(&[
        TRUST_LOOPBACK,
        "key = 'client-ip'",
        "allow = ['127.1.0.0/16']",
    ]);
    for version in [V1, V2_WITH_FIELDS] {
        let haproxy = Haproxy::before(&mirror.proxy, version);
        let mut client = connect_from("127.1.2.3", haproxy.address);
        client.send("payload");
        client.expect_bytes([header("127.1.2.3"), "payload".into()].concat());

        let (received, _) = connect_from("127.2.2.3", haproxy.address).rest();
        assert_eq!(received, b"");
    }
    mirror.proxy.wait_for_log("client=127.2.2.3:");
}

#[test]
fn its_health_checks_are_counted_and_not_logged() {
    for version in [V1, V2_WITH_FIELDS] {
        let mirror = Mirror::start(&[TRUST_LOOPBACK, "allow = ['127.1.0.0/16']"]);
        let checked = format!("{version} check inter 30ms fall 1000");
        let haproxy = Haproxy::before(&mirror.proxy, &checked);
        eventually("five checks", || rejected(&mirror.proxy, "no_data") >= 5.0);

        let mut client = connect_from("127.1.2.3", haproxy.address);
        client.send(header("key"));
        client.expect_bytes(header("key"));
        assert_eq!(mirror.backend.accepted(), 1);
        assert!(
            !mirror.proxy.log().contains("client="),
            "{}",
            mirror.proxy.log()
        );
    }
}

#[test]
fn it_reads_the_addresses_that_the_proxy_sends() {
    let haproxy = Haproxy::start(
        "accept-proxy",
        "mode http\n http-request return status 200 hdr ends '%[src] %[src_port] %[dst] %[dst_port]'",
    );
    let config = Config::pinned().backend("haproxy", haproxy.address);
    let proxy = Proxy::start(
        config
            .listener(TRUST_LOOPBACK)
            .pool("send_proxy_protocol = true"),
    );
    let seen = |mut client: TcpStream, opening: &str| {
        client.send(
            [
                opening.as_bytes(),
                &header("key"),
                b"GET / HTTP/1.0\r\n\r\n",
            ]
            .concat(),
        );
        loop {
            if let Some(ends) = client.line().strip_prefix("ends: ") {
                return ends.to_owned();
            }
        }
    };

    let direct = connect_from("127.1.2.3", proxy.address);
    let (from, to) = (direct.local_addr().unwrap().port(), proxy.address);
    assert_eq!(
        seen(direct, ""),
        format!("127.1.2.3 {from} {} {}", to.ip(), to.port())
    );
    let reported = seen(connect(proxy.address), "PROXY TCP6 ::1 ::2 3 4\r\n");
    assert_eq!(reported, "::1 3 ::2 4");
}

#[test]
fn it_takes_the_proxys_probes() {
    let mut cache = Cache::memcached();
    let lines = format!("retries 0\n server cache {}", cache.address);
    let haproxy = Haproxy::start("accept-proxy", &lines);
    let config = Config::pinned().backend("haproxy", haproxy.address);
    let proxy = Proxy::start(probed(config, "memcached").pool("send_proxy_protocol = true"));
    expect_probes_to_follow(&mut cache, &proxy);
    MemcachedClient(proxy.connect("key")).set("name", "value");
}
