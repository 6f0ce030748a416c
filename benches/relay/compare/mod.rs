//! hrw-proxy beside HAProxy, nginx and a bare relay.

mod chart;
mod redis;
pub mod rows;
mod standings;
mod tables;
mod trial;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use self::{
    rows::{Row, Work},
    standings::Standings,
    trial::Trial,
};
use crate::{
    contestant::{self, Contestant, Program},
    options::{Options, rotated, select},
    results::{Metric, Results, figure, save},
    system::{Cores, isolated},
};

const TRIAL: Duration = Duration::from_millis(400);
const BUDGET: Duration = Duration::from_secs(350);

fn entrants(options: &Options) -> Result<(Vec<Row>, Vec<Contestant>)> {
    let mut contestants = contestant::builds(&options.proxy);
    contestants.extend(contestant::others());
    let chosen = select(contestants, &options.contestants, |one| &one.name)?;
    Ok((select(rows::all(), &options.rows, |row| row.name)?, chosen))
}

pub fn run(options: &Options, cores: Cores) -> Result<()> {
    let (rows, contestants) = entrants(options)?;
    let mut results = Results::new(&contestants)?;
    let duration = options.seconds.unwrap_or(TRIAL);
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
            let started = Instant::now();
            for contestant in rotated(&entered, round) {
                let outcome = isolated(cores, || {
                    let mut trial = Trial::start(row, contestant, cores)?;
                    trial.warm_up(duration)?;
                    trial.measure(duration, true)
                });
                results.record(row.name, &contestant.name, round, outcome);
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
    let (rows, contestants) = entrants(options)?;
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
