//! The server name in a TLS ClientHello (RFC 8446 section 4.1.2, RFC 6066 section 3).

use super::Invalid;

/// On the wire, with record headers. A hello with post-quantum key shares is about 2 KiB.
pub const MAX_HELLO_BYTES: usize = 32 * 1024;

const HANDSHAKE_RECORD: u8 = 0x16;
const TLS_MAJOR_VERSION: u8 = 3;
const CLIENT_HELLO: u8 = 1;
const SERVER_NAME_EXTENSION: usize = 0;
const HOST_NAME: usize = 0;

const NOT_TLS: Invalid = Invalid::ClientHello("it did not begin with a TLS ClientHello");
const MALFORMED: Invalid = Invalid::ClientHello("its ClientHello is malformed");
const TOO_LONG: Invalid = Invalid::ClientHello("its ClientHello is over 32 KiB");

/// The name in lower case and without a final dot, since neither changes which host it means.
pub fn parse(bytes: &[u8]) -> Result<Option<Vec<u8>>, Invalid> {
    let Some(hello) = reassemble(&bytes[..bytes.len().min(MAX_HELLO_BYTES)])? else {
        return match bytes.len() {
            ..MAX_HELLO_BYTES => Ok(None),
            _ => Err(TOO_LONG),
        };
    };
    let name = server_name(Reader(&hello))?;
    match name.strip_suffix(b".").unwrap_or(name) {
        [] => Err(Invalid::NoServerName),
        name => Ok(Some(name.to_ascii_lowercase())),
    }
}

/// The body of the first handshake message, which may span any number of records.
fn reassemble(bytes: &[u8]) -> Result<Option<Vec<u8>>, Invalid> {
    let mut records = Reader(bytes);
    let mut message = Vec::new();
    loop {
        match records.0 {
            [] | [HANDSHAKE_RECORD] | [HANDSHAKE_RECORD, TLS_MAJOR_VERSION, ..] => {}
            _ => return Err(NOT_TLS),
        }
        let Ok(length) = records.take(3).and_then(|_| records.number(2)) else {
            return Ok(None);
        };
        let arrived = records.take(length.min(records.0.len()))?;
        message.extend_from_slice(arrived);

        let mut handshake = Reader(&message);
        if handshake.take(1).is_ok_and(|kind| kind != [CLIENT_HELLO]) {
            return Err(NOT_TLS);
        }
        match handshake.number(3) {
            Ok(MAX_HELLO_BYTES..) => return Err(TOO_LONG),
            Ok(length) if length <= handshake.0.len() => {
                return Ok(Some(handshake.take(length)?.to_vec()));
            }
            _ => {}
        }
    }
}

fn server_name(mut hello: Reader<'_>) -> Result<&[u8], Invalid> {
    let _version_and_random = hello.take(2 + 32)?;
    let _session_id = hello.vector(1)?;
    let _cipher_suites = hello.vector(2)?;
    let _compression_methods = hello.vector(1)?;
    if hello.0.is_empty() {
        return Err(Invalid::NoServerName);
    }
    let mut names = hello.vector(2)?.find(2, SERVER_NAME_EXTENSION)?;
    Ok(names.vector(2)?.find(1, HOST_NAME)?.0)
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8], Invalid> {
        self.0.split_off(..length).ok_or(MALFORMED)
    }

    fn number(&mut self, width: usize) -> Result<usize, Invalid> {
        self.take(width).map(super::big_endian)
    }

    /// A length of `width` bytes, and that many bytes.
    fn vector(&mut self, width: usize) -> Result<Self, Invalid> {
        let length = self.number(width)?;
        self.take(length).map(Self)
    }

    /// In a list of (type, vector) entries, the first vector of the `wanted` type.
    fn find(mut self, type_width: usize, wanted: usize) -> Result<Self, Invalid> {
        while !self.0.is_empty() {
            let (kind, body) = (self.number(type_width)?, self.vector(2)?);
            if kind == wanted {
                return Ok(body);
            }
        }
        Err(Invalid::NoServerName)
    }
}
