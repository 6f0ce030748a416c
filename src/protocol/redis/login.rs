//! `AUTH`, `SELECT` and `HELLO`. None of them may change a link, so a client that changes its user,
//! database or protocol version moves to other links.

use super::call::{Call, Handled};
use super::connection::{BAD_CHARACTERS, is_printable};
use super::{link, resp};
use crate::protocol::{Dispatcher, Identity, Request, Step, Verdict};

/// Redis closes a connection that sends a longer word before it has logged in.
const MAX_LOGIN_BYTES: usize = 16 << 10;

impl<To: Dispatcher> Call<'_, To> {
    /// Sends `command` on a link that is in the state that it asks for already, where it changes
    /// nothing. Returns the reply if the backend accepts it; otherwise the client has been told.
    fn check(&mut self, identity: &Identity, command: &[u8]) -> Result<Option<Vec<u8>>, Step> {
        match self
            .to
            .ask(None, identity, Request::redis(command))
            .ok_or(Step::Wait)?
        {
            Ok(reply) if link::judge(&reply) != Verdict::Fine => {
                self.reply(link::or_wrong_password(&reply)).map(|()| None)
            }
            Ok(reply) => Ok(Some(reply)),
            Err(failure) => self.fail(&failure).map(|()| None),
        }
    }

    /// `identity` with this user and password, or this password alone. `None` once a login that no
    /// server takes has been refused.
    fn logged_in(&mut self, identity: Identity, words: &[&[u8]]) -> Option<Identity> {
        if words.iter().any(|word| word.len() > MAX_LOGIN_BYTES) {
            self.to.reply(link::WRONG_PASSWORD);
            return None;
        }
        let login = resp::command(&[&[&b"AUTH"[..]], words].concat());
        Some(Identity {
            login: Some(login.into()),
            ..identity
        })
    }

    pub fn auth(&mut self) -> Handled {
        let words: Vec<_> = self.args.from(1).collect();
        if let Some(identity) = self.logged_in(self.to.identity().clone(), &words)
            && let Some(login) = &identity.login
            && self.check(&identity, login)?.is_some()
        {
            self.to.switch_to(identity);
            self.to.reply(resp::OK);
        }
        Ok(())
    }

    pub fn select(&mut self) -> Handled {
        let Some(database) = resp::integer(self.args.get(1)) else {
            return self.answer(b"-ERR value is not an integer or out of range\r\n");
        };
        let identity = Identity {
            database,
            ..self.to.identity().clone()
        };
        if self.to.is_accepted(&identity) || self.check(&identity, self.args.bytes)?.is_some() {
            self.to.switch_to(identity);
            self.to.reply(resp::OK);
        }
        Ok(())
    }

    pub fn hello(&mut self) -> Handled {
        let (args, mut identity) = (self.args, self.to.identity().clone());
        match resp::integer(args.get(1)) {
            _ if args.len() == 1 => {}
            Some(version @ (2 | 3)) => identity.resp3 = version == 3,
            Some(_) => return self.reply(b"-NOPROTO unsupported protocol version\r\n"),
            None => {
                return self.reply(b"-ERR Protocol version is not an integer or out of range\r\n");
            }
        }
        let (mut index, mut login, mut name) = (2, None, None);
        while index < args.len() {
            if args.is(index, "auth") && index + 2 < args.len() {
                login = Some([args.get(index + 1), args.get(index + 2)]);
                index += 3;
            } else if args.is(index, "setname") && index + 1 < args.len() {
                if !is_printable(name.insert(args.get(index + 1))) {
                    return self.reply(&resp::error(&[b"ERR Client names", BAD_CHARACTERS]));
                }
                index += 2;
            } else {
                let option = resp::quotable(args.get(index), usize::MAX);
                return self.reply(&resp::error(&[
                    b"ERR Syntax error in HELLO option '",
                    option,
                    b"'",
                ]));
            }
        }
        let server = if let Some(login @ [user, password]) = login {
            let Some(logged_in) = self.logged_in(identity, &login) else {
                return Ok(());
            };
            identity = logged_in;
            let version = if identity.resp3 { b"3" } else { b"2" };
            let hello = resp::command(&[b"HELLO", version, b"AUTH", user, password]);
            match self.check(&identity, &hello)? {
                Some(reply) => self.learn_version(&reply, identity.resp3),
                None => return Ok(()),
            }
        } else {
            match self.server_version(&identity)? {
                Some(server) => server,
                None => return Ok(()),
            }
        };
        name.inspect(|name| self.set_name(name));
        let reply = server.hello(identity.resp3, self.to.client_id());
        self.to.switch_to(identity);
        self.reply(&reply)
    }
}
