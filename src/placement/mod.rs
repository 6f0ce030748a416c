//! Which backend gets a key: the ranking, and admission under a load bound.
//!
//! Nothing here touches a socket, a clock or global randomness, and the module builds without the
//! `proxy` feature, so a client can compute the same homes as the proxy. `docs/placement.md` is the
//! specification.
//!
//! ```
//! use hrw_proxy::placement::{Balancer, KeyHash, Member, Mode, Placed, Ranking, Rules, Weight};
//!
//! let members = vec![
//!     Member::new("cache-a", Weight::ONE),
//!     Member::new("cache-b", Weight::new(3.1)?),
//! ];
//! let ranking = Ranking::new(members, Vec::new())?;
//! let key = KeyHash::of(b"user:42");
//! let home = ranking.home(key);
//!
//! let mut balancer = Balancer::new(ranking, Rules::new(Mode::Bounded));
//! let admission = balancer.admit(key, &[], &mut fastrand::Rng::with_seed(1))?;
//! assert_eq!((Some(admission.index), admission.placed), (home, Placed::Home));
//! balancer.release(admission.lease);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod attempt;
mod balancer;
mod fleet;
mod heavy;
mod keys;
mod lease;
mod level;
mod member;
mod movement;
mod pick;
mod ranking;
mod reconfiguration;
mod request_cap;
mod rules;
mod score;
mod slow_start;
mod transition;

pub use balancer::{Balancer, Load};
pub use fleet::Condition;
#[doc(hidden)]
pub use keys::most_connections;
pub use lease::{Admission, BackendId, Lease, Placed, Refusal};
pub use member::{Member, Tier, Weight, WeightError};
pub use movement::Flow;
pub use ranking::{Ranked, Ranking, RankingError};
#[doc(hidden)]
pub use reconfiguration::Reconfiguration;
pub use request_cap::{Heat, HeavyKey, RequestCap};
pub use rules::{Epsilon, Mode, Overflow, Rules};
pub use score::KeyHash;
pub use slow_start::slow_start_ramp;
