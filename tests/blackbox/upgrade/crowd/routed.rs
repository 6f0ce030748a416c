//! Clients of pools that have a protocol.

use super::Client;
use super::peer::Peer;

pub const PASSWORD: &str = "secret";

async fn log_in(client: &Client) -> Peer {
    let (mut peer, database) = (client.connect().await, 1 + client.number % 3);
    let opening = format!("AUTH {PASSWORD}\r\nSELECT {database}\r\n");
    peer.call(opening, "+OK\r\n+OK\r\n").await;
    peer
}

/// A request that is lost, repeated or run in another database breaks the count.
pub async fn counting(mut client: Client) {
    let (mut peer, key) = (log_in(&client).await, client.key());
    for count in (1..).step_by(2) {
        let (request, next) = (format!("INCR {key}\r\n"), count + 1);
        peer.call(request.repeat(2), format!(":{count}\r\n:{next}\r\n"))
            .await;
        if !client.rest().await {
            return;
        }
    }
}

pub async fn in_a_transaction(mut client: Client) {
    let (mut peer, key) = (log_in(&client).await, client.key());
    for count in (1..).step_by(2) {
        peer.call(format!("MULTI\r\nINCR {key}\r\n"), "+OK\r\n+QUEUED\r\n")
            .await;
        let goes_on = client.hold().await;
        let replies = format!("+QUEUED\r\n*2\r\n:{count}\r\n:{}\r\n", count + 1);
        peer.call(format!("INCR {key}\r\nEXEC\r\n"), replies).await;
        if !goes_on {
            return;
        }
    }
}

/// Every other time, the key is changed before the upgrade, and the transaction must then fail.
pub async fn watching(mut client: Client) {
    let (mut peer, mut other, key) = (log_in(&client).await, log_in(&client).await, client.key());
    for round in client.number.. {
        peer.call(format!("WATCH {key}\r\n"), "+OK\r\n").await;
        let mut outcome = "*1\r\n+OK\r\n";
        if round % 2 == 0 {
            other.call(format!("SET {key} theirs\r\n"), "+OK\r\n").await;
            outcome = "*-1\r\n";
        }
        let goes_on = client.hold().await;
        let transaction = format!("MULTI\r\nSET {key} ours\r\nEXEC\r\n");
        peer.call(transaction, format!("+OK\r\n+QUEUED\r\n{outcome}"))
            .await;
        if !goes_on {
            return;
        }
    }
}

fn bulk(text: &str) -> String {
    format!("${}\r\n{text}\r\n", text.len())
}

pub async fn blocked(mut client: Client) {
    let (mut peer, mut other, key) = (log_in(&client).await, log_in(&client).await, client.key());
    for round in 0_u64.. {
        peer.send(format!("BLPOP {key} 0\r\nPING\r\n")).await;
        let goes_on = client.hold().await;
        other
            .call(format!("RPUSH {key} {round}\r\n"), ":1\r\n")
            .await;
        peer.expect(format!(
            "*2\r\n{}{}+PONG\r\n",
            bulk(&key),
            bulk(&round.to_string())
        ))
        .await;
        if !goes_on {
            return;
        }
    }
}

pub async fn subscribed(mut client: Client) {
    let (mut peer, mut other, key) = (log_in(&client).await, log_in(&client).await, client.key());
    let confirmation = format!("*3\r\n{}{}:1\r\n", bulk("subscribe"), bulk(&key));
    peer.call(format!("SUBSCRIBE {key}\r\n"), confirmation)
        .await;
    for round in 0_u64.. {
        other
            .call(format!("PUBLISH {key} {round}\r\n"), ":1\r\n")
            .await;
        let message = ["message", &key, &round.to_string()].map(bulk).concat();
        peer.expect(format!("*3\r\n{message}")).await;
        if !client.rest().await {
            return;
        }
    }
}

/// It is always owed more replies than the kernel holds.
pub async fn not_reading(mut client: Client) {
    const OWED: u64 = 80;
    let (mut peer, key) = (log_in(&client).await, client.key());
    let value = bulk(&key.repeat(100_000 / key.len()));
    peer.call(
        format!("*3\r\n{}{}{value}", bulk("SET"), bulk(&key)),
        "+OK\r\n",
    )
    .await;
    let request = format!("GET {key}\r\nINCR {key}:count\r\n");
    peer.send(request.repeat(OWED as usize)).await;
    let mut read = 0;
    while client.hold().await {
        read += 1;
        peer.call(&request, format!("{value}:{read}\r\n")).await;
    }
    for count in read + 1..=read + OWED {
        peer.expect(format!("{value}:{count}\r\n")).await;
    }
}

pub async fn storing(mut client: Client) {
    let (mut peer, key) = (client.connect().await, client.key());
    peer.call(format!("set {key} 0 0 1\r\n0\r\n"), "STORED\r\n")
        .await;
    // Each round ends with a write that nothing acknowledges, which the next one must see.
    for count in (1_u64..).step_by(2) {
        let requests =
            format!("incr {key} 1\r\nmg {key}:none v q\r\nmn\r\nincr {key} 1 noreply\r\n");
        peer.call(requests, format!("{count}\r\nMN\r\n")).await;
        if !client.rest().await {
            return;
        }
    }
}

/// Half of a value has been sent at each upgrade.
pub async fn in_a_value(mut client: Client) {
    let (mut peer, key) = (client.connect().await, client.key());
    for round in 0_u64.. {
        peer.send(format!("set {key} 0 0 12\r\n{round:06}")).await;
        let goes_on = client.hold().await;
        let replies = format!("STORED\r\nVALUE {key} 0 12\r\n{round:06}second\r\nEND\r\n");
        peer.call(format!("second\r\nget {key}\r\n"), replies).await;
        if !goes_on {
            return;
        }
    }
}
