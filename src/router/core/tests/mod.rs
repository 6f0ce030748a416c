//! The core on virtual time. The targets in fuzz/ drive [`simulation`] and [`dialogue`] too.

#[cfg(test)]
mod batches;
mod choices;
pub mod dialogue;
mod model;
#[cfg(test)]
mod seeded;
pub mod simulation;
mod worker;
