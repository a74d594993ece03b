//! A path as text.

use std::fmt::{self, Display, Formatter};

use crate::ops::trace::Trace;

impl Display for Trace {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{} to {} (LID {}) on SL {}", self.source, self.destination, self.lid, self.sl)?;
        let width: usize = self.hops.iter().map(|hop| hop.node.chars().count()).max().unwrap_or(0).max(4);
        writeln!(f, "  {:width$}   In  Out  VL  Rate", "Node")?;
        for hop in &self.hops {
            let input: String = hop.in_port.map(|port| port.to_string()).unwrap_or_default();
            let rate: String = hop.rate.map(|rate| format!("  {rate}")).unwrap_or_default();
            writeln!(f, "  {:width$}  {input:>3}  {:>3}  {:>2}{rate}", hop.node, hop.out_port.0, hop.vl)?;
        }
        match &self.fault {
            None => writeln!(f, "Delivered."),
            Some(fault) => writeln!(f, "NOT DELIVERED: {fault}."),
        }
    }
}
