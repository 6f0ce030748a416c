//! Passing a client's address and key on to a backend.

use super::header::{self, LengthBytes};
use super::proxy_protocol::{self, Addresses};

/// What a backend is sent ahead of the client's bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Preamble {
    pub proxy_protocol: bool,
    pub header: Option<LengthBytes>,
}

impl Preamble {
    /// The preamble and then `payload`. `addresses` is `None` for the proxy's own connections.
    pub fn before(self, payload: &[u8], key: &[u8], addresses: Option<Addresses>) -> Vec<u8> {
        let mut bytes = Vec::new();
        if self.proxy_protocol {
            proxy_protocol::write_v2(addresses, &mut bytes);
        }
        if let Some(length_bytes) = self.header {
            header::write(key, length_bytes, &mut bytes);
        }
        bytes.extend_from_slice(payload);
        bytes
    }
}
