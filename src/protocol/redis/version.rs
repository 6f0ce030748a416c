//! What `HELLO` and `INFO` say of the server that a pool stands for.

use super::call::{Call, Handled};
use super::reply::{self, Elements};
use super::{link, resp};
use crate::protocol::{Dispatcher, Identity, Request, Step};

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

    /// The first number of its version, if it is Valkey.
    pub fn valkey_major(&self) -> Option<i64> {
        let major = self.version.split(|&byte| byte == b'.').next()?;
        resp::integer(major).filter(|_| self.server == b"valkey")
    }

    pub fn hello(&self, resp3: bool, client_id: u64) -> Vec<u8> {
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
            // Valkey gives this as its Redis version, for clients that know no other.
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

impl<To: Dispatcher> Call<'_, To> {
    pub fn info(&mut self) -> Handled {
        let (args, identity) = (self.args, self.to.identity().clone());
        let Some(server) = self.server_version(&identity)? else {
            return Ok(());
        };
        let text = server.info(|section| {
            let names = [section, "all", "default", "everything"];
            args.len() == 1 || (1..args.len()).any(|at| names.iter().any(|name| args.is(at, name)))
        });
        match identity.resp3 {
            true => self.reply(format!("={}\r\ntxt:{text}\r\n", text.len() + 4).as_bytes()),
            false => self.reply(&resp::bulk(text.as_bytes())),
        }
    }

    /// `None` once the client has been told that the backends do not accept `identity`.
    pub fn server_version(&mut self, identity: &Identity) -> Result<Option<ServerVersion>, Step> {
        if let Some(server) = &self.shared.server
            && server.modules[usize::from(identity.resp3)].is_some()
            && self.to.is_accepted(identity)
        {
            return Ok(Some(server.clone()));
        }
        let hello = link::hello(identity.resp3);
        let answer = self.to.ask(None, identity, Request::redis(&hello));
        match answer.ok_or(Step::Wait)? {
            Ok(reply) => Ok(Some(self.learn_version(&reply, identity.resp3))),
            Err(failure) if failure.denial.is_some() => self.fail(&failure).map(|()| None),
            Err(_) => Ok(Some(self.shared.server.clone().unwrap_or_default())),
        }
    }

    pub fn learn_version(&mut self, hello: &[u8], resp3: bool) -> ServerVersion {
        let server = self.shared.server.get_or_insert_default();
        server.learn(hello, resp3);
        server.clone()
    }
}
