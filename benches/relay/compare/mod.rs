//! hrw-proxy beside HAProxy, nginx and a bare relay.

mod chart;
mod redis;
pub mod rows;
mod schedule;
mod standings;
mod tables;
mod trial;

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};

use self::{
    rows::{Row, Work},
    schedule::Schedule,
    standings::Standings,
    trial::Trial,
};
use crate::{
    contestant::{self, Contestant, Program},
    options::{Options, rotated, select},
    results::{Metric, Results, Sample, figure, save},
    system::{Cores, isolated, joined},
};

const TURN: Duration = Duration::from_millis(50);
/// For each contestant in each round.
const TURNS: usize = 8;
const BUDGET: Duration = Duration::from_secs(350);

fn selected(options: &Options) -> Result<(Vec<Row>, Vec<Contestant>)> {
    let mut contestants = contestant::builds(&options.proxy);
    contestants.extend(contestant::others());
    let chosen = select(contestants, &options.contestants, |one| &one.name)?;
    Ok((select(rows::all(), &options.rows, |row| row.name)?, chosen))
}

pub fn run(options: &Options, cores: Cores) -> Result<()> {
    let (rows, contestants) = selected(options)?;
    let mut results = Results::new(&contestants)?;
    let duration = options.seconds.unwrap_or(TURN);
    check_hashing(&contestants, cores)?;
    options.each_round(BUDGET, |round| {
        for row in &rows {
            // Memory does not vary from run to run.
            if round > 0 && matches!(row.work, Work::Idle { .. }) {
                continue;
            }
            let is_named = |one: &Contestant| options.contestants.contains(&one.name);
            let takes_part = |one: &&Contestant| {
                row.suits(one) || (is_named(one) && one.program != Program::Direct)
            };
            let entered: Vec<_> = contestants.iter().filter(takes_part).collect();
            let entered: Vec<_> = rotated(&entered, round).copied().collect();
            let started = Instant::now();
            for group in entered.chunks(row.contestants_at_once()) {
                for (contestant, outcome) in
                    group.iter().zip(take_turns(row, group, cores, duration))
                {
                    let mut record = |turn, sample| {
                        results.record(row.name, &contestant.name, round * TURNS + turn, sample);
                    };
                    match outcome {
                        Ok(samples) => (0..)
                            .zip(samples)
                            .for_each(|(turn, sample)| record(turn, Ok(sample))),
                        Err(error) => record(0, Err(error)),
                    }
                }
            }
            eprintln!(
                "round {}: {} took {:.1?}",
                round + 1,
                row.name,
                started.elapsed()
            );
        }
    });
    let standings = Standings {
        rows: &rows,
        contestants: &contestants,
        results: &results,
    };
    let stem = options.output.join("compare");
    save(&stem.with_extension("svg"), &chart::render(&standings))?;
    results.publish(&stem, &tables::render(&standings))
}

/// Starts the whole group, each in a namespace of its own, and measures its members in turns.
fn take_turns(
    row: &Row,
    group: &[&Contestant],
    cores: Cores,
    duration: Duration,
) -> Vec<Result<Vec<Sample>>> {
    let (turns, duration) = match row.work {
        Work::Idle { .. } => (1, duration),
        Work::Requests { .. } => (TURNS, duration),
        // Long enough for a 99th percentile, or to outweigh the start of `redis-benchmark`.
        Work::BesideBulk { .. } => (TURNS, duration * 2),
        Work::Redis => (TURNS, duration * 4),
    };
    let schedule = &Schedule::new(group.len());
    let compete = move |member: usize| {
        let turn = schedule.wait_for_turn(member);
        isolated(cores, || {
            let mut trial = Trial::start(row, group[member], cores)?;
            trial.warm_up(duration * TURNS as u32)?;
            let samples = (0..turns).map(|_| {
                turn.pass();
                trial.measure(duration, true)
            });
            let samples = samples.collect();
            // A contestant's shutdown must not disturb those that have yet to be measured.
            turn.pass();
            samples
        })
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..group.len())
            .map(|member| scope.spawn(move || compete(member)))
            .collect();
        threads.into_iter().map(joined).collect()
    })
}

fn check_hashing(contestants: &[Contestant], cores: Cores) -> Result<()> {
    let hashes = |one: &&Contestant| !matches!(one.program, Program::Floor | Program::Direct);
    let row = &rows::all()[0];
    contestants.iter().filter(hashes).try_for_each(|one| {
        isolated(cores, || {
            Trial::start(row, one, cores)?.load.check_hashing()
        })
        .with_context(|| format!("{} failed the check that it hashes keys", one.name))
    })
}

/// Keeps one contestant under one row's load, for a profiler to attach to.
pub fn hold(options: &Options, cores: Cores) -> Result<()> {
    let (rows, contestants) = selected(options)?;
    let ([row], [contestant, ..]) = (&rows[..], &contestants[..]) else {
        bail!("choose one row, such as --rows get-256b");
    };
    let total = options.seconds.unwrap_or(Duration::from_secs(30));
    let step = total.min(Duration::from_secs(1));
    isolated(cores, || {
        let mut trial = Trial::start(row, contestant, cores)?;
        trial.warm_up(step)?;
        let pid = trial
            .proxy
            .as_ref()
            .context("there is no proxy to hold")?
            .pid();
        eprintln!(
            "{} is under {} for {total:?}, as process",
            contestant.name, row.name
        );
        println!("{pid}");
        let started = Instant::now();
        while started.elapsed() < total {
            let sample = trial.measure(step, false)?;
            let show = |(metric, value): (&Metric, &f64)| format!("{metric:?} {}", figure(*value));
            eprintln!("{}", sample.iter().map(show).collect::<Vec<_>>().join("  "));
            if matches!(row.work, Work::Idle { .. }) {
                trial.load.run_for(&[], total)?;
            }
        }
        Ok(())
    })
}
