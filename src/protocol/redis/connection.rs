//! The commands about a client's own connection, which the proxy answers.

use super::call::{Call, Handled};
use super::commands::{Command, Connection};
use super::resp::{self, bulk};
use crate::protocol::{Dispatcher, Identity, Step};

pub const BAD_CHARACTERS: &[u8] = b" cannot contain spaces, newlines or special characters.";

pub fn is_printable(word: &[u8]) -> bool {
    word.iter().all(u8::is_ascii_graphic)
}

impl<To: Dispatcher> Call<'_, To> {
    pub fn connection_command(&mut self, command: &Command, what: Connection) -> Handled {
        let args = self.args;
        match what {
            Connection::Auth | Connection::Hello | Connection::Select
                if self.session.watched.is_some() =>
            {
                self.unsupported(command, " between WATCH and EXEC")
            }
            Connection::Auth if args.len() > 3 => self.reply(b"-ERR syntax error\r\n"),
            Connection::Auth => self.auth(),
            Connection::Hello => self.hello(),
            Connection::Select => self.select(),
            Connection::Reset => {
                (self.session.name, self.session.transaction) = (None, None);
                self.unwatch();
                self.to.switch_to(Identity::default());
                self.reply(b"+RESET\r\n")
            }
            Connection::Quit => self.reply(resp::OK).and(Err(Step::Close)),
            Connection::Ping if args.len() == 1 => self.answer(b"+PONG\r\n"),
            Connection::Ping if args.len() > 2 => self.wrong_arity(command),
            Connection::Ping | Connection::Echo => self.answer(&bulk(args.get(1))),
            Connection::Info if self.is_by_request() => self.info(),
            Connection::Info => self.forward(command),
            Connection::SetName if !is_printable(args.get(2)) => {
                self.answer(&resp::error(&[b"ERR Client names", BAD_CHARACTERS]))
            }
            Connection::SetName => {
                if self.is_admitted()? {
                    self.set_name(args.get(2));
                    self.to.reply(resp::OK);
                }
                Ok(())
            }
            Connection::GetName => match self.session.name.as_deref().map(bulk) {
                Some(name) => self.answer(&name),
                None if self.to.identity().resp3 => self.answer(b"_\r\n"),
                None => self.answer(b"$-1\r\n"),
            },
            Connection::SetInfo if !args.is(2, "lib-name") && !args.is(2, "lib-ver") => {
                let option = resp::quotable(args.get(2), usize::MAX);
                self.answer(&resp::error(&[b"ERR Unrecognized option '", option, b"'"]))
            }
            Connection::SetInfo if !is_printable(args.get(3)) => {
                self.answer(&resp::error(&[b"ERR ", args.get(2), BAD_CHARACTERS]))
            }
            Connection::SetInfo => self.answer(resp::OK),
            Connection::Id => self.answer(format!(":{}\r\n", self.to.client_id()).as_bytes()),
        }
    }

    pub fn set_name(&mut self, name: &[u8]) {
        self.session.name = (!name.is_empty()).then(|| name.into());
    }
}
