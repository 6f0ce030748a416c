//! A connection that panics at any error, wrong byte or close.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Client;
use crate::rig::header;

pub struct Peer(pub TcpStream);

impl Client {
    pub async fn connect(&self) -> Peer {
        let mut peer = Peer(TcpStream::connect(self.address).await.expect("connect"));
        peer.0.set_nodelay(true).unwrap();
        if self.sends_header {
            peer.send(header(self.key())).await;
        }
        peer
    }

    pub fn key(&self) -> String {
        format!("client:{}", self.number)
    }
}

impl Peer {
    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.expect("send");
    }

    pub async fn expect(&mut self, expected: impl AsRef<[u8]>) {
        let mut expected = expected.as_ref();
        let mut buffer = vec![0; expected.len().min(64 << 10)];
        while !expected.is_empty() {
            let most = expected.len().min(buffer.len());
            let length = self.0.read(&mut buffer[..most]).await.expect("receive");
            let (got, wanted) = (&buffer[..length], &expected[..most]);
            let show = |bytes: &[u8]| bytes[..bytes.len().min(200)].escape_ascii().to_string();
            assert!(
                length > 0 && wanted.starts_with(got),
                "got {:?} and expected {:?}",
                show(got),
                show(wanted)
            );
            expected = &expected[length..];
        }
    }

    pub async fn call(&mut self, request: impl AsRef<[u8]>, reply: impl AsRef<[u8]>) {
        self.send(request).await;
        self.expect(reply).await;
    }

    pub async fn finish(&mut self) {
        self.0.shutdown().await.expect("shut down");
    }

    pub async fn expect_end(&mut self) {
        assert_eq!(self.0.read(&mut [0]).await.expect("a clean end"), 0);
    }
}
