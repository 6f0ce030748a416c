//! The placement library and the simulator, through their public interfaces.

mod admission;
mod allocation;
mod fleets;
mod golden;
mod known_results;
mod membership;
mod model;
mod movement;
mod ranking;
mod simulator;
