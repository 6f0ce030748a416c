//! Relayed clients, and the backend that plays the other side of each.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::oneshot;

use super::Client;
use super::peer::Peer;
use crate::rig::{header, seeded_bytes};

/// A prime length, so that no buffer that is lost or sent twice goes unnoticed.
static BLOCK: LazyLock<Vec<u8>> = LazyLock::new(|| seeded_bytes(1, 300_007));
/// The clients that want the backend's end of their connection, by number.
static WAITING: LazyLock<Mutex<HashMap<u64, oneshot::Sender<TcpStream>>>> =
    LazyLock::new(Mutex::default);

/// A connection begins with a number. The backend echoes, unless a client is waiting under that number.
pub async fn start_backend(address: SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(address).unwrap();
    let listener = socket.listen(4096).unwrap();
    let serve = async |mut stream: TcpStream| {
        stream.set_nodelay(true)?;
        let number = stream.read_u64().await?;
        let waiting = WAITING.lock().unwrap().remove(&number);
        if let Some(client) = waiting {
            return client
                .send(stream)
                .map_err(|_| std::io::Error::other("gone"));
        }
        let (mut from, mut to) = stream.split();
        tokio::io::copy(&mut from, &mut to).await.map(drop)
    };
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
}

async fn to_echo(client: &Client) -> Peer {
    let mut peer = client.connect().await;
    peer.send(client.number.to_be_bytes()).await;
    peer
}

/// The client's end and the backend's.
async fn both_ends(client: &Client) -> (Peer, Peer) {
    let (sender, backend) = oneshot::channel();
    WAITING.lock().unwrap().insert(client.number, sender);
    (to_echo(client).await, Peer(backend.await.unwrap()))
}

async fn close(mut peer: Peer) {
    peer.finish().await;
    peer.expect_end().await;
}

pub async fn small(mut client: Client) {
    let mut peer = to_echo(&client).await;
    for round in 0.. {
        let message = format!("{} round {round}", client.key());
        peer.call(&message, &message).await;
        if !client.rest().await {
            return close(peer).await;
        }
    }
}

pub async fn timing(client: Client, longest_wait_us: Arc<AtomicU64>) {
    let mut client = Client {
        pause: Duration::ZERO,
        ..client
    };
    let mut peer = to_echo(&client).await;
    while client.rest().await {
        let began = Instant::now();
        peer.call("now", "now").await;
        longest_wait_us.fetch_max(began.elapsed().as_micros() as u64, SeqCst);
    }
}

pub async fn coming_and_going(client: Client) {
    let mut client = Client {
        pause: Duration::from_millis(2),
        ..client
    };
    while client.rest().await {
        let mut peer = to_echo(&client).await;
        peer.call("hello", "hello").await;
        close(peer).await;
    }
}

pub async fn streaming(mut client: Client) {
    let (mut near, mut far) = both_ends(&client).await;
    while client.rest().await {
        tokio::join!(near.send(&*BLOCK), far.expect(&*BLOCK));
        tokio::join!(far.send(&*BLOCK), near.expect(&*BLOCK));
    }
}

/// Every buffer between the backend and the client is full at each upgrade.
pub async fn not_reading(mut client: Client) {
    let (mut near, mut far) = both_ends(&client).await;
    tokio::spawn(async move { while far.0.write_all(&BLOCK).await.is_ok() {} });
    while client.hold().await {
        near.expect(&*BLOCK).await;
    }
    // More than the kernel holds, so it includes what the last upgrade handed over.
    for _ in 0..64 {
        near.expect(&*BLOCK).await;
    }
}

pub async fn client_has_finished(client: Client) {
    let (near, far) = both_ends(&client).await;
    one_way(client, far, near).await;
}

pub async fn backend_has_finished(client: Client) {
    let (near, far) = both_ends(&client).await;
    one_way(client, near, far).await;
}

async fn one_way(mut client: Client, mut sender: Peer, mut receiver: Peer) {
    receiver.finish().await;
    sender.expect_end().await;
    for round in 0_u64.. {
        sender.send(round.to_be_bytes()).await;
        receiver.expect(round.to_be_bytes()).await;
        if !client.rest().await {
            sender.finish().await;
            return receiver.expect_end().await;
        }
    }
}

/// It sends one more byte of its header after each upgrade.
pub async fn in_its_header(client: Client) {
    let mut client = Client {
        sends_header: false,
        ..client
    };
    let (mut peer, header) = (client.connect().await, header([b'k'; 250]));
    let mut sent = 0;
    while client.hold().await {
        let end = (sent + 1).min(header.len() - 1);
        peer.send(&header[sent..end]).await;
        sent = end;
    }
    peer.send([&header[sent..], &client.number.to_be_bytes()].concat())
        .await;
    peer.call("at last", "at last").await;
}
