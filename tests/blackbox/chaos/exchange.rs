//! One end of a connection, playing its part. Clients and backends run the same code.
//!
//! One thread both reads and writes, so it knows when a write has used up a reset, after which a read
//! reports an end that is not one.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::{Duration, Instant};

use mio::{Events, Interest, Poll, Token};
use socket2::SockRef;

use super::plan::{Pace, Part};
use crate::rig::PATIENCE;

const LARGEST_READ_BYTES: usize = 256 << 10;
/// How soon a waiting end notices that its server has been killed or thawed.
pub const TICK: Duration = Duration::from_millis(20);

/// What has been done to the server that an end belongs to.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    Running,
    Frozen,
    Killed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// It sent everything, half-closed, and read an EOF.
    Finished,
    /// It reset the connection, as planned.
    Quit,
    /// Its server was killed, which reset the connection.
    Killed,
    SawError(ErrorKind),
    WrongByte {
        offset: usize,
    },
    Stalled,
}

/// What one end did and saw.
#[derive(Clone, Copy, Debug, Default)]
pub struct Account {
    pub sent: usize,
    pub half_closed: bool,
    pub received: usize,
    pub saw_eof: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Report {
    pub account: Account,
    pub end: End,
}

impl Report {
    pub fn before_any_byte(end: End) -> Self {
        let account = Account::default();
        Self { account, end }
    }
}

/// Sends `part`'s stream and checks that `expected` arrives.
pub fn play(
    stream: TcpStream,
    part: &Part,
    expected: &[u8],
    condition: impl Fn() -> Condition,
) -> Report {
    stream.set_nonblocking(true).expect("stop blocking");
    let mut exchange = Exchange {
        stream: mio::net::TcpStream::from_std(stream),
        part,
        expected,
        buffer: vec![0; part.reading.step_bytes.min(LARGEST_READ_BYTES)],
        account: Account::default(),
    };
    let end = exchange.run(condition);
    if end != End::Finished {
        let socket = SockRef::from(&exchange.stream);
        socket.set_linger(Some(Duration::ZERO)).expect("set linger");
    }
    let account = exchange.account;
    Report { account, end }
}

struct Exchange<'a> {
    stream: mio::net::TcpStream,
    part: &'a Part,
    expected: &'a [u8],
    buffer: Vec<u8>,
    account: Account,
}

/// Whether anything happened, or how the connection ended.
type Step = Result<bool, End>;
type Action<T> = fn(&mut T) -> Step;

impl Exchange<'_> {
    fn run(&mut self, condition: impl Fn() -> Condition) -> End {
        let (mut poll, mut events) = (Poll::new().expect("epoll"), Events::with_capacity(1));
        let both = Interest::READABLE | Interest::WRITABLE;
        (poll.registry().register(&mut self.stream, Token(0), both)).expect("register");

        let mut last_progress = Instant::now();
        let mut turns: [(Pace, Action<Self>, Instant); 2] = [
            (
                self.part.writing,
                Self::write,
                last_progress + self.part.writing.first_delay,
            ),
            (
                self.part.reading,
                Self::read,
                last_progress + self.part.reading.first_delay,
            ),
        ];
        while !(self.account.half_closed && self.account.saw_eof) {
            let (now, mut wait) = (Instant::now(), TICK);
            match condition() {
                Condition::Killed => return End::Killed,
                Condition::Frozen => {
                    std::thread::sleep(TICK);
                    continue;
                }
                Condition::Running => {}
            }
            for (pace, step, due) in &mut turns {
                if now < *due {
                    wait = wait.min(*due - now);
                    continue;
                }
                match step(self) {
                    Ok(false) => {}
                    Ok(true) => {
                        (*due, last_progress, wait) = (now + pace.pause, now, Duration::ZERO)
                    }
                    Err(end) => return end,
                }
            }
            if now - last_progress > PATIENCE {
                return End::Stalled;
            }
            if !wait.is_zero() {
                // An interrupted wait is only a shorter one.
                let _ = poll.poll(&mut events, Some(wait));
            }
        }
        End::Finished
    }

    fn write(&mut self) -> Step {
        let (part, sent) = (self.part, self.account.sent);
        let held = part.holds_from.filter(|_| !self.account.saw_eof);
        if part.resets_at == Some(sent) {
            return Err(End::Quit);
        }
        if self.account.half_closed || held == Some(sent) {
            return Ok(false);
        }
        if sent == part.length {
            // If this fails the connection has been reset, and a read is left to find out how.
            let _ = self.stream.shutdown(Shutdown::Write);
            self.account.half_closed = true;
            return Ok(true);
        }
        let stops = [held, part.resets_at, Some(sent + part.writing.step_bytes)];
        let stop = stops.into_iter().flatten().fold(part.length, usize::min);
        match self.stream.write(&part.stream()[sent..stop]) {
            Ok(length) => self.account.sent += length,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(error) => return Err(self.read_after(error.kind())),
        }
        Ok(true)
    }

    fn read(&mut self) -> Step {
        if self.account.saw_eof {
            return Ok(false);
        }
        let bytes = match self.stream.read(&mut self.buffer) {
            Ok(length) => &self.buffer[..length],
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(error) => return Err(End::SawError(error.kind())),
        };
        let expected = &self.expected[self.account.received..];
        if !expected.starts_with(bytes) {
            let same = bytes.iter().zip(expected).take_while(|(a, b)| a == b);
            let offset = self.account.received + same.count();
            return Err(End::WrongByte { offset });
        }
        self.account.received += bytes.len();
        self.account.saw_eof = bytes.is_empty();
        Ok(true)
    }

    /// Checks what had arrived before a write failed.
    fn read_after(&mut self, error: ErrorKind) -> End {
        let last = std::iter::repeat_with(|| self.read()).find(|step| *step != Ok(true));
        // Linux says "broken pipe" only if a FIN came before the reset.
        self.account.saw_eof &= error == ErrorKind::BrokenPipe;
        last.and_then(Result::err).unwrap_or(End::SawError(error))
    }
}
