//! `max_links`, and what a client costs in descriptors.

use super::*;
use crate::rig::*;

#[test]
fn blocked_clients_cannot_take_the_links_that_others_need() {
    let site = Site::with(Redis, 2, |config| config.set("limits", "max_links = 8"));
    assert_eq!(site.proxy.metric("hrw_max_links", &[]), 8.0);
    let (mut other, pop) = (
        site.client(),
        format!("BLPOP {{{}}}jobs 0\r\n", site.key(0)),
    );
    // A quarter of the links is kept for sharing.
    let mut blocked: Vec<_> = (0..6).map(|_| site.client()).collect();
    blocked.iter_mut().for_each(|client| client.send(&pop));
    site.wait_for_blocked(0, 6);
    let _served = site.served_client();
    let before = site.connections_made(1);
    for request in [&pop, "WATCH k\r\n"] {
        other.send(request);
        Redis.expect_error(&mut other, "limits.max_links");
        Redis.expect_service(&mut other, &site.key(1));
    }
    assert_eq!(site.connections_made(1), before + 1, "a link was replaced");
    (site.proxy).wait_for_metric(FAILED, &[("reason", "max_links")], 2.0);

    blocked.clear();
    site.proxy.wait_for_metric("hrw_links", &[], 2.0);
    assert_eq!(other.call("BLPOP absent 0.01"), "*-1");
    site.expect_no_ejection();
}

#[test]
fn idle_links_make_room_for_other_databases() {
    let site = Site::with(Redis, 1, |config| config.set("limits", "max_links = 4"));
    let mut clients: Vec<_> = (0..16).map(|_| site.client()).collect();
    for (database, client) in clients.iter_mut().enumerate() {
        assert_eq!(client.call(&format!("SELECT {database}")), "+OK");
        Redis.store(client, "k", database.to_string());
    }
    for (database, client) in clients.iter_mut().enumerate() {
        Redis.expect_value(client, "k", database.to_string());
        assert!(site.proxy.metric("hrw_links", &[]) <= 4.0);
    }
}

#[test]
fn wrong_passwords_leave_no_links() {
    let cache = Cache::redis_with(&["--requirepass", "secret"]);
    let site = Site::before(Redis, vec![cache], |config| config);
    let mut client = site.client();
    for guess in 0..50 {
        has(&client.call(&format!("AUTH {guess}")), "-WRONGPASS");
    }
    site.proxy.wait_for_metric("hrw_links", &[], 0.0);
    site.expect_no_ejection();
}

#[test]
fn an_idle_client_takes_one_descriptor() {
    for protocol in BOTH {
        let site = Site::start(protocol, 2);
        let _first = site.served_client();
        let before = site.proxy.open_descriptors();
        let _clients: Vec<_> = (0..40).map(|_| site.served_client()).collect();
        eventually("a descriptor for each", || {
            site.proxy.open_descriptors() <= before + 40
        });
        site.proxy.wait_for_metric("hrw_links", &[], 2.0);
    }
}

#[test]
fn a_shortage_of_descriptors_is_an_error_that_blames_no_backend() {
    for protocol in BOTH {
        let site = Site::start(protocol, 2);
        let mut client = site.client();
        protocol.expect_service(&mut client, &site.key(0));
        let limit = forbid_descriptors(site.proxy.pid());
        for _ in 0..5 {
            client.send(protocol.set(&site.key(1), "v"));
            // A spare socket may serve it.
            let reply = client.line();
            assert!(protocol.stored().starts_with(&reply) || reply.contains("nothing was sent"));
            protocol.expect_service(&mut client, &site.key(0));
        }
        limit_descriptors(site.proxy.pid(), limit);
        protocol.expect_service(&mut client, &site.key(1));
        site.expect_no_ejection();
    }
}

#[test]
fn a_relayed_clients_connection_still_counts_as_a_link_after_an_upgrade() {
    let site = Site::with(Redis, 1, |config| config.listener("key = 'client-ip'"));
    let mut subscriber = site.client();
    has(&subscriber.call("SUBSCRIBE news"), "subscribe");
    site.proxy.upgrade();
    site.proxy.wait_for_metric("hrw_links", &[], 1.0);
}
