//! Requests that a session sends on its own behalf, such as to check a password.

use slotmap::Key;

use super::Common;
use super::client::{Placement, State, millis};
use super::dispatch::Dispatch;
use super::link::Recipient;
use super::links::GroupId;
use crate::protocol::{Answer, Dispatcher, Failure, Identity, Request};

/// How many backends are compared when any will do.
const CANDIDATES: usize = 8;
/// How many backends are asked a question that any of them could answer.
const MAX_ASKED: usize = 3;

/// A request that the session has sent on its own behalf.
pub struct Question {
    pub request: Vec<u8>,
    pub identity: Identity,
    /// The backend that the session named, if it did.
    pub wanted: Option<usize>,
    /// The backends that have been asked.
    pub asked: Vec<usize>,
    pub answer: Option<Answer>,
}

impl State {
    /// A question without an answer is asked again, of another backend.
    pub(super) fn answer_question(&mut self, answer: Answer, common: &mut Common) {
        let Some(question) = &mut self.question else {
            return;
        };
        let is_outage = answer.as_ref().is_err_and(Failure::is_outage);
        let has_others = question.wanted.is_none()
            && question.asked.len() < MAX_ASKED.min(common.fleet.servers.len());
        if is_outage && matches!(self.placement, Some(Placement::On(_))) {
            self.placement = None;
        } else if !(is_outage && has_others) {
            if let Err(failure) = &answer {
                common.effects.failures[failure.cause] += 1;
            }
            question.answer = Some(answer);
        }
    }
}

impl Dispatch<'_> {
    pub(super) fn ask_question(
        &mut self,
        wanted: Option<usize>,
        identity: &Identity,
        request: Request<'_>,
    ) -> Option<Answer> {
        let bytes = request.bytes()[0];
        let earlier = self.state.question.take().filter(|question| {
            question.request == bytes && question.identity == *identity && question.wanted == wanted
        });
        let mut question = earlier.unwrap_or_else(|| {
            Box::new(Question {
                request: bytes.into(),
                identity: identity.clone(),
                wanted,
                asked: Vec::new(),
                answer: None,
            })
        });
        if question.answer.is_some() {
            return question.answer;
        }
        let group = self.links.join(identity);
        let backend = wanted.or(self.connection_backend());
        let backend = backend.unwrap_or_else(|| self.any_backend(group, &question.asked));
        let link = self.shared_link(group, backend);
        self.links.leave(group);
        match link {
            Ok(link) => {
                question.asked.push(backend);
                self.state.question = Some(question);
                self.enqueue(link, request, Recipient::Question(self.id), None);
                None
            }
            Err(failure) => {
                self.count(failure.cause);
                Some(Err(failure))
            }
        }
    }

    /// The backend that is likely to answer soonest, of those that have not been `asked`.
    fn any_backend(&self, group: GroupId, asked: &[usize]) -> usize {
        let (servers, now_ms) = (&self.common.fleet.servers, millis(self.common.now));
        let start = self.id.data().as_ffi() as usize % servers.len().max(1);
        let usable = (start..servers.len()).chain(0..start);
        let usable =
            usable.filter(|index| servers[*index].refusal.is_none() && !asked.contains(index));
        // A link with nothing to wait for is best, and one whose wait has only begun beats a new one.
        let delay_ms = |&backend: &usize| match self.links.existing_shared(group, backend) {
            Some(link) => link
                .waiters
                .front()
                .map_or(0, |first| 1 + now_ms.saturating_sub(first.since_ms())),
            None => 50,
        };
        usable
            .take(CANDIDATES)
            .min_by_key(delay_ms)
            .unwrap_or(start)
    }
}
