//! Finding out which server each address leads to, since one that is listed twice holds both
//! backends' keys and each would take the other's for strays.

use ahash::AHashMap;

use super::guard::label;
use super::memcached::{self, Memcached};
use super::redis::Redis;
use super::{Access, CacheError, Guard, Refusal, in_parallel};
use crate::config::{Address, Pool, Probe};
use crate::protocol::Protocol;

const SERVERS_AT_ONCE: usize = 32;

/// A server to prune.
pub struct Target {
    pub name: String,
    /// The index of the backend whose keys it serves now. `None` if it has yet to join, so that all of
    /// its keys are strays.
    pub home: Option<usize>,
    pub address: Address,
    /// How many it has, for the progress bar.
    pub keys: u64,
}

/// What a server says of itself.
pub(super) struct Identity {
    /// Two addresses may lead to the same data only if they have one of these in common.
    pub marks: Vec<String>,
    pub keys: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// In the pool now, at this index of the file's ranking.
    Member(usize),
    /// In the pool after the change that is to come.
    Next,
    OtherPool,
}

struct Backend<'a> {
    name: &'a str,
    label: String,
    role: Role,
    addresses: &'a [Address],
    access: Access<'a>,
    /// Whether the proxy is sending it requests.
    is_up: bool,
    /// If not, an answer in another language just shows that it is another kind of server.
    has_known_protocol: bool,
}

/// One address of a backend, and who answered there.
struct IdentifiedAddress<'a> {
    backend: &'a Backend<'a>,
    address: &'a Address,
    identity: Identity,
}

/// The names of the backends that cannot be pruned, and why.
pub type Missing = Vec<(String, CacheError)>;

/// The pool's servers. With `next`, the names and addresses of its backends after a change, theirs.
pub fn targets(
    guard: &Guard,
    access: Access,
    next: Option<&[(String, Vec<Address>)]>,
) -> Result<(Vec<Target>, Missing), Refusal> {
    let mut backends = running_backends(guard, access);
    backends.extend(next.into_iter().flatten().map(|(name, addresses)| Backend {
        name,
        label: format!("the next file's backend {name:?}"),
        role: Role::Next,
        addresses,
        access,
        is_up: false,
        has_known_protocol: true,
    }));
    let mut by_address = AHashMap::<_, Vec<_>>::new();
    for backend in &backends {
        for address in backend.addresses {
            let earlier = by_address.entry(address.to_string()).or_default();
            (earlier.iter()).try_for_each(|&other| refuse_sharing(other, backend))?;
            earlier.push(backend);
        }
    }

    let is_wanted = |role| matches!((role, next), (Role::Next, _) | (Role::Member(_), None));
    let (mut sightings, mut missing) = (Vec::new(), Vec::new());
    let answers = in_parallel(&backends, SERVERS_AT_ONCE, |backend| {
        let answers = backend
            .addresses
            .iter()
            .map(|address| identify(address, backend.access));
        answers.collect::<Vec<_>>()
    });
    for (backend, answers) in backends.iter().zip(answers) {
        let (seen_before, mut failure) = (sightings.len(), CacheError::Unresolved);
        for (address, answer) in backend.addresses.iter().zip(answers) {
            match answer {
                Ok(identity) => sightings.push(IdentifiedAddress {
                    backend,
                    address,
                    identity,
                }),
                Err(error) => failure = error,
            }
        }
        if sightings.len() > seen_before {
            continue;
        } else if backend.is_up && !backend.addresses.is_empty() {
            refuse_unidentified(backend, failure, access)?;
        } else if is_wanted(backend.role) {
            missing.push((backend.name.to_owned(), failure));
        }
    }

    let mut targets = Vec::new();
    for server in servers(&sightings, access.protocol)? {
        let first = server[0];
        // A server that stays is pruned as what it is now, even if it failed to answer as that.
        let mut roles = (server.iter())
            .flat_map(|seen| &by_address[&seen.address.to_string()])
            .map(|backend| backend.role);
        if server.iter().any(|seen| is_wanted(seen.backend.role)) {
            targets.push(Target {
                name: first.backend.name.to_owned(),
                home: roles.find_map(|role| match role {
                    Role::Member(index) => Some(index),
                    _ => None,
                }),
                address: first.address.clone(),
                keys: first.identity.keys,
            });
        }
    }
    Ok((targets, missing))
}

