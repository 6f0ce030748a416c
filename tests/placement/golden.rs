//! The ranking is frozen. If one of these fails, the code is wrong: never regenerate the vectors.

use std::process::Command;

use hrw_proxy::placement::*;
use serde_json::Value;

use crate::fleets::{flat, tiered, weight};

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

#[test]
fn the_library_reproduces_the_vectors() {
    let fleets: Value = serde_json::from_str(include_str!("vectors.json")).unwrap();
    let mut checked = 0;
    for fleet in list(&fleets) {
        let weight = |entry: &Value| weight(entry["weight"].as_f64().unwrap());
        let members = list(&fleet["backends"]).map(|entry| Member {
            tier: entry.get("tier").map(text),
            ..Member::new(text(&entry["name"]), weight(entry))
        });
        let tiers = list(&fleet["tiers"]).map(|entry| Tier {
            name: text(&entry["name"]),
            weight: weight(entry),
        });
        let ranking = Ranking::new(members.collect(), tiers.collect()).unwrap();
        for vector in list(&fleet["vectors"]) {
            let hex = text(&vector["key_hex"]);
            let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
            let key = KeyHash::of(&(0..hex.len()).step_by(2).map(byte).collect::<Vec<_>>());
            assert_eq!(format!("{:016x}", key.get()), text(&vector["key_hash"]));

            let ranked = ranking.rank(key);
            let names = ranked
                .iter()
                .map(|place| ranking.members()[place.index].name.clone());
            assert!(names.eq(list(&vector["ranking"]).map(text)), "{vector}");
            assert_eq!(ranking.home(key), Some(ranked[0].index));
            let ratio = ranked[0].score / vector["home_score"].as_f64().unwrap();
            assert!((ratio - 1.0).abs() < 1e-12, "{vector}");
            checked += 1;
        }
    }
    assert_eq!(checked, 32);
}

#[test]
fn the_python_example_reproduces_the_vectors() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let output = Command::new(root.join("target/python/bin/python3"))
        .arg(root.join("examples/ranking.py"))
        .output()
        .expect("Python with xxhash: run scripts/prepare-clients");
    assert_eq!(output.stdout, b"32 vectors reproduced\n", "{output:?}");
}

/// Replicas on different releases compare fingerprints.
#[test]
fn fingerprints_are_stable() {
    assert_eq!(
        (flat(&[1.0, 3.1]).fingerprint(), tiered(2, 2).fingerprint()),
        (5958621090964518236, 291233593942836130)
    );
}
