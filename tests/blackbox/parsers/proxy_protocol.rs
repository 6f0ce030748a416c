//! The PROXY parser, against sections 2.1 and 2.2 of the protocol's specification.

use std::net::{IpAddr, SocketAddr};

use hrw_proxy::key::canonical;
use hrw_proxy::key::proxy_protocol::{Addresses, parse, write_v2};
use proptest::prelude::*;

use super::{any_bytes, damaged, invariants, seeded};

const LOCAL: u8 = 0x20;
const PROXY: u8 = 0x21;

pub fn v1(source: SocketAddr, destination: SocketAddr) -> Vec<u8> {
    let family = if source.is_ipv4() { "TCP4" } else { "TCP6" };
    let ips = format!("{} {}", source.ip(), destination.ip());
    let ports = format!("{} {}", source.port(), destination.port());
    format!("PROXY {family} {ips} {ports}\r\n").into()
}

/// `extra` stands where the type-length-value fields go.
pub fn v2(source: SocketAddr, destination: SocketAddr, extra: &[u8]) -> Vec<u8> {
    let ends = [source, destination];
    let ips = ends.map(|end| match end.ip() {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    });
    let ports = ends.map(|end| end.port().to_be_bytes());
    let family = if source.is_ipv4() { 0x11 } else { 0x21 };
    v2_frame(
        PROXY,
        family,
        &[&ips.concat(), &ports.concat(), extra].concat(),
    )
}

pub fn v2_local() -> Vec<u8> {
    v2_frame(LOCAL, 0, &[])
}

fn v2_frame(command: u8, family: u8, body: &[u8]) -> Vec<u8> {
    let [high, low] = u16::try_from(body.len()).unwrap().to_be_bytes();
    [
        b"\r\n\r\n\0\r\nQUIT\n",
        &[command, family, high, low][..],
        body,
    ]
    .concat()
}

/// A valid header of either version, and what it says.
pub fn any_header() -> impl Strategy<Value = (Vec<u8>, Addresses)> {
    let ips = prop_oneof![
        any::<[[u8; 4]; 2]>().prop_map(|ips| ips.map(IpAddr::from)),
        any::<[std::net::Ipv6Addr; 2]>().prop_map(|ips| ips.map(IpAddr::from)),
    ];
    let extra = proptest::option::of(any_bytes(0..20));
    (ips, any::<[u16; 2]>(), extra).prop_map(|(ips, ports, extra)| {
        let ends = [0, 1].map(|end| SocketAddr::new(ips[end], ports[end]));
        let bytes = match extra {
            None => v1(ends[0], ends[1]),
            Some(extra) => v2(ends[0], ends[1], &extra),
        };
        let [source, destination] = ends.map(canonical);
        (
            bytes,
            Addresses {
                source,
                destination,
            },
        )
    })
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_valid_header_gives_its_addresses((header, addresses) in any_header(), rest in any_bytes(0..8)) {
        let bytes = [&header[..], &rest].concat();
        prop_assert_eq!(parse(&bytes), Ok(Some((Some(addresses), &rest[..]))));
        invariants::proxy_protocol(&bytes);
    }

    #[test]
    fn a_damaged_header_keeps_the_invariants(bytes in damaged(any_header().prop_map(|(bytes, _)| bytes))) {
        invariants::proxy_protocol(&bytes);
    }
}

#[test]
fn a_line_must_match_the_specification_exactly() {
    for line in [
        "PROXY TCP4 127.0.0.1 127.0.0.2 01 2",
        "PROXY TCP4 127.0.0.1 127.0.0.2 1 +2",
        "PROXY TCP4 127.0.0.1 127.0.0.2 1 65536",
        "PROXY TCP4 127.0.0.01 127.0.0.2 1 2",
        "PROXY TCP4 127.0.0.1 127.0.0.2 1",
        "PROXY TCP4 127.0.0.1 127.0.0.2 1 2 ",
        "PROXY TCP4 127.0.0.1 127.0.0.2 1 2\nget x",
        "PROXY TCP4  127.0.0.1 127.0.0.2 1 2",
        "PROXY TCP4 ::1 ::1 1 2",
        "PROXY TCP6 ::1 127.0.0.2 1 2",
        "PROXY TCP6 ::1%1 ::1 1 2",
        "PROXY UDP4 127.0.0.1 127.0.0.2 1 2",
        "PROXY tcp4 127.0.0.1 127.0.0.2 1 2",
        "proxy TCP4 127.0.0.1 127.0.0.2 1 2",
        "PROXY",
    ] {
        assert!(parse(format!("{line}\r\n").as_bytes()).is_err(), "{line}");
    }
    let zero = parse(b"PROXY TCP6 ::A ::1 0 65535\r\n").unwrap().unwrap();
    assert_eq!(zero.0.unwrap().source.to_string(), "[::a]:0");
}

#[test]
fn a_header_without_a_tcp_client_is_skipped_whole() {
    let other_families =
        [0x00, 0x12, 0x22, 0x31, 0x32].map(|kind| v2_frame(PROXY, kind, &[7; 216]));
    let others = [
        b"PROXY UNKNOWN\r\n".to_vec(),
        b"PROXY UNKNOWN \xff any\nthing\r\n".to_vec(),
        v2_local(),
        v2_frame(LOCAL, 0x11, &[7; 12]),
        v2_frame(LOCAL, 0xff, &[7]),
    ];
    for header in other_families.iter().chain(&others) {
        let bytes = [header, &b"rest"[..]].concat();
        assert_eq!(parse(&bytes), Ok(Some((None, &b"rest"[..]))), "{header:?}");
    }
}

#[test]
fn unassigned_values_and_short_addresses_are_refused() {
    for (command, family, length) in [
        (0x11, 0x11, 12),
        (0x31, 0x11, 12),
        (0x22, 0x11, 12),
        (PROXY, 0x41, 12),
        (PROXY, 0x13, 12),
        (PROXY, 0x11, 11),
        (PROXY, 0x21, 35),
    ] {
        let header = v2_frame(command, family, &vec![7; length]);
        assert!(parse(&header).is_err(), "{header:?}");
    }
}

#[test]
fn ends_of_two_families_are_written_as_ipv6() {
    let end = |text: &str| text.parse().unwrap();
    let (source, destination) = (end("127.0.0.9:1"), end("[::1]:2"));
    let mut written = Vec::new();
    write_v2(
        Some(Addresses {
            source,
            destination,
        }),
        &mut written,
    );
    assert_eq!(written, v2(end("[::ffff:127.0.0.9]:1"), destination, &[]));
}
