//! The switch graph in compressed rows, for the loops that cross it millions of times.

use std::ops::{Index, Range};

use super::{Fabric, PerLink, PerSwitch, Port, Position, SwitchId};

/// A link's place in `Links`, which is in the order of switches and then of ports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LinkId(pub u32);

impl LinkId {
    /// Stands for "no link" in tables that are too hot for an `Option`.
    pub const NONE: LinkId = LinkId(u32::MAX);

    #[inline]
    pub fn new(index: usize) -> LinkId {
        LinkId(index as u32)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One direction of a cable between two different switches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Link {
    pub from: SwitchId,
    pub to: SwitchId,
    pub port: Port,
    pub far_port: Port,
    /// The other direction of the same cable.
    pub reverse: LinkId,
}

impl Link {
    pub fn near(&self) -> Position {
        Position { switch: self.from, port: self.port }
    }

    pub fn far(&self) -> Position {
        Position { switch: self.to, port: self.far_port }
    }
}

/// All links of a fabric.
#[derive(Clone, Debug)]
pub(crate) struct Links {
    links: Vec<Link>,
    /// Where each switch's links start, and where the last one's end.
    first: Vec<u32>,
    /// The same for each switch's ports in `by_slot`.
    first_slot: Vec<u32>,
    /// Each port's link, and the switch that it leads to.
    by_slot: Vec<(LinkId, SwitchId)>,
}

impl Links {
    pub const UNREACHED: u32 = u32::MAX;

    pub fn new(fabric: &Fabric) -> Links {
        let mut links = Vec::new();
        let mut first = vec![0];
        let mut by_slot = vec![(LinkId::NONE, SwitchId(0)); fabric.slot_count()];
        for from in fabric.switch_ids() {
            for (port, far) in fabric.neighbours(from) {
                by_slot[fabric.slot(Position { switch: from, port })] =
                    (LinkId::new(links.len()), far.switch);
                links.push(Link { from, to: far.switch, port, far_port: far.port, reverse: LinkId::NONE });
            }
            first.push(links.len() as u32);
        }
        for link in &mut links {
            link.reverse = by_slot[fabric.slot(link.far())].0;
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

    pub fn ids(&self) -> impl Iterator<Item = LinkId> + Clone + use<> {
        (0..self.links.len() as u32).map(LinkId)
    }

    pub fn switches(&self) -> impl Iterator<Item = SwitchId> + Clone + use<> {
        (0..self.switch_count() as u32).map(SwitchId)
    }

    /// A copy of `item` for each link.
    pub fn per_link<T: Clone>(&self, item: T) -> PerLink<T> {
        PerLink::filled(self.len(), item)
    }

    /// A copy of `item` for each switch.
    pub fn per_switch<T: Clone>(&self, item: T) -> PerSwitch<T> {
        PerSwitch::filled(self.switch_count(), item)
    }

    /// The places in `all` of the links that leave a switch.
    #[inline]
    pub fn range(&self, switch: SwitchId) -> Range<usize> {
        self.first[switch.index()] as usize..self.first[switch.index() + 1] as usize
    }

    #[inline]
    pub fn leaving(&self, switch: SwitchId) -> &[Link] {
        &self.links[self.range(switch)]
    }

    /// The ids of the links that leave a switch.
    #[inline]
    pub fn outgoing(&self, switch: SwitchId) -> impl Iterator<Item = LinkId> + Clone + use<> {
        (self.first[switch.index()]..self.first[switch.index() + 1]).map(LinkId)
    }

    /// The ids of the links that enter a switch.
    #[inline]
    pub fn incoming(&self, switch: SwitchId) -> impl Iterator<Item = LinkId> + Clone {
        self.leaving(switch).iter().map(|link| link.reverse)
    }

    /// The link that leaves by a port, if there is one. Any port number may be asked for.
    #[inline]
    pub fn at(&self, switch: SwitchId, port: Port) -> Option<LinkId> {
        Some(self.step(switch, port)?.0)
    }

    /// The same, with the switch at its far end.
    #[inline]
    pub fn step(&self, switch: SwitchId, port: Port) -> Option<(LinkId, SwitchId)> {
        let slot = self.first_slot[switch.index()] + u32::from(port.0);
        let step = (slot < self.first_slot[switch.index() + 1]).then(|| self.by_slot[slot as usize])?;
        (step.0 != LinkId::NONE).then_some(step)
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

impl Index<LinkId> for Links {
    type Output = Link;

    #[inline]
    fn index(&self, link: LinkId) -> &Link {
        &self.links[link.index()]
    }
}

/// By place in `all`.
impl Index<usize> for Links {
    type Output = Link;

    #[inline]
    fn index(&self, link: usize) -> &Link {
        &self.links[link]
    }
}
