//! What must hold for any input to each parser. The targets in fuzz/ call these too.

use std::fmt::Debug;
use std::mem::discriminant;
use std::net::SocketAddr;

use hrw_proxy::config::{Address, Config, Origin};
use hrw_proxy::key::header::LengthBytes;
use hrw_proxy::key::{self, Invalid, KeySource, Preamble, sni};

const WIDTHS: [LengthBytes; 2] = [LengthBytes::Two, LengthBytes::Four];

/// However `bytes` are split, the parser asks for more until it has a verdict, and keeps to it.
fn split_anywhere<T: PartialEq + Debug>(
    bytes: &[u8],
    parse: impl Fn(&[u8]) -> Result<Option<T>, Invalid>,
) {
    // A refusal's hint may improve with more bytes. Its kind may not change.
    let verdict = |end| parse(&bytes[..end]).map_err(|invalid| discriminant(&invalid));
    let whole = verdict(bytes.len());
    let ends = (0..bytes.len()).step_by(1 + bytes.len() / 512);
    for early in ends.map(verdict).skip_while(|early| *early == Ok(None)) {
        assert_eq!(early, whole);
    }
}

/// How many of `bytes` come before `rest`, which must be their end.
fn consumed(bytes: &[u8], rest: &[u8]) -> usize {
    assert!(bytes.ends_with(rest));
    bytes.len() - rest.len()
}

pub fn header(bytes: &[u8]) {
    for (width, limit) in WIDTHS.into_iter().flat_map(|w| [(w, 8), (w, u16::MAX)]) {
        split_anywhere(bytes, |part| {
            let parsed = key::header::parse(part, width, limit)?;
            Ok(parsed.map(|(key, rest)| (key.to_vec(), consumed(part, rest))))
        });
        match key::header::parse(bytes, width, limit) {
            Ok(Some((key, rest))) => {
                assert!((1..=limit.into()).contains(&key.len()));
                let mut written = Vec::new();
                key::header::write(key, width, &mut written);
                assert_eq!([&written, rest].concat(), bytes);
            }
            Ok(None) => assert!(bytes.len() < width as usize + usize::from(limit)),
            Err(_) => assert!(bytes.len() >= width as usize),
        }
    }
}

pub fn proxy_protocol(bytes: &[u8]) {
    use key::proxy_protocol::{parse, write_v2};

    split_anywhere(bytes, |part| {
        Ok(parse(part)?.map(|(addresses, rest)| (addresses, consumed(part, rest))))
    });
    let limit = if bytes.starts_with(b"P") { 107 } else { 4096 };
    let (addresses, rest) = match parse(bytes) {
        Ok(Some(parsed)) => parsed,
        Ok(None) => return assert!(bytes.len() < limit),
        Err(_) => return,
    };
    let header = &bytes[..consumed(bytes, rest)];
    assert!(header.len() <= limit);
    assert_eq!(parse(header), Ok(Some((addresses, &[][..]))));

    let mut written = Vec::new();
    write_v2(addresses, &mut written);
    assert_eq!(parse(&written), Ok(Some((addresses, &[][..]))));

    // The specification allows one spelling of an IPv4 line.
    if header.starts_with(b"PROXY TCP4 ") {
        let ends = addresses.expect("addresses");
        let [(source, from), (destination, to)] =
            [ends.source, ends.destination].map(|end| (end.ip(), end.port()));
        let line = format!("PROXY TCP4 {source} {destination} {from} {to}\r\n");
        assert_eq!(String::from_utf8_lossy(header), line);
    }
}

/// `message` in TLS handshake records of at most `size` bytes each.
pub fn records(message: &[u8], size: usize) -> Vec<u8> {
    let record = |part: &[u8]| {
        [
            b"\x16\x03\x01",
            &(part.len() as u16).to_be_bytes()[..],
            part,
        ]
        .concat()
    };
    message.chunks(size).flat_map(record).collect()
}

