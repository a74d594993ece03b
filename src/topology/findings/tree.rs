//! Where the cables between the levels of a tree depart from those of their peers.
//!
//! Most trees are built in blocks, and there each cable can be judged. A claim from that model is
//! made only if the dump allows it: a missing cable needs a free port at both ends. A stage in which
//! many claims fail that test was not built in blocks, and only its counts of cables are compared.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::collector::{Collector, listed, whole};
use super::{FindingKind, Severity};
use crate::fabric::{Link, SwitchId};
use crate::topology::flaws::{Flaws, Missing, Stray};
use crate::topology::graph::mode;
use crate::topology::stage::{Block, TreeStage};
use crate::topology::{Tree, counted};

/// A stage is not built in blocks if more of its switches than this, and one in twenty, contradict them.
const FEW_CONTRADICTIONS: usize = 3;

pub(super) fn flaws(collector: &mut Collector, tree: &Tree) -> Flaws {
    let (graph, mut flaws) = (collector.graph, Flaws::default());
    for (index, link) in graph.links.all().iter().enumerate().filter(|(_, link)| link.from < link.to) {
        if collector.level(link.from).abs_diff(collector.level(link.to)) != 1 {
            flaws.stray.push(Stray { links: vec![index] });
        }
    }
    for level in 1..tree.height() as u8 {
        let stage = TreeStage::new(graph, |s| tree.levels[s] == level - 1, |s| tree.levels[s] == level);
        let in_blocks: Option<Flaws> =
            stage.flaws(graph).and_then(|found| possible(collector, &stage, found, &flaws));
        let mut explained: FxHashSet<usize> = FxHashSet::default();
        if in_blocks.is_some() {
            missing_switches(collector, &stage, &mut explained);
        }
        let found: Flaws = in_blocks.unwrap_or_else(|| short_trunks(collector, &stage));
        uneven_uplinks(collector, &stage, &found, &explained);
        nothing_below(collector, level);
        flaws.append(found);
    }
    flaws
}

fn uplinks<'a>(collector: &'a Collector, switch: usize) -> impl Iterator<Item = &'a Link> + Clone {
    let above: u8 = collector.level(SwitchId::new(switch)) + 1;
    collector
        .graph
        .links
        .leaving(SwitchId::new(switch))
        .iter()
        .filter(move |link| collector.level(link.to) == above)
}

fn lower(stage: &TreeStage) -> impl Iterator<Item = usize> + Clone {
    stage.blocks.iter().flat_map(|block| block.lower.iter().copied())
}

/// The flaws without those of switches that contradict the blocks. `None` if many do. A stray cable,
/// of this stage or of the `others`, may hold the port that a missing one needs.
fn possible(collector: &Collector, stage: &TreeStage, mut flaws: Flaws, others: &Flaws) -> Option<Flaws> {
    let links = collector.graph.links;
    let strays = flaws.stray.iter().chain(&others.stray).map(|stray| links[stray.links[0]]);
    let held = strays.flat_map(|link| [link.from, link.to]).counts();
    let wanted = flaws.missing.iter().flat_map(|missing| missing.ends.iter().flatten().copied()).counts();
    let lacks_ports = |switch: &SwitchId| {
        let other_stage = links.leaving(*switch).len() + collector.fabric.endpoints_of(*switch).count();
        let loopbacks: usize = collector.fabric.cables_of(*switch).count() - other_stage;
        wanted[switch] > collector.free_ports(*switch) + loopbacks + held.get(switch).copied().unwrap_or(0)
    };
    let impossible = flaws.missing.iter().filter(|missing| missing.ends.iter().flatten().any(lacks_ports));
    let apart: FxHashSet<SwitchId> = impossible.map(|missing| missing.ends[0][0]).collect();
    flaws.missing.retain(|missing| !apart.contains(&missing.ends[0][0]));
    flaws.stray.retain(|stray| !apart.contains(&links[stray.links[0]].from));
    (apart.len() <= FEW_CONTRADICTIONS.max(lower(stage).count() / 20)).then_some(flaws)
}

/// Without blocks: the trunks that are a cable short of the usual one, where that explains a switch's shortfall.
fn short_trunks(collector: &Collector, stage: &TreeStage) -> Flaws {
    let trunks = |switch: usize| uplinks(collector, switch).counts_by(|link| link.to).into_iter().sorted();
    let widths: Vec<usize> = lower(stage).flat_map(trunks).map(|(_, width)| width).collect();
    let width: usize = mode(widths.iter().copied())
        .filter(|own| 4 * widths.iter().filter(|&width| width == own).count() >= 3 * widths.len())
        .unwrap_or(0);
    let usual: usize = mode(lower(stage).map(|switch| uplinks(collector, switch).count())).unwrap_or(0);
    let (mut flaws, mut taken) = (Flaws::default(), FxHashMap::<SwitchId, usize>::default());
    for switch in lower(stage).filter(|&switch| trunks(switch).count() * width == usual) {
        for (above, found) in trunks(switch) {
            for ends in std::iter::repeat_n([SwitchId::new(switch), above], width.saturating_sub(found)) {
                if ends.iter().all(|end| taken.get(end).copied().unwrap_or(0) < collector.free_ports(*end)) {
                    ends.iter().for_each(|&end| *taken.entry(end).or_default() += 1);
                    flaws.missing.push(Missing { ends: ends.map(|end| vec![end]) });
                }
            }
        }
    }
    flaws
}

