//! `check` refuses the addresses that the kernel would not let `run` listen on together.

use std::net::SocketAddr;

use socket2::{Domain, Socket, Type};

use super::*;

const HOSTS: [&str; 7] = [
    "0.0.0.0",
    "[::]",
    "127.0.0.1",
    "127.0.0.2",
    "[::1]",
    "[::ffff:127.0.0.1]",
    "[::ffff:0.0.0.0]",
];

/// The second listener's address is on line 4.
fn two_listeners(first: &str, second: &str) -> String {
    format!(
        "admin.enabled = false
         listener = [
           {{ address = '{first}', pool = 'cache' }},
           {{ address = '{second}', pool = 'cache' }},
         ]
         pool.cache = {{ mode = 'bounded', backends = [{{ address = '127.0.0.1:1' }}] }}"
    )
}

/// Binds without listening or `SO_REUSEADDR`, which conflicts as two listening sockets do.
fn bind(address: &str) -> std::io::Result<Socket> {
    let address: SocketAddr = address.parse().unwrap();
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    Ok(socket)
}

#[test]
fn two_listeners_overlap_exactly_when_the_kernel_says_so() {
    for (first, second) in HOSTS.iter().flat_map(|a| HOSTS.map(|b| (a, b))) {
        // A port that is free on every address, or the kernel's answer could be about another program.
        let (first, second, overlaps) = eventually_some("a free port", || {
            let any = bind("[::]:0").unwrap();
            let port = any.local_addr().unwrap().as_socket().unwrap().port();
            drop(any);
            let (first, second) = (format!("{first}:{port}"), format!("{second}:{port}"));
            let held = bind(&first).ok()?;
            let overlaps = bind(&second).is_err();
            drop(held);
            bind(&second).ok().map(|_| (first, second, overlaps))
        });
        let file = two_listeners(&first, &second);
        match overlaps {
            true => expect_refusal(file, Some(4), &[&first, &second, "another listener"]),
            false => expect_valid(file),
        }
    }
}

#[test]
fn an_overlap_with_the_admin_port_is_named() {
    let file = good_but("$ADMIN", "[::]:7400").replace("$LISTEN", "127.0.0.1:7400");
    let words = ["[::]:7400", "admin port", "every IPv6 and IPv4"];
    expect_refusal(file, Some(5), &words);

    let file = good_but("address = '$ADMIN'", "").replace("$LISTEN", "0.0.0.0:9400");
    let words = ["127.0.0.1:9400", "admin port", "every IPv4"];
    expect_refusal(file, Some(5), &words);
}

#[test]
fn addresses_that_stand_for_any_free_port_do_not_overlap() {
    expect_valid(two_listeners("0.0.0.0:0", "127.0.0.1:0"));
    expect_valid(good_but("$ADMIN", "127.0.0.1:0").replace("$LISTEN", "127.0.0.1:0"));
}

#[test]
fn a_listener_may_not_be_its_own_backend_under_another_spelling() {
    for listener in ["127.0.0.1:2", "0.0.0.0:2", "[::]:2", "[::ffff:127.0.0.1]:2"] {
        expect_refusal(good_but("$LISTEN", listener), Some(5), &["its own pool"]);
    }
}
