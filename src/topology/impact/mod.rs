//! What the loss of each single cable or switch would do.
//!
//! Traffic is one unit for each ordered pair of hosts, and each switch splits it evenly over its
//! cables that lie on a shortest path. A failure changes that flow only near itself, so for each
//! destination only the difference is followed.

mod intact;
mod trial;

use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::cuts::Cuts;
use super::graph::Graph;
use crate::error::{Error, Result};
use crate::fabric::Labels;
use crate::fabric::{Fabric, Links, Node, Position, SwitchId};
use crate::progress::Progress;
use intact::IntactLoad;
use trial::FailureTrial;

#[derive(Debug, Serialize)]
pub(crate) struct Impacts {
    /// With nothing failed, the most host pairs on one direction of a cable.
    pub intact_max_load: f64,
    /// Worst first.
    pub failures: Vec<Impact>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Impact {
    pub part: Part,
    pub name: String,
    /// As `--fail` takes it.
    pub target: String,
    /// A switch's own hosts included.
    pub hosts_cut_off: u32,
    /// The largest rise on one direction of any other cable.
    pub load_added: f64,
    /// On the busiest cable afterwards.
    pub max_load: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Part {
    Switch,
    Cable,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Failure {
    Switch(usize),
    Cable(usize),
}

/// Tries every switch, and every cable between two switches, of a fabric in one piece.
pub(crate) fn single_failures(fabric: &Fabric, links: &Links, progress: Progress) -> Result<Impacts> {
    let graph = Graph::new(fabric, links);
    graph.connected().map_err(Error::Refused)?;
    let model = IntactLoad::new(&graph, progress)?;
    let cables = (0..links.len()).filter(|&link| links[link].from < links[link].to);
    // Parallel cables fail alike.
    let first =
        |link: usize| graph.between(links[link].from.index(), links[link].to.index()).next().unwrap_or(link);
    let tried = cables.clone().filter(|&link| first(link) == link).collect_vec();
    // A cable is tried with the others of the switch that sends over it for the most destinations.
    let uses = model.columns_with_a_choice();
    let busier_way = |&link: &usize| {
        [link, links[link].reverse.index()].into_iter().max_by_key(|&way| uses[way]).unwrap_or(link)
    };
    let by_switch = tried.iter().map(busier_way).into_group_map_by(|&way| links[way].from.index());
    let done = AtomicUsize::new(0);
    let try_switch = |trial: &mut FailureTrial, switch: usize| {
        progress("trying failures", done.fetch_add(1, Ordering::Relaxed), graph.len());
        let ways = by_switch.get(&switch).map_or(&[][..], Vec::as_slice);
        let cables = ways.iter().map(|&way| Failure::Cable(way.min(links[way].reverse.index())));
        let mut effects = cables.zip(trial.without_each_cable(switch, ways, &uses)).collect_vec();
        effects.push((Failure::Switch(switch), trial.without_switch(switch)));
        effects
    };
    let effects =
        (0..graph.len()).into_par_iter().with_max_len(8).map_init(|| FailureTrial::new(&model), try_switch);
    let effects: FxHashMap<Failure, [f64; 2]> = effects.flatten().collect();

    let (cuts, labels) = (Cuts::new(&graph), Labels::new(fabric));
    let behind: FxHashMap<_, _> =
        cuts.bridges.iter().map(|&(link, hosts)| (link.min(links[link].reverse.index()), hosts)).collect();
    let impact = |part, name, target, hosts_cut_off, failure| {
        let [load_added, max_load] = effects[&failure].map(rounded);
        Impact { part, name, target, hosts_cut_off, load_added, max_load }
    };
    let label = |switch: SwitchId| labels.of(Node::Switch(switch));
    let port = |at: Position| format!("{} port {}", label(at.switch), at.port);
    let switches = fabric.switch_ids().map(|id| {
        let (s, target) = (id.index(), fabric[id].guid.to_string());
        impact(Part::Switch, label(id), target, graph.hosts[s] + cuts.by_switch[s], Failure::Switch(s))
    });
    let cables = cables.map(|index| {
        let link = links[index];
        let (name, target) = (
            format!("{} to {}", port(link.near()), port(link.far())),
            format!("{}:{}", fabric[link.from].guid, link.port),
        );
        impact(
            Part::Cable,
            name,
            target,
            behind.get(&index).copied().unwrap_or(0),
            Failure::Cable(first(index)),
        )
    });
    let mut ranked = switches.chain(cables).collect_vec();
    ranked.sort_by(|a, b| {
        let worse = b.hosts_cut_off.cmp(&a.hosts_cut_off).then(b.load_added.total_cmp(&a.load_added));
        worse.then(b.max_load.total_cmp(&a.max_load))
    });
    Ok(Impacts { intact_max_load: rounded(model.load.iter().copied().fold(0.0, f64::max)), failures: ranked })
}

/// To one decimal, after dropping the noise of the sums so that equal loads round alike.
fn rounded(load: f64) -> f64 {
    ((load * 1e4).round() / 1e3).round() / 10.0
}
