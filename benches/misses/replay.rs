//! One trace through one real proxy, a connection at a time.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use hrw_proxy::simulate::{Change, Event, Reading, Scenario, Trace};

use crate::cases::Case;
use crate::fleet::{Fleet, Listeners};
use crate::memcached::Memcached;
use crate::proxy::{Kind, Proxy};

pub fn replay(case: &Case, trace: &Trace, kind: Kind) -> Result<Reading> {
    let Case {
        scenario, workload, ..
    } = case;
    let members = scenario.ranking.members();
    let mut fleet: Box<dyn Fleet> = match case.memcached {
        true => Box::new(Memcached::start(members)?),
        false => Box::new(Listeners::start(members.len())?),
    };
    let proxy = Proxy::start(kind, scenario, &fleet.addresses())?;
    check_sticky(&mut *fleet, &proxy)?;

    let mut meter = scenario.meter(trace);
    let mut open = HashMap::new();
    let mut warm = None;
    for event in trace.events() {
        match event {
            Event::Open { connection, key } => {
                if connection == scenario.usage.first_counted(trace) {
                    warm = fleet.counters()?;
                }
                if let Some(change) = scenario
                    .change
                    .filter(|_| connection == Scenario::change_at(trace))
                {
                    apply(change, &mut *fleet, &proxy)?;
                    meter.set_shares(&scenario.shares(true));
                }
                let opened = fleet.open(&proxy, &workload.key_name(key))?;
                meter.open(connection, key, opened.index);
                open.insert(connection, opened);
            }
            Event::Close { connection } => {
                let closed = open.remove(&connection).expect("opens precede closes");
                meter.close(closed.index);
                fleet.close(closed)?;
            }
        }
    }

    let mut reading = meter.reading();
    if let Some((before, after)) = warm.zip(fleet.counters()?) {
        let (misses, hits) = (after.0 - before.0, after.1 - before.1);
        reading.miss_ratio = misses as f64 / (misses + hits) as f64;
    }
    Ok(reading)
}

/// The backend that one short connection with this key reaches.
fn backend_of(fleet: &mut dyn Fleet, proxy: &Proxy, number: usize) -> Result<usize> {
    let connection = fleet.open(proxy, &format!("visit-{number:06}"))?;
    let index = connection.index;
    fleet.close(connection)?;
    // An idle fleet's cap in HAProxy is 1, so it must have counted the close before the next connection.
    std::thread::sleep(std::time::Duration::from_millis(2));
    Ok(index)
}

/// A proxy that is not hashing the key would lose the comparison for the wrong reason.
fn check_sticky(fleet: &mut dyn Fleet, proxy: &Proxy) -> Result<()> {
    let mut used = HashSet::new();
    for number in 0..40 {
        let first = backend_of(fleet, proxy, number)?;
        for _ in 0..2 {
            ensure!(
                backend_of(fleet, proxy, number)? == first,
                "{:?} is not sticky",
                proxy.kind
            );
        }
        used.insert(first);
    }
    ensure!(used.len() > 3, "{:?} does not spread keys", proxy.kind);
    Ok(())
}

fn apply(change: Change, fleet: &mut dyn Fleet, proxy: &Proxy) -> Result<()> {
    proxy.announce(change)?;
    match change {
        Change::Fail(index) => fleet.fail(index),
        Change::Join { index, .. } => {
            for number in 0.. {
                if backend_of(fleet, proxy, number)? == index {
                    break;
                } else if number == 5000 {
                    bail!("{:?} never used the backend that joined", proxy.kind);
                }
            }
        }
    }
    Ok(())
}
