//! Recognises Dragonfly+: groups that are two-level trees, with global cables between their spines.

use itertools::Itertools;

use super::Global;
use crate::fabric::{Fabric, Links, SwitchId};
use crate::topology::Hints;
use crate::topology::flaws::{Flaws, Stray};
use crate::topology::graph::{Graph, SparseCounts, members, near_top, renumbered};
use crate::topology::stage::TreeStage;
use crate::topology::tree::full_leaves;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DragonflyPlus {
    /// By switch, numbered from 0.
    pub groups: Vec<u32>,
    /// By switch: 0 for a leaf, 1 for a spine.
    pub levels: Vec<u8>,
    /// In a whole group.
    pub leaves: usize,
    pub spines: usize,
    /// Global ports of a spine.
    pub h: usize,
    /// The cables between two groups; some pairs may have one more.
    pub parallel: usize,
    pub flaws: Flaws,
}

impl DragonflyPlus {
    pub fn recognise(fabric: &Fabric, links: &Links, hints: &Hints) -> Result<DragonflyPlus, String> {
        DragonflyPlus::of(&Graph::new(fabric, links), hints)
    }

    pub(in crate::topology) fn of(graph: &Graph, hints: &Hints) -> Result<DragonflyPlus, String> {
        graph.connected()?;
        let is_leaf = leaves(graph)?;
        let stage = TreeStage::new(graph, |s| is_leaf[s], |s| !is_leaf[s]);
        let groups = if hints.groups.is_empty() { groups(graph, &stage)? } else { hints.groups(graph)? };
        let (below, above): (Vec<Vec<usize>>, Vec<Vec<usize>>) =
            members(&groups).into_iter().map(|group| group.into_iter().partition(|&s| is_leaf[s])).unzip();
        let [leaves, spines] = [&below, &above].map(|level| near_top(level.iter().map(Vec::len), 4));
        if let Some((below, above)) =
            below.iter().zip(&above).find(|(b, a)| b.is_empty() || 2 * a.len() < spines.max(1))
        {
            let switch = below.iter().chain(above).next().map_or_else(String::new, |&s| graph.label(s));
            return Err(format!(
                "the group of {switch} has {} leaves and {} spines",
                below.len(),
                above.len()
            ));
        }
        let global = Global::new(graph, &groups, &above)?;
        let mut flaws = match stage.flaws(graph) {
            Some(flaws) => flaws,
            None if !hints.groups.is_empty() => Flaws::default(),
            None => {
                return Err(format!(
                    "{} and the leaves around it do not share their spines",
                    graph.label(below[0][0])
                ));
            }
        };
        let global_flaws = global.flaws(false);
        let global_cables = global.parallel * above.len() * (above.len() - 1) / 2;
        let is_joined = 3 * global_flaws.missing.len() <= global_cables;
        flaws.append(global_flaws);
        for (index, link) in graph.links.all().iter().enumerate() {
            let (a, b) = (link.from.index(), link.to.index());
            if a < b && is_leaf[a] == is_leaf[b] && (is_leaf[a] || groups[a] == groups[b]) {
                flaws.stray.push(Stray { links: vec![index] });
            }
        }
        for (below, above) in below.iter().zip(&above) {
            flaws
                .absent
                .extend((above.len()..spines).map(|_| below.iter().map(|&s| SwitchId::new(s)).collect()));
        }
        if !is_joined || !flaws.within(25, graph.links.len() / 2) {
            return Err(format!("with {} groups, {}", above.len(), flaws.summary(graph)));
        }
        let levels = is_leaf.iter().map(|&leaf| u8::from(!leaf)).collect();
        Ok(DragonflyPlus {
            groups,
            levels,
            leaves,
            spines,
            h: global.ports,
            parallel: global.parallel,
            flaws,
        })
    }
}

/// By switch, whether it is a leaf.
fn leaves(graph: &Graph) -> Result<Vec<bool>, String> {
    let mut is_leaf = vec![false; graph.len()];
    full_leaves(graph, &is_leaf).into_iter().for_each(|leaf| is_leaf[leaf] = graph.hosts[leaf] > 0);
    let joined = graph.edges().filter(|&(a, b)| is_leaf[a] && is_leaf[b]);
    if let Some((a, b)) = joined.clone().next().filter(|_| 10 * joined.count() > graph.edge_count()) {
        return Err(format!(
            "{} and both have hosts, but leaves connect only to spines",
            graph.cable_label(a, b)
        ));
    }
    if !is_leaf.contains(&true) {
        return Err("no switch has a host, so nothing tells leaves from spines".into());
    }
    // A leaf without hosts has most of its cables to the spines of one group.
    let stage = TreeStage::new(graph, |s| is_leaf[s], |s| !is_leaf[s]);
    let mut block_of = vec![None; graph.len()];
    for (number, block) in stage.blocks.iter().enumerate() {
        block.upper.iter().for_each(|&spine| block_of[spine] = Some(number));
    }
    let mut votes = SparseCounts::new(stage.blocks.len());
    for switch in (0..graph.len()).filter(|&s| block_of[s].is_none()) {
        let most = votes.recount(graph.around(switch).filter_map(|s| block_of[s])).commonest();
        is_leaf[switch] |= most.is_some_and(|(_, votes)| 3 * votes as usize > 2 * graph.degree(switch));
    }
    // A group with no host at all is entered through its spines, two hops from other groups' leaves.
    let (distance, _) = graph.search((0..graph.len()).filter(|&s| is_leaf[s]), |_, _| true);
    Ok(distance.into_iter().map(|hops| hops == 0 || hops == 3).collect())
}

fn groups(graph: &Graph, stage: &TreeStage) -> Result<Vec<u32>, String> {
    let mut groups = vec![None; graph.len()];
    for (number, block) in stage.blocks.iter().enumerate() {
        block.lower.iter().chain(&block.upper).for_each(|&switch| groups[switch] = Some(number));
    }
    match groups.iter().find_position(|group| group.is_none()) {
        Some((switch, _)) => {
            Err(format!("{} is neither a leaf nor a spine of any group", graph.label(switch)))
        }
        None => Ok(renumbered(groups.into_iter().flatten())),
    }
}
