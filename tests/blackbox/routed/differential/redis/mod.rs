//! Redis, through the proxy and directly.

mod cases;
mod catalog;
mod pipeline;
mod random;
mod table;
mod value;

use std::io::BufReader;
use std::net::TcpStream;

use self::value::{Value, array};
use super::pair::{Pair, Routing};
use crate::rig::{Cache, Wire, connect};

fn start(routing: Routing) -> Pair {
    // A blocking command's timeout is noticed only `hz` times a second.
    Pair::start("redis", routing, || Cache::redis_with(&["--hz", "250"]))
}

/// Sends one command at a time.
struct Connection(BufReader<TcpStream>);

impl Connection {
    fn through(pair: &Pair) -> Self {
        Self(BufReader::new(pair.connect("tenant")))
    }

    fn to(server: &Cache) -> Self {
        Self(BufReader::new(connect(server.address)))
    }

    fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Value {
        self.0.get_mut().send(array(words));
        Value::read(&mut self.0).expect("a reply")
    }

    fn say(&mut self, command: &str) -> Value {
        self.call(&command.split(' ').collect::<Vec<_>>())
    }
}
