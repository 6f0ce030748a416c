//! The status page, in a real browser.

use serde_json::json;

use crate::rig::*;

pub mod scene;
mod trouble;

const MARKUP: &str = "<img src=x onerror=alert(1)>&amp;";

/// An expression for the texts of the elements with this `data-part`, under `scope`.
fn texts(scope: &str, part: &str) -> String {
    format!("[...document.querySelectorAll('{scope} [data-part={part}]')].map(e => e.textContent)")
}

fn visit(browser: &mut Browser, proxy: &Proxy) {
    browser.open(&format!("http://{}/", proxy.admin));
    let pid = format!("document.body.innerText.includes('pid {} ')", proxy.pid());
    browser.wait_for(&pid, true);
}

/// It must fit each screen, and follow the colour scheme.
fn check_layouts(browser: &mut Browser) {
    for (width, scheme) in [
        (360, "dark"),
        (900, "light"),
        (1200, "dark"),
        (1440, "light"),
    ] {
        browser.emulate(width, 800, scheme);
        browser.wait_for(
            &format!("Math.max(document.documentElement.scrollWidth, {width})"),
            width,
        );
        let red = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]";
        browser.wait_for(&format!("{red} < 128"), scheme == "dark");
        browser.save_screenshot(&format!("width-{width}"));
    }
}

#[test]
fn allows_nothing_from_outside() {
    let proxy = Proxy::start(Config::bounded().backend("a", refusing()));
    let page = proxy.get("/");
    assert!(
        page.head
            .contains("content-security-policy: default-src 'none';")
    );
    assert!(!page.head.contains("unsafe-") && !page.body.contains("//"));
    assert_eq!(proxy.get("/page/../mod.rs").status, 404);
}

/// One test, because a browser takes long to start.
#[test]
fn draws_small_and_large_fleets() {
    let mut browser = Browser::start();
    small_fleet(&mut browser);
    large_fleet(&mut browser, 1_000);
    large_fleet(&mut browser, 10_000);
    assert!(browser.complaints.is_empty(), "{:#?}", browser.complaints);
}

fn small_fleet(browser: &mut Browser) {
    let fleet = NamedFleet::start(&[(MARKUP, 1.0), ("b", 1.0), ("c", 2.0)]);
    let config = fleet
        .add_to(Config::bounded())
        .set("log", "show_keys = true");
    let proxy = Proxy::start(&config);
    visit(browser, &proxy);
    browser.wait_for(&texts("tbody", "name"), json!([MARKUP, "b", "c"]));
    browser.wait_for(&texts("#problems", "what"), json!(["Nothing is wrong."]));

    let _held: Vec<_> = (0..40).map(|_| proxy.greeted(MARKUP)).collect();
    let status = proxy.status();
    let backends = status["pools"][0]["backends"].as_array().unwrap();
    for field in ["active", "cap"] {
        let figures: Vec<_> = backends
            .iter()
            .map(|backend| backend[field].to_string())
            .collect();
        browser.wait_for(&texts("tbody", field), figures);
    }
    browser.wait_for(
        &format!(
            "parseFloat({}[0]) > 0",
            texts("[data-tile=Overflow]", "value")
        ),
        true,
    );
    browser.wait_for(&texts("[data-part=byConnections]", "key"), json!([MARKUP]));
    browser.wait_for("document.images.length", 0);
    check_layouts(browser);

    proxy.reload(config.pool("mode = 'pinned'"));
    browser.wait_for(&texts("main", "mode"), json!(["pinned"]));
    browser.wait_for(&texts("tbody", "cap"), json!(["–", "–", "–"]));
    browser.wait_for("document.body.innerText.includes('Overflow')", false);

    let alert = "document.querySelector('#alert').innerText";
    let (address, admin) = (proxy.address, proxy.admin);
    drop(proxy);
    browser.wait_for(&format!("{alert}.includes('not answering')"), true);
    let config = Config::bounded().backend("back", refusing());
    let _proxy = Launch::config(config).listen(address).admin(admin).start();
    browser.wait_for(&texts("tbody", "name"), json!(["back"]));
    browser.wait_for(alert, "");
}

fn large_fleet(browser: &mut Browser, size: usize) {
    let mock = Mock::named("any");
    let name = |number| format!("memcached-{number}.memcached.cache.svc.cluster.local:11211");
    let names: Vec<_> = (0..size).map(name).collect();
    let homes = Homes::equal(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let order = homes.order("key");
    let (dead, busy, drained) = (order[0], order[1], order[2]);
    let entries = names.iter().map(|name| {
        let address = if name == dead {
            refusing()
        } else {
            mock.address
        };
        format!(
            "{{ name = '{name}', address = '{address}', drain = {} }}",
            name == drained
        )
    });
    let backends = format!("backends = [{}]", entries.collect::<Vec<_>>().join(","));
    let proxy = Proxy::start(Config::bounded().pool(backends).health("eject_after = 1"));
    let _held: Vec<_> = (0..3).map(|_| proxy.greeted("key")).collect();

    visit(browser, &proxy);
    let shown = texts("tbody", "name");
    browser.wait_for(
        &format!("{shown}.slice(0, 3)"),
        json!([dead, drained, busy]),
    );
    browser.wait_for(&format!("{}[0]", texts("dl", "note")), "1 down, 1 draining");
    browser.wait_for(
        &format!("{}[0]", texts("#problems", "what")),
        format!("{dead} is down."),
    );
    browser.wait_for("document.querySelectorAll('*').length < 1200", true);
    check_layouts(browser);
    let overview = "document.querySelector('path.down').getBoundingClientRect()";
    browser.wait_for(
        &format!("{overview}.height > 0 && {overview}.bottom < innerHeight"),
        true,
    );

    browser.save_screenshot(&format!("{size}-backends"));

    browser.evaluate("document.querySelector('[data-part=more]').click()");
    browser.wait_for(&format!("{shown}.length"), 100);
    browser.evaluate("document.querySelector('[data-part=filter]').focus()");
    browser.call("Input.insertText", json!({ "text": "Memcached-777." }));
    browser.wait_for(&shown, json!([name(777)]));
}
