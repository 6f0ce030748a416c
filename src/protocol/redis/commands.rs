//! What each command is, and what the proxy does with it.
//!
//! Arity, flags and keys come from `commands.tsv`, which real servers wrote. Only the commands that
//! need more than going to their keys' home are named here.

use std::sync::LazyLock;

use ahash::AHashSet;

use super::keys::Keys;
use super::request::Args;

const TABLE: &str = include_str!("commands.tsv");
const MAX_NAME_BYTES: usize = 48;

/// Far more than there are commands, so that nearly every name is in the first place tried.
const PLACES: usize = 4096;

static COMMANDS: LazyLock<Box<[Option<Box<Command>>; PLACES]>> = LazyLock::new(|| {
    let rows = TABLE.lines().filter(|line| !line.starts_with('#'));
    let commands: Vec<_> = rows.filter_map(Command::parse).collect();
    let containers: AHashSet<_> = (commands.iter())
        .filter_map(|command| Some(command.name.split_once('|')?.0))
        .collect();
    let mut table = Box::new([const { None }; PLACES]);
    for mut command in commands {
        command.has_subcommands = containers.contains(command.name);
        if let Some(place) = places(command.name.as_bytes()).find(|&place| table[place].is_none()) {
            table[place] = Some(Box::new(command));
        }
    }
    table
});

pub struct Command {
    /// In lower case. A subcommand's is like `client|id`.
    pub name: &'static str,
    pub kind: Kind,
    pub keys: Keys,
    pub may_block: bool,
    pub is_read_only: bool,
    /// Whether, with one key, it is a read with no side effect and no random result.
    pub is_shareable: bool,
    pub is_script: bool,
    /// Negative for "at least".
    arity: i64,
    has_subcommands: bool,
    is_subcommand: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It goes to the home of its keys, which must have one routing key.
    Keyed,
    /// The same, and its first argument is a script.
    Eval,
    /// Its keys may have several homes.
    Split(Merge),
    /// It goes to every backend.
    Everywhere(Merge),
    Keys,
    Scan,
    /// Any backend gives the same answer.
    Anywhere,
    /// It is about one server, and leaves nothing behind on the connection.
    OneServer,
    /// It changes or takes over the connection, or it is for administrators.
    Unshared,
    Connection(Connection),
    Multi,
    Exec,
    Discard,
    Watch,
    Unwatch,
}

impl Kind {
    /// Whether it can run inside a transaction and leave the link as it found it.
    pub fn may_be_queued(self) -> bool {
        match self {
            Self::Connection(what) => matches!(what, Connection::Ping | Connection::Echo),
            Self::Unshared | Self::Multi | Self::Exec | Self::Discard | Self::Watch => false,
            _ => true,
        }
    }
}

/// How the replies of several backends make one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// They all say the same.
    First,
    Sum,
    /// An array with an element for each key.
    Gather,
    /// Arrays of 0 and 1, where a 1 takes every backend's.
    All,
    /// Success at any backend is success.
    Any,
}

/// The commands about the client's own connection, which the proxy answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connection {
    Auth,
    Hello,
    Select,
    Reset,
    Quit,
    Ping,
    Echo,
    Info,
    SetName,
    GetName,
    SetInfo,
    Id,
}

