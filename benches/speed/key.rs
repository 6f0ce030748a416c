//! Where a proxy finds its key, and what a client sends first to give it one.

use std::net::Ipv4Addr;

#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    Header,
    Request,
    ClientIp,
    Sni,
    Fixed,
    ProxyV2,
}

/// Each key has a client address, for the proxies that hash that.
pub fn client_address(key: u32) -> Ipv4Addr {
    Ipv4Addr::new(127, 1, (key / 250 % 4) as u8, (key % 250 + 1) as u8)
}

impl Key {
    /// The lines of hrw-proxy's listener that choose this key.
    pub fn listener_options(self) -> &'static str {
        match self {
            Self::Header => "",
            Self::Request => "key = 'request'",
            Self::ClientIp => "key = 'client-ip'",
            Self::Sni => "key = 'sni'",
            Self::Fixed => "key = 'fixed'\nfixed_key = 'one'",
            Self::ProxyV2 => "key = 'client-ip'\nproxy_protocol_from = ['127.0.0.0/8']",
        }
    }

    /// The length is the same for every key, so that a backend can skip it without parsing.
    pub fn opening(self, key: u32) -> Vec<u8> {
        match self {
            Self::Request | Self::ClientIp | Self::Fixed => Vec::new(),
            Self::Header => with_length(format!("user:{key:010}").as_bytes()),
            Self::Sni => client_hello(&format!("host-{key:010}.example")),
            Self::ProxyV2 => {
                let source = client_address(key).octets();
                let addresses = [source, [127, 0, 0, 1], [0x9c, 0x40, 0x1c, 0xe8]].concat();
                let signature = b"\r\n\r\n\0\r\nQUIT\n\x21\x11";
                [&signature[..], &with_length(&addresses)].concat()
            }
        }
    }
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

/// A TLS ClientHello, padded to the size that OpenSSL sends.
fn client_hello(name: &str) -> Vec<u8> {
    let names = with_length(&[&[0][..], &with_length(name.as_bytes())].concat());
    let server_name = [&[0, 0][..], &with_length(&names)].concat();
    let padding = [&[0, 21][..], &with_length(&[0; 400])].concat();
    let hello = [
        &[3, 3][..],
        &[7; 32],
        // No session, one cipher suite, no compression.
        &[0, 0, 2, 0x13, 1, 1, 0],
        &with_length(&[server_name, padding].concat()),
    ];
    let handshake = [&[1, 0][..], &with_length(&hello.concat())].concat();
    [&[22, 3, 1][..], &with_length(&handshake)].concat()
}
