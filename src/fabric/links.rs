//! The switch graph in compressed rows, for the loops that cross it millions of times.

use std::ops::{Index, Range};

use super::{Fabric, Port, Position, SwitchId};

/// One direction of a cable between two different switches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Link {
    pub from: SwitchId,
    pub to: SwitchId,
    pub port: Port,
    pub far_port: Port,
    /// The index of the other direction.
    pub reverse: u32,
}

impl Link {
    pub fn near(&self) -> Position {
        Position { switch: self.from, port: self.port }
    }

    pub fn far(&self) -> Position {
        Position { switch: self.to, port: self.far_port }
    }
}

/// All links, numbered by switch and then port.
#[derive(Clone, Debug)]
pub(crate) struct Links {
    links: Vec<Link>,
    first: Vec<u32>,
    first_slot: Vec<u32>,
    by_slot: Vec<u32>,
}

const NO_LINK: u32 = u32::MAX;

impl Links {
    pub const UNREACHED: u32 = u32::MAX;

    pub fn new(fabric: &Fabric) -> Links {
        let mut links = Vec::new();
        let mut first = vec![0];
        let mut by_slot = vec![NO_LINK; fabric.slot_count()];
        for from in fabric.switch_ids() {
            for (port, far) in fabric.neighbours(from) {
                by_slot[fabric.slot(Position { switch: from, port })] = links.len() as u32;
                links.push(Link { from, to: far.switch, port, far_port: far.port, reverse: NO_LINK });
            }
            first.push(links.len() as u32);
        }
        for link in &mut links {
            link.reverse = by_slot[fabric.slot(link.far())];
        }
        Links { links, first, first_slot: fabric.first_slot.clone(), by_slot }
    }

    pub fn len(&self) -> usize {
        self.links.len()
    }

    pub fn switch_count(&self) -> usize {
        self.first.len() - 1
    }

    pub fn all(&self) -> &[Link] {
        &self.links
    }

    /// The indices of the links that leave a switch.
    #[inline]
    pub fn range(&self, switch: SwitchId) -> Range<usize> {
        self.first[switch.index()] as usize..self.first[switch.index() + 1] as usize
    }

    #[inline]
    pub fn leaving(&self, switch: SwitchId) -> &[Link] {
        &self.links[self.range(switch)]
    }

    /// The link that leaves by a port, if there is one. Any port number may be asked for.
    #[inline]
    pub fn at(&self, switch: SwitchId, port: Port) -> Option<usize> {
        let slot = self.first_slot[switch.index()] + u32::from(port.0);
        let link = (slot < self.first_slot[switch.index() + 1]).then(|| self.by_slot[slot as usize])?;
        (link != NO_LINK).then_some(link as usize)
    }

    /// By switch, the hops from the nearest of `origins`, or `UNREACHED`.
    pub fn distances(&self, origins: impl IntoIterator<Item = SwitchId>) -> Vec<u32> {
        let mut distance = vec![Links::UNREACHED; self.switch_count()];
        let mut queue: Vec<SwitchId> = origins.into_iter().collect();
        queue.iter().for_each(|origin| distance[origin.index()] = 0);
        let mut next = 0;
        while let Some(&switch) = queue.get(next) {
            next += 1;
            for link in self.leaving(switch) {
                if distance[link.to.index()] == Links::UNREACHED {
                    distance[link.to.index()] = distance[switch.index()] + 1;
                    queue.push(link.to);
                }
            }
        }
        distance
    }
}

impl Index<usize> for Links {
    type Output = Link;

    #[inline]
    fn index(&self, link: usize) -> &Link {
        &self.links[link]
    }
}
