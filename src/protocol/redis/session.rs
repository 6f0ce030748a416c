//! One Redis client: what it has said so far, and what becomes of its next request.

use ahash::AHashSet;

use super::commands::{Command, Kind, Unknown};
use super::connection::ServerVersion;
use super::keys::Spread;
use super::request::{Args, Frame, Framer, MAX_ARGUMENTS, Scratch};
use super::scan::Scan;
use super::transaction::Transaction;
use super::{link, resp};
use crate::protocol::{Cause, Dispatcher, Failure, Identity, Preface, Request, Step};

pub(super) const USE_TCP: &str = "use a pool with protocol = \"tcp\"";

#[derive(Default)]
pub struct Session {
    framer: Framer,
    pub(super) name: Option<Box<[u8]>>,
    pub(super) transaction: Option<Box<Transaction>>,
    /// The routing key of the keys that it watches, if it does.
    pub(super) watched: Option<Spread>,
    pub(super) scan: Option<Box<Scan>>,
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
    /// Hashes of the scripts that have been sent to every backend.
    pub scripts: AHashSet<u64>,
}

/// One request being dealt with.
pub(super) struct Call<'a, To> {
    pub session: &'a mut Session,
    pub shared: &'a mut Shared,
    pub to: &'a mut To,
    pub args: Args<'a>,
}

/// `Err` leaves the request in the input.
pub(super) type Handled = Result<(), Step>;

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
                resp::text_error(format_args!("ERR {}", Failure::from(limit)))
            }
            Frame::TooManyArguments => {
                to.count(Cause::MaxRequestBytes);
                resp::text_error(format_args!(
                    "ERR hrw-proxy: the request has over {MAX_ARGUMENTS} arguments; split it"
                ))
            }
        };
        self.transaction
            .iter_mut()
            .for_each(|queued| queued.abort());
        to.reply(&refusal);
        Step::Took(0)
    }

    pub fn held_bytes(&self) -> usize {
        self.transaction.as_ref().map_or(0, |queued| queued.bytes())
            + self.name.as_ref().map_or(0, |name| name.len())
    }

    pub fn is_in_request(&self) -> bool {
        self.framer.is_ignoring() || self.transaction.is_some() || self.watched.is_some()
    }

    pub fn preface(&self, identity: &Identity, watching: bool) -> Preface {
        let mut preface = Preface::default();
        if !watching && *identity != Identity::default() {
            preface.opening = link::opening(identity);
        }
        if let Some(name) = &self.name {
            preface.rest = resp::command(&[b"CLIENT", b"SETNAME", name]);
            preface.rest_commands = 1;
        }
        if let Some(transaction) = &self.transaction {
            transaction.replay(&mut preface);
        }
        preface
    }
}

