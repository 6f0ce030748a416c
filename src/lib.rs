//! A TCP load balancer for cache fleets: weighted rendezvous hashing with bounded loads.

pub mod placement;
