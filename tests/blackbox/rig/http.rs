//! Just enough HTTP for the admin port.

use std::io::{self, Read, Write};
use std::net::SocketAddr;

use super::try_connect;

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// The status line and the headers, in lower case.
    pub head: String,
    pub body: String,
}

pub fn http_get(address: SocketAddr, path: &str) -> io::Result<Response> {
    let mut stream = try_connect(address)?;
    // An HTTP/1.0 reply is never chunked, and ends with the connection.
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    let parse = || {
        let (head, body) = reply.split_once("\r\n\r\n")?;
        let status = head.split(' ').nth(1)?.parse().ok()?;
        Some(Response {
            status,
            head: head.to_lowercase(),
            body: body.to_owned(),
        })
    };
    parse().ok_or_else(|| io::Error::other(format!("not an HTTP reply: {reply:?}")))
}
