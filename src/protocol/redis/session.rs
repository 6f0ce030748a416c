//! One Redis client: the state that its requests have put it in.

use super::call::Call;
use super::queued::Transaction;
use super::request::{Frame, Framer, MAX_ARGUMENTS, Scratch};
use super::scan::Scan;
use super::version::ServerVersion;
use super::{link, resp};
use crate::placement::KeyHash;
use crate::protocol::{Cause, Dispatcher, Preface, Step, saved};

#[derive(Default)]
pub struct Session {
    framer: Framer,
    pub(super) name: Option<Box<[u8]>>,
    pub(super) transaction: Option<Box<Transaction>>,
    /// The routing key of the keys that it watches, if it does.
    pub(super) watched: Option<KeyHash>,
    /// Hashes of the scripts that it has sent to every backend.
    pub(super) scripts: Box<[u64]>,
    pub(super) scan: Option<Box<Scan>>,
    /// Whether it has asked to wait until its writes have reached replicas or the disk.
    pub(super) awaits_writes: bool,
}

#[derive(Default)]
pub struct Workspace {
    scratch: Scratch,
    shared: Shared,
}

impl Workspace {
    pub fn shrink(&mut self) {
        (self.scratch, self.shared.request) = Default::default();
    }
}

/// What a worker's sessions use and learn together.
#[derive(Default)]
pub(super) struct Shared {
    /// For writing a request.
    pub request: Vec<u8>,
    pub server: Option<ServerVersion>,
}

impl Session {
    pub fn step(&mut self, input: &[u8], space: &mut Workspace, to: &mut impl Dispatcher) -> Step {
        let (room, limit) = to.request_room();
        let room = room.saturating_sub(self.held_bytes());
        let refusal = match self.framer.next(input, room, &mut space.scratch) {
            Frame::Incomplete => return Step::NeedInput,
            Frame::Ignored(length) => return Step::Took(length),
            Frame::Whole { args, length } => {
                let call = Call {
                    session: self,
                    shared: &mut space.shared,
                    to,
                    args,
                };
                return call.run().err().unwrap_or(Step::Took(length));
            }
            Frame::Invalid(problem) => {
                to.reply(&resp::error(&[b"ERR Protocol error: ", &problem]));
                return Step::Close;
            }
            Frame::TooLarge => {
                to.count(limit);
                resp::failure(&limit.into())
            }
            Frame::TooManyArguments => {
                to.count(Cause::MaxRequestBytes);
                resp::text_error(format_args!(
                    "ERR hrw-proxy: the request has over {MAX_ARGUMENTS} arguments; split it"
                ))
            }
        };
        self.abort_transaction();
        to.reply(&refusal);
        Step::Took(0)
    }

    pub fn save(&self) -> saved::Redis {
        saved::Redis {
            name: self.name.as_deref().map(Vec::from),
            transaction: self.transaction.as_deref().map(Transaction::save),
            watched: self.watched.map(KeyHash::get),
            ignoring: self.framer.save(),
        }
    }

    pub fn restore(saved: saved::Redis) -> Option<Self> {
        Some(Self {
            framer: saved.ignoring.map(Framer::restore).unwrap_or_default(),
            name: saved.name.map(Vec::into),
            transaction: match saved.transaction {
                Some(saved) => Some(Box::new(Transaction::restore(saved)?)),
                None => None,
            },
            watched: saved.watched.map(KeyHash::from_raw),
            ..Self::default()
        })
    }

    pub(super) fn abort_transaction(&mut self) {
        if let Some(transaction) = &mut self.transaction {
            transaction.abort();
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.transaction
            .as_ref()
            .map_or(0, |queued| queued.bytes.len())
            + self.name.as_ref().map_or(0, |name| name.len())
    }

    pub fn is_in_request(&self) -> bool {
        self.framer.is_ignoring() || self.transaction.is_some() || self.watched.is_some()
    }

    pub fn preface(&self) -> Preface {
        let mut preface = Preface::default();
        if let Some(name) = &self.name {
            preface.bytes = resp::command(&[b"CLIENT", b"SETNAME", name]);
            preface.commands = 1;
        }
        if self.awaits_writes {
            preface.bytes.extend(link::write_nothing());
            preface.commands += 1;
        }
        if let Some(transaction) = &self.transaction {
            transaction.replay(&mut preface);
        }
        preface
    }
}
