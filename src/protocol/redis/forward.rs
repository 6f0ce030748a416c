//! Sending a command to the backends that it concerns.

use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_64;

use super::call::{Call, Handled};
use super::commands::{Command, Kind, Merge};
use super::join::{Join, Merging};
use super::keys::Spread;
use super::request::Args;
use super::split::Split;
use super::{link, resp, scan};
use crate::placement::{Heat, KeyHash};
use crate::protocol::{self, Alone, CacheKey, Dispatcher, Found, Request, Scope, Step};

/// The least that a server's limits on a request can be set to. One that is larger could make the
/// server close the connection, so it does not go on a link that others depend on.
pub const LARGE_BYTES: usize = 1 << 20;
/// A program that makes up scripts must not fill every backend with them.
const MAX_SHARED_SCRIPTS: usize = 256;
pub const CROSS_SLOT: &[u8] = b"-CROSSSLOT Keys in request don't have the same routing key \
    (hrw-proxy: give them one hash tag, as in {user:1}:a and {user:1}:b)\r\n";

/// Sends one part of a request. The client must be quiet if the whole is large.
pub fn send(to: &mut impl Dispatcher, backend: usize, bytes: &[u8], commands: u32) {
    let request = Request::Redis { bytes, commands };
    match bytes.len() {
        LARGE_BYTES.. => to.send_alone(backend, request, Alone::Large),
        _ => to.send(backend, request, protocol::Join::Pass),
    }
}

/// Tells the router of a command's keys. `backend` has them all, if that is known.
pub fn will_run(
    command: &Command,
    args: Args<'_>,
    backend: Option<usize>,
    to: &mut impl Dispatcher,
) {
    if command.name.starts_with("flush") {
        to.will_flush();
    }
    command.keys.for_each(args, |key| {
        let key = CacheKey::new(key);
        let backend = backend.unwrap_or_else(|| to.backend_for(key.routing_key));
        will_use(command, key, backend, to);
    });
}

fn will_use(command: &Command, key: CacheKey<'_>, backend: usize, to: &mut impl Dispatcher) {
    match (command.is_read_only, command.is_script) {
        (true, _) => _ = to.will_read(backend, key),
        (false, true) => to.will_write(backend, key, Scope::RoutingKey),
        (false, false) => to.will_write(backend, key, Scope::Key),
    }
}

