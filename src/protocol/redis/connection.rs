//! The commands about a client's own connection. None of them may change a link, so a client that
//! changes its user, database or protocol version moves to other links.

use super::commands::{Command, Connection};
use super::reply::{self, Elements};
use super::session::{Call, Handled};
use super::{link, resp};
use crate::protocol::{Dispatcher, Failure, Identity, Request, Step};

const BAD_CHARACTERS: &[u8] = b" cannot contain spaces, newlines or special characters.";
/// Redis closes a connection that sends a longer word before it has logged in.
const MAX_LOGIN_BYTES: usize = 16 << 10;

/// What a backend's `HELLO` says of it.
#[derive(Clone)]
pub struct ServerVersion {
    server: Vec<u8>,
    version: Vec<u8>,
    /// As a reply, in RESP2 and in RESP3, where they are known.
    modules: [Option<Vec<u8>>; 2],
}

impl Default for ServerVersion {
    /// For when no backend answers: the oldest version that the proxy supports.
    fn default() -> Self {
        Self {
            server: b"redis".into(),
            version: b"7.0.0".into(),
            modules: [None, None],
        }
    }
}

impl ServerVersion {
    fn learn(&mut self, hello: &[u8], resp3: bool) -> Option<()> {
        let mut fields = Elements::of(hello)?;
        while let Some((name, value)) = fields.next().zip(fields.next()) {
            match reply::string(name)? {
                b"server" => self.server = reply::string(value)?.into(),
                b"version" => self.version = reply::string(value)?.into(),
                b"modules" => self.modules[usize::from(resp3)] = Some(value.into()),
                _ => {}
            }
        }
        Some(())
    }

    fn hello(&self, resp3: bool, client_id: u64) -> Vec<u8> {
        let mut out = if resp3 {
            b"%7\r\n".to_vec()
        } else {
            b"*14\r\n".to_vec()
        };
        let words = |out: &mut Vec<u8>, words: &[&[u8]]| {
            words.iter().for_each(|word| resp::put_bulk(out, word));
        };
        words(
            &mut out,
            &[b"server", &self.server, b"version", &self.version, b"proto"],
        );
        resp::put_header(&mut out, b':', 2 + u8::from(resp3));
        words(&mut out, &[b"id"]);
        resp::put_header(&mut out, b':', client_id);
        words(
            &mut out,
            &[b"mode", b"standalone", b"role", b"master", b"modules"],
        );
        out.extend(
            self.modules[usize::from(resp3)]
                .as_deref()
                .unwrap_or(b"*0\r\n"),
        );
        out
    }

    fn info(&self, wants: impl Fn(&str) -> bool) -> String {
        let version = self.version.escape_ascii();
        let server = match &self.server[..] {
            // Valkey stands by the last Redis that it is a fork of.
            b"valkey" => {
                format!("redis_version:7.2.4\r\nserver_name:valkey\r\nvalkey_version:{version}")
            }
            _ => format!("redis_version:{version}"),
        };
        let proxy = env!("CARGO_PKG_VERSION");
        let server = format!("{server}\r\nredis_mode:standalone\r\nhrw_proxy_version:{proxy}");
        let sections = [
            ("Server", &*server),
            ("Persistence", "loading:0"),
            ("Replication", "role:master\r\nconnected_slaves:0"),
            ("Cluster", "cluster_enabled:0"),
        ];
        let wanted = sections.into_iter().filter(|(name, _)| wants(name));
        let texts: Vec<_> = wanted
            .map(|(name, text)| format!("# {name}\r\n{text}\r\n"))
            .collect();
        texts.join("\r\n")
    }
}

fn is_printable(word: &[u8]) -> bool {
    word.iter().all(u8::is_ascii_graphic)
}

fn bulk(bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    resp::put_bulk(&mut out, bytes);
    out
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

    fn set_name(&mut self, name: &[u8]) {
        self.session.name = (!name.is_empty()).then(|| name.into());
    }

    /// Sends `command` on a link that is in the state that it asks for already, where it changes
    /// nothing. Returns the reply if the backend accepts it; otherwise the client has been told.
    fn check(&mut self, identity: &Identity, command: &[u8]) -> Result<Option<Vec<u8>>, Step> {
        match self
            .to
            .ask(None, identity, Request::redis(command))
            .ok_or(Step::Wait)?
        {
            Ok(reply) if resp::is_error(&reply) => self.reply(&reply).map(|()| None),
            Ok(reply) => Ok(Some(reply)),
            Err(failure) => self.fail(&failure).map(|()| None),
        }
    }

    /// `identity` with this user and password, or this password alone. `None` once a login that no
    /// server takes has been refused.
    fn logged_in(&mut self, identity: Identity, words: &[&[u8]]) -> Option<Identity> {
        if words.iter().any(|word| word.len() > MAX_LOGIN_BYTES) {
            self.to
                .reply(b"-WRONGPASS invalid username-password pair or user is disabled.\r\n");
            return None;
        }
        let login = resp::command(&[&[&b"AUTH"[..]], words].concat());
        Some(Identity {
            login: Some(login.into()),
            ..identity
        })
    }

    fn auth(&mut self) -> Handled {
        let words: Vec<_> = self.args.from(1).collect();
        if let Some(identity) = self.logged_in(self.to.identity().clone(), &words)
            && self.check(&identity, self.args.bytes)?.is_some()
        {
            self.to.switch_to(identity);
            self.to.reply(resp::OK);
        }
        Ok(())
    }

    fn select(&mut self) -> Handled {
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

    fn hello(&mut self) -> Handled {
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
                Ok(server) => server,
                Err(failure) => return self.fail(&failure),
            }
        };
        name.inspect(|name| self.set_name(name));
        let reply = server.hello(identity.resp3, self.to.client_id());
        self.to.switch_to(identity);
        self.reply(&reply)
    }

    fn info(&mut self) -> Handled {
        let (args, identity) = (self.args, self.to.identity().clone());
        let server = match self.server_version(&identity)? {
            Ok(server) => server,
            Err(failure) => return self.fail(&failure),
        };
        let text = server.info(|section| {
            let names = [section, "all", "default", "everything"];
            args.len() == 1 || (1..args.len()).any(|at| names.iter().any(|name| args.is(at, name)))
        });
        match identity.resp3 {
            true => self.reply(format!("={}\r\ntxt:{text}\r\n", text.len() + 4).as_bytes()),
            false => self.reply(&bulk(text.as_bytes())),
        }
    }

    /// `Err` if the backends do not accept `identity`.
    fn server_version(
        &mut self,
        identity: &Identity,
    ) -> Result<Result<ServerVersion, Failure>, Step> {
        let known = self.shared.server.as_ref();
        if let Some(server) =
            known.filter(|server| server.modules[usize::from(identity.resp3)].is_some())
            && self.to.is_accepted(identity)
        {
            return Ok(Ok(server.clone()));
        }
        let hello = link::hello(identity.resp3);
        Ok(
            match self
                .to
                .ask(None, identity, Request::redis(&hello))
                .ok_or(Step::Wait)?
            {
                Ok(reply) => Ok(self.learn_version(&reply, identity.resp3)),
                Err(failure) if failure.denial.is_some() => Err(failure),
                Err(_) => Ok(self.shared.server.clone().unwrap_or_default()),
            },
        )
    }

    fn learn_version(&mut self, hello: &[u8], resp3: bool) -> ServerVersion {
        let server = self.shared.server.get_or_insert_default();
        server.learn(hello, resp3);
        server.clone()
    }
}
