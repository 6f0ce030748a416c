//! Identical reads that share one reply.
//!
//! A read that finds an identical one in flight does not take its reply, which the backend may have made
//! before this one was asked. It joins a *gathering*, which is sent once that reply has come. So every
//! client's reply is made after it asked, and sharing is exact.
//!
//! A quick backend leaves few reads to gather. So while it is over its cap, a gathering also *lingers*.

use std::time::Duration;

use ahash::AHashMap;
use slotmap::{SlotMap, new_key_type};

use super::copies::{Copies, Validity};
use super::link::{Recipient, Waiter};
use super::links::{GroupId, Links};
use super::{ClientId, Common, Core, LinkId};
use crate::protocol::{Failure, Found, KeptRead, KeyRead, Request};

const RECENT_READS: usize = 2048;
const LONGEST_LINGER: Duration = Duration::from_millis(1);
/// There must be this many busy clients for each read that lingers. With fewer, nobody may be left to
/// join, and waiting would only slow them down.
const CLIENTS_FOR_EACH: usize = 4;

new_key_type! {
    pub struct GatheringId;
}

/// A client's read, to be compared with kept ones.
pub struct Sought<'a> {
    pub hash: u64,
    pub group: GroupId,
    pub backend: usize,
    pub request: Request<'a>,
    pub key: KeyRead,
    pub found: Found,
    /// Whether its reply is to be kept as a copy.
    pub is_kept: bool,
    pub may_wait: bool,
}

pub struct Read {
    pub hash: u64,
    group: GroupId,
    pub backend: usize,
    pub kept: KeptRead,
    pub key: KeyRead,
    found: Found,
}

impl Read {
    pub fn is(&self, other: &Sought<'_>) -> bool {
        (self.group, self.backend) == (other.group, other.backend)
            && self.kept.request() == other.request
    }
}

struct Gathering {
    read: Read,
    /// The clients, and their slots.
    members: Vec<(ClientId, u32)>,
    began: Duration,
    /// It is sent when neither of these holds.
    is_following: bool,
    is_lingering: bool,
    is_sent: bool,
    is_kept: bool,
    /// If its reply can be kept as a copy.
    validity: Option<Validity>,
}

/// The latest read with some hash. Nothing removes it: its link says whether it is still in flight.
#[derive(Clone, Copy, Default)]
struct Recent {
    hash: u64,
    link: LinkId,
    number: u64,
}

pub struct Sharing {
    recent: Box<[Recent]>,
    gatherings: SlotMap<GatheringId, Gathering>,
    unsent: AHashMap<u64, GatheringId>,
    /// To be sent at the end of this run, after every ready client has had the chance to join.
    due: Vec<GatheringId>,
    /// Oldest first.
    lingering: Vec<GatheringId>,
    failed: Vec<(GatheringId, Failure)>,
    pub copies: Copies,
}

impl Default for Sharing {
    fn default() -> Self {
        Self {
            recent: vec![Recent::default(); RECENT_READS].into(),
            gatherings: SlotMap::default(),
            unsent: AHashMap::new(),
            due: Vec::new(),
            lingering: Vec::new(),
            failed: Vec::new(),
            copies: Copies::default(),
        }
    }
}

impl Sharing {
    pub fn has_work(&self) -> bool {
        !self.due.is_empty() || !self.failed.is_empty()
    }

    pub fn note_sent(&mut self, hash: u64, link: LinkId, number: u64) {
        self.recent[hash as usize % RECENT_READS] = Recent { hash, link, number };
    }

    /// The unsent gathering that `sought` should join. `None` if it should go by itself.
    #[inline]
    pub fn gathering_for(
        &mut self,
        sought: &Sought<'_>,
        links: &mut Links,
        now: Duration,
    ) -> Option<GatheringId> {
        let is_new = self.unsent.is_empty()
            && self.recent[sought.hash as usize % RECENT_READS].hash != sought.hash;
        match is_new && !sought.is_kept && !sought.may_wait {
            true => None,
            false => self.find_or_begin(sought, links, now),
        }
    }

    fn find_or_begin(
        &mut self,
        sought: &Sought<'_>,
        links: &mut Links,
        now: Duration,
    ) -> Option<GatheringId> {
        if let Some(&id) = self.unsent.get(&sought.hash) {
            let gathering = &mut self.gatherings[id];
            if !gathering.read.is(sought) {
                return None;
            }
            gathering.is_kept |= sought.is_kept;
            gathering.is_lingering &= sought.may_wait;
            return Some(id);
        }
        let recent = self.recent[sought.hash as usize % RECENT_READS];
        let link = (recent.hash == sought.hash)
            .then(|| links.get(recent.link))
            .flatten();
        let in_flight = link.and_then(|link| link.waiter(recent.number));
        // A reply that is to be copied needs its read kept, which a gathering of one does.
        if in_flight.is_none() && !sought.is_kept && !sought.may_wait {
            return None;
        }
        let id = self.gatherings.insert(Gathering {
            read: Read {
                hash: sought.hash,
                group: sought.group,
                backend: sought.backend,
                kept: sought.request.keep(),
                key: sought.key,
                found: sought.found,
            },
            members: Vec::new(),
            began: now,
            is_following: matches!(in_flight, Some((_, true))),
            is_lingering: sought.may_wait,
            is_sent: false,
            is_kept: sought.is_kept,
            validity: None,
        });
        match in_flight {
            Some((waiter, true)) => waiter.followed_by = Some(id),
            _ if sought.may_wait => {}
            _ => self.due.push(id),
        }
        self.lingering.extend(sought.may_wait.then_some(id));
        self.unsent.insert(sought.hash, id);
        links.rejoin(sought.group);
        Some(id)
    }

