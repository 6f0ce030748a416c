//! The core on virtual time. The targets in fuzz/ drive [`simulation`] and [`dialogue`] too.

#[cfg(test)]
mod batches;
mod choices;
#[cfg(test)]
mod copies;
pub mod dialogue;
#[cfg(test)]
mod links;
mod model;
#[cfg(test)]
mod scene;
#[cfg(test)]
mod seeded;
pub mod simulation;
mod worker;
