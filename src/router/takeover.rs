//! Giving a client a backend connection of its own, in the state that the client is in.

use std::io;
use std::sync::Arc;

use super::Parted;
use super::core::{LinkPermit, Usage};
use crate::config::Timeouts;
use crate::net::{DialError, Dialed, dial_fresh};
use crate::pool::{Addresses, CallError, Caller};
use crate::protocol::{Identity, Request, Verdict};

#[derive(Debug, thiserror::Error)]
pub enum TakeoverError {
    #[error("there are limits.max_links backend connections already")]
    MaxLinks,
    #[error(transparent)]
    Dial(#[from] DialError),
    #[error("it refused the client's login or database")]
    Denied,
    #[error(transparent)]
    Call(#[from] CallError),
}

/// None of the client's unanswered requests is sent here, so after a failure it can try another backend.
pub async fn take_over(
    client: &mut Parted,
    addresses: &Addresses,
    timeouts: Timeouts,
    usage: &Arc<Usage>,
) -> Result<(Dialed, LinkPermit), TakeoverError> {
    let (session, identity) = (&client.state.session, &client.state.identity);
    let watch = client
        .links
        .pop()
        .and_then(|(_, dialed, permit)| Some((dialed, permit?)));
    let needs_opening = watch.is_none() && *identity != Identity::default();
    let (dialed, permit) = match watch {
        Some(watch) => watch,
        None => {
            let permit = usage.permit_link(false).ok_or(TakeoverError::MaxLinks)?;
            (dial_fresh(addresses, b"", timeouts.connect).await?, permit)
        }
    };
    let mut caller = Caller::new(session.protocol(), dialed);
    let replay = async {
        if needs_opening && caller.open(identity).await? != Verdict::Fine {
            return Err(TakeoverError::Denied);
        }
        let preface = session.preface();
        if preface.commands > 0 {
            caller.queue(Request::Redis {
                bytes: &preface.bytes,
                commands: preface.commands,
            });
            caller.exchange().await?;
        }
        Ok(())
    };
    let replayed = tokio::time::timeout(timeouts.request, replay).await;
    replayed.map_err(|elapsed| CallError::from(io::Error::from(elapsed)))??;
    Ok((caller.dialed, permit))
}
