//! Routes a fabric from its earlier routing, and says what changes.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::{Options, Plan, Site};
use crate::engine::{self, Lineage, Preset, Repaired};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Guid, Lid, Links, Node, Port, SwitchId};
use crate::job::RoutedFabric;
use crate::routing::Routing;
use crate::topology::counted;
use crate::verify::{self, Transition};

/// OpenSM sends a table in blocks of this many entries.
const BLOCK: usize = 64;

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Changes {
    /// The sum of the next four.
    pub entries: usize,
    /// Their path no longer arrived.
    pub broken: usize,
    /// They worked, but stood in the way of a detour that is free of credit loops.
    pub forced: usize,
    /// They worked, and were changed for balance.
    pub rebalanced: usize,
    /// Of new ports and new switches.
    pub added: usize,
    pub blocks: usize,
    pub switches: usize,
    /// Ports that came, went, or moved to another LID.
    pub ports: usize,
    #[serde(skip)]
    pub moves_lids: bool,
    /// Whether old and new tables can mix without a loop of either kind.
    pub safe_to_mix: bool,
    pub forwarding_loop: bool,
    pub credit_loop: bool,
    /// Where they cannot: the switches to update, one set after another.
    pub update_order: Option<Vec<Vec<Named>>>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Named {
    pub name: String,
    pub guid: Guid,
}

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
    let absent = absent_ports(old, &fabric);
    let reserved = absent
        .iter()
        .flat_map(|&(_, lid)| (0..1 << old.fabric.lmc()).map(move |n| Lid(lid.0 + n)))
        .collect_vec();
    let mut preset = options.preset.clone();
    if !options.fixed_lids {
        preset.lmc = preset.lmc.or(Some(old.fabric.lmc()).filter(|&lmc| lmc != fabric.lmc()));
        restore_lids(old, &mut fabric, &reserved);
    }
    let options = &Options { preset: &preset, ..*options };
    let mut site = Site::new(fabric, options, &reserved)?;
    let lineage = Lineage::new(&old.fabric, &site.fabric);
    let all_entries =
        site.fabric.switch_count() * site.fabric.nodes().flat_map(|node| site.fabric.lids(node)).count();
    let spare = if rebalance < 100.0 { (all_entries as f64 * rebalance / 100.0) as usize } else { 0 };
    let mut repaired = engine::repair(
        (&old.fabric, &old.routing),
        (&site.fabric, &site.links, &site.shape),
        &lineage,
        &preset,
        spare,
        options.progress,
    )?;
    let kept = match std::mem::replace(&mut repaired.routing, Err(String::new())) {
        _ if rebalance == 100.0 => Err("as asked".into()),
        _ if !same_settings(old, &site.fabric, &preset)? => {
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
    // LIDs that had to be handed out again are no longer reserved.
    let owners = site.fabric.lid_owners();
    let is_free = |lid: Lid| {
        (0..1 << site.fabric.lmc()).all(|n| owners.get(lid.index() + n).is_none_or(Option::is_none))
    };
    routing.absent = absent
        .into_iter()
        .filter(|&(_, lid)| site.fabric.lmc() == old.fabric.lmc() && is_free(lid))
        .collect();
    let mut changes = count(old, &site, &repaired, &routing);
    let transition = (changes.entries > 0)
        .then(|| verify::transition(&site.fabric, &repaired.former, &routing, analysis.verdict.any_sl));
    changes.describe(&site.fabric, transition);
    Ok(Plan { changes: Some(changes), ..site.into_plan(routing, analysis, reason)? })
}

/// A note on the cables that have come since the old routing, and that no host's route takes.
fn idle_cables(old: &Fabric, links: &Links, lineage: &Lineage, loads: &[u64]) -> Option<String> {
    let cables = links.all().iter().zip(loads).filter(|(link, _)| link.from < link.to);
    let idle = cables.filter(|&(link, &load)| load == 0 && loads[link.reverse as usize] == 0);
    let count = idle.filter(|(link, _)| !lineage.leads_as_before(old, link.from, link.port, link.to)).count();
    let cables = counted(count, "new cable");
    (count > 0).then(|| format!("{cables} will carry no traffic between hosts until you ask for --rebalance"))
}

fn verified(site: &Site, routing: Routing) -> std::result::Result<(Routing, verify::Analysis), String> {
    let analysis = site.analyse(&routing);
    match super::passes(&routing, &analysis.verdict) {
        true => Ok((routing, analysis)),
        false => Err("the old routes are not safe on this fabric".into()),
    }
}

fn same_settings(old: &RoutedFabric, fabric: &Fabric, preset: &Preset) -> Result<bool> {
    let essence = |preset: Preset| Preset { lmc: None, ..preset }.to_toml();
    Ok(old.fabric.lmc() == fabric.lmc()
        && essence(Preset::from_toml(&old.routing.preset)?)? == essence(preset.clone())?)
}

/// The endpoints that had LIDs and are not in the fabric now.
fn absent_ports(old: &RoutedFabric, fabric: &Fabric) -> Vec<(Guid, Lid)> {
    let routed = old.fabric.endpoints().iter().map(|endpoint| (endpoint.port_guid, endpoint.lid));
    let known = routed.chain(old.routing.absent.iter().copied());
    known.filter(|&(guid, _)| fabric.by_port_guid(guid).is_none()).sorted_unstable().collect()
}

/// Known ports get their old LIDs. New ones keep the dump's unless it is spoken for.
fn restore_lids(old: &RoutedFabric, fabric: &mut Fabric, reserved: &[Lid]) {
    let routed = old.fabric.nodes().map(|node| (old.fabric.port_guid(node), old.fabric.lid(node)));
    let known: FxHashMap<Guid, Lid> = routed.chain(old.routing.absent.iter().copied()).collect();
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

/// Compares what each switch holds for each LID in use with what it must hold.
fn count(old: &RoutedFabric, site: &Site, repaired: &Repaired, routing: &Routing) -> Changes {
    let Site { fabric, links, .. } = site;
    let same = |node: Node| old.fabric.by_port_guid(fabric.port_guid(node));
    let is_settled = |node: Node| same(node).is_some_and(|before| old.fabric.lid(before) == fabric.lid(node));
    let was_there = fabric.switch_ids().map(|switch| same(Node::Switch(switch)).is_some()).collect_vec();
    let all_were_there = !was_there.contains(&false);
    let mut changes = Changes::default();
    // By switch: the last block in which it had a change.
    let mut last_block = vec![None; fabric.switch_count()];
    for (lid, node) in
        fabric.lid_owners().into_iter().enumerate().filter_map(|(lid, owner)| Some((Lid(lid as u16), owner?)))
    {
        let (settled, former, now) = (is_settled(node), repaired.former.column(lid), routing.lft.column(lid));
        if settled && all_were_there && former == now {
            continue;
        }
        let works = repaired.still_arrives(fabric, links, node, lid);
        for (switch, (&before, &after)) in former.iter().zip(now).enumerate() {
            match () {
                _ if !settled || !was_there[switch] || before == Port::NO_ROUTE.0 => changes.added += 1,
                _ if before == after => continue,
                _ if works[switch] => changes.forced += 1,
                _ => changes.broken += 1,
            }
            changes.entries += 1;
            let block = Some(lid.index() / BLOCK);
            changes.blocks += usize::from(std::mem::replace(&mut last_block[switch], block) != block);
        }
    }
    changes.rebalanced = repaired.rebalanced.min(changes.forced);
    changes.forced -= changes.rebalanced;
    changes.switches = last_block.iter().flatten().count();
    let gone = old.fabric.nodes().filter(|&node| fabric.by_port_guid(old.fabric.port_guid(node)).is_none());
    changes.ports = gone.count() + fabric.nodes().filter(|&node| !is_settled(node)).count();
    changes.moves_lids = fabric.nodes().any(|node| same(node).is_some() && !is_settled(node));
    changes
}

impl Changes {
    fn describe(&mut self, fabric: &Fabric, transition: Option<Transition>) {
        let named = |stage: Vec<SwitchId>| {
            let names = fabric.labels(stage.iter().copied().map(Node::Switch));
            names
                .into_iter()
                .zip(stage)
                .map(|(name, switch)| Named { name, guid: fabric[switch].guid })
                .collect()
        };
        if let Some(Transition { forwarding_loop, credit_loop, stages }) = transition {
            (self.forwarding_loop, self.credit_loop) = (forwarding_loop, credit_loop);
            self.update_order = stages.map(|stages| stages.into_iter().map(named).collect());
        }
        self.safe_to_mix = !self.forwarding_loop && !self.credit_loop;
    }
}
