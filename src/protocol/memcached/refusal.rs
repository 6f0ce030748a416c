//! The errors that the proxy gives in its own name.

use super::join::write_failure;
use crate::protocol::{Cause, Dispatcher, Failure, Step, USE_TCP};

pub const BINARY_MAGIC: u8 = 0x80;
const BINARY_HEADER_BYTES: usize = 24;

pub fn unsupported(name: &'static str, what: &str, to: &mut impl Dispatcher) {
    to.count_refused(name);
    let problem = format!("{what} is not supported with key = \"request\"");
    to.reply(format!("CLIENT_ERROR hrw-proxy: {problem}; {USE_TCP}\r\n").as_bytes());
}

pub fn fail(failure: &Failure, to: &mut impl Dispatcher) {
    let mut error = Vec::new();
    write_failure(failure, &mut error);
    to.count(failure.cause);
    to.reply(&error);
}

/// Answers the first request in its own form, with the status "not supported".
pub fn binary(input: &[u8], to: &mut impl Dispatcher) -> Step {
    if to.connection_backend().is_some() && to.failure().is_none() {
        return Step::Relay;
    }
    let Some(request) = input.get(..BINARY_HEADER_BYTES) else {
        return Step::NeedInput;
    };
    let failure = to.failure().unwrap_or(Cause::BinaryProtocol.into());
    to.count(failure.cause);
    let message = failure.to_string();
    let (opcode, opaque) = (request[1], &request[12..16]);
    let start = [0x81, opcode, 0, 0, 0, 0, 0, 0x83];
    let length = (message.len() as u32).to_be_bytes();
    to.reply(&[&start[..], &length, opaque, &[0; 8], message.as_bytes()].concat());
    Step::Close
}
