//! The simulator against results known in advance, and the gains that the default rule must keep.

use std::fmt::Write;

use hrw_proxy::placement::*;
use hrw_proxy::simulate::*;

use crate::fleets::*;

fn zipf(zipf: f64) -> Workload {
    Workload {
        connections: 20_000,
        live: 800,
        keys: 1000,
        zipf,
        viral_share: 0.0,
        pool: 1..=1,
        seed: 1,
    }
}

fn scenario(usage: Usage, change: Option<Change>) -> Scenario {
    Scenario {
        ranking: flat(&[1.0, 2.0, 4.0, 1.0, 2.0, 4.0, 1.0, 2.0, 4.0]),
        usage,
        change,
    }
}

fn replay(scenario: &Scenario, workload: &Workload, mode: Mode) -> Outcome {
    scenario.replay(&workload.trace(), Rules::new(mode), drop)
}

/// Miss ratios of the default rule, and of the plain walk down the ranking.
fn against_the_walk(usage: Usage, workload: Workload) -> [f64; 2] {
    let default = Rules::new(Mode::Bounded);
    let (scenario, trace) = (scenario(usage, None), workload.trace());
    [
        default,
        Rules {
            overflow: Overflow::Classic,
            jitter: 1,
            ..default
        },
    ]
    .map(|rules| {
        let reading = scenario.replay(&trace, rules, drop).reading;
        assert!(reading.peak_load < 1.3, "{reading:?}");
        reading.miss_ratio
    })
}

#[test]
fn uniform_keys_miss_by_the_part_that_does_not_fit() {
    let half = scenario(
        Usage {
            cache_share: 0.5,
            ..Usage::default()
        },
        None,
    );
    let outcome = replay(&half, &zipf(0.0), Mode::Pinned);
    assert!(
        (outcome.reading.miss_ratio - 0.5).abs() < 0.02,
        "{outcome:?}"
    );
    assert_eq!(outcome, replay(&half, &zipf(0.0), Mode::Pinned));
}

#[test]
fn only_overflow_makes_reads_stale() {
    let writing = scenario(
        Usage {
            write_share: 0.1,
            ..Usage::default()
        },
        None,
    );
    let viral = Workload {
        viral_share: 0.4,
        ..zipf(0.7)
    };
    let [pinned, bounded] =
        [Mode::Pinned, Mode::Bounded].map(|mode| replay(&writing, &viral, mode));
    assert_eq!(
        (pinned.reading.stale_ratio, pinned.overflow_share),
        (0.0, 0.0)
    );
    assert!(pinned.reading.peak_load > 2.0);
    assert!(
        bounded.reading.stale_ratio > 0.1 && bounded.overflow_share > 0.1,
        "{bounded:?}"
    );
}

#[test]
fn a_failed_backend_has_its_keys_refused_or_moved() {
    let failing = scenario(Usage::default(), Some(Change::Fail(2)));
    let [pinned, bounded] =
        [Mode::Pinned, Mode::Bounded].map(|mode| replay(&failing, &zipf(0.0), mode));
    assert!(
        (pinned.refused_share - 4.0 / 21.0).abs() < 0.04,
        "{pinned:?}"
    );
    assert_eq!(
        (bounded.failover_share, bounded.refused_share),
        (pinned.refused_share, 0.0)
    );
}

#[test]
fn a_newcomer_misses_once_for_each_of_its_keys() {
    let roomy = Usage {
        cache_share: 2.0,
        ..Usage::default()
    };
    let joining = scenario(
        roomy,
        Some(Change::Join {
            index: 2,
            ramp_connections: 1000,
        }),
    );
    let trace = zipf(0.0).trace();
    let its_keys = trace
        .keys()
        .iter()
        .filter(|&&key| joining.ranking.home(key) == Some(2))
        .count();
    let misses = replay(&joining, &zipf(0.0), Mode::Pinned)
        .reading
        .miss_ratio
        * 10_000.0;
    assert!(
        (misses - its_keys as f64).abs() < 2.0,
        "{misses} for {its_keys}"
    );
}

#[test]
fn hot_first_misses_far_less_beside_a_viral_key() {
    let [default, walk] = against_the_walk(
        Usage::default(),
        Workload {
            viral_share: 0.25,
            ..zipf(0.7)
        },
    );
    assert!(default * 1.3 < walk, "{default} against {walk}");
}

#[test]
fn hot_first_does_not_scatter_large_pools() {
    let usage = Usage {
        objects: 100,
        requests: 3,
        ..Usage::default()
    };
    let [default, walk] = against_the_walk(
        usage,
        Workload {
            keys: 200,
            live: 3000,
            pool: 100..=100,
            ..zipf(0.9)
        },
    );
    assert!(default < walk, "{default} against {walk}");
}

fn log(lines: &[(u64, u64, &str, &str)]) -> String {
    lines.iter().fold(String::new(), |mut log, (start, duration, pool, key)| {
        writeln!(log, r#"{{"start_us":{start},"duration_us":{duration},"pool":"{pool}","key":{key},"closed":"done"}}"#).unwrap();
        log
    })
}

#[test]
fn a_log_in_order_of_closing_replays_in_order_of_time() {
    let clean = log(&[
        (5, 0, "p", "\"b\""),
        (6, 1, "p", "null"),
        (6, 1, "q", "\"c\""),
        (1, 9, "p", "\"a\""),
        (20, u64::MAX, "p", "\"b\""),
    ]);
    let saved = format!(
        "\u{feff}{}\r\n{{\"start_us\":3",
        clean.replace('\n', "\r\n")
    );
    let (open, close) = (
        |connection, key| Event::Open { connection, key },
        |connection| Event::Close { connection },
    );
    for (text, truncated) in [(clean, false), (saved, true)] {
        let log = AccessLog::read(text.as_bytes(), Some("p")).unwrap();
        let events: Vec<_> = log.trace.events().collect();
        assert_eq!(
            events,
            [
                open(0, 1),
                open(1, 0),
                close(1),
                close(0),
                open(2, 0),
                close(2)
            ]
        );
        assert_eq!(log.truncated, truncated);
    }
}

#[test]
fn a_log_that_cannot_be_used_says_why() {
    let two = log(&[(1, 1, "p", "\"a\""), (1, 1, "q", "\"a\"")]);
    for (text, pool, expected) in [
        (two.clone(), None, "choose one with --pool"),
        (
            two.clone(),
            Some("r"),
            r#"the pools in the log are {"p", "q"}"#,
        ),
        (
            two + "oops\n",
            Some("p"),
            "line 3 is not an access log record",
        ),
        (" ".repeat(2 << 20), None, "over 1 MiB"),
        (String::new(), None, "no connection with a key"),
    ] {
        let error = AccessLog::read(text.as_bytes(), pool)
            .unwrap_err()
            .to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn text_in_a_chart_stays_text() {
    let svg = chart(&[Bar {
        series: "<script>".into(),
        group: "a&b".into(),
        reading: Reading::default(),
    }]);
    assert!(svg.contains("&lt;script&gt;") && svg.contains("a&amp;b") && !svg.contains("NaN"));
}