/// The pool's own, and those of every other pool that could be the same kind of server.
fn running_backends<'a>(guard: &'a Guard, access: Access<'a>) -> Vec<Backend<'a>> {
    let members = guard.pool().ranking.members().iter();
    let indexes: AHashMap<_, _> = members.map(|member| &member.name).zip(0..).collect();
    let mut backends = Vec::new();
    for running in &guard.first.pools {
        let (pool, is_own) = (&guard.pools[&running.name], running.name == guard.name);
        let protocol = known_protocol(pool);
        if protocol.is_some_and(|protocol| protocol != access.protocol) {
            continue;
        }
        // This pool's password is not sent to another pool's servers.
        let login = pool.health.login.as_ref();
        backends.extend(running.backends.iter().map(|backend| Backend {
            name: &backend.name,
            label: label(&running.name, &backend.name),
            role: match is_own {
                true => Role::Member(indexes[&backend.name]),
                false => Role::OtherPool,
            },
            addresses: &backend.resolved,
            access: if is_own {
                access
            } else {
                Access { login, ..access }
            },
            is_up: backend.up,
            has_known_protocol: protocol.is_some(),
        }));
    }
    backends
}

fn known_protocol(pool: &Pool) -> Option<Protocol> {
    match pool.health.probe {
        Probe::Redis => Some(Protocol::Redis),
        Probe::Memcached => Some(Protocol::Memcached),
        Probe::Tcp => pool.routing.map(|routing| routing.protocol),
    }
}

fn identify(address: &Address, access: Access) -> Result<Identity, CacheError> {
    match access.protocol {
        Protocol::Redis => Redis::connect(address, access.login)?.identify(),
        Protocol::Memcached => Memcached::connect(address)?.identify(),
    }
}

/// Passes a backend that gave no id only if the way in which it failed shows it to be another server.
fn refuse_unidentified(backend: &Backend, error: CacheError, own: Access) -> Result<(), Refusal> {
    let is_another_server = backend.role == Role::OtherPool
        && match error {
            CacheError::Denied(_) | CacheError::LoginRefused if own.login.is_some() => {
                return Err(Refusal::NoLoginForOtherPool(backend.label.clone()));
            }
            // The pool's own caches answered the same question with no login.
            CacheError::Denied(_) | CacheError::NoId => true,
            CacheError::Unreachable(..) => false,
            _ => !backend.has_known_protocol,
        };
    match is_another_server {
        true => Ok(()),
        false => Err(Refusal::Unidentified(backend.label.clone(), error)),
    }
}

/// Groups the sightings by server, keeping their order.
fn servers<'a>(
    sightings: &'a [IdentifiedAddress<'a>],
    protocol: Protocol,
) -> Result<Vec<Vec<&'a IdentifiedAddress<'a>>>, Refusal> {
    let mut servers: Vec<Vec<&IdentifiedAddress>> = Vec::new();
    let mut by_mark = AHashMap::<&str, Vec<usize>>::new();
    for seen in sightings {
        let marks = seen.identity.marks.iter();
        let mut same = None;
        for &index in marks
            .clone()
            .filter_map(|mark| by_mark.get(&**mark))
            .flatten()
        {
            let known = servers[index][0].address;
            if protocol == Protocol::Redis
                || known == seen.address
                || memcached::is_one_process(known, seen.address)
                    .map_err(|error| Refusal::Unidentified(seen.backend.label.clone(), error))?
            {
                same = Some(index);
                break;
            }
        }
        let index = same.unwrap_or_else(|| {
            marks.for_each(|mark| by_mark.entry(mark).or_default().push(servers.len()));
            servers.push(Vec::new());
            servers.len() - 1
        });
        (servers[index].iter())
            .try_for_each(|other| refuse_sharing(other.backend, seen.backend))?;
        servers[index].push(seen);
    }
    Ok(servers)
}

/// For two backends that are one server.
fn refuse_sharing(earlier: &Backend, later: &Backend) -> Result<(), Refusal> {
    match (earlier.role, later.role) {
        (Role::OtherPool, Role::OtherPool) | (Role::Member(_), Role::Next) => Ok(()),
        _ if std::ptr::eq(earlier, later) => Ok(()),
        _ => Err(Refusal::SharedServer(
            earlier.label.clone(),
            later.label.clone(),
        )),
    }
}
