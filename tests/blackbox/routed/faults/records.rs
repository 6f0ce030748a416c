//! What the logs and the admin port say of routed clients, and what they never say.

use std::fs;

use serde_json::{Value, json};

use super::*;
use crate::rig::*;

fn logging(config: Config) -> Config {
    (config.set("log", "access = '$DIR/access'")).set("log", "level = 'debug'")
}

fn access_log(site: &Site) -> String {
    fs::read_to_string(site.proxy.directory().join("access")).unwrap_or_default()
}

/// Waits for a line of the access log, which must have these fields.
#[track_caller]
fn expect_entry(site: &Site, index: usize, fields: Value) {
    let entry: Value = eventually_some("a line of the access log", || {
        serde_json::from_str(access_log(site).lines().nth(index)?).ok()
    });
    for (name, value) in fields.as_object().unwrap() {
        assert_eq!(&entry[name], value, "{name} in {entry}");
    }
}

#[test]
fn the_access_log_has_a_line_for_each_routed_client() {
    for protocol in BOTH {
        let site = Site::with(protocol, 2, logging);
        let mut client = site.client();
        protocol.store(&mut client, "k", "v");
        client.finish();
        let fields = json!({
            "client": client.local_addr().unwrap(), "pool": "cache", "key": null, "backend": null,
            "bytes_to_backend": protocol.set("k", "v").len(),
            "bytes_to_client": protocol.stored().len(), "closed": "finished",
        });
        expect_entry(&site, 0, fields);

        site.served_client().reset();
        expect_entry(&site, 1, json!({ "closed": "client_reset" }));
        let mut client = site.served_client();
        client.send("quit\r\n");
        expect_entry(&site, 2, json!({ "closed": "finished" }));

        let _client = site.served_client();
        (site.proxy).reload(site.config.clone().process("drain_timeout = '50ms'"));
        site.proxy.signal(Signal::TERM);
        site.proxy.wait_for_exit();
        expect_entry(&site, 3, json!({ "closed": "shutdown" }));
        assert_eq!(access_log(&site).lines().count(), 4);
    }
}

#[test]
fn the_access_log_names_the_backend_of_a_connection_with_a_key() {
    let site = Site::with(Redis, 2, |config| {
        (logging(config).listener("key = 'header'")).set("log", "show_keys = true")
    });
    // The second is relayed from its second command on.
    for (index, command) in ["PING", "CLIENT REPLY ON"].into_iter().enumerate() {
        let mut client = site.proxy.connect(site.key(1));
        let requests = format!("GET k\r\n{command}\r\n");
        client.send(&requests);
        client.finish();
        let fields = json!({
            "key": site.key(1), "backend": "b", "placed": "home", "closed": "finished",
            "bytes_to_backend": requests.len(), "bytes_to_client": client.rest().0.len(),
        });
        expect_entry(&site, index, fields);
    }
}

#[test]
fn no_password_key_or_value_reaches_the_logs_or_the_admin_port() {
    const SECRET: &str = "hunter2";
    for protocol in BOTH {
        for key in ["key = 'request'", "key = 'client-ip'"] {
            let cache = match protocol {
                Redis => Cache::redis_with(&["--requirepass", SECRET]),
                Memcached => Cache::memcached(),
            };
            let site = Site::before(protocol, vec![cache], |it| logging(it).listener(key));
            let mut client = site.client();
            if protocol == Redis {
                client.pipeline(&[
                    ("AUTH hunter2 hunter2", "-WRONGPASS"),
                    ("HELLO 2 AUTH default hunter2 SETNAME hunter2", "*14"),
                    ("EVAL \"return {err='LOADING hunter2'}\" 1 k", "-LOADING"),
                ]);
            }
            protocol.store(&mut client, SECRET, SECRET);
            let mut shown = site.proxy.get("/status").body;
            let mut rude = site.client();
            rude.send("hunter2 hunter2\r\n*1\r\nhunter2\r\n");
            rude.finish();
            rude.rest();
            site.caches[0].kill();
            for _ in 0..5 {
                client.send(protocol.set(SECRET, SECRET));
                protocol.expect_error(&mut client, "");
            }
            shown += &(site.proxy.get("/status").body + &site.proxy.metrics().text);
            drop(client);
            site.proxy.signal(Signal::TERM);
            site.proxy.wait_for_exit();
            shown += &(site.proxy.log() + &access_log(&site));
            assert!(!shown.contains(SECRET), "{shown}");
        }
    }
}

#[test]
fn the_log_advises_a_stock_client_that_reaches_a_header_listener() {
    let requests: [&[u8]; 5] = [
        &resp(&[b"AUTH", b"hunter2"]),
        b"PING\r\n",
        b"get hunter2\r\n",
        &Memcached.set("hunter2", "v"),
        b"mg hunter2 v\r\n",
    ];
    for request in requests {
        let proxy = Proxy::start(Config::pinned().backend("a", refusing()));
        let mut client = connect(proxy.address);
        client.send(request);
        client.expect_reset();
        has(&proxy.wait_for_log("request"), "key = ");
        assert!(!proxy.log().contains("hunter2"));
    }
}
