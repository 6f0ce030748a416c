//! Scrapers that give up or never read cost about as much as one that behaves.

use std::io::Read;
use std::net::TcpStream;

use crate::rig::*;

/// Long names make a scrape of about 11 MB, and a status of 1 MB, from few series.
fn large_proxy() -> Proxy {
    let entries: String = (0..2000)
        .map(|number| format!("{{ name = '{number:0>300}', address = 'unix:/{number}' }},"))
        .collect();
    Proxy::start(Config::bounded().pool(format!("backends = [{entries}]")))
}

fn ask(proxy: &Proxy, path: &str) -> TcpStream {
    let mut client = connect(proxy.admin);
    client.send(format!("GET {path} HTTP/1.1\r\nHost: proxy\r\n\r\n"));
    client
}

/// Returns once the answer has been rendered, without reading any of it.
fn ask_and_stall(proxy: &Proxy, path: &str) -> TcpStream {
    let client = ask(proxy, path);
    client.peek(&mut [0]).unwrap();
    client
}

/// The length that the answer announced, and the length that arrived.
fn lengths(mut client: TcpStream, mut answer: Vec<u8>) -> (usize, usize) {
    client.read_to_end(&mut answer).unwrap();
    let answer = String::from_utf8(answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    let announced = (head.lines()).find_map(|line| line.strip_prefix("content-length: "));
    (announced.unwrap().parse().unwrap(), body.len())
}

#[test]
fn abandoned_requests_share_their_work() {
    let proxy = large_proxy();
    for path in ["/metrics", "/status"] {
        let cpu_seconds = |work: &dyn Fn()| {
            let before = proxy.cpu_seconds();
            work();
            proxy.cpu_seconds() - before
        };
        let scrape = || assert_eq!(proxy.get(path).status, 200);
        let one = cpu_seconds(&|| (0..3).for_each(|_| scrape())) / 3.0;
        let many = cpu_seconds(&|| {
            // Frozen, so that they arrive together however busy the machine is.
            proxy.freeze();
            (0..120).for_each(|_| drop(ask(&proxy, path)));
            proxy.thaw();
            scrape();
        });
        assert!(many < one * 15.0, "{path}: {many} s against {one} s");
    }
}

#[test]
fn clients_that_never_read_lose_their_answers_and_one_that_reads_slowly_does_not() {
    let proxy = large_proxy();
    let (mut slow, mut received) = (ask(&proxy, "/metrics"), Vec::new());
    let mut stall_one = || {
        let stalled = ask_and_stall(&proxy, "/metrics");
        // More than the kernel holds for it, so the proxy sees the progress.
        (&mut slow)
            .take(700_000)
            .read_to_end(&mut received)
            .unwrap();
        stalled
    };
    let mut stalled: Vec<_> = (0..4).map(|_| stall_one()).collect();
    let before = proxy.resident_bytes();
    stalled.extend((0..8).map(|_| stall_one()));
    let growth = proxy.resident_bytes().saturating_sub(before);

    let (announced, arrived) = lengths(slow, received);
    assert_eq!(announced, arrived);
    assert!(
        growth < announced * 4,
        "{growth} bytes for 8 of {announced}"
    );
    // A cut answer cannot pass for a whole one.
    let (announced, arrived) = lengths(stalled.remove(0), Vec::new());
    assert!(arrived < announced);
}

#[test]
fn neither_kind_holds_up_an_exit() {
    let proxy = large_proxy();
    let _stalled = ["/metrics", "/status"].map(|path| ask_and_stall(&proxy, path));
    let before = proxy.cpu_seconds();
    (0..500).for_each(|_| drop(ask(&proxy, "/metrics")));
    eventually("it is rendering", || proxy.cpu_seconds() > before);
    proxy.signal(Signal::TERM);
    // The stalled clients have 30 s, which is longer than this waits.
    assert!(proxy.wait_for_exit().success());
}

#[test]
fn a_scrape_shows_the_state_after_it_was_asked_for_and_head_gives_no_body() {
    let backend = Mock::named("a");
    let proxy = Proxy::start(Config::bounded().backend("a", backend.address));
    let _stalled = ask_and_stall(&proxy, "/metrics");
    let _open = proxy.greeted("key");
    assert_eq!(proxy.metric("hrw_open_connections", &[]), 1.0);

    let mut client = connect(proxy.admin);
    client.send("HEAD /metrics HTTP/1.1\r\nHost: proxy\r\n\r\n");
    let (announced, arrived) = lengths(client, Vec::new());
    assert!(announced > 1000 && arrived == 0);
}
