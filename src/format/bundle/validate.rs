//! Everything that the rest of the crate assumes when it indexes a routing.

use itertools::Itertools;

use crate::fabric::{Fabric, Lid, Node};
use crate::routing::{Arbitration, Lanes, MulticastGroup, PathSl, Routing, Sl, Sl2Vl, SwitchSl2Vl, Vl};

/// What an arbitration table can hold.
const MAX_WEIGHTS: usize = 64;

pub(super) fn check(fabric: &Fabric, routing: &Routing) -> Result<(), String> {
    let switches = fabric.switch_count();
    let by_switch = |length: usize| length == 0 || length == switches;
    let numbers = |values: &[u32]| by_switch(values.len()) && values.iter().all(|&n| (n as usize) < switches);
    let checks = [
        (lids_fit(fabric), "LIDs"),
        ((fabric.top_lid()..=Lid::MAX_UNICAST).contains(&routing.lft.top()), "forwarding tables"),
        (sl2vl_fits(fabric, &routing.sl2vl), "SL2VL tables"),
        (routing.path_sl.as_ref().is_none_or(|table| path_sl_fits(fabric, table)), "path SLs"),
        (arbitration_fits(&routing.arbitration), "arbitration tables"),
        (lanes_fit(&routing.lanes), "lanes"),
        (routing.multicast.iter().all(|group| group_fits(fabric, group)), "multicast tables"),
        (routing.structure.host_order.iter().copied().sorted_unstable().eq(fabric.hosts()), "ordered hosts"),
        (numbers(&routing.structure.groups), "groups"),
        (numbers(&routing.structure.ranks), "ranks"),
        (by_switch(routing.structure.levels.len()) && !routing.structure.levels.contains(&u8::MAX), "levels"),
        (routing.provenance.absent.iter().all(|(_, lid)| lid.is_unicast()), "reserved LIDs"),
    ];
    match checks.iter().find(|(holds, _)| !holds) {
        Some((_, part)) => Err(format!("the routing's {part} do not fit its fabric")),
        None => Ok(()),
    }
}

/// Every node has a whole, aligned block of its own.
fn lids_fit(fabric: &Fabric) -> bool {
    let owners = fabric.lid_owners();
    fabric.nodes().all(|node| {
        let size = if matches!(node, Node::Switch(_)) { 1 } else { 1 << fabric.lmc() };
        let owned = fabric.lids(node).filter(|lid| owners[lid.index()] == Some(node));
        owned.count() == size && fabric.lid(node).index().is_multiple_of(size)
    })
}

fn sl2vl_fits(fabric: &Fabric, sl2vl: &Sl2Vl) -> bool {
    let Sl2Vl::PerPort { switches, endpoints } = sl2vl else { return true };
    let fits = |table: &SwitchSl2Vl, ports: u8| {
        let input_classes = table.rows.len().checked_div(table.output_classes).unwrap_or(0);
        input_classes * table.output_classes == table.rows.len()
            && [&table.input_class, &table.output_class].iter().all(|c| c.len() == usize::from(ports) + 1)
            && table.input_class.iter().all(|&class| usize::from(class) < input_classes)
            && table.output_class.iter().all(|&class| usize::from(class) < table.output_classes)
    };
    endpoints.len() == fabric.endpoints().len()
        && switches.len() == fabric.switch_count()
        && switches.iter().zip(fabric.switches()).all(|(table, switch)| fits(table, switch.ports))
}

fn path_sl_fits(fabric: &Fabric, table: &PathSl) -> bool {
    let destination_classes = table.sls.len().checked_div(table.source_classes).unwrap_or(0);
    destination_classes * table.source_classes == table.sls.len()
        && table.source_class.len() == fabric.nodes().count()
        && table.destination_class.len() > fabric.top_lid().index()
        && table.source_class.iter().all(|&class| usize::from(class) < table.source_classes)
        && table.destination_class.iter().all(|&class| usize::from(class) < destination_classes)
        && table.sls.iter().copied().all(is_sl)
}

fn arbitration_fits(arbitration: &Arbitration) -> bool {
    let fits = |table: &[(Vl, u8)]| table.len() <= MAX_WEIGHTS && table.iter().all(|&(vl, _)| vl < Vl::DROP);
    fits(&arbitration.high) && fits(&arbitration.low)
}

fn lanes_fit(lanes: &Lanes) -> bool {
    let vls = (usize::from(lanes.queues) + lanes.reserved.len()) * usize::from(lanes.width);
    lanes.queues > 0
        && (1..=usize::from(Vl::DROP.0)).contains(&vls)
        && lanes.reserved.iter().all(|l| is_sl(l.sl))
}

fn group_fits(fabric: &Fabric, group: &MulticastGroup) -> bool {
    let ports = |switch: usize| fabric.switches().get(switch).map(|switch| switch.ports);
    group.mlid > Lid::MAX_UNICAST
        && group.sl.is_none_or(is_sl)
        && group.ports.is_sorted_by(|a, b| a < b)
        && group.ports.iter().all(|at| Some(at.port.0) <= ports(at.switch.index()))
}

fn is_sl(sl: Sl) -> bool {
    usize::from(sl.0) < Sl::COUNT
}
