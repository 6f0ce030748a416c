//! Who hrw-proxy is compared with on a row, and by how much it leads.

use super::rows::Row;
use crate::{
    contestant::{Contestant, Program, Tuning},
    results::{Results, Spread},
};

/// A program at its defaults, or in whichever of its tunings did best on the row.
pub struct Rival {
    pub title: &'static str,
    pub program: Program,
    pub is_best: bool,
}

/// The first four are in the same order as a row's target margins.
#[rustfmt::skip]
pub const RIVALS: [Rival; 5] = [
    Rival { title: "HAProxy default", program: Program::Haproxy, is_best: false },
    Rival { title: "HAProxy best", program: Program::Haproxy, is_best: true },
    Rival { title: "nginx default", program: Program::Nginx, is_best: false },
    Rival { title: "nginx best", program: Program::Nginx, is_best: true },
    Rival { title: "floor", program: Program::Floor, is_best: true },
];

pub struct Standings<'a> {
    pub rows: &'a [Row],
    pub contestants: &'a [Contestant],
    pub results: &'a Results,
}

impl Standings<'_> {
    pub fn builds(&self) -> impl Iterator<Item = &Contestant> {
        self.contestants.iter().filter(|one| one.is_hrw())
    }

    pub fn score(&self, row: &Row, contestant: &Contestant) -> Option<Spread> {
        self.results
            .spread(row.name, &contestant.name, row.metric())
    }

    pub fn representative(&self, row: &Row, rival: &Rival) -> Option<&Contestant> {
        self.contestants
            .iter()
            .filter(|one| one.program == rival.program)
            .filter(|one| rival.is_best || one.tuning == Tuning::Default)
            .filter_map(|one| Some((one, self.score(row, one)?.median)))
            .min_by(|(_, left), (_, right)| left.total_cmp(right))
            .map(|(one, _)| one)
    }

    /// The other contestant's cost divided by the build's, taken round by round, so that a drift
    /// in the machine's speed cancels out.
    pub fn lead(&self, row: &Row, build: &Contestant, other: &Contestant) -> Option<Spread> {
        let [ours, theirs] =
            [build, other].map(|one| self.results.series(row.name, &one.name, row.metric()));
        let ratios = ours
            .iter()
            .filter_map(|(round, cost)| Some(theirs.get(round)? / cost));
        Spread::of(ratios)
    }
}
