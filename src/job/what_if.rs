//! A dump as it would be after a failure.

use crate::error::Result;
use crate::fabric::{Node, Position};
use crate::format::Dump;
use crate::topology;

impl Dump {
    pub fn without(self, parts: &[String]) -> Result<Dump> {
        if parts.is_empty() {
            return Ok(self);
        }
        let fabric = topology::fail(&self.fabric, parts)?;
        let renumbered = |at: &Position| match fabric.by_port_guid(self.fabric[at.switch].port_guid)? {
            Node::Switch(switch) => Some(Position { switch, ..*at }),
            Node::Endpoint(_) => None,
        };
        let timeouts = self.timeouts.iter().filter_map(renumbered).collect();
        Ok(Dump { fabric, timeouts, notes: self.notes })
    }
}
