//! `MULTI` to `EXEC`, and `WATCH`.
//!
//! Commands are queued here and sent in one piece at `EXEC`, so a link is never left inside a
//! transaction.

use super::call::{Call, Handled};
use super::commands::{Command, Connection, Kind};
use super::forward::{self, CROSS_SLOT, LARGE_BYTES};
use super::keys::Spread;
use super::queued::Transaction;
use super::resp;
use crate::placement::KeyHash;
use crate::protocol::{Alone, Dispatcher, Request};

const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";
const UNWATCH: &[u8] = b"*1\r\n$7\r\nUNWATCH\r\n";
const ABORTED: &[u8] = b"-EXECABORT Transaction discarded because of previous errors.\r\n";
const NOT_SPLIT: &[u8] = b"-CROSSSLOT Keys in transaction don't have the same routing key \
    (hrw-proxy: give them one hash tag, or set split_transactions = true to run it as one \
    transaction on each backend)\r\n";

impl<To: Dispatcher> Call<'_, To> {
    pub fn multi(&mut self) -> Handled {
        if self.is_admitted()? {
            self.session.transaction = Some(Box::new(Transaction::new()));
            self.to.reply(resp::OK);
        }
        Ok(())
    }

    pub fn in_transaction(&mut self, command: &Command) -> Handled {
        let by_request = self.is_by_request();
        match command.kind {
            Kind::Exec => self.exec(),
            Kind::Discard => {
                self.session.transaction = None;
                self.unwatch();
                self.reply(resp::OK)
            }
            Kind::Multi => self.misplaced(command, b"-ERR MULTI calls can not be nested\r\n"),
            Kind::Watch => self.misplaced(command, b"-ERR WATCH inside MULTI is not allowed\r\n"),
            Kind::Connection(what @ (Connection::Quit | Connection::Reset)) => {
                self.connection_command(command, what)
            }
            kind if !kind.may_be_queued() => self.unsupported(command, " inside MULTI"),
            Kind::Connection(_) | Kind::Unwatch | Kind::Anywhere => self.queue(Spread::None),
            _ if !by_request => self.queue(Spread::None),
            Kind::Split(_) => self.queue(command.keys.spread(self.args)),
            Kind::Keyed | Kind::Eval => match command.keys.spread(self.args) {
                Spread::Several => self.reject(CROSS_SLOT),
                Spread::None if self.is_keyless_script(command) => {
                    self.unsupported(command, " without a key")
                }
                keys => {
                    self.share_script(command);
                    self.queue(keys)
                }
            },
            _ => self.unsupported(command, " inside MULTI"),
        }
    }

    /// `MULTI` or `WATCH` inside a transaction. Redis goes on after its error, and Valkey 8 does not.
    fn misplaced(&mut self, command: &Command, redis_error: &[u8]) -> Handled {
        let identity = self.to.identity().clone();
        let Some(server) = self.server_version(&identity)? else {
            return Ok(());
        };
        let name = match server.valkey_major() {
            None | Some(..8) => return self.reply(redis_error),
            Some(8) => String::new(),
            Some(_) => format!(" '{}'", command.name),
        };
        self.reject(&resp::text_error(format_args!(
            "ERR Command{name} not allowed inside a transaction"
        )))
    }

    fn queue(&mut self, keys: Spread) -> Handled {
        if let Some(transaction) = &mut self.session.transaction {
            transaction.queue(self.args, keys);
        }
        self.reply(b"+QUEUED\r\n")
    }

    fn exec(&mut self) -> Handled {
        let watched = self.session.watched;
        self.prepare(watched.is_some() || self.session.held_bytes() + EXEC.len() >= LARGE_BYTES)?;
        let Some(mut transaction) = self.session.transaction.take() else {
            return Ok(());
        };
        let backend = match transaction
            .keys
            .and(watched.map_or(Spread::None, Spread::One))
        {
            _ if transaction.aborted => return self.end_without_running(ABORTED),
            Spread::Several if watched.is_some() => return self.end_without_running(CROSS_SLOT),
            Spread::Several if self.to.splits_transactions() => {
                return self.exec_split(&transaction);
            }
            Spread::Several => {
                self.to.count_refused("exec");
                return self.end_without_running(NOT_SPLIT);
            }
            Spread::One(key) => self.to.backend_for(key),
            Spread::None => self.to.backend_for(KeyHash::of(b"")),
        };
        self.will_run(&transaction, Some(backend));
        transaction.push(EXEC);
        let Transaction {
            bytes, commands, ..
        } = &*transaction;
        match watched {
            None => forward::send(self.to, backend, bytes, *commands),
            Some(_) if self.to.is_watching() => {
                self.session.watched = None;
                let commands = *commands;
                self.to
                    .send_alone(backend, Request::Redis { bytes, commands }, Alone::Exec);
            }
            // Nobody saw whether the keys changed, so the client is told that they did.
            Some(_) if self.to.identity().resp3 => return self.end_without_running(b"_\r\n"),
            Some(_) => return self.end_without_running(b"*-1\r\n"),
        }
        Ok(())
    }

    fn will_run(&mut self, transaction: &Transaction, backend: Option<usize>) {
        transaction.for_each(|command, args| forward::will_run(command, args, backend, self.to));
    }

    fn end_without_running(&mut self, reply: &[u8]) -> Handled {
        self.unwatch();
        self.reply(reply)
    }

    fn exec_split(&mut self, transaction: &Transaction) -> Handled {
        self.will_run(transaction, None);
        let (mut parts, join) = transaction.split(self.to.layout());
        for (backend, part) in &mut parts {
            part.push(EXEC);
            forward::send(self.to, *backend, &part.bytes, part.commands);
        }
        self.to.join_last(parts.len(), join.into());
        Ok(())
    }

    pub fn watch(&mut self, command: &Command) -> Handled {
        let earlier = self.session.watched;
        let keys = match self.is_by_request() {
            true => command.keys.spread(self.args),
            false => Spread::One(KeyHash::of(b"")),
        };
        let Spread::One(key) = keys.and(earlier.map_or(Spread::None, Spread::One)) else {
            return self.reply(CROSS_SLOT);
        };
        self.prepare(true)?;
        // A new connection would watch only these keys, and `EXEC` must fail for the earlier ones.
        if earlier.is_some() && !self.to.is_watching() {
            return self.reply(resp::OK);
        }
        self.session.watched = Some(key);
        let request = Request::redis(self.args.bytes);
        self.to
            .send_alone(self.to.backend_for(key), request, Alone::Watch(key));
        Ok(())
    }

    pub fn unwatch(&mut self) {
        if self.session.watched.take().is_some() {
            self.to.unwatch(Request::redis(UNWATCH));
        }
    }
}
