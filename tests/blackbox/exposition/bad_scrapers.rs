//! Scrapers that give up or never read cost about as much as one that behaves.

use std::io::Read;
use std::net::TcpStream;

use crate::rig::*;

/// Long names make a scrape of about 10 MB from few series, which a debug build renders quickly.
fn large_proxy() -> Proxy {
    let entries: String = (0..800)
        .map(|number| format!("{{ name = '{number:0>300}', address = 'unix:/{number}' }},"))
        .collect();
    let config = Config::bounded().pool(format!("backends = [{entries}]"));
    Proxy::start(config.to_string().replace("cache", &"p".repeat(300)))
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
fn lengths(mut client: TcpStream) -> (usize, usize) {
    let mut answer = String::new();
    client.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    let announced = (head.lines()).find_map(|line| line.strip_prefix("content-length: "));
    (announced.unwrap().parse().unwrap(), body.len())
}

/// Returns the length that it should have had.
#[track_caller]
fn expect_one_cut_short(clients: Vec<TcpStream>) -> usize {
    let mut answers = clients.into_iter().map(lengths);
    let cut = answers.find(|(announced, arrived)| arrived < announced);
    cut.expect("an answer that was cut short").0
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
        // CPU time is counted in ticks of 10 ms.
        assert!(
            many < one.max(0.01) * 15.0,
            "{path}: {many} s against {one} s"
        );
    }
}

#[test]
fn clients_that_never_read_lose_their_answers_instead_of_keeping_memory() {
    let proxy = large_proxy();
    let stall = |_| ask_and_stall(&proxy, "/metrics");
    let mut stalled: Vec<_> = (0..4).map(stall).collect();
    let before = proxy.resident_bytes();
    // Enough that the allocator's own ups and downs, of several documents, are small beside them.
    stalled.extend((0..16).map(stall));
    let growth = proxy.resident_bytes().saturating_sub(before);

    let announced = expect_one_cut_short(stalled);
    assert!(
        growth < announced * 8,
        "{growth} bytes for 16 of {announced}"
    );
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
    let (announced, arrived) = lengths(client);
    assert!(announced > 1000 && arrived == 0);
}