impl<To: Dispatcher> Call<'_, To> {
    fn run(mut self) -> Handled {
        let command = match Command::find(self.args) {
            Ok(command) => command,
            Err(unknown) => return self.unknown(unknown),
        };
        if !command.takes(self.args.len()) {
            return self.wrong_arity(command);
        }
        if self.session.transaction.is_some() {
            return self.in_transaction(command);
        }
        match command.kind {
            Kind::Connection(what) => self.connection_command(command, what),
            Kind::Multi => self.multi(),
            Kind::Exec => self.answer(b"-ERR EXEC without MULTI\r\n"),
            Kind::Discard => self.answer(b"-ERR DISCARD without MULTI\r\n"),
            Kind::Watch => self.watch(command),
            Kind::Unwatch => {
                self.unwatch();
                self.answer(resp::OK)
            }
            _ => self.forward(command),
        }
    }

    pub fn is_by_request(&self) -> bool {
        self.to.connection_backend().is_none()
    }

    pub fn reply(&mut self, reply: &[u8]) -> Handled {
        self.to.reply(reply);
        Ok(())
    }

    pub fn fail(&mut self, failure: &Failure) -> Handled {
        let mut error = Vec::new();
        resp::write_failure(failure, &mut error);
        self.reply(&error)
    }

    /// Whether the client may be answered. If it lacks a password that the backends want, it is told so
    /// instead. Backends that are out of reach do not keep the proxy from answering.
    pub fn is_admitted(&mut self) -> Result<bool, Step> {
        match self
            .to
            .reach(Request::redis(link::PING))
            .ok_or(Step::Wait)?
        {
            Err(failure) if failure.denial.is_some() => self.fail(&failure).map(|()| false),
            _ => Ok(true),
        }
    }

    /// Replies as a server would, which takes a password first if it has one.
    pub fn answer(&mut self, reply: &[u8]) -> Handled {
        match self.is_admitted()? {
            true => self.reply(reply),
            false => Ok(()),
        }
    }

    /// Replies with an error that also dooms an open transaction.
    pub fn reject(&mut self, error: &[u8]) -> Handled {
        (self.session.transaction.iter_mut()).for_each(|queued| queued.abort());
        self.reply(error)
    }

    /// For what cannot go down a shared link. A connection that has a backend of its own is relayed.
    pub fn cannot_share(&mut self, error: &[u8]) -> Handled {
        match (self.is_by_request(), self.session.watched) {
            (true, _) => self.reject(error),
            // The watch was lost with its connection, and on a new one `EXEC` would not know.
            (false, Some(_)) if !self.to.is_watching() => self.reject(&resp::text_error(
                "ERR hrw-proxy: the connection that held this WATCH broke; send UNWATCH or DISCARD",
            )),
            (false, _) => {
                let mut error = Vec::new();
                resp::write_failure(&self.to.failure().ok_or(Step::Relay)?, &mut error);
                self.reject(&error)
            }
        }
    }

    pub fn unsupported(&mut self, command: &Command, when: &str) -> Handled {
        let name = command.name;
        self.cannot_share(&resp::text_error(format_args!(
            "ERR hrw-proxy: '{name}' is not supported{when} with key = \"request\"; {USE_TCP}"
        )))
    }

    pub fn wrong_arity(&mut self, command: &Command) -> Handled {
        let problem = format!("wrong number of arguments for '{}' command", command.name);
        if command.kind != Kind::Exec {
            return self.reject(&resp::text_error(format_args!("ERR {problem}")));
        }
        self.session.transaction = None;
        self.unwatch();
        self.reply(&resp::text_error(format_args!(
            "EXECABORT Transaction discarded because of: {problem}"
        )))
    }

    /// The error begins as the server's would, since clients look for that to learn what it lacks.
    fn unknown(&mut self, unknown: Unknown) -> Handled {
        const QUOTED_BYTES: usize = 128;
        let args = self.args;
        // Redis hangs up on these, so that a web page cannot make a browser send it commands.
        if args.is(0, "post") || args.is(0, "host:") {
            return Err(Step::Close);
        }
        let mut text = Vec::new();
        if let Unknown::Subcommand(command) = unknown {
            let word = resp::quotable(args.get(1), QUOTED_BYTES);
            let name = command.name.to_uppercase();
            text = [
                b"ERR unknown subcommand '",
                word,
                b"'. Try ",
                name.as_bytes(),
                b" HELP.",
            ]
            .concat();
            // Stock clients try this on every connect, and it would keep them all from sharing links.
            if args.is(0, "client") && args.is(1, "maint_notifications") {
                return self.reject(&resp::error(&[&text]));
            }
            text.push(b' ');
        } else {
            for word in args.from(1) {
                let Some(room @ 1..) = QUOTED_BYTES.checked_sub(text.len()) else {
                    break;
                };
                text.extend([b"'", resp::quotable(word, room), b"' "].concat());
            }
            let name = resp::quotable(args.get(0), QUOTED_BYTES);
            text = [
                b"ERR unknown command '",
                name,
                b"', with args beginning with: ",
                &text,
            ]
            .concat();
        }
        let advice = format!("(hrw-proxy: if the server has this command, {USE_TCP})");
        self.cannot_share(&resp::error(&[&text, advice.as_bytes()]))
    }
}