    /// Returns how many members it has now.
    pub fn join(&mut self, id: GatheringId, client: ClientId, slot: u32) -> usize {
        let members = &mut self.gatherings[id].members;
        members.push((client, slot));
        members.len()
    }

    /// The read of a gathering that has yet to be sent.
    pub fn unsent_read(&self, id: GatheringId) -> Option<&Read> {
        let gathering = self
            .gatherings
            .get(id)
            .filter(|gathering| !gathering.is_sent)?;
        Some(&gathering.read)
    }

    /// Call it when a waiter's reply has come, or never will.
    #[inline]
    pub fn release_follower(&mut self, waiter: &Waiter) {
        if let Some(id) = waiter.followed_by
            && let Some(gathering) = self.gatherings.get_mut(id)
        {
            gathering.is_following = false;
            self.due.extend((!gathering.is_lingering).then_some(id));
        }
    }

    /// When the oldest gathering that lingers has to go.
    pub fn deadline(&self) -> Option<Duration> {
        Some(self.gatherings.get(*self.lingering.first()?)?.began + LONGEST_LINGER)
    }

    /// Ends the lingering that has done its work or gone on too long.
    fn end_lingering(&mut self, now: Duration, busy_clients: usize) {
        let mut room = busy_clients / CLIENTS_FOR_EACH;
        self.lingering.retain(|&id| {
            let Some(gathering) = self.gatherings.get_mut(id).filter(|it| !it.is_sent) else {
                return false;
            };
            gathering.is_lingering &=
                gathering.members.len() < room && now < gathering.began + LONGEST_LINGER;
            if gathering.is_lingering {
                room -= gathering.members.len();
            } else if !gathering.is_following {
                self.due.push(id);
            }
            gathering.is_lingering
        });
    }

    /// Does nothing if it has been sent already.
    pub fn send(&mut self, id: GatheringId, links: &mut Links, common: &mut Common) {
        let Some(gathering) = self
            .gatherings
            .get_mut(id)
            .filter(|gathering| !gathering.is_sent)
        else {
            return;
        };
        gathering.is_sent = true;
        let read = &gathering.read;
        self.unsent.remove(&read.hash);
        if gathering.is_kept {
            gathering.validity = Validity::now(read.key, links.identity(read.group), common);
        }
        let link = links.shared(read.group, read.backend, common);
        match link.map(|link| links.get(link).map(|found| (link, found))) {
            Ok(Some((link_id, link))) => {
                let (hash, number) = (read.hash, link.next_number());
                link.enqueue(
                    link_id,
                    (read.kept.request(), 0),
                    Recipient::Gathering(id),
                    None,
                    common,
                );
                self.recent[hash as usize % RECENT_READS] = Recent {
                    hash,
                    link: link_id,
                    number,
                };
            }
            Ok(None) => {}
            Err(failure) => self.failed.push((id, failure)),
        }
        links.leave(read.group);
    }

    /// Makes due the gatherings that began no later than `time`.
    pub fn hurry(&mut self, time: Duration) {
        let old = self
            .unsent
            .values()
            .filter(|&&id| self.gatherings[id].began <= time);
        self.due.extend(old);
        // The map's order differs from run to run.
        self.due.sort_unstable();
    }
}

impl Core {
    pub(super) fn send_gatherings(&mut self) {
        let busy_clients = self.busy.count().min(self.clients.len());
        self.sharing.end_lingering(self.common.now, busy_clients);
        for id in std::mem::take(&mut self.sharing.due) {
            self.sharing.send(id, &mut self.links, &mut self.common);
        }
        for (id, failure) in std::mem::take(&mut self.sharing.failed) {
            self.answer_gathering(id, Err(&failure));
        }
    }

    pub(super) fn answer_gathering(&mut self, id: GatheringId, outcome: Result<&[u8], &Failure>) {
        let Some(Gathering {
            read,
            members,
            validity,
            ..
        }) = self.sharing.gatherings.remove(id)
        else {
            return;
        };
        let for_others = outcome.map(|reply| read.kept.reply_for_others(reply));
        let for_others = for_others.as_deref().map_err(|&failure| failure);
        let mut next = outcome;
        for (client, slot) in members {
            if self.clients.contains_key(client) {
                self.deliver_shared(
                    client,
                    slot,
                    read.found,
                    std::mem::replace(&mut next, for_others),
                );
            }
        }
        if let (Some(validity), Ok(reply)) = (validity, for_others)
            && read.found.count(self.common.protocol, reply) != [0, 0]
        {
            (self.sharing.copies).add(read, reply, validity, &self.common);
        }
    }
}
