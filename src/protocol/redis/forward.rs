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
use crate::placement::KeyHash;
use crate::protocol::{self, Alone, Dispatcher, Request, Step};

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

/// Tells the router of the keys that a command may change, if it wants to know.
pub fn will_run(command: &Command, args: Args<'_>, to: &mut impl Dispatcher) {
    if !command.is_read_only && to.tracks_writes() {
        command.keys.for_each(args, |key| to.will_write(key));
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
        if let Some(backend) = self.to.connection_backend() {
            self.send_whole(backend, blocks.then(|| KeyHash::of(b"")));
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
            Kind::Split(merge) if args.len() > 1 + command.keys.step() => {
                self.send_split(command, merge)
            }
            _ => match command.keys.spread(args) {
                Spread::One(key) => {
                    self.share_script(command);
                    will_run(command, args, self.to);
                    self.send_whole(self.to.layout().home(key), blocks.then_some(key));
                    Ok(())
                }
                Spread::Several => self.reply(CROSS_SLOT),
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
    pub fn prepare(&mut self, goes_alone: bool) -> Handled {
        if goes_alone && !self.to.is_quiet() {
            return Err(Step::Wait);
        }
        if !self.is_by_request()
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
        let is_script = command.name.starts_with("eval") || command.name.starts_with("fcall");
        is_script && self.args.get(2) == b"0"
    }

    /// One server would know a script for every key after one `EVAL`, and clients count on that.
    /// Each client sends its own, because a backend may have lost the script since another did.
    pub fn share_script(&mut self, command: &Command) {
        let (script, scripts) = (self.args.get(1), &mut self.session.scripts);
        if command.kind == Kind::Eval
            && scripts.len() < MAX_SHARED_SCRIPTS
            && script.len() < LARGE_BYTES / 2
            && let hash = xxh3_64(script)
            && !scripts.contains(&hash)
        {
            scripts.push(hash);
            let load = resp::command(&[b"SCRIPT", b"LOAD", script]);
            for backend in self.to.layout().backends() {
                self.to.send_unawaited(backend, Request::redis(&load));
            }
        }
    }

    fn send_whole(&mut self, backend: usize, blocks_on: Option<KeyHash>) {
        let bytes = self.args.bytes;
        match blocks_on {
            Some(key) => self
                .to
                .send_alone(backend, Request::redis(bytes), Alone::Blocking(key)),
            None => send(self.to, backend, bytes, 1),
        }
    }

    fn send_everywhere(&mut self, command: &Command, join: Join) -> Handled {
        if command.name == "script|flush" {
            self.session.scripts.clear();
        }
        let backends = self.to.layout().backends();
        (backends.clone()).for_each(|backend| send(self.to, backend, self.args.bytes, 1));
        self.to.join_last(backends.len(), join.into());
        Ok(())
    }

    fn send_split(&mut self, command: &Command, merge: Merge) -> Handled {
        let Some(split) = Split::new(self.args, command.keys.step(), self.to.layout()) else {
            return self.wrong_arity(command);
        };
        will_run(command, self.args, self.to);
        let parts = split.each_part(&mut self.shared.request, |backend, request| {
            send(self.to, backend, request, 1);
        });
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
            self.send_whole(0, None);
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
