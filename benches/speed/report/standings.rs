//! Who hrw-proxy is compared with on a row, and by how much it leads.

use crate::{
    contestant::{Contestant, Program},
    metric::Spread,
    peers::Tuning,
    results::{Measure, Results},
    row::{Group, Row},
};

/// A program at its defaults, or in whichever of its tunings did best on the measure.
pub struct Rival {
    pub title: &'static str,
    pub program: Program,
    is_best: bool,
}

#[rustfmt::skip]
pub fn rivals(group: Group) -> Vec<Rival> {
    let rival = |title, program, is_best| Rival { title, program, is_best };
    match group {
        Group::Relay => vec![
            rival("HAProxy default", Program::Haproxy, false),
            rival("HAProxy best", Program::Haproxy, true),
            rival("nginx default", Program::Nginx, false),
            rival("nginx best", Program::Nginx, true),
            rival("Floor", Program::Floor, true),
        ],
        _ => vec![rival("HAProxy", Program::Haproxy, true), rival("twemproxy", Program::Twemproxy, true)],
    }
}

/// What the contestants on a row are ranked by.
pub fn ranked(row: &Row) -> impl Iterator<Item = Measure<'_>> {
    row.phases().iter().flat_map(move |phase| {
        let setting = Some(phase.setting);
        phase.ranked.iter().map(move |&metric| Measure {
            row,
            setting,
            metric,
        })
    })
}

impl Results {
    pub fn builds(&self) -> impl Iterator<Item = &Contestant> {
        self.contestants.iter().filter(|one| one.is_hrw())
    }

    pub fn score(&self, measure: Measure, contestant: &Contestant) -> Option<Spread> {
        Spread::of(self.series(measure, contestant).into_values())
    }

    pub fn representative(&self, measure: Measure, rival: &Rival) -> Option<&Contestant> {
        self.contestants
            .iter()
            .filter(|one| one.program == rival.program)
            .filter(|one| rival.is_best || one.tuning == Tuning::Default)
            .filter_map(|one| Some((one, self.score(measure, one)?.median)))
            .min_by(|(_, left), (_, right)| left.total_cmp(right))
            .map(|(one, _)| one)
    }

    /// The other contestant's cost divided by the build's, taken lap by lap, so that a drift in the
    /// machine's speed cancels out.
    pub fn lead(&self, measure: Measure, build: &Contestant, other: &Contestant) -> Option<Spread> {
        let [ours, theirs] = [build, other].map(|one| self.series(measure, one));
        Spread::of(
            ours.iter()
                .filter_map(|(lap, cost)| Some(theirs.get(lap)? / cost)),
        )
    }
}
