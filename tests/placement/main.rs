//! The placement library and the simulator, through their public interfaces.

mod admission;
mod allocation;
mod extremes;
mod fleets;
mod golden;
mod known_results;
mod loads;
mod membership;
mod model;
mod movement;
mod overflow;
mod ranking;
mod reconfiguring;
mod request_cap;
mod simulator;
