//! Lets routes break the order where that makes them shorter, and gives each pair of switches
//! that does so a further VL in which its paths close no cycle.
//!
//! Both directions of a pair share the VL, since a connection has one SL. The result is safe
//! only while applications use their path SLs.

use std::cmp::Reverse;

use itertools::Itertools;

use super::router::Order;
use crate::engine::Task;
use crate::engine::turns::{State, Turn, Turns};
use crate::error::Result;
use crate::fabric::{Node, SwitchId};
use crate::routing::{PathSl, Routing, Sl, Sl2Vl, Vl, VlMap};

/// The table of path SLs, and the time to fill it, grow with the square of this.
const MOST_SWITCHES: usize = 400;

/// In hops. The lower the fine, the better the balance, but the more pairs need a layer.
const FINES: [f32; 2] = [0.1, 0.6];

/// The routing and its strain, unless it needs more than `width` VLs.
pub(super) fn route(task: &Task, order: &Order, width: u8) -> Result<Option<(Routing, f64)>> {
    for fine in FINES.into_iter().filter(|_| task.fabric.switch_count() <= MOST_SWITCHES) {
        let (mut routing, strain) = super::tables(task, order, Some(fine))?;
        if let Some(sls) = assign(task, &routing, order, width - routing.lanes.width) {
            install(task, &mut routing, sls);
            return Ok(Some((routing, strain)));
        }
    }
    Ok(None)
}

/// By pair of switches: SL 0 if it keeps to the order, or one more than its layer.
fn assign(task: &Task, routing: &Routing, order: &Order, most: u8) -> Option<Vec<Sl>> {
    let Task { fabric, links, .. } = *task;
    let paths = |from: SwitchId, to: SwitchId| {
        fabric.nodes_of(to).flat_map(|node| fabric.lids(node)).map(move |lid| routing.path(links, from, lid))
    };
    let both_ways = |(a, b): (SwitchId, SwitchId)| paths(a, b).chain(paths(b, a));
    let breakers = fabric
        .switch_ids()
        .array_combinations()
        .map(|[a, b]| (a, b))
        .filter(|&pair| !both_ways(pair).all(|path| order.allows(path)));
    let with_turns = breakers.map(|pair| {
        let turns = both_ways(pair).flat_map(|path| path.tuple_windows()).unique();
        (
            pair,
            turns.map(|(from, to): (usize, usize)| Turn { from: from as u32, link: to as u32 }).collect_vec(),
        )
    });
    let (mut layers, switches) = (Vec::new(), fabric.switch_count());
    let mut sls = vec![Sl(0); switches * switches];
    for ((a, b), turns) in with_turns.sorted_by_key(|(_, turns)| Reverse(turns.len())) {
        let layer = place(&mut layers, &turns, most, || Turns::new(links, &Sl2Vl::uniform(VlMap::ZERO), 1))?;
        sls[a.index() * switches + b.index()] = Sl(layer as u8 + 1);
        sls[b.index() * switches + a.index()] = Sl(layer as u8 + 1);
    }
    Some(sls)
}

fn install(task: &Task, routing: &mut Routing, sls: Vec<Sl>) {
    let fabric = task.fabric;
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

/// The layer that needs the fewest new turns and has room for them, or else a new one.
fn place<'a>(
    layers: &mut Vec<Turns<'a>>,
    turns: &[Turn],
    most: u8,
    empty: impl Fn() -> Turns<'a>,
) -> Option<usize> {
    let is_open = |layer: &Turns| turns.iter().all(|&turn| layer.state(turn) != State::Blocked);
    let new_turns = |layer: &Turns| turns.iter().filter(|&&turn| layer.state(turn) == State::Untried).count();
    let mut candidates = layers.iter().positions(is_open).sorted_by_key(|&layer| new_turns(&layers[layer]));
    candidates.find(|&layer| layers[layer].insert_all(turns).is_ok()).or_else(|| {
        let mut layer = empty();
        (layers.len() < usize::from(most) && layer.insert_all(turns).is_ok()).then(|| {
            layers.push(layer);
            layers.len() - 1
        })
    })
}
