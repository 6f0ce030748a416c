//! The page says what is wrong.

use serde_json::json;

use super::scene::{CROWDED_KEY, HOT_KEY, Scene};
use super::{check_layouts, texts, visit};
use crate::rig::*;

/// Waits for a line at the top of the page that matches a regular expression.
#[track_caller]
fn expect_problem(browser: &mut Browser, pattern: &str) {
    let text = "document.querySelector('#problems').innerText";
    browser.wait_for(&format!("/{pattern}/.test({text}) || {text}"), true);
}

#[test]
fn names_the_hot_key_and_the_slow_backend() {
    let mut browser = Browser::start();
    let show_keys = |config: Config| config.set("log", "show_keys = true").to_string();
    let mut hiding_keys = Vec::new();
    let scene = Scene::start(|configs, _, _| {
        hiding_keys.extend(configs.clone());
        configs.map(show_keys)
    });
    let (home, slow) = (&scene.names[0], &scene.names[1]);
    let pools = [(&scene.relay, "byBytes"), (&scene.routed, "byRequests")];
    let overloaded =
        |key| format!("{home} has [0-9.]+× its share of traffic. Its hottest key, {key}, is");
    scene.play(|| {
        for ((proxy, table), hiding_keys) in pools.into_iter().zip(&hiding_keys) {
            let hottest = format!("{}[0]", texts(&format!("[data-part={table}]"), "key"));
            visit(&mut browser, proxy);
            expect_problem(&mut browser, &overloaded(HOT_KEY));
            // The second form is for a machine so busy that every cache is slow.
            expect_problem(
                &mut browser,
                &format!("{slow}[^.]* slow. A (probe|reply) took|The slowest is {slow}"),
            );
            browser.wait_for(&hottest, HOT_KEY);
            browser.wait_for(
                &format!("{}[0]", texts("[data-tile=Busiest]", "note")),
                home.as_str(),
            );
            browser.wait_for(
                "document.body.innerText.includes('Nothing is wrong')",
                false,
            );

            // A page that has only just been opened has the history too.
            eventually("there are three steps of history", || {
                let history: serde_json::Value =
                    serde_json::from_str(&proxy.get("/history").body).unwrap();
                history["pools"]["cache"]["traffic_per_second"][2].is_number()
            });
            visit(&mut browser, proxy);
            let line = "document.querySelector('.chart .line').getAttribute('d')";
            assert_eq!(
                browser.evaluate(&format!("{line}.split('L').length > 3")),
                true
            );
            check_layouts(&mut browser);
            browser.save_screenshot(table);

            assert!(!proxy.metrics().text.contains(HOT_KEY));
            proxy.reload(hiding_keys);
            assert!(!proxy.get("/status").body.contains(HOT_KEY));
            expect_problem(&mut browser, &overloaded("[0-9a-f]{16}"));
        }
        let status = scene.relay.status();
        let pool = &status["pools"][0];
        assert_eq!(
            pool["hottest_keys"][0]["connections"],
            json!(60),
            "{CROWDED_KEY}"
        );
        assert_ne!(
            pool["hottest_keys"][0]["key"],
            pool["keys_by_bytes"][0]["key"]
        );
    });
    assert!(browser.complaints.is_empty(), "{:#?}", browser.complaints);
}
