//! What becomes of one request, and the ways of answering it that every kind of command shares.

use super::commands::{Command, Kind, Unknown};
use super::request::Args;
use super::session::{Session, Shared};
use super::{link, resp};
use crate::protocol::{Dispatcher, Failure, Request, Step, USE_TCP};

/// How much of an unknown command Redis repeats in its error.
const QUOTED_BYTES: usize = 128;

/// One request being dealt with.
pub(super) struct Call<'a, To> {
    pub session: &'a mut Session,
    pub shared: &'a mut Shared,
    pub to: &'a mut To,
    pub args: Args<'a>,
}

/// `Err` leaves the request in the input.
pub(super) type Handled = Result<(), Step>;

impl<To: Dispatcher> Call<'_, To> {
    pub fn run(mut self) -> Handled {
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
        self.reply(&resp::failure(failure))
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
        self.session.abort_transaction();
        self.reply(error)
    }

    /// For what cannot go down a shared link. A connection that has a backend of its own is relayed.
    pub fn cannot_share(&mut self, command: &'static str, error: &[u8]) -> Handled {
        match (self.is_by_request(), self.session.watched) {
            (true, _) => {
                self.to.count_refused(command);
                self.reject(error)
            }
            // The watch was lost with its connection, and on a new one `EXEC` would not know.
            (false, Some(_)) if !self.to.is_watching() => self.reject(&resp::text_error(
                "ERR hrw-proxy: the connection that held this WATCH broke; send UNWATCH or DISCARD",
            )),
            (false, _) => self.reject(&resp::failure(&self.to.failure().ok_or(Step::Relay)?)),
        }
    }

    pub fn unsupported(&mut self, command: &Command, when: &str) -> Handled {
        let name = command.name;
        self.cannot_share(
            name,
            &resp::text_error(format_args!(
                "ERR hrw-proxy: '{name}'{when} is not supported with key = \"request\"; {USE_TCP}"
            )),
        )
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
        let args = self.args;
        // Redis hangs up on these, so that a web page cannot make a browser send it commands.
        if args.is(0, "post") || args.is(0, "host:") {
            return Err(Step::Close);
        }
        let (text, space) = match unknown {
            Unknown::Command => (unknown_command(args), ""),
            Unknown::Subcommand(command) => (unknown_subcommand(command, args), " "),
        };
        // Stock clients try this on every connect, and it would keep them all from sharing links.
        if args.is(0, "client") && args.is(1, "maint_notifications") {
            return self.reject(&resp::error(&[&text]));
        }
        let advice = format!("{space}(hrw-proxy: if the server has this command, {USE_TCP})");
        self.cannot_share("unknown", &resp::error(&[&text, advice.as_bytes()]))
    }
}

fn unknown_command(args: Args<'_>) -> Vec<u8> {
    let mut quoted = Vec::new();
    for word in args.from(1) {
        let Some(room @ 1..) = QUOTED_BYTES.checked_sub(quoted.len()) else {
            break;
        };
        quoted.extend([b"'", resp::quotable(word, room), b"' "].concat());
    }
    let name = resp::quotable(args.get(0), QUOTED_BYTES);
    [
        b"ERR unknown command '",
        name,
        b"', with args beginning with: ",
        &quoted,
    ]
    .concat()
}

fn unknown_subcommand(command: &Command, args: Args<'_>) -> Vec<u8> {
    let word = resp::quotable(args.get(1), QUOTED_BYTES);
    let help = format!("'. Try {} HELP.", command.name.to_uppercase());
    [b"ERR unknown subcommand '", word, help.as_bytes()].concat()
}
