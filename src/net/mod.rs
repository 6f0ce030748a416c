//! Sockets: listening, dialling, and the readiness of a connected one.

mod dial;
mod endpoint;
mod listen;
mod spares;
mod stream;
mod system;

pub use dial::{DialError, Dialed, dial, dial_fresh};
pub use endpoint::{Endpoint, end_turn};
pub use listen::{Acceptor, ClientOptions, bind, listen, prepare_for_relay};
pub use spares::Spares;
pub use stream::{Closed, Direction};