impl<To: Dispatcher> Call<'_, To> {
    pub fn forward(&mut self, command: &Command) -> Handled {
        let args = self.args;
        if command.kind == Kind::Unshared {
            self.session.awaits_writes = matches!(command.name, "wait" | "waitaof");
            return self.unsupported(command, "");
        }
        let blocks = command.may_block && command.keys.blocks(args);
        self.prepare(blocks || args.bytes.len() >= LARGE_BYTES)?;
        let is_split =
            matches!(command.kind, Kind::Split(_)) && args.len() > 1 + command.keys.step();
        let only = (!is_split)
            .then(|| command.keys.only(args))
            .flatten()
            .map(CacheKey::new);
        if let Some(backend) = self.to.connection_backend() {
            self.send_whole(command, only, backend, blocks.then(|| KeyHash::of(b"")));
            return Ok(());
        }
        match command.kind {
            Kind::Everywhere(merge) => self.send_everywhere(command, Join::Merge(merge.into())),
            Kind::Keys => self.send_everywhere(command, Join::Keys(Rc::clone(self.to.layout()))),
            Kind::Scan => {
                let reply = scan::step(&mut self.session.scan, args, self.to);
                self.reply(&reply.ok_or(Step::Wait)?)
            }
            Kind::Anywhere => self.ask_any(),
            Kind::OneServer => self.unsupported(command, ""),
            Kind::Split(merge) if is_split => self.send_split(command, merge),
            _ => match only.map_or_else(
                || command.keys.spread(args),
                |only| Spread::One(only.routing_key),
            ) {
                Spread::One(key) => {
                    self.share_script(command);
                    let home = self.to.layout().home(key);
                    self.send_whole(command, only, home, blocks.then_some(key));
                    Ok(())
                }
                Spread::Several => {
                    self.to.count_refused(command.name);
                    self.reply(CROSS_SLOT)
                }
                Spread::None if self.is_keyless_script(command) => {
                    self.unsupported(command, " without a key")
                }
                // The arguments are wrong, and the server says best how.
                Spread::None => self.ask_any(),
            },
        }
    }

    /// Waits until the request can be sent: for a link, if the connection is placed as a whole, and for
    /// earlier replies if it goes on a connection of its own, where it could overtake their requests.
    #[inline]
    pub fn prepare(&mut self, goes_alone: bool) -> Handled {
        if goes_alone && !self.to.is_quiet() {
            return Err(Step::Wait);
        }
        // During a failover, a write is remembered with its user, so that must be one that can log in.
        if (!self.is_by_request() || self.to.layout().is_failing_over())
            && let Err(failure) = self
                .to
                .reach(Request::redis(link::PING))
                .ok_or(Step::Wait)?
        {
            self.to.fail_sends(failure);
        }
        Ok(())
    }

    pub fn is_keyless_script(&self, command: &Command) -> bool {
        command.is_script && self.args.get(2) == b"0"
    }

    /// One server would know a script for every key after one `EVAL`, and clients count on that.
    /// Each client sends its own, because a backend may have lost the script since another did.
    #[inline]
    pub fn share_script(&mut self, command: &Command) {
        if command.kind == Kind::Eval {
            self.load_everywhere(self.args.get(1));
        }
    }

    fn load_everywhere(&mut self, script: &[u8]) {
        let scripts = &mut self.session.scripts;
        if scripts.len() < MAX_SHARED_SCRIPTS
            && script.len() < LARGE_BYTES / 2
            && let hash = xxh3_64(script)
            && !scripts.contains(&hash)
        {
            *scripts = [&scripts[..], &[hash]].concat().into();
            let load = resp::command(&[b"SCRIPT", b"LOAD", script]);
            for backend in self.to.layout().backends() {
                self.to.send_unawaited(backend, Request::redis(&load));
            }
        }
    }

    /// `only` is the command's key, if it has exactly one.
    #[inline(always)]
    fn send_whole(
        &mut self,
        command: &Command,
        only: Option<CacheKey<'_>>,
        backend: usize,
        blocks_on: Option<KeyHash>,
    ) {
        let (args, request) = (self.args, Request::redis(self.args.bytes));
        let found = self.found_by(command).filter(|_| blocks_on.is_none());
        let mut shared = None;
        match only {
            Some(key) if found.is_some() => shared = Some(self.to.will_read(backend, key)),
            Some(key) => will_use(command, key, backend, self.to),
            None => will_run(command, args, Some(backend), self.to),
        }
        match (blocks_on, found) {
            (Some(key), _) => self.to.send_alone(backend, request, Alone::Blocking(key)),
            (None, Some(found)) => {
                let shared = shared.filter(|_| self.session.watched.is_none());
                self.to
                    .send_read(backend, shared, found, request, protocol::Join::Pass);
            }
            (None, None) => send(self.to, backend, args.bytes, 1),
        }
    }

    /// What the reply holds, if the request is a read that could be shared.
    fn found_by(&self, command: &Command) -> Option<Found> {
        (command.is_shareable && self.args.bytes.len() < LARGE_BYTES).then_some(
            match command.kind {
                Kind::Split(Merge::Gather) => Found::Values,
                _ => Found::Value,
            },
        )
    }

    fn send_everywhere(&mut self, command: &Command, join: Join) -> Handled {
        if command.name == "script|flush" {
            self.session.scripts = Box::default();
        }
        will_run(command, self.args, None, self.to);
        let backends = self.to.layout().backends();
        (backends.clone()).for_each(|backend| send(self.to, backend, self.args.bytes, 1));
        self.to.join_last(backends.len(), join.into());
        Ok(())
    }

    fn send_split(&mut self, command: &Command, merge: Merge) -> Handled {
        let Some(mut split) = Split::new(self.args, command.keys.step(), self.to.layout()) else {
            return self.wrong_arity(command);
        };
        let is_mget = self.found_by(command) == Some(Found::Values);
        // A hot key is read in a part of its own, which other clients' reads can share.
        split.set_apart(|backend, key| {
            if !command.is_read_only {
                self.to.will_write(backend, key, Scope::Key);
                return None;
            }
            let read = self.to.will_read(backend, key);
            (is_mget && read.heat > Heat::Cold && self.session.watched.is_none()).then_some(read)
        });
        let send_part = |backend, bytes: &[u8], shared| match is_mget {
            true => self.to.send_read(
                backend,
                shared,
                Found::Values,
                Request::redis(bytes),
                protocol::Join::Pass,
            ),
            false => send(self.to, backend, bytes, 1),
        };
        let parts = split.each_part(&mut self.shared.request, send_part);
        if parts > 1 {
            let order = split.order();
            self.to
                .join_last(parts, Join::Merge(Merging { merge, order }).into());
        }
        Ok(())
    }

    /// For a request that changes nothing, so that another backend can be tried if one fails.
    fn ask_any(&mut self) -> Handled {
        if self.args.bytes.len() >= LARGE_BYTES {
            send(self.to, 0, self.args.bytes, 1);
            return Ok(());
        }
        let identity = self.to.identity().clone();
        let answer = self
            .to
            .ask(None, &identity, Request::redis(self.args.bytes));
        match answer.ok_or(Step::Wait)? {
            Ok(reply) => self.reply(&reply),
            Err(failure) => self.fail(&failure),
        }
    }
}
