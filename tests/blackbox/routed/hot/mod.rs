//! Hot keys: shared reads, copies, and the simulator's model of them.

mod checker;
mod histories;
mod isolation;
mod simulate;
mod steps;

use super::faults::protocol::{BOTH, Calls, Protocol, Protocol::*};
use super::faults::site::{Site, has, one_worker};
use crate::rig::*;

const SPARED: &str = "hrw_pool_spared_reads_total";
const SHARED: Labels = &[("answer", "shared")];
const COPIED: Labels = &[("answer", "copy")];
/// So many reads in one write make their key hot, however slow the machine is.
const BURST: usize = 200;

/// A copy that should have been ended does not then expire by luck.
fn lasting_copies(config: Config) -> Config {
    config.pool("mode = 'bounded'").pool("max_stale = '10s'")
}