pub fn client_hello(bytes: &[u8]) {
    split_anywhere(bytes, sni::parse);
    match sni::parse(bytes) {
        Ok(Some(name)) => assert!(!name.is_empty() && !name.iter().any(u8::is_ascii_uppercase)),
        Ok(None) => assert!(bytes.len() < sni::MAX_HELLO_BYTES),
        Err(_) => {}
    }

    // Taken as a message, it means the same in records of any size that keeps it under the limit.
    let message = &bytes[..bytes.len().min(sni::MAX_HELLO_BYTES / 8)];
    let in_one = sni::parse(&records(message, usize::MAX));
    for size in [1, 3, 512] {
        assert_eq!(sni::parse(&records(message, size)), in_one);
    }
    if let Ok(Some(name)) = in_one {
        let mut parts = message.windows(name.len());
        assert!(parts.any(|part| part.eq_ignore_ascii_case(&name)));
    }
}

pub fn greeting(bytes: &[u8]) {
    let peer = SocketAddr::from(([127, 0, 0, 9], 9));
    let by_header = |length_bytes, max_key_bytes| KeySource::Header {
        length_bytes,
        max_key_bytes,
    };
    let sources = [
        by_header(LengthBytes::Two, 1024),
        by_header(LengthBytes::Four, 1024),
        KeySource::ClientIp,
        KeySource::Sni,
        KeySource::Fixed(b"fixed"[..].into()),
    ];
    for (source, proxied) in sources.iter().flat_map(|s| [(s, false), (s, true)]) {
        split_anywhere(bytes, |part| {
            let found = key::greeting(source, peer, proxied, part)?;
            Ok(found.map(|g| (g.key.to_vec(), g.addresses, consumed(part, g.payload))))
        });
        let Ok(Some(greeting)) = key::greeting(source, peer, proxied, bytes) else {
            continue;
        };
        if !proxied {
            assert_eq!(greeting.addresses, None, "believed an untrusted peer");
            let has_header = matches!(source, KeySource::Header { .. });
            assert_eq!(greeting.payload != bytes, has_header);
        }
        // The next proxy of a chain finds the same key, client and payload.
        for width in WIDTHS {
            let preamble = Preamble {
                proxy_protocol: true,
                header: Some(width),
            };
            let onward = preamble.before(greeting.payload, &greeting.key, greeting.addresses);
            let next = by_header(width, u16::MAX);
            let found = key::greeting(&next, peer, true, &onward).expect("a valid greeting");
            assert_eq!(found.as_ref(), Some(&greeting));
        }
    }
}

pub fn address(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let address = match text.parse::<Address>() {
        Ok(address) => address,
        Err(error) => return assert!(!error.to_string().contains(char::is_control)),
    };
    assert_eq!(address.to_string().parse().ok().as_ref(), Some(&address));
    match &address {
        Address::Ip(socket) => assert!(socket.port() != 0 && text.parse() == Ok(*socket)),
        Address::Host(host, port) => {
            assert!(*port != 0 && host.as_str().len() <= 254);
            assert_eq!(
                text.to_ascii_uppercase().parse().ok().as_ref(),
                Some(&address)
            );
        }
        Address::Unix(path) => assert!((1..104).contains(&path.as_os_str().len())),
    }
}

pub fn configuration(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let parse = |text: &str| Config::parse(text, Origin::File("file".into()));
    let outcome = parse(&text);
    match &outcome {
        Err(error) => {
            assert!(!error.message.is_empty() && !error.to_string().contains(char::is_control));
            if let Some((_, line)) = error.location.to_string().split_once(':') {
                let lines = 1..=text.split('\n').count();
                assert!(lines.contains(&line.parse().expect("a line number")));
            }
        }
        Ok(config) => {
            assert!(!config.listeners.is_empty());
            for listener in &config.listeners {
                assert!(config.pools.contains_key(&listener.pool));
                assert!(!listener.header_timeout.is_zero());
            }
            for pool in config.pools.values() {
                assert!(!pool.backends.is_empty() || !pool.discover.is_empty());
                assert_eq!(pool.ranking.members().len(), pool.backends.len());
                let home = pool.ranking.home(hrw_proxy::placement::KeyHash::of(bytes));
                assert_eq!(home.is_some(), !pool.backends.is_empty());
            }
        }
    }

    // Saved on Windows it means the same, unless a string spans lines and so holds their ends.
    if !["\r", "\u{feff}", "'''", "\"\"\""]
        .iter()
        .any(|mark| text.contains(mark))
    {
        let saved = parse(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
        assert_eq!(format!("{:?}", saved.ok()), format!("{:?}", outcome.ok()));
    }
}
