//! All of a core's links, grouped by the identity that they were opened with.

use ahash::{AHashMap, RandomState};
use slotmap::{SlotMap, new_key_type};

use super::budget::LinkPermit;
use super::link::{Link, Role};
use super::{Action, Common, LinkId};
use crate::protocol::{Cause, Failure, Identity};

new_key_type! {
    pub struct GroupId;
}

/// It lasts while it has a client or a link, and so does the login in its identity.
struct Group {
    identity: Identity,
    /// The same in every worker.
    hash: u64,
    /// By backend.
    shared: Vec<Option<LinkId>>,
    spares: Vec<LinkId>,
    clients: usize,
    links: usize,
    open_links: usize,
}

#[derive(Default)]
pub struct Links {
    links: SlotMap<LinkId, Link>,
    groups: SlotMap<GroupId, Group>,
    by_identity: AHashMap<Identity, GroupId>,
}

impl Links {
    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (LinkId, &Link)> {
        self.links.iter()
    }

    #[inline]
    pub fn get(&mut self, id: LinkId) -> Option<&mut Link> {
        self.links.get_mut(id)
    }

    pub fn backend_of(&self, id: LinkId) -> Option<usize> {
        self.links.get(id)?.backend
    }

    pub fn identity(&self, group: GroupId) -> &Identity {
        &self.groups[group].identity
    }

    pub fn identity_hash(&self, group: GroupId) -> u64 {
        self.groups[group].hash
    }

    pub fn has_clients(&self, group: GroupId) -> bool {
        self.groups[group].clients > 0
    }

    pub fn find(&self, identity: &Identity) -> Option<GroupId> {
        self.by_identity.get(identity).copied()
    }

    pub fn join(&mut self, identity: &Identity) -> GroupId {
        let group = self.find(identity).unwrap_or_else(|| {
            let group = self.groups.insert(Group {
                identity: identity.clone(),
                hash: RandomState::with_seeds(1, 2, 3, 4).hash_one(identity),
                shared: Vec::new(),
                spares: Vec::new(),
                clients: 0,
                links: 0,
                open_links: 0,
            });
            self.by_identity.insert(identity.clone(), group);
            group
        });
        self.rejoin(group);
        group
    }

    /// Counts one more user of the group, which keeps it until the matching [`leave`](Self::leave).
    pub fn rejoin(&mut self, group: GroupId) {
        self.groups[group].clients += 1;
    }

    pub fn leave(&mut self, group: GroupId) -> Identity {
        self.groups[group].clients -= 1;
        let identity = self.groups[group].identity.clone();
        self.drop_if_unused(group);
        identity
    }

    fn drop_if_unused(&mut self, id: GroupId) {
        if self.groups[id].clients + self.groups[id].links == 0
            && let Some(group) = self.groups.remove(id)
        {
            self.by_identity.remove(&group.identity);
        }
    }

    pub fn existing_shared(&self, group: GroupId, backend: usize) -> Option<&Link> {
        self.links.get((*self.groups[group].shared.get(backend)?)?)
    }

    /// Whether a link has passed its opening: the shared one to `backend`, or else any.
    pub fn has_open(&self, group: GroupId, backend: Option<usize>) -> bool {
        match backend {
            Some(backend) => self
                .existing_shared(group, backend)
                .is_some_and(|link| link.is_open),
            None => self.groups[group].open_links > 0,
        }
    }

    pub fn note_open(&mut self, id: LinkId) {
        if let Some(link) = self.links.get_mut(id).filter(|link| !link.is_open) {
            link.is_open = true;
            self.groups[link.group].open_links += 1;
        }
    }

    #[inline]
    pub fn shared(
        &mut self,
        group: GroupId,
        backend: usize,
        common: &mut Common,
    ) -> Result<LinkId, Failure> {
        match self.groups[group].shared.get(backend) {
            Some(&Some(id)) if self.links[id].is_overwhelmed() => {
                Err(Failure::at(Cause::Unreachable, &self.links[id].name))
            }
            Some(&Some(id)) => Ok(id),
            _ => self.open_shared(group, backend, common),
        }
    }

    #[cold]
    fn open_shared(
        &mut self,
        group: GroupId,
        backend: usize,
        common: &mut Common,
    ) -> Result<LinkId, Failure> {
        let id = self.open(group, backend, true, common)?;
        set_shared(&mut self.groups[group], backend, id);
        Ok(id)
    }

