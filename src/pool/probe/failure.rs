//! Why a probe failed.

use crate::net::DialError;

/// What memcached and Redis say to a connection over their limit, before they close it.
const FULL: [&str; 2] = [
    "ERROR Too many open connections",
    "-ERR max number of clients",
];

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Dial(DialError),
    #[error("no answer within the probe's timeout")]
    TimedOut,
    #[error("no answer to a close, which it used to answer; is it frozen?")]
    Frozen,
    #[error("it is at its connection limit, and answered {0:?}")]
    Full(&'static str),
    #[error("it accepts connections and hangs up; is it at its connection limit?")]
    HungUp,
    #[error("it answered \"{}\"", .0.escape_ascii())]
    Answered(Vec<u8>),
    #[error("it answered neither PONG nor a known error; the answer might repeat the password")]
    AnswerWithheld,
}

impl Failure {
    /// Fails if the first thing that a server has said is that it is full.
    pub fn check_full(said: &[u8]) -> Result<(), Self> {
        let phrase = FULL.iter().find(|full| said.starts_with(full.as_bytes()));
        phrase.map_or(Ok(()), |phrase| Err(Self::Full(phrase)))
    }

    pub fn is_hang_up(&self) -> bool {
        matches!(self, Self::Full(_) | Self::HungUp)
    }
}

impl From<DialError> for Failure {
    /// The dial's own message for a timeout names `connect_timeout`, which probes do not use.
    fn from(error: DialError) -> Self {
        match error {
            DialError::TimedOut => Self::TimedOut,
            error => Self::Dial(error),
        }
    }
}
