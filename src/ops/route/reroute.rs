//! Routes a fabric from its earlier routing.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Options, Plan, Prepared, changes};
use crate::engine::{self, Ceiling, Lineage, Preset};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Guid, Lid, Links, Node};
use crate::routing::RoutedFabric;
use crate::routing::Routing;
use crate::site::folder;
use crate::topology::counted;
use crate::verify;

/// `rebalance` is the percentage of all entries that may change for balance alone; at 100 the
/// fabric is routed anew, and only its LIDs are kept.
pub(crate) fn reroute(
    old: &RoutedFabric,
    mut fabric: Fabric,
    options: &Options,
    rebalance: f64,
) -> Result<Plan> {
    if !(0.0..=100.0).contains(&rebalance) {
        return Err(Error::Refused(format!("rebalancing takes a percentage from 0 to 100, not {rebalance}")));
    }
    if !options.is_live
        && fabric.nodes().all(|node| old.fabric.by_port_guid(fabric.port_guid(node)).is_none())
    {
        return Err(Error::Refused(
            "the old routing is for another fabric: the two have no GUID in common".into(),
        ));
    }
    let absent = absent_ports(old, &fabric);
    let reserved = absent
        .iter()
        .flat_map(|&(_, lid)| (0..1 << old.fabric.lmc()).map(move |n| Lid(lid.0 + n)))
        .collect_vec();
    let mut preset = options.preset.clone();
    if !options.is_live {
        preset.lmc = preset.lmc.or(Some(old.fabric.lmc()).filter(|&lmc| lmc != fabric.lmc()));
        restore_lids(old, &mut fabric, &reserved);
    }
    let has_same_settings = same_settings(old, &preset)?;
    if has_same_settings {
        // A running OpenSM can take new routes, but neither more VLs nor another way of loading.
        let loaded = Ceiling { vls: old.vls(), per_port: options.uses_plugin || folder::needs_plugin(old) };
        preset.ceiling = Some(loaded.and(preset.ceiling));
    }
    let options = &Options { preset: &preset, ..*options };
    let mut site = Prepared::new(fabric, options, &reserved)?;
    let lineage = Lineage::new(&old.fabric, &site.fabric);
    let all_entries =
        site.fabric.switch_count() * site.fabric.nodes().flat_map(|node| site.fabric.lids(node)).count();
    let spare = if rebalance < 100.0 { (all_entries as f64 * rebalance / 100.0) as usize } else { 0 };
    let mut repaired = engine::repair(
        (&old.fabric, &old.routing),
        (&site.fabric, &site.links, &site.shape),
        &lineage,
        &site.preset,
        spare,
        options.progress,
    )?;
    let kept = match std::mem::replace(&mut repaired.routing, Err(String::new())) {
        _ if rebalance == 100.0 => Err("as asked".into()),
        _ if !has_same_settings || old.fabric.lmc() != site.fabric.lmc() => {
            Err("the settings differ from the old routing's".into())
        }
        kept => kept.and_then(|routing| verified(&site, routing)),
    };
    let (mut routing, analysis, reason) = match kept {
        Ok((routing, analysis)) => {
            site.notes.extend(idle_cables(&old.fabric, &site.links, &lineage, &analysis.link_loads));
            (routing, analysis, "the old routes are kept wherever they work".into())
        }
        Err(why) => {
            let (routing, reason) = site.route()?;
            repaired.rebalanced = if rebalance == 100.0 { usize::MAX } else { 0 };
            let analysis = site.analyse(&routing);
            (routing, analysis, format!("routed anew ({why}); {reason}"))
        }
    };
    routing.provenance.absent =
        if site.fabric.lmc() == old.fabric.lmc() { still_reserved(absent, &site.fabric) } else { Vec::new() };
    let mut changes = changes::count(old, &site, &repaired, &routing);
    let transition = (changes.entries > 0)
        .then(|| verify::transition(&site.fabric, &repaired.former, &routing, analysis.verdict.any_sl));
    changes.describe(&site.fabric, transition);
    Ok(Plan { changes: Some(changes), ..site.into_plan(routing, analysis, reason)? })
}

/// A note on the cables that have come since the old routing, and that no host's route takes.
fn idle_cables(old: &Fabric, links: &Links, lineage: &Lineage, loads: &[u64]) -> Option<String> {
    let cables = links.all().iter().zip(loads).filter(|(link, _)| link.from < link.to);
    let idle = cables.filter(|&(link, &load)| load == 0 && loads[link.reverse.index()] == 0);
    let count = idle.filter(|(link, _)| !lineage.leads_as_before(old, link.from, link.port, link.to)).count();
    let cables = counted(count, "new cable");
    (count > 0).then(|| format!("{cables} will carry no traffic between hosts until you ask for --rebalance"))
}

fn verified(site: &Prepared, routing: Routing) -> std::result::Result<(Routing, verify::Analysis), String> {
    let analysis = site.analyse(&routing);
    match super::passes(&routing, &site.preset, &analysis.verdict) {
        true => Ok((routing, analysis)),
        false => Err("the old routes are not safe on this fabric".into()),
    }
}

fn same_settings(old: &RoutedFabric, preset: &Preset) -> Result<bool> {
    let essence = |preset: Preset| Preset { lmc: None, ..preset }.to_toml();
    Ok(essence(Preset::from_toml(&old.routing.provenance.preset)?)? == essence(preset.clone())?)
}

/// The endpoints that had LIDs and are not in the fabric now.
fn absent_ports(old: &RoutedFabric, fabric: &Fabric) -> Vec<(Guid, Lid)> {
    let routed = old.fabric.endpoints().iter().map(|endpoint| (endpoint.port_guid, endpoint.lid));
    let known = routed.chain(old.routing.provenance.absent.iter().copied());
    known.filter(|&(guid, _)| fabric.by_port_guid(guid).is_none()).sorted_unstable().collect()
}

/// Those whose LIDs did not have to be handed out again.
fn still_reserved(mut absent: Vec<(Guid, Lid)>, fabric: &Fabric) -> Vec<(Guid, Lid)> {
    let owners = fabric.lid_owners();
    absent.retain(|(_, lid)| {
        (0..1 << fabric.lmc()).all(|n| owners.get(lid.index() + n).is_none_or(Option::is_none))
    });
    absent
}

/// Known ports get their old LIDs. New ones keep the dump's unless it is spoken for.
fn restore_lids(old: &RoutedFabric, fabric: &mut Fabric, reserved: &[Lid]) {
    let routed = old.fabric.nodes().map(|node| (old.fabric.port_guid(node), old.fabric.lid(node)));
    let known: FxHashMap<Guid, Lid> = routed.chain(old.routing.provenance.absent.iter().copied()).collect();
    let mut spoken_for: FxHashSet<Lid> = reserved.iter().copied().collect();
    let mut newcomers = Vec::new();
    for node in fabric.nodes() {
        match known.get(&fabric.port_guid(node)) {
            Some(&lid) => {
                let size = if matches!(node, Node::Switch(_)) { 1 } else { 1 << old.fabric.lmc() };
                spoken_for.extend((0..size).map(|n| Lid(lid.0 + n)));
                fabric.set_lid(node, lid);
            }
            None => newcomers.push(node),
        }
    }
    for node in newcomers {
        let own = fabric.lid(node).0;
        if (0..1 << old.fabric.lmc()).any(|n| spoken_for.contains(&Lid(own.saturating_add(n)))) {
            fabric.set_lid(node, Lid::NONE);
        }
    }
}
