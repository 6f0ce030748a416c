//! The PROXY protocol: versions 1 and 2 in, version 2 out.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use super::{Invalid, canonical};

const V1_SIGNATURE: &[u8] = b"PROXY ";
const V1_MAX_BYTES: usize = 107;
const V2_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const V2_FIXED_BYTES: usize = 16;
const V2_MAX_BYTES: usize = 4096;
const V2_LOCAL: u8 = 0x20;
const V2_PROXY: u8 = 0x21;
const UNSPECIFIED: u8 = 0x00;
const TCP_OVER_IPV4: u8 = 0x11;
const TCP_OVER_IPV6: u8 = 0x21;

const MALFORMED: Invalid = Invalid::ProxyHeader("its PROXY header is malformed");

/// The two ends of the client's own connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Addresses {
    pub source: SocketAddr,
    pub destination: SocketAddr,
}

impl Addresses {
    fn new(ips: [impl Into<IpAddr>; 2], [source_port, destination_port]: [u16; 2]) -> Self {
        let [source, destination] = ips;
        Self {
            source: canonical(SocketAddr::new(source.into(), source_port)),
            destination: canonical(SocketAddr::new(destination.into(), destination_port)),
        }
    }
}

/// The client's addresses, if the header has any, and the bytes after the header.
pub type Parsed<'a> = (Option<Addresses>, &'a [u8]);

pub fn parse(bytes: &[u8]) -> Result<Option<Parsed<'_>>, Invalid> {
    let agrees = |signature: &[u8]| signature.iter().zip(bytes).all(|(want, got)| want == got);
    if agrees(V2_SIGNATURE) {
        parse_v2(bytes)
    } else if agrees(V1_SIGNATURE) {
        parse_v1(bytes)
    } else {
        Err(Invalid::ProxyHeader("it sent no PROXY header"))
    }
}

fn parse_v1(bytes: &[u8]) -> Result<Option<Parsed<'_>>, Invalid> {
    let window = &bytes[..bytes.len().min(V1_MAX_BYTES)];
    let Some(end) = window.windows(2).position(|pair| pair == b"\r\n") else {
        return match window.len() {
            V1_MAX_BYTES => Err(Invalid::ProxyHeader("its PROXY line is over 107 bytes")),
            _ => Ok(None),
        };
    };
    let fields: Vec<&[u8]> = bytes[..end].split(|&byte| byte == b' ').collect();
    let addresses = match fields[..] {
        [_, b"UNKNOWN", ..] => None,
        [
            _,
            family,
            source,
            destination,
            source_port,
            destination_port,
        ] => {
            let ports = [port(source_port)?, port(destination_port)?];
            Some(match family {
                b"TCP4" => Addresses::new([field::<Ipv4Addr>(source)?, field(destination)?], ports),
                b"TCP6" => Addresses::new([field::<Ipv6Addr>(source)?, field(destination)?], ports),
                _ => return Err(MALFORMED),
            })
        }
        _ => return Err(MALFORMED),
    };
    Ok(Some((addresses, &bytes[end + 2..])))
}

fn field<T: FromStr>(bytes: &[u8]) -> Result<T, Invalid> {
    let text = str::from_utf8(bytes).map_err(|_| MALFORMED)?;
    text.parse().map_err(|_| MALFORMED)
}

/// The specification forbids the sign and the leading zeros that `u16` would accept.
fn port(bytes: &[u8]) -> Result<u16, Invalid> {
    match bytes {
        [b'+', ..] | [b'0', _, ..] => Err(MALFORMED),
        _ => field(bytes),
    }
}

fn parse_v2(bytes: &[u8]) -> Result<Option<Parsed<'_>>, Invalid> {
    let Some((&[.., command, family, high, low], rest)) =
        bytes.split_first_chunk::<V2_FIXED_BYTES>()
    else {
        return Ok(None);
    };
    if command != V2_LOCAL && command != V2_PROXY {
        return Err(MALFORMED);
    }
    let length = usize::from(u16::from_be_bytes([high, low]));
    if V2_FIXED_BYTES + length > V2_MAX_BYTES {
        return Err(Invalid::ProxyHeader("its PROXY header is over 4096 bytes"));
    }
    let Some((body, rest)) = rest.split_at_checked(length) else {
        return Ok(None);
    };
    let addresses = match (command, family) {
        (V2_PROXY, TCP_OVER_IPV4) => Some(v2_addresses::<4>(body).ok_or(MALFORMED)?),
        (V2_PROXY, TCP_OVER_IPV6) => Some(v2_addresses::<16>(body).ok_or(MALFORMED)?),
        // Valid, but with no address that a TCP client could have, so the peer's address is used.
        (V2_LOCAL, _) | (_, UNSPECIFIED | 0x12 | 0x22 | 0x31 | 0x32) => None,
        _ => return Err(MALFORMED),
    };
    Ok(Some((addresses, rest)))
}

fn v2_addresses<const IP_BYTES: usize>(body: &[u8]) -> Option<Addresses>
where
    IpAddr: From<[u8; IP_BYTES]>,
{
    let (source, body) = body.split_first_chunk::<IP_BYTES>()?;
    let (destination, body) = body.split_first_chunk::<IP_BYTES>()?;
    let (source_port, body) = body.split_first_chunk()?;
    let ports = [*source_port, *body.first_chunk()?].map(u16::from_be_bytes);
    Some(Addresses::new([*source, *destination], ports))
}

/// Appends a version 2 header. Without addresses it marks the connection as the proxy's own.
pub fn write_v2(addresses: Option<Addresses>, out: &mut Vec<u8>) {
    out.extend_from_slice(V2_SIGNATURE);
    let Some(Addresses {
        source,
        destination,
    }) = addresses
    else {
        return out.extend([V2_LOCAL, UNSPECIFIED, 0, 0]);
    };
    if let (IpAddr::V4(source), IpAddr::V4(destination)) = (source.ip(), destination.ip()) {
        out.extend([V2_PROXY, TCP_OVER_IPV4, 0, 12]);
        out.extend([source.octets(), destination.octets()].as_flattened());
    } else {
        out.extend([V2_PROXY, TCP_OVER_IPV6, 0, 36]);
        out.extend(
            [source, destination]
                .into_iter()
                .flat_map(|end| match end.ip() {
                    IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
                    IpAddr::V6(ip) => ip.octets(),
                }),
        );
    }
    out.extend(
        [source.port(), destination.port()]
            .map(u16::to_be_bytes)
            .as_flattened(),
    );
}
