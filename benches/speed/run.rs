//! Rounds of rows, in which the contestants take turns.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};

use crate::{
    contestant::{Contestant, Program},
    metric::{Metric, figure},
    operations,
    options::Options,
    results::{Lap, Results},
    row::{Group, Phase, Row, Work},
    schedule::Schedule,
    stream::Protocol,
    system::{Cores, isolated, joined},
    trial::Trial,
};

const TURN: Duration = Duration::from_millis(50);
const ROUNDS: u16 = 5;
/// Unless the user chose the number of rounds, none starts that would end after this.
const BUDGET: Duration = Duration::from_secs(350);

pub fn rounds(rows: &[Row], options: &Options) -> Result<Results> {
    let cores = Cores::choose()?;
    let mut contestants = options.choose_contestants()?;
    let takes_part = |one: &Contestant, row: &Row| {
        one.program.is_able(row) && (one.suits(row) || options.contestants.contains(&one.name))
    };
    contestants.retain(|one| rows.iter().any(|row| takes_part(one, row)));
    let mut results = Results::new(&contestants)?;
    let is_relayed =
        |row: &&Row| row.group == Group::Relay && row.stream.protocol == Protocol::Synthetic;
    if let Some(row) = rows.iter().find(is_relayed) {
        let mut entered = contestants.iter().filter(|one| takes_part(one, row));
        entered.try_for_each(|one| check_hashing(row, one, cores))?;
    }
    let started = Instant::now();
    for round in 0..usize::from(options.repeats.unwrap_or(ROUNDS)) {
        // Memory does not vary from run to run.
        for row in rows.iter().filter(|row| round == 0 || !row.is_idle()) {
            let mut entered: Vec<_> = contestants
                .iter()
                .filter(|one| takes_part(one, row))
                .collect();
            for one in entered.extract_if(.., |one| !one.has_descriptors(row)) {
                eprintln!("{} sits out {}: raise `ulimit -Hn`", one.name, row.name);
            }
            // None may always run first.
            let first = round % entered.len();
            entered.rotate_left(first);
            let started = Instant::now();
            run_row(row, &entered, round, options, cores, &mut results);
            eprintln!(
                "round {}: {} took {:.1?}",
                round + 1,
                row.name,
                started.elapsed()
            );
        }
        let done = round as u32 + 1;
        if options.repeats.is_none() && started.elapsed() / done * (done + 1) > BUDGET {
            eprintln!("stopping, to stay within {BUDGET:?}: --repeats lifts the limit");
            break;
        }
    }
    Ok(results)
}

fn run_row(
    row: &Row,
    entered: &[&Contestant],
    round: usize,
    options: &Options,
    cores: Cores,
    results: &mut Results,
) {
    if let Work::Operation(operation) = row.work {
        for build in entered {
            let outcome = isolated(cores, || operations::run(row, operation, build, cores));
            results.record(
                row,
                &build.name,
                round,
                outcome.map(|sample| vec![vec![(None, sample)]]),
            );
        }
        return;
    }
    let laps = if row.is_idle() {
        1
    } else {
        options.laps.into()
    };
    // With thousands of connections, the tool has descriptors for only one contestant.
    let at_once = if row.stream.connections < 1000 {
        usize::MAX
    } else {
        1
    };
    for group in entered.chunks(at_once) {
        let outcomes = take_turns(row, group, cores, laps, options.seconds.unwrap_or(TURN));
        for (contestant, outcome) in group.iter().zip(outcomes) {
            results.record(row, &contestant.name, round * laps, outcome);
        }
    }
}

/// Starts the whole group, each in a namespace of its own, and measures its members in turns.
fn take_turns(
    row: &Row,
    group: &[&Contestant],
    cores: Cores,
    laps: usize,
    duration: Duration,
) -> Vec<Result<Vec<Lap>>> {
    let schedule = &Schedule::new(group.len());
    let compete = move |member: usize| {
        let turn = schedule.wait_for_turn(member);
        isolated(cores, || {
            let mut trial = Trial::start(row, group[member], cores)?;
            trial.warm_up(duration)?;
            let lap = |_| {
                turn.pass();
                let measure = |phase: &Phase| {
                    let sample = trial.measure(phase.setting, duration.mul_f64(phase.length))?;
                    Ok((Some(phase.setting), sample))
                };
                row.phases().iter().map(measure).collect()
            };
            let laps = (0..laps).map(lap).collect::<Result<_>>()?;
            // A contestant's shutdown must not disturb those that have yet to be measured.
            turn.pass();
            trial.check_reads()?;
            Ok(laps)
        })
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..group.len())
            .map(|member| scope.spawn(move || compete(member)))
            .collect();
        threads.into_iter().map(joined).collect()
    })
}

fn check_hashing(row: &Row, contestant: &Contestant, cores: Cores) -> Result<()> {
    if matches!(contestant.program, Program::Floor | Program::Direct) {
        return Ok(());
    }
    isolated(cores, || {
        Trial::start(row, contestant, cores)?.load.check_hashing()
    })
    .with_context(|| format!("{} failed the check that it hashes keys", contestant.name))
}

/// Keeps one contestant in the first phase of one row, for a profiler to attach to.
pub fn hold(rows: &[Row], options: &Options) -> Result<()> {
    let cores = Cores::choose()?;
    let (row, setting) = match rows {
        [row] if !row.phases().is_empty() => (row, row.phases()[0].setting),
        _ => bail!("choose one row of traffic, such as --rows redis-get"),
    };
    let contestants = options.choose_contestants()?;
    let named = contestants
        .iter()
        .find(|one| options.contestants.contains(&one.name));
    let contestant = named.unwrap_or(&contestants[0]);
    let total = options.seconds.unwrap_or(Duration::from_secs(30));
    let step = if row.is_idle() {
        total
    } else {
        total.min(Duration::from_secs(1))
    };
    isolated(cores, || {
        let mut trial = Trial::start(row, contestant, cores)?;
        trial.warm_up(TURN)?;
        let proxy = trial.proxy.as_ref().context("there is no proxy to hold")?;
        eprintln!(
            "{} is under {} for {total:?}, as process",
            contestant.name, row.name
        );
        println!("{}", proxy.pid());
        let started = Instant::now();
        while started.elapsed() < total {
            let sample = trial.measure(setting, step)?;
            let show = |(metric, value): (&Metric, &f64)| format!("{metric} {}", figure(*value));
            eprintln!("{}", sample.iter().map(show).collect::<Vec<_>>().join("  "));
        }
        trial.check_reads()
    })
}
