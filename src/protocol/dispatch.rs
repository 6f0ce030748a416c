//! What a session can ask of the router.

use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{CacheKey, Cause, Failure, Found, Join, KeyRead, Layout, Request};
use crate::placement::KeyHash;

/// The state of a backend connection that changes what a request does. Only clients with equal
/// identities share a link. It has no `Debug`, so that a password cannot reach a log.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    /// A whole `AUTH` command.
    pub(super) login: Option<Arc<[u8]>>,
    pub(super) database: i64,
    pub(super) resp3: bool,
}

impl Identity {
    /// The same database, as `other`'s user.
    pub fn with_login_of(&self, other: &Self) -> Self {
        Self {
            login: other.login.clone(),
            ..self.clone()
        }
    }
}

/// What became of one request to a backend.
pub type Outcome<'a> = Result<&'a [u8], &'a Failure>;
pub type Answer = Result<Vec<u8>, Failure>;

/// What a session did with the front of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It is done with this many bytes.
    Took(usize),
    NeedInput,
    /// Call again with the same input, once nothing of this client's is in flight.
    Wait,
    /// Deliver the replies so far, and close.
    Close,
    /// The input cannot share a link. Relay it, and all that follows.
    Relay,
}

/// Why a request needs a backend connection that nobody else uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alone {
    /// A server with a low limit on sizes would close the connection.
    Large,
    /// It may wait for as long as it likes, for something to happen to this key.
    Blocking(KeyHash),
    /// The client keeps the connection until `Exec` or [`Dispatcher::unwatch`].
    Watch(KeyHash),
    /// It goes on the connection that is watching.
    Exec,
}

/// What a write to a key may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Key,
    /// A script can reach keys that it does not name.
    RoutingKey,
}

/// One client's way to the backends. The client gets a reply for each `reply`, `send`, `send_read`,
/// `send_unconfirmed` and `send_alone`, in the order of the calls.
pub trait Dispatcher {
    fn layout(&self) -> &Rc<Layout>;
    fn splits_transactions(&self) -> bool;
    /// The backend of a connection that is placed as a whole. `None` if each request is.
    fn connection_backend(&self) -> Option<usize>;
    /// The most bytes that a request may have now, and the limit that says so.
    fn request_room(&self) -> (usize, Cause);
    /// Whether every request sent so far has had its reply.
    fn is_quiet(&self) -> bool;

    fn client_id(&self) -> u64;
    fn identity(&self) -> &Identity;
    fn switch_to(&mut self, identity: Identity);
    /// Whether a link for `identity` is open, which shows that the backends accept it.
    fn is_accepted(&self, identity: &Identity) -> bool;

    fn reply(&mut self, bytes: &[u8]);
    /// Counts a failure that the session reports by itself.
    fn count(&mut self, cause: Cause);
    fn send(&mut self, backend: usize, request: Request<'_>, join: Join);
    /// Like `send`, for a write whose client would not hear of a failure. If it fails, the value that it
    /// was to replace must not be served again.
    fn send_unconfirmed(&mut self, backend: usize, key: &[u8], request: Request<'_>, join: Join);
    /// The client must be quiet, and sends nothing more until the reply has come.
    fn send_alone(&mut self, backend: usize, request: Request<'_>, why: Alone);
    /// Makes one reply of those to the last `parts` requests.
    fn join_last(&mut self, parts: usize, join: Join);
    /// Sends a request whose reply goes to nobody.
    fn send_unawaited(&mut self, backend: usize, request: Request<'_>);
    /// Makes whatever else is sent in this step fail.
    fn fail_sends(&mut self, failure: Failure);
    /// Why nothing can be sent in this step, if nothing can. Then the client cannot be relayed either.
    fn failure(&self) -> Option<Failure>;

    /// Asks `backend`, or any that will answer, on the session's own behalf. After `None` the session
    /// returns [`Step::Wait`], and the same call in its next step gives the answer.
    fn ask(
        &mut self,
        backend: Option<usize>,
        identity: &Identity,
        request: Request<'_>,
    ) -> Option<Answer>;

    /// Whether the connection of an earlier [`Alone::Watch`] is still open.
    fn is_watching(&self) -> bool;
    /// Gives that connection back, once it has carried out `request`.
    fn unwatch(&mut self, request: Request<'_>);

    /// Says that what is sent to `backend` next reads this key.
    fn will_read(&mut self, backend: usize, key: CacheKey<'_>) -> KeyRead;
    /// Says that it may change this key. It may call [`fail_sends`](Self::fail_sends).
    fn will_write(&mut self, backend: usize, key: CacheKey<'_>, scope: Scope);
    /// Says that what is sent next may change every key.
    fn will_flush(&mut self);
    /// Like `send`, and counts hits and misses. With `shared`, the request reads only that key, has no
    /// side effect and no random result, so that another client's identical read can answer it.
    fn send_read(
        &mut self,
        backend: usize,
        shared: Option<KeyRead>,
        found: Found,
        request: Request<'_>,
        join: Join,
    );
    /// Counts a refusal of a command, whose name must come from a fixed set.
    fn count_refused(&mut self, command: &'static str);

    fn backend_for(&self, key: KeyHash) -> usize {
        self.connection_backend()
            .unwrap_or_else(|| self.layout().home(key))
    }

    /// Makes sure that a link is open, with a `harmless` request if there is none. `None` is as for
    /// [`ask`](Self::ask). A connection whose backend is dead moves on here, before it has sent anything.
    fn reach(&mut self, harmless: Request<'_>) -> Option<Result<(), Failure>> {
        if self.is_accepted(self.identity()) {
            return Some(Ok(()));
        }
        let identity = self.identity().clone();
        Some(self.ask(None, &identity, harmless)?.map(drop))
    }

    /// Sends `request` to every backend that the client's keys may be on.
    fn send_to_all(&mut self, request: Request<'_>, join: Join) {
        let backends = match self.connection_backend() {
            Some(backend) => backend..backend + 1,
            None => self.layout().backends(),
        };
        for backend in backends.clone() {
            self.send(backend, request, Join::Pass);
        }
        self.join_last(backends.len(), join);
    }
}
