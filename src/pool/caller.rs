//! A backend connection on which the proxy makes a few requests of its own, and waits for the replies.

use std::future::poll_fn;
use std::io::{self, ErrorKind};

use crate::net::Dialed;
use crate::protocol::{
    ByteQueue, Conversation, Identity, Malformed, Piece, Protocol, Request, Verdict,
};

const READ_BYTES: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

pub struct Caller {
    pub dialed: Dialed,
    conversation: Conversation,
    unsent: Vec<u8>,
    unanswered: usize,
}

impl Caller {
    pub fn new(protocol: Protocol, dialed: Dialed) -> Self {
        Self {
            dialed,
            conversation: Conversation::new(protocol),
            unsent: Vec::new(),
            unanswered: 0,
        }
    }

    /// Gives the connection `identity`. Nothing more may be sent unless the verdict is `Fine`.
    pub async fn open(&mut self, identity: &Identity) -> Result<Verdict, CallError> {
        self.unanswered += self.conversation.write_opening(identity, &mut self.unsent);
        let replies = self.exchange().await?;
        let mut verdicts = replies
            .iter()
            .map(|reply| self.conversation.judge_opening(identity, reply).0);
        Ok(verdicts
            .find(|verdict| *verdict != Verdict::Fine)
            .unwrap_or(Verdict::Fine))
    }

    pub fn queue(&mut self, request: Request<'_>) {
        self.conversation.write(request, &mut self.unsent);
        self.unanswered += 1;
    }

    /// Sends what is queued, and returns a reply for each request. Every request is sent before a reply
    /// is read, so the replies must be few or short.
    pub async fn exchange(&mut self) -> Result<Vec<Vec<u8>>, CallError> {
        self.conversation.seal();
        let (endpoint, unsent) = (&self.dialed.endpoint, std::mem::take(&mut self.unsent));
        let mut rest = &unsent[..];
        while !rest.is_empty() {
            match endpoint.try_send(rest, false) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    poll_fn(|cx| endpoint.poll_write_event(cx)).await?;
                }
                sent => rest = &rest[sent?..],
            }
        }
        let (mut input, mut buffer) = (ByteQueue::default(), vec![0; READ_BYTES]);
        let (mut replies, mut reply) = (Vec::new(), Vec::new());
        while self.unanswered > 0 {
            match self.conversation.read(&input)? {
                Piece::Incomplete => match poll_fn(|cx| endpoint.poll_recv(cx, &mut buffer)).await?
                {
                    0 => return Err(io::Error::from(ErrorKind::UnexpectedEof).into()),
                    length => input.back().extend_from_slice(&buffer[..length]),
                },
                Piece::Skip(length) => input.take(length),
                piece @ (Piece::Part(length) | Piece::Last(length)) => {
                    reply.extend_from_slice(&input[..length]);
                    input.take(length);
                    if let Piece::Last(_) = piece {
                        replies.push(std::mem::take(&mut reply));
                        self.unanswered -= 1;
                    }
                }
            }
        }
        Ok(replies)
    }
}