    pub fn borrow(
        &mut self,
        group: GroupId,
        backend: usize,
        common: &mut Common,
    ) -> Result<LinkId, Failure> {
        let spares = &mut self.groups[group].spares;
        match spares
            .iter()
            .rposition(|&id| self.links[id].backend == Some(backend))
        {
            Some(place) => Ok(spares.remove(place)),
            None => self.open(group, backend, false, common),
        }
    }

    pub fn make_spare(&mut self, id: LinkId) {
        self.links[id].role = Role::Spare;
        self.groups[self.links[id].group].spares.push(id);
    }

    fn open(
        &mut self,
        group: GroupId,
        backend: usize,
        shared: bool,
        common: &mut Common,
    ) -> Result<LinkId, Failure> {
        let permit = common.budget.usage.permit_link(shared);
        let permit = permit
            .or_else(|| self.make_room(shared, common))
            .ok_or(Cause::MaxLinks)?;
        let mut link = Link::new((group, self.identity(group)), backend, permit, common);
        link.begin_opening(self.identity(group), common);
        self.groups[group].links += 1;
        let link = self.links.insert(link);
        common.effects.actions.push(Action::Connect(link));
        Ok(link)
    }

    /// Takes in a connection that has passed its opening already.
    pub fn adopt(
        &mut self,
        group: GroupId,
        backend: usize,
        role: Role,
        common: &Common,
    ) -> Option<LinkId> {
        let link = Link::new(
            (group, self.identity(group)),
            backend,
            common.budget.usage.permit_link(true)?,
            common,
        );
        self.groups[group].links += 1;
        let id = self.links.insert(link);
        self.links[id].role = role;
        self.note_open(id);
        Some(id)
    }

    /// Closes the links that have been idle for longest, if that is enough to allow another.
    fn make_room(&mut self, shared: bool, common: &mut Common) -> Option<LinkPermit> {
        let usage = &common.budget.usage;
        let excess = (usage.links() + 1).saturating_sub(usage.link_limit(shared));
        let idle = self.links.iter().filter(|(_, link)| link.is_idle());
        let mut idle: Vec<_> = idle.map(|(id, link)| (link.last_active_ms, id)).collect();
        idle.sort_unstable();
        for &(_, id) in idle.get(..excess)? {
            self.remove(id, common);
            common.effects.actions.push(Action::Close(id));
        }
        common.budget.usage.permit_link(shared)
    }

    pub fn remove(&mut self, id: LinkId, common: &mut Common) -> Option<Link> {
        let mut link = self.links.remove(id)?;
        common.budget.charge(&mut link.charged_bytes, 0);
        link.end_writes(u64::MAX, common);
        let group = &mut self.groups[link.group];
        group.links -= 1;
        group.open_links -= usize::from(link.is_open);
        match (link.role, link.backend) {
            (Role::Shared, Some(backend)) => group.shared[backend] = None,
            (Role::Spare, _) => group.spares.retain(|&spare| spare != id),
            _ => {}
        }
        self.drop_if_unused(link.group);
        Some(link)
    }

    /// Passes a blocked client's FIN on. The server then does what it would for that client: it answers
    /// if it can at once, and otherwise hangs up without taking anything.
    pub fn half_close(&mut self, id: LinkId, common: &mut Common) {
        if let Some(link) = self.links.get_mut(id) {
            link.is_half_closed = true;
            link.list_to_write(id, common);
        }
    }

    /// Gives each link its backend's new index, or `None`.
    pub fn renumber(&mut self, new_index: impl Fn(usize) -> Option<usize>) {
        self.groups
            .values_mut()
            .for_each(|group| group.shared.clear());
        for (id, link) in &mut self.links {
            link.backend = link.backend.and_then(&new_index);
            if let (Role::Shared, Some(backend)) = (link.role, link.backend) {
                set_shared(&mut self.groups[link.group], backend, id);
            }
        }
    }
}

fn set_shared(group: &mut Group, backend: usize, id: LinkId) {
    if group.shared.len() <= backend {
        group.shared.resize(backend + 1, None);
    }
    group.shared[backend] = Some(id);
}
