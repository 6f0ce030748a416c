//! The probes that ask memcached or Redis a question.

use tokio::time::timeout;

use super::failure::Failure;
use super::tcp::read_more;
use crate::config::{self, Probe};
use crate::net::{Endpoint, dial_fresh};
use crate::pool::view::BackendView;
use crate::protocol::redis;
use crate::telemetry::outcome::BackendError;

const MAX_LINE_BYTES: usize = 256;
/// A server that wants a password is alive.
const MEMCACHED_ALIVE: &[&str] = &["VERSION ", "CLIENT_ERROR unauthenticated"];
const REDIS_ALIVE: &[&str] = &["+PONG", "-NOAUTH", "-NOPERM"];
/// The errors that may be logged after a password has been sent. Only these words are.
const REDIS_UNAVAILABLE: &[&str] = &["-LOADING", "-BUSY", "-MASTERDOWN", "-MISCONF", "-DENIED"];

pub async fn ask(
    pool: &str,
    backend: BackendView<'_>,
    settings: &config::Pool,
) -> Result<(), Failure> {
    let rules = &settings.health;
    let login = rules.login.as_ref().map(|login| {
        let username = login.username.as_deref();
        let words = [Some("AUTH"), username, Some(login.password.expose())];
        redis::command(
            &words
                .into_iter()
                .flatten()
                .map(str::as_bytes)
                .collect::<Vec<_>>(),
        )
    });
    let (question, signs_of_life) = match rules.probe {
        Probe::Memcached => (b"version\r\n".to_vec(), MEMCACHED_ALIVE),
        _ => (redis::command(&[b"PING"]), REDIS_ALIVE),
    };
    // For a backend that is a proxy. With one key for ever, a pinned proxy would be down whenever
    // that key's home is, so each failure moves on to another.
    let key = format!(
        "hrw-proxy-probe-{}",
        backend.live.errors.get(BackendError::Probe)
    );
    let request = [login.clone().unwrap_or_default(), question].concat();
    let request = settings.preamble.before(&request, key.as_bytes(), None);
    // A new socket always has room for so few bytes.
    let endpoint = dial_fresh(backend.addresses, &request, rules.timeout)
        .await?
        .endpoint;

    let lines = 1 + usize::from(login.is_some());
    let reply = timeout(rules.timeout, last_line(&endpoint, lines)).await;
    let reply = reply.map_err(|_| Failure::TimedOut)??;
    let starting = |words: &[&'static str]| {
        (words.iter().copied()).find(|word| reply.starts_with(word.as_bytes()))
    };
    match (starting(signs_of_life), login) {
        (None, None) => return Err(Failure::Answered(reply)),
        (None, Some(_)) => {
            let known = starting(REDIS_UNAVAILABLE).map(|word| Failure::Answered(word.into()));
            return Err(known.unwrap_or(Failure::AnswerWithheld));
        }
        // A password that is wrong or has been changed must not take a whole healthy fleet down.
        (Some(answer @ ("-NOAUTH" | "-NOPERM")), Some(_)) => tracing::warn!(
            pool,
            backend = &*backend.live.name,
            answer,
            "the probe's login was refused or may not PING, so it cannot tell whether Redis is \
             loading; check health.password_file and health.username, and reload"
        ),
        (Some(_), _) => {}
    }
    endpoint.finish();
    Ok(())
}

/// Reads `lines` lines, or as much as comes before a close, and returns the last of them.
async fn last_line(endpoint: &Endpoint, lines: usize) -> Result<Vec<u8>, Failure> {
    let mut said = Vec::new();
    while memchr::memchr_iter(b'\n', &said).count() < lines
        && said.len() < lines * MAX_LINE_BYTES
        && read_more(endpoint, &mut said).await
    {}
    Failure::check_full(&said)?;
    let read = said.split_inclusive(|&byte| byte == b'\n').take(lines);
    Ok(read
        .last()
        .ok_or(Failure::HungUp)?
        .trim_ascii_end()
        .to_vec())
}