/// One finding for each block that has fewer upper switches than most of its size, and free ports for them.
fn missing_switches(collector: &mut Collector, stage: &TreeStage, explained: &mut FxHashSet<usize>) {
    let Some(size) = mode(stage.blocks.iter().map(|block| (block.upper.len(), block.lower.len()))) else {
        return;
    };
    let is_short = |block: &&Block| {
        block.upper.len() < size.0 && block.lower.len() > 1 && 2 * block.lower.len() > size.1
    };
    let is_usual: bool = stage.blocks.len() > 1
        && 2 * stage.blocks.iter().filter(|block| block.upper.len() == size.0).count() >= stage.blocks.len();
    let usual: usize = mode(lower(stage).map(|switch| uplinks(collector, switch).count())).unwrap_or(0);
    for block in stage.blocks.iter().filter(is_short).filter(|_| is_usual) {
        let (absent, switches) =
            (size.0 - block.upper.len(), block.lower.iter().map(|&switch| SwitchId::new(switch)));
        let has_room = |switch: SwitchId| {
            collector.free_ports(switch) >= absent && uplinks(collector, switch.index()).count() < usual
        };
        if !switches.clone().all(has_room) {
            continue;
        }
        let message = format!(
            "{} {} missing above {}: these {} reach {}, where their peers reach {}",
            counted(absent, "switch"),
            if absent == 1 { "is" } else { "are" },
            listed(
                switches
                    .clone()
                    .take(2)
                    .map(|switch| collector.switch(switch))
                    .chain((block.lower.len() > 2).then(|| format!("{} more", block.lower.len() - 2)))
                    .collect_vec()
                    .into_iter(),
                "and"
            ),
            block.lower.len(),
            counted(block.upper.len(), "switch"),
            size.0,
        );
        let key: String = switches.clone().take(2).map(|switch| collector.key(whole(switch))).join("+");
        collector.add(FindingKind::MissingSwitch, key, switches.map(whole).collect(), message).extent =
            absent as u64;
        explained.extend(&block.lower);
    }
}

/// Reports the differences in uplinks that no other finding explains, once for each block.
fn uneven_uplinks(collector: &mut Collector, stage: &TreeStage, flaws: &Flaws, explained: &FxHashSet<usize>) {
    let links = collector.graph.links;
    let mut actual: Vec<usize> = vec![0; collector.graph.len()];
    lower(stage).for_each(|switch| actual[switch] = uplinks(collector, switch).count());
    let mut repaired: Vec<usize> = actual.clone();
    flaws
        .missing
        .iter()
        .flat_map(|missing| &missing.ends[0])
        .for_each(|switch| repaired[switch.index()] += 1);
    flaws.stray.iter().for_each(|stray| repaired[links[stray.links[0]].from.index()] -= 1);
    let [Some(usual), Some(intended)] =
        [&actual, &repaired].map(|counts| mode(lower(stage).map(|switch| counts[switch])))
    else {
        return;
    };
    let is_majority: bool =
        2 * lower(stage).filter(|&switch| actual[switch] == usual).count() > lower(stage).count();
    for block in &stage.blocks {
        let is_odd = |&&switch: &&usize| {
            actual[switch] != usual && repaired[switch] != intended && !explained.contains(&switch)
        };
        for (count, switches) in block
            .lower
            .iter()
            .filter(is_odd)
            .map(|&switch| (actual[switch], SwitchId::new(switch)))
            .into_group_map()
        {
            let names: String = listed(switches.iter().map(|&switch| collector.switch(switch)), "and");
            let verb: &str = if switches.len() == 1 { "has" } else { "each have" };
            let peers: &str =
                if is_majority { "most on that level have" } else { "the commonest number on that level is" };
            let message = format!("{names} {verb} {}, where {peers} {usual}", counted(count, "uplink"));
            let (key, lacking) = (
                format!("{}:{count}", collector.key(whole(switches[0]))),
                usual.saturating_sub(count) * switches.len(),
            );
            // Uplinks that a switch has no port or no hosts for are left out by design.
            let is_by_design = |&switch: &SwitchId| {
                collector.free_ports(switch) == 0 || collector.fabric.cables_of(switch).count() <= 2 * count
            };
            let is_harmless: bool = count > usual || switches.iter().all(is_by_design);
            let finding = collector.add(
                FindingKind::UnevenUplinks,
                key,
                switches.into_iter().map(whole).collect(),
                message,
            );
            finding.extent = lacking as u64;
            if is_harmless {
                (finding.severity, finding.advice) =
                    (Severity::Info, "nothing, if it was built that way".into());
            }
        }
    }
}

/// Reports the switches of a level that have neither hosts nor switches below them, by what is above them.
fn nothing_below(collector: &mut Collector, level: u8) {
    let graph = collector.graph;
    let is_idle = |&switch: &SwitchId| {
        collector.level(switch) == level
            && graph.hosts[switch.index()] == 0
            && graph.links.leaving(switch).iter().all(|link| collector.level(link.to) > level)
    };
    let above = |switch: &SwitchId| graph.around(switch.index()).min();
    for switches in collector.fabric.switch_ids().filter(is_idle).into_group_map_by(above).into_values() {
        let names: String = listed(switches.iter().map(|&switch| collector.switch(switch)), "and");
        let message = format!(
            "{names} {} uplinks, but no host and no switch below",
            if switches.len() == 1 { "has" } else { "have" }
        );
        let (key, count) = (collector.key(whole(switches[0])), switches.len() as u64);
        collector
            .add(FindingKind::NothingBelow, key, switches.into_iter().map(whole).collect(), message)
            .extent = count;
    }
}
