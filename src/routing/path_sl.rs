//! Path SLs, stored by class of source and of destination, never by pair of hosts.

use super::Sl;
use crate::fabric::{Fabric, Lid, Node};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PathSl {
    /// By `Fabric::node_index`.
    pub source_class: Vec<u16>,
    /// By LID, up to the fabric's highest.
    pub destination_class: Vec<u16>,
    pub source_classes: usize,
    /// By destination class, then source class.
    pub sls: Vec<Sl>,
}

impl PathSl {
    /// For nodes that are in the same class as sources and as destinations.
    pub fn by_class(fabric: &Fabric, class: impl Fn(Node) -> u16, classes: usize, sls: Vec<Sl>) -> PathSl {
        PathSl {
            source_class: fabric.nodes().map(&class).collect(),
            destination_class: fabric.lid_owners().into_iter().map(|owner| owner.map_or(0, &class)).collect(),
            source_classes: classes,
            sls,
        }
    }

    #[inline]
    pub fn get(&self, source: usize, destination: Lid) -> Sl {
        self.towards(destination)[usize::from(self.source_class[source])]
    }

    /// By source class, the SL towards a LID.
    #[inline]
    pub fn towards(&self, destination: Lid) -> &[Sl] {
        let class = usize::from(self.destination_class[destination.index()]);
        &self.sls[class * self.source_classes..][..self.source_classes]
    }
}
