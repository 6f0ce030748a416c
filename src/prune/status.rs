//! What a running proxy says of itself at `/status`.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde::{Deserialize, Deserializer};

use super::{Refusal, socket};
use crate::config::Address;

/// Over twice the status of the largest pool.
const MAX_STATUS_BYTES: u64 = 128 << 20;

#[derive(Deserialize)]
pub struct Status {
    pub listeners: Vec<Listener>,
    pub pools: Vec<Pool>,
    /// Whether the answer came from another host.
    #[serde(skip)]
    pub is_remote: bool,
}

#[derive(Deserialize)]
pub struct Listener {
    pub pool: String,
    pub key: String,
}

#[derive(Deserialize)]
pub struct Pool {
    pub name: String,
    pub mode: String,
    pub protocol: String,
    pub membership: String,
    pub backends: Vec<Backend>,
}

#[derive(Deserialize)]
pub struct Backend {
    pub name: String,
    pub address: String,
    /// Sorted, since DNS may answer in any order.
    #[serde(deserialize_with = "addresses")]
    pub resolved: Vec<Address>,
    pub up: bool,
    pub draining: bool,
    pub covered: bool,
}

fn addresses<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Address>, D::Error> {
    let mut texts = Vec::<String>::deserialize(from)?;
    texts.sort_unstable();
    let parse = |text: &String| text.parse().map_err(serde::de::Error::custom);
    texts.iter().map(parse).collect()
}

impl Status {
    pub fn fetch(admin: SocketAddr) -> Result<Self, Refusal> {
        let refuse = |cause: String| Refusal::NoStatus(admin, cause);
        let (response, is_remote) = get(admin).map_err(|error| refuse(error.to_string()))?;
        let body = (response.split_once("\r\n\r\n"))
            .filter(|(head, _)| head.split(' ').nth(1) == Some("200"))
            .ok_or_else(|| refuse("that is not its admin port".into()))?
            .1;
        let status: Self = serde_json::from_str(body).map_err(|error| {
            refuse(format!(
                "another program or version answers there ({error})"
            ))
        })?;
        Ok(Self {
            is_remote,
            ..status
        })
    }

    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.name == name)
    }
}

fn get(admin: SocketAddr) -> io::Result<(String, bool)> {
    let mut stream = TcpStream::from(socket::connect(&Address::Ip(admin))?);
    // A connection to one of this host's own addresses comes from that address, loopback aside.
    let (here, there) = (stream.local_addr()?.ip(), stream.peer_addr()?.ip());
    let is_remote = here != there && !there.to_canonical().is_loopback();
    // An HTTP/1.0 reply is never chunked, and ends with the connection.
    stream.write_all(format!("GET /status HTTP/1.0\r\nHost: {admin}\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    (stream.take(MAX_STATUS_BYTES)).read_to_string(&mut response)?;
    Ok((response, is_remote))
}
