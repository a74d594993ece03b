//! Lets routes violate the link order where that makes them shorter. As in LASH and DFSSSP, each
//! pair of switches that does so gets a layer: a further VL in which its paths close no cycle.
//!
//! Both directions of a pair share the VL, since a connection has one SL. The result is safe
//! only while applications use their path SLs.

use std::cmp::Reverse;

use itertools::Itertools;

use super::order::LinkOrder;
use crate::engine::Problem;
use crate::engine::cdg::{Cdg, Turn, TurnState};
use crate::engine::tuning::general::{LAYER_PENALTIES, LAYERS_UP_TO_SWITCHES};
use crate::error::Result;
use crate::fabric::{Fabric, Node, SwitchId};
use crate::routing::{PathSl, Routing, Sl, Sl2Vl, Vl, VlMap};

/// The routing and its `Router::congestion`, unless it needs more than `vls` VLs.
pub(super) fn route(problem: &Problem, order: &LinkOrder, vls: u8) -> Result<Option<(Routing, f64)>> {
    if problem.fabric.switch_count() > LAYERS_UP_TO_SWITCHES {
        return Ok(None);
    }
    for penalty in LAYER_PENALTIES {
        let (mut routing, congestion) = super::balanced_tables(problem, order, Some(penalty))?;
        if let Some(sls) = assign_sls(problem, &routing, order, vls - routing.lanes.width) {
            install(problem.fabric, &mut routing, sls);
            return Ok(Some((routing, congestion)));
        }
    }
    Ok(None)
}

/// By pair of switches: SL 0 if it keeps to the order, or else one more than its layer.
fn assign_sls(problem: &Problem, routing: &Routing, order: &LinkOrder, most_layers: u8) -> Option<Vec<Sl>> {
    let Problem { fabric, links, .. } = *problem;
    let empty = Cdg::new(links, &Sl2Vl::uniform(VlMap::ZERO), 1);
    let paths = |from: SwitchId, to: SwitchId| {
        fabric.nodes_of(to).flat_map(|node| fabric.lids(node)).map(move |lid| routing.path(links, from, lid))
    };
    let both_ways = |[a, b]: [SwitchId; 2]| paths(a, b).chain(paths(b, a));
    let violators = fabric
        .switch_ids()
        .array_combinations()
        .filter(|&pair| !both_ways(pair).all(|path| order.allows(path)));
    let with_turns = violators.map(|pair| {
        let link_pairs = both_ways(pair).flat_map(|path| path.tuple_windows()).unique();
        (pair, link_pairs.map(|(from, link)| Turn { from: empty.channel(from, 0), link }).collect_vec())
    });
    let (mut layers, switches) = (Vec::new(), fabric.switch_count());
    let mut sls = vec![Sl(0); switches * switches];
    for ([a, b], turns) in with_turns.sorted_by_key(|(_, turns)| Reverse(turns.len())) {
        let sl = Sl(add_to_a_layer(&mut layers, &turns, most_layers, &empty)? as u8 + 1);
        sls[a.index() * switches + b.index()] = sl;
        sls[b.index() * switches + a.index()] = sl;
    }
    Some(sls)
}

/// Adds turns to the layer that needs the fewest new ones and stays acyclic, or else to a new layer.
fn add_to_a_layer<'a>(
    layers: &mut Vec<Cdg<'a>>,
    turns: &[Turn],
    most_layers: u8,
    empty: &Cdg<'a>,
) -> Option<usize> {
    let count = |layer: &Cdg, state| turns.iter().filter(|&&turn| layer.state(turn) == state).count();
    let open = layers.iter().positions(|layer| count(layer, TurnState::Blocked) == 0);
    let mut candidates = open.sorted_by_key(|&layer| count(&layers[layer], TurnState::Untried));
    candidates.find(|&layer| layers[layer].insert_all(turns).is_ok()).or_else(|| {
        let mut layer = empty.clone();
        (layers.len() < usize::from(most_layers) && layer.insert_all(turns).is_ok()).then(|| {
            layers.push(layer);
            layers.len() - 1
        })
    })
}

/// Maps the SL of each layer to a VL after those of the order.
fn install(fabric: &Fabric, routing: &mut Routing, sls: Vec<Sl>) {
    let Some(&Sl(layers @ 1..)) = sls.iter().max() else { return };
    let first = routing.lanes.width;
    for row in routing.sl2vl.rows_mut() {
        *row =
            VlMap::from_fn(|sl| if (1..=layers).contains(&sl.0) { Vl(first + sl.0 - 1) } else { row.vl(sl) });
    }
    let class = |node: Node| fabric.position(node).switch.0 as u16;
    routing.lanes.width += layers;
    routing.path_sl = Some(PathSl::by_class(fabric, class, fabric.switch_count(), sls));
}
