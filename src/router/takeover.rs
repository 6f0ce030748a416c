//! Giving a client a backend connection of its own, in the state that the client is in.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use super::Parted;
use super::core::{LinkPermit, Usage};
use crate::config::Timeouts;
use crate::net::{DialError, Dialed, Endpoint, dial_fresh};
use crate::pool::Addresses;
use crate::protocol::Preface;

#[derive(Debug, thiserror::Error)]
pub enum TakeoverError {
    #[error("there are limits.max_links backend connections already")]
    MaxLinks,
    #[error(transparent)]
    Dial(#[from] DialError),
    #[error("it refused the client's login or database")]
    Denied,
    #[error("{0}")]
    Io(#[from] io::Error),
}

/// Nothing that the client has yet to be answered for is sent, so after a failure it can go elsewhere.
pub async fn take_over(
    client: &mut Parted,
    addresses: &Addresses,
    timeouts: Timeouts,
    usage: &Arc<Usage>,
) -> Result<(Dialed, LinkPermit), TakeoverError> {
    let watch = client.watch.take();
    let preface = (client.state.session).preface(&client.state.identity, watch.is_some());
    let (dialed, permit) = match watch {
        Some(watch) => watch,
        None => {
            let permit = usage.permit_link(false).ok_or(TakeoverError::MaxLinks)?;
            (dial_fresh(addresses, b"", timeouts.connect).await?, permit)
        }
    };
    let replayed = tokio::time::timeout(timeouts.request, replay(&dialed.endpoint, &preface)).await;
    replayed.map_err(io::Error::from)??;
    Ok((dialed, permit))
}

async fn replay(backend: &Endpoint, preface: &Preface) -> Result<(), TakeoverError> {
    for command in &preface.opening {
        if exchange(backend, command, 1).await?.starts_with(b"-") {
            return Err(TakeoverError::Denied);
        }
    }
    if preface.rest_commands > 0 {
        exchange(backend, &preface.rest, preface.rest_commands).await?;
    }
    Ok(())
}

/// Sends `commands` commands, and returns the last reply.
async fn exchange(backend: &Endpoint, mut bytes: &[u8], commands: u32) -> io::Result<Vec<u8>> {
    while !bytes.is_empty() {
        match backend.try_send(bytes, false) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                poll_fn(|cx| backend.poll_write_event(cx)).await?;
            }
            sent => bytes = &bytes[sent?..],
        }
    }
    let (mut received, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
    loop {
        match poll_fn(|cx| backend.poll_recv(cx, &mut buffer)).await? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            length => received.extend_from_slice(&buffer[..length]),
        }
        if let Some(reply) = Preface::last_reply(&received, commands).map_err(io::Error::other)? {
            return Ok(reply.to_vec());
        }
    }
}
