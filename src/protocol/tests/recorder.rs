//! A router that only writes down what a session asks of it.

use std::rc::Rc;

use super::text;
use crate::placement::{Heat, Member, Ranking, Weight};
use crate::protocol::{
    Alone, Answer, CacheKey, Cause, Dispatcher, Failure, Found, Identity, Join, KeyRead, Layout,
    Protocol, Request, Scope, Session, Step, Workspace,
};

pub struct Recorder {
    layout: Rc<Layout>,
    identity: Identity,
    room: usize,
    is_closed: bool,
    pub events: Vec<String>,
    pub written: Vec<String>,
    pub shared: Vec<String>,
}

/// Three backends.
pub fn layout(skipped: &[bool]) -> Layout {
    let members = ["a", "b", "c"].map(|name| Member::new(name, Weight::new(1.0).unwrap()));
    let ranking = Ranking::new(members.into(), Vec::new()).unwrap();
    Layout::new(ranking.into(), skipped.into())
}

/// What becomes of a client that sends these pieces.
pub fn record(protocol: Protocol, pieces: &[&[u8]], room: usize) -> Vec<String> {
    let (mut recorder, mut session, mut input) =
        (Recorder::new(room, &[]), Session::new(protocol), Vec::new());
    for piece in pieces {
        input.extend_from_slice(piece);
        recorder.feed(&mut session, &mut input);
    }
    recorder.events
}

impl Recorder {
    /// A request may have `room` bytes.
    pub fn new(room: usize, skipped: &[bool]) -> Self {
        Self {
            layout: Rc::new(layout(skipped)),
            identity: Identity::default(),
            room,
            is_closed: false,
            events: Vec::new(),
            written: Vec::new(),
            shared: Vec::new(),
        }
    }

    pub fn feed(&mut self, session: &mut Session, input: &mut Vec<u8>) {
        while self.step(session, input) {}
    }

    /// Returns whether there may be more to do.
    pub fn step(&mut self, session: &mut Session, input: &mut Vec<u8>) -> bool {
        if self.is_closed || input.is_empty() {
            return false;
        }
        // Other clients use the workspace between one client's steps.
        match session.step(input, &mut Workspace::default(), self) {
            Step::Took(length) => drop(input.drain(..length)),
            Step::NeedInput => return false,
            step => {
                self.events.push(format!("{step:?}"));
                self.is_closed = true;
            }
        }
        true
    }

    fn note(&mut self, request: Request<'_>) {
        let [what, data] = request.bytes().map(text);
        self.events.push(format!("send {what}{data}"));
    }
}

impl Dispatcher for Recorder {
    fn layout(&self) -> &Rc<Layout> {
        &self.layout
    }

    fn splits_transactions(&self) -> bool {
        true
    }

    fn connection_backend(&self) -> Option<usize> {
        None
    }

    fn request_room(&self) -> (usize, Cause) {
        (self.room, Cause::MaxRequestBytes)
    }

    fn is_quiet(&self) -> bool {
        true
    }

    fn client_id(&self) -> u64 {
        1
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn switch_to(&mut self, identity: Identity) {
        self.identity = identity;
    }

    fn is_accepted(&self, _: &Identity) -> bool {
        true
    }

    fn reply(&mut self, bytes: &[u8]) {
        self.events.push(format!("reply {}", text(bytes)));
    }

    fn count(&mut self, _: Cause) {}

    fn send(&mut self, _: usize, request: Request<'_>, _: Join) {
        self.note(request);
    }

    fn send_unconfirmed(&mut self, _: usize, _: &[u8], request: Request<'_>, _: Join) {
        self.note(request);
    }

    fn send_alone(&mut self, _: usize, request: Request<'_>, _: Alone) {
        self.note(request);
    }

    fn join_last(&mut self, _: usize, _: Join) {}

    fn send_unawaited(&mut self, _: usize, request: Request<'_>) {
        self.note(request);
    }

    fn fail_sends(&mut self, _: Failure) {}

    fn failure(&self) -> Option<Failure> {
        None
    }

    fn ask(&mut self, _: Option<usize>, _: &Identity, request: Request<'_>) -> Option<Answer> {
        self.note(request);
        Some(Ok(b"+OK\r\n".into()))
    }

    fn will_read(&mut self, _: usize, key: CacheKey<'_>) -> KeyRead {
        let heat = if key.text == b"hot" {
            Heat::Hot
        } else {
            Heat::Cold
        };
        KeyRead {
            key: key.whole,
            routing_key: key.whole,
            heat,
        }
    }

    fn will_write(&mut self, _: usize, key: CacheKey<'_>, _: Scope) {
        self.written.push(text(key.text));
    }

    fn will_flush(&mut self) {
        self.written.push("*".into());
    }

    fn send_read(
        &mut self,
        _: usize,
        shared: Option<KeyRead>,
        _: Found,
        request: Request<'_>,
        _: Join,
    ) {
        self.shared.extend(shared.map(|_| text(request.bytes()[0])));
        self.note(request);
    }

    fn count_refused(&mut self, _: &'static str) {}

    fn is_watching(&self) -> bool {
        true
    }

    fn unwatch(&mut self, request: Request<'_>) {
        self.note(request);
    }
}
