//! Reads adaptive tables, and notes where a fabric has some that are not at hand.

use std::path::Path;

use super::{Evidence, Flaw, FlawKind};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Guid, Lid, Node, Port, SwitchId};
use crate::format::{self, Lines, TABLE_LIMIT, far};
use crate::routing::{AdaptiveTable, Lft};
use crate::topology::counted;

/// As the fabric's own file says, or else a database of ibdiagnet beside the tables.
pub(super) fn switches_with_it_on(fabric: &Fabric, tables: &Path) -> Result<Vec<Guid>> {
    let database = tables.join("ibdiagnet2.db_csv");
    if fabric.observed.adaptive.is_empty() && database.is_file() {
        return Ok(format::read_fabric(&database, None)?.fabric.observed.adaptive);
    }
    Ok(fabric.observed.adaptive.clone())
}

/// The forwarding tables that a `.far` file holds beside its groups.
pub(super) fn static_ports(fabric: Fabric, path: Option<&Path>) -> Result<(Fabric, Lft)> {
    let mut lft = Lft::new(fabric.switch_count(), fabric.top_lid())?;
    let tables = path
        .map(|path| far::read(&fabric, &mut Lines::open(path, TABLE_LIMIT)?))
        .transpose()?
        .unwrap_or_default()
        .0;
    for (switch, table) in
        fabric.switch_ids().zip(&tables).filter_map(|(switch, table)| Some((switch, table.as_ref()?)))
    {
        for lid in (0..=fabric.top_lid().0).map(Lid) {
            lft.set(switch, lid, table.ports(lid).first().copied().unwrap_or(Port::NO_ROUTE));
        }
    }
    Ok((fabric, lft))
}

/// `on` has the switches that are known to route adaptively. Without it, all are if there is a file.
pub(super) fn read(fabric: &Fabric, path: Option<&Path>, on: &[Guid], evidence: &mut Evidence) -> Result<()> {
    let mut unproved = |message: String| evidence.flaws.push(Flaw { kind: FlawKind::Unproved, message });
    let Some(path) = path else {
        let advice: &str = "save them with `ibdiagnet --routing`, and give ibdiagnet2.far";
        let message = || {
            format!(
                "adaptive routing is on in {}, and the tables for it are missing; {advice}",
                counted(on.len(), "switch")
            )
        };
        (!on.is_empty()).then(message).into_iter().for_each(unproved);
        return Ok(());
    };
    let (tables, strangers): (Vec<Option<AdaptiveTable>>, usize) =
        far::read(fabric, &mut Lines::open(path, TABLE_LIMIT)?)?;
    if tables.iter().all(Option::is_none) {
        return Err(Error::in_file(path, "it has no adaptive table of a switch of this fabric"));
    }
    let is_lacking = |&switch: &SwitchId| match &tables[switch.index()] {
        Some(table) => fabric
            .hosts()
            .flat_map(|host| fabric.lids(Node::Endpoint(host)))
            .any(|lid| table.ports(lid).is_empty()),
        None => on.is_empty() || on.contains(&fabric[switch].guid),
    };
    let lacking: Vec<SwitchId> = fabric.switch_ids().filter(is_lacking).collect();
    if let Some(&first) = lacking.first() {
        let (count, first) = (counted(lacking.len(), "switch"), fabric.label(Node::Switch(first)));
        unproved(format!(
            "{} lacks the tables, or some hosts' rows, of {count}, such as {first}",
            path.display()
        ));
    }
    evidence.add_strangers(path, strangers);
    evidence
        .notes
        .push("the reader of .far files has met no real one; what it does not understand is an error".into());
    evidence.adaptive = Some(tables);
    Ok(())
}
