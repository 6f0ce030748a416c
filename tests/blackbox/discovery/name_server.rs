//! A name server that is slow or fails on demand, which dnsmasq cannot be made to do.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use hickory_resolver::proto::op::{Message, OpCode, ResponseCode};
use hickory_resolver::proto::rr::rdata::{CNAME, SRV};
use hickory_resolver::proto::rr::{Name, RData, Record};

/// Rules, one a line. `NAME` may begin with `*`, and a fault comes before any record.
///
/// ```text
/// NAME ADDRESS
/// NAME srv TARGET PORT
/// NAME cname TARGET
/// NAME drop|servfail [TYPE]
/// NAME delay MILLISECONDS
/// ```
pub struct NameServer {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    rules: String,
    asked: Vec<String>,
}

impl NameServer {
    /// On port 53 of `ip`, so only on a test's own machine.
    pub fn system(ip: &str, rules: &str) -> Self {
        Self::start(SocketAddr::new(ip.parse().unwrap(), 53), rules)
    }

    pub fn start(address: SocketAddr, rules: &str) -> Self {
        let socket = Arc::new(UdpSocket::bind(address).unwrap());
        socket
            .set_read_timeout(Some(Duration::from_secs(1)))
            .unwrap();
        let server = Self {
            address,
            state: Arc::default(),
        };
        server.serve(rules);
        let state = Arc::downgrade(&server.state);
        thread::spawn(move || {
            let mut buffer = [0; 1500];
            while let Some(state) = state.upgrade() {
                let Ok((length, client)) = socket.recv_from(&mut buffer) else {
                    continue;
                };
                let query = Message::from_vec(&buffer[..length]).unwrap();
                let Some((reply, delay)) = state.lock().unwrap().reply_to(&query) else {
                    continue;
                };
                let socket = Arc::clone(&socket);
                thread::spawn(move || {
                    thread::sleep(delay);
                    socket.send_to(&reply.to_vec().unwrap(), client)
                });
            }
        });
        server
    }

    /// Replaces the rules.
    pub fn serve(&self, rules: &str) {
        self.state.lock().unwrap().rules = rules.into();
    }

    pub fn queries_for(&self, name: &str) -> usize {
        let state = self.state.lock().unwrap();
        state.asked.iter().filter(|asked| *asked == name).count()
    }
}

impl State {
    fn reply_to(&mut self, query: &Message) -> Option<(Message, Duration)> {
        let question = &query.queries[0];
        let (mut owner, kind) = (question.name().clone(), question.query_type());
        self.asked.push(plain(&owner));
        let mut reply = Message::response(query.metadata.id, OpCode::Query);
        reply.metadata.recursion_available = true;
        reply.add_query(question.clone());
        let mut delay = Duration::ZERO;
        let mut rules = self.rules_for(&owner);
        if let [rule] = &rules[..]
            && let ["cname", target] = rule[..]
        {
            let alias = RData::CNAME(CNAME(absolute(target)));
            reply.add_answer(Record::from_rdata(owner, 0, alias));
            owner = absolute(target);
            rules = self.rules_for(&owner);
        }
        reply.metadata.response_code = ResponseCode::NXDomain;
        for rule in rules {
            let applies = |only: &[&str]| only.iter().all(|only| *only == kind.to_string());
            let data = match rule[..] {
                ["drop", ref only @ ..] if applies(only) => return None,
                ["servfail", ref only @ ..] if applies(only) => {
                    reply.metadata.response_code = ResponseCode::ServFail;
                    reply.answers.clear();
                    break;
                }
                ["drop" | "servfail", ..] => continue,
                ["cname", _] => {
                    reply.metadata.response_code = ResponseCode::NoError;
                    continue;
                }
                ["delay", milliseconds] => {
                    delay = Duration::from_millis(milliseconds.parse().unwrap());
                    continue;
                }
                ["srv", target, port] => {
                    RData::SRV(SRV::new(0, 1, port.parse().unwrap(), absolute(target)))
                }
                _ => RData::from(rule[0].parse::<IpAddr>().unwrap()),
            };
            reply.metadata.response_code = ResponseCode::NoError;
            if data.record_type() == kind {
                reply.add_answer(Record::from_rdata(owner.clone(), 0, data));
            }
        }
        Some((reply, delay))
    }

    fn rules_for(&self, name: &Name) -> Vec<Vec<&str>> {
        let name = plain(name);
        let rules = self.rules.lines().filter_map(|line| {
            let mut words = line.split_whitespace();
            let pattern = words.next()?;
            let matches =
                (pattern.strip_prefix('*')).map_or(pattern == name, |end| name.ends_with(end));
            matches.then(|| words.collect())
        });
        rules.collect()
    }
}

fn plain(name: &Name) -> String {
    name.to_ascii().trim_end_matches('.').to_lowercase()
}

fn absolute(name: &str) -> Name {
    Name::from_labels(name.split('.').map(str::as_bytes)).unwrap()
}