fn special(name: &str) -> Option<Kind> {
    Some(match name {
        "mget" => Kind::Split(Merge::Gather),
        "mset" => Kind::Split(Merge::First),
        "del" | "unlink" | "exists" | "touch" => Kind::Split(Merge::Sum),
        "eval" | "eval_ro" => Kind::Eval,
        "keys" => Kind::Keys,
        "scan" => Kind::Scan,
        "dbsize" => Kind::Everywhere(Merge::Sum),
        "script|exists" => Kind::Everywhere(Merge::All),
        "script|kill" | "function|kill" | "script|show" => Kind::Everywhere(Merge::Any),
        "flushdb" | "flushall" | "script|load" | "script|flush" => Kind::Everywhere(Merge::First),
        "time" | "lolwut" | "command" => Kind::Anywhere,
        _ if name.ends_with("|help") || name.starts_with("command|") => Kind::Anywhere,
        _ if name.starts_with("function|") => Kind::Everywhere(Merge::First),
        "publish" | "spublish" | "randomkey" | "config|get" | "role" | "lastsave" => {
            Kind::OneServer
        }
        "multi" => Kind::Multi,
        "exec" => Kind::Exec,
        "discard" => Kind::Discard,
        "watch" => Kind::Watch,
        "unwatch" => Kind::Unwatch,
        _ => Kind::Connection(match name {
            "auth" => Connection::Auth,
            "hello" => Connection::Hello,
            "select" => Connection::Select,
            "reset" => Connection::Reset,
            "quit" => Connection::Quit,
            "ping" => Connection::Ping,
            "echo" => Connection::Echo,
            "info" => Connection::Info,
            "client|setname" => Connection::SetName,
            "client|getname" => Connection::GetName,
            "client|setinfo" => Connection::SetInfo,
            "client|id" => Connection::Id,
            _ => return None,
        }),
    })
}

pub enum Unknown {
    Command,
    Subcommand(&'static Command),
}

impl Command {
    fn parse(row: &'static str) -> Option<Self> {
        let [name, arity, flags, keys] = row.split('\t').collect::<Vec<_>>()[..] else {
            return None;
        };
        let has = |flag| flags.split(',').any(|listed| listed == flag);
        let keys = Keys::parse(name, keys);
        let is_plain = keys.is_some() && !has("admin") && !has("pubsub");
        let is_script = name.starts_with("eval") || name.starts_with("fcall");
        // Servers do not flag these: they are about when a key was last used, or come from a module.
        let is_unflagged = name == "touch" || name.contains("rand") || name.starts_with("object|");
        Some(Self {
            is_script,
            is_shareable: has("readonly")
                && !(has("write") || has("random") || is_script || is_unflagged),
            name,
            kind: special(name).unwrap_or(match is_plain {
                true => Kind::Keyed,
                false => Kind::Unshared,
            }),
            keys: keys.unwrap_or_default(),
            may_block: has("blocking"),
            is_read_only: has("readonly") && !has("write"),
            arity: arity.parse().ok()?,
            has_subcommands: false,
            is_subcommand: name.contains('|'),
        })
    }

    #[inline]
    pub fn find(args: Args<'_>) -> Result<&'static Self, Unknown> {
        let command = named(args.get(0))
            .filter(|command| !command.is_subcommand)
            .ok_or(Unknown::Command)?;
        match command.has_subcommands && args.len() > 1 {
            true => command.subcommand(args.get(1)),
            false => Ok(command),
        }
    }

    fn subcommand(&'static self, word: &[u8]) -> Result<&'static Self, Unknown> {
        let word = &word[..word.len().min(MAX_NAME_BYTES)];
        named(&[self.name.as_bytes(), b"|", word].concat()).ok_or(Unknown::Subcommand(self))
    }

    pub fn takes(&self, arguments: usize) -> bool {
        let arguments = arguments as i64;
        arguments == self.arity || (self.arity < 0 && arguments >= -self.arity)
    }
}

/// Where a name in either case may be in the table. A general hash map would need the name copied in
/// lower case first.
#[inline]
fn places(name: &[u8]) -> impl Iterator<Item = usize> {
    let mix = |hash: usize, byte: &u8| hash.wrapping_mul(31).wrapping_add(usize::from(byte | 0x20));
    let first = name.iter().take(MAX_NAME_BYTES).fold(0, mix) % PLACES;
    (first..first + PLACES).map(|place| place % PLACES)
}

#[inline]
fn named(name: &[u8]) -> Option<&'static Command> {
    let table = &**COMMANDS;
    (places(name).map_while(|place| table[place].as_deref()))
        .find(|command| command.name.as_bytes().eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_of_the_table_is_read() {
        for row in TABLE.lines().filter(|line| !line.starts_with('#')) {
            let name = row.split('\t').next().unwrap();
            assert_eq!(
                named(name.to_uppercase().as_bytes()).map(|found| found.name),
                Some(name)
            );
        }
    }
}
