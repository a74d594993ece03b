//! The ports among which a switch that routes adaptively may choose, as read from it.

use crate::fabric::{Lid, Port};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct AdaptiveTable {
    /// The distinct sets of ports. Each starts with a static port.
    pub sets: Vec<Vec<Port>>,
    /// By LID: its place in `sets`, counted from 1. 0 where the table has no row.
    pub set_of: Vec<u16>,
}

impl AdaptiveTable {
    pub fn ports(&self, lid: Lid) -> &[Port] {
        let place = self.set_of.get(lid.index()).and_then(|set| usize::from(*set).checked_sub(1));
        place.map_or(&[], |place| &self.sets[place])
    }
}
