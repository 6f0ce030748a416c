//! Pinned connections follow their keys when the keys go to another pool.

use std::net::{SocketAddr, TcpStream};

use crate::rig::*;

fn file(address: SocketAddr, listened: &str, pools: &[(&str, &[(&str, &Mock)])]) -> String {
    let mut text = format!(
        "[admin]\naddress = '$ADMIN'\n[[listener]]\naddress = '{address}'\npool = '{listened}'\n"
    );
    for (name, backends) in pools {
        let backends: String = (backends.iter())
            .map(|(name, mock)| format!("{{ name = '{name}', address = '{}' }},", mock.address))
            .collect();
        text += &format!("[pool.{name}]\nmode = 'pinned'\nbackends = [{backends}]\n");
    }
    text
}

/// Connections to `a` whose keys would belong to each of `a`, `b` and `c`, were all three there.
fn open_three(address: SocketAddr) -> [TcpStream; 3] {
    let homes = Homes::equal(&["a", "b", "c"]);
    [["a", "b"], ["b", "a"], ["c", "a"]].map(|order| {
        let mut client = connect(address);
        client.send(header(homes.key_for(&order)));
        assert_eq!(client.line(), "a");
        client
    })
}

#[test]
fn a_connection_follows_the_pool_that_its_listener_is_pointed_at() {
    let ([a, b, c], address) = (["a", "b", "c"].map(Mock::named), free_address());
    let all = [("a", &a), ("b", &b), ("c", &c)];
    let with =
        |listened, backends| file(address, listened, &[("old", &all[..1]), ("new", backends)]);
    let proxy = Proxy::start(with("old", &all[..2]));
    let [mut stays, mut to_b, mut to_c] = open_three(address);
    proxy.reload(with("new", &all[..2]));
    to_b.expect_close();
    to_c.expect_echo();
    proxy.reload(with("new", &all));
    to_c.expect_close();
    stays.expect_echo();
}

#[test]
fn a_connection_follows_a_pool_that_is_renamed_and_moved_to_another_port() {
    let [a, b, c] = ["a", "b", "c"].map(Mock::named);
    let (all, [first, second]) = (
        [("a", &a), ("b", &b), ("c", &c)],
        [(); 2].map(|()| free_address()),
    );
    let proxy = Proxy::start(file(first, "old", &[("old", &all[..1])]));
    let [mut stays, mut to_b, mut to_c] = open_three(first);
    proxy.reload(file(second, "new", &[("new", &all[..2])]));
    to_b.expect_close();
    to_c.expect_echo();
    proxy.reload(file(second, "newer", &[("newer", &all)]));
    to_c.expect_close();
    stays.expect_echo();
}
