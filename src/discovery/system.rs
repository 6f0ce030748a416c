//! Host names through the system's resolver. Everything here blocks.
//!
//! `getaddrinfo` hides two failures. It returns one family's addresses when the other's query fails,
//! and it goes on to the next search domain when one fails. Either would pass for a change in DNS,
//! so an answer that could be one of those is checked with further calls.

use dns_lookup::{AddrInfoHints, LookupErrorKind, getaddrinfo};

use super::answer::{Addresses, Family, LookupError, Outcome, Records};
use super::resolv_conf::ResolvConf;
use crate::config::Host;

pub struct HostLookup {
    pub host: Host,
    /// `None` for both.
    pub family: Option<Family>,
    /// That of the last good answer.
    pub last_canonical_name: Option<String>,
    /// Whether to ask again for a family that the answer lacks, to tell absence from failure.
    pub check_families: bool,
}

impl HostLookup {
    pub fn run(&self, settings: &ResolvConf) -> Outcome {
        self.try_run(settings).unwrap_or_else(Outcome::from)
    }

    fn try_run(&self, settings: &ResolvConf) -> Result<Outcome, LookupError> {
        let mut error = None;
        let plain_name = self.host.without_final_dot();
        // The checks ask DNS, which has no say over a name in the hosts file. With a final dot, the
        // name would not be found there.
        let addresses = if is_in_hosts_file(plain_name) {
            ask(plain_name, self.family)?
        } else {
            let answer = ask(self.host.as_str(), self.family)?;
            let mut addresses = self.check_search(answer, settings)?;
            if self.check_families && self.family.is_none() {
                error = add_missing_family(&mut addresses).err();
            }
            addresses
        };
        Ok(Outcome {
            records: Some(Records::Addresses(addresses)),
            error,
        })
    }

    /// If `answer` is for another name than before, goes through the search list one name at a time,
    /// and stops at a failure.
    fn check_search(
        &self,
        answer: Addresses,
        settings: &ResolvConf,
    ) -> Result<Addresses, LookupError> {
        let candidates = settings.candidates(&self.host);
        let is_for = |name: &str| answer.canonical_name.as_deref() == Some(name);
        let last = self.last_canonical_name.as_deref();
        if candidates.len() == 1
            || is_for(candidates[0].without_final_dot())
            || is_for(last.unwrap_or(self.host.as_str()))
        {
            return Ok(answer);
        }
        // A name that is written in full is not in doubt because a search domain is broken.
        let is_written_in_full = || {
            ask(self.host.to_absolute().as_str(), self.family)
                .is_ok_and(|found| found.canonical_name == answer.canonical_name)
        };
        for candidate in &candidates {
            if is_for(candidate.without_final_dot()) {
                break;
            }
            match has_address(candidate) {
                Ok(true) => return ask(candidate.as_str(), self.family),
                Ok(false) => {}
                Err(_) if last.is_none() && is_written_in_full() => break,
                Err(error) => {
                    let name = candidate.without_final_dot().into();
                    return Err(LookupError::SearchInterrupted(name, error.into()));
                }
            }
        }
        Ok(answer)
    }
}

/// Asks for each family by itself, since only then is the failure of either one reported.
fn has_address(name: &Host) -> Result<bool, LookupError> {
    for family in Family::BOTH {
        match ask(name.as_str(), Some(family)) {
            Ok(_) => return Ok(true),
            Err(LookupError::NoSuchName) => break,
            Err(LookupError::NoRecords) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(false)
}

fn add_missing_family(addresses: &mut Addresses) -> Result<(), LookupError> {
    let missing = (Family::BOTH.into_iter()).find(|&family| !addresses.has(family));
    let Some((family, name)) = missing.zip(addresses.canonical_name.as_ref()) else {
        return Ok(());
    };
    match ask(&format!("{name}."), Some(family)) {
        Ok(found) => addresses.ips.extend(found.ips),
        Err(error) if error.is_negative_answer() => {}
        Err(error) => {
            addresses.failed_family = Some(family);
            return Err(LookupError::OneFamily(family, error.into()));
        }
    }
    Ok(())
}

fn is_in_hosts_file(name: &str) -> bool {
    let file = std::fs::read("/etc/hosts").unwrap_or_default();
    String::from_utf8_lossy(&file).lines().any(|line| {
        let entry = line.split('#').next().unwrap_or_default();
        (entry.split_whitespace().skip(1)).any(|listed| listed.eq_ignore_ascii_case(name))
    })
}

fn ask(name: &str, family: Option<Family>) -> Result<Addresses, LookupError> {
    let hints = AddrInfoHints {
        // Not AI_ADDRCONFIG: replicas must find the same members, whatever interfaces they have.
        flags: libc::AI_CANONNAME,
        address: match family {
            None => libc::AF_UNSPEC,
            Some(Family::V4) => libc::AF_INET,
            Some(Family::V6) => libc::AF_INET6,
        },
        socktype: libc::SOCK_STREAM,
        protocol: 0,
    };
    let entries =
        getaddrinfo(Some(name), None, Some(hints)).map_err(|error| match error.kind() {
            LookupErrorKind::NoName => LookupError::NoSuchName,
            LookupErrorKind::NoData => LookupError::NoRecords,
            _ => LookupError::failed(error),
        })?;
    let mut addresses = Addresses::default();
    for entry in entries {
        let entry = entry.map_err(LookupError::failed)?;
        addresses.ips.push(entry.sockaddr.ip());
        if let Some(name) = entry.canonname {
            addresses.canonical_name = Some(name.trim_end_matches('.').to_ascii_lowercase());
        }
    }
    match addresses.ips.is_empty() {
        true => Err(LookupError::NoRecords),
        false => Ok(addresses),
    }
}
