//! Lanes: queues against head-of-line blocking, and lanes reserved for an SL.
//!
//! Each lane is a copy of the engine's VLs, and every SL is mapped to a lane, so the engine's
//! deadlock argument holds in each and no SL is unsafe.

mod auto;
mod formula;
mod numbering;
mod oversubscription;

use itertools::Itertools;

use super::kns::grid;
use super::{Preset, Problem, Scheme};
use crate::error::{Error, Result};
use crate::fabric::{Node, Port, SwitchId};
use crate::routing::{Arbitration, Lanes, PathSl, ReservedLane, Routing, Sl, Sl2Vl, SwitchSl2Vl, Vl, VlMap};
use crate::topology::{Kns, Shape};
use numbering::LaneNumbers;

/// What current switches have.
const USUAL_VLS: u8 = 8;
const MOST_VLS: u8 = 15;
const USUAL_QUEUES: u8 = 4;

/// The queue of every pair of hosts, by class.
struct Assignment {
    /// By endpoint.
    class_of: Vec<u16>,
    classes: usize,
    /// By the destination's class, then the source's: an index into the SLs that are not reserved.
    queues: Vec<u8>,
}

fn queue_count(preset: &Preset) -> u8 {
    preset.queues.unwrap_or(if preset.queuing.is_some() { USUAL_QUEUES } else { 1 })
}

pub(super) fn lane_count(preset: &Preset) -> usize {
    usize::from(queue_count(preset)) + preset.lanes.len()
}

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::Refused(message))
}

/// The most VLs that the engine may use for one lane. Refuses lanes that cannot exist.
pub(super) fn widest_lane(preset: &Preset) -> Result<u8> {
    let budget = preset.vls.unwrap_or(USUAL_VLS);
    if !(1..=MOST_VLS).contains(&budget) {
        return refuse(format!("the VL budget is {budget}, but a link has 1 to {MOST_VLS} data VLs"));
    }
    match (preset.queuing, preset.queues) {
        (_, Some(0)) => return refuse("a queuing scheme needs at least one queue".into()),
        (None, Some(2..)) => {
            return refuse("queues need a scheme that fills them; add --queuing auto".into());
        }
        _ => {}
    }
    if preset.multipath.delta == 0 || preset.multipath.stages.contains(&0) {
        return refuse("the multipath delta and stages are counted from 1".into());
    }
    for (index, lane) in preset.lanes.iter().enumerate() {
        let name = &lane.name;
        if !(1..Sl::COUNT as u8).contains(&lane.sl)
            || preset.lanes[..index].iter().any(|other| other.sl == lane.sl)
        {
            return refuse(format!("lane {name:?} needs an SL of its own from 1 to 15, not {}", lane.sl));
        }
        if lane.weight.is_some_and(|weight| lane.priority || !(1.0 / 64.0..=64.0).contains(&weight)) {
            return refuse(format!("lane {name:?} takes either priority, or a weight from 1/64 to 64"));
        }
    }
    check_budget(preset, 1)?;
    let lanes = lane_count(preset) as u8;
    let carried = preset.ceiling.map_or(budget, |ceiling| ceiling.vls);
    if lanes > carried {
        return Err(Error::TooFewVls {
            message: format!(
                "{} queue(s) and {} reserved lane(s) need {lanes} VLs, but the deployment carries only {carried}",
                queue_count(preset),
                preset.lanes.len(),
            ),
        });
    }
    if preset.queuing == Some(Scheme::Iodet) && queue_count(preset) > 1 && !preset.allows_per_port() {
        return refuse("iodet needs the plugin's per-port SL2VL, but the deployment loads files".into());
    }
    let width = budget.min(carried) / lanes;
    if lanes == 1 {
        return Ok(width);
    }
    // No engine uses more than two VLs in each of several lanes.
    let two_fit = width > 1 && lane_numbers(preset, 2).is_ok();
    if two_fit { Ok(2) } else { lane_numbers(preset, 1).map(|_| 1) }
}

fn lane_numbers(preset: &Preset, width: u8) -> Result<LaneNumbers> {
    let vls = preset.vls.unwrap_or(USUAL_VLS).min(preset.ceiling.map_or(MOST_VLS, |ceiling| ceiling.vls));
    let reserved = preset.lanes.len() as u8;
    LaneNumbers::new(queue_count(preset), reserved, width, vls).ok_or_else(|| Error::TooFewVls {
        message: format!(
            "{reserved} reserved lanes do not fit {vls} VLs: adapters have 4, so every fourth VL \
             belongs to the first queue"
        ),
    })
}

/// Refuses a preset whose lanes, of `width` VLs each, exceed its VL budget.
pub(super) fn check_budget(preset: &Preset, width: u8) -> Result<()> {
    let (budget, needed) = (preset.vls.unwrap_or(USUAL_VLS), lane_count(preset) * usize::from(width));
    if needed <= usize::from(budget) {
        return Ok(());
    }
    Err(Error::TooFewVls {
        message: format!(
            "{} queue(s) and {} reserved lane(s) of {width} VL(s) each need {needed} VLs, but the budget is {budget}; \
         use fewer queues, or raise --vls if the ports have more",
            queue_count(preset),
            preset.lanes.len(),
        ),
    })
}

/// Copies the engine's VLs into every lane. Returns a remark if some queues have to share a lane.
pub(super) fn apply(problem: &Problem, shape: &Shape, routing: &mut Routing) -> Result<Option<String>> {
    let preset = problem.preset;
    let reserved = preset.lanes.iter().map(|l| ReservedLane {
        name: l.name.clone(),
        sl: Sl(l.sl),
        priority: l.priority,
    });
    routing.lanes =
        Lanes { width: routing.lanes.width, queues: queue_count(preset), reserved: reserved.collect() };
    let numbers = lane_numbers(preset, routing.lanes.width)?;
    routing.arbitration = arbitration(preset, &numbers, routing.lanes.width);
    if routing.lanes.count() == 1 {
        return Ok(None);
    }
    let queues = routing.lanes.queues;
    let free = Sl::all().filter(|sl| preset.lanes.iter().all(|lane| lane.sl != sl.0)).collect_vec();
    let assignment = match preset.queuing.filter(|_| queues > 1) {
        None => None,
        Some(Scheme::Auto) => Some(auto::assign(problem, routing)),
        Some(scheme) => Some(formula::assign(problem, shape, routing, scheme, free.len())?),
    };
    routing.path_sl = assignment.map(|assignment| path_sl(problem, &assignment, &free));
    // IODET reads the queue from the digit of the SL that belongs to the link's dimension.
    let lane = |sl: Sl, digit: u8| match free.iter().position(|&other| other == sl) {
        Some(nth) => numbers.of_queue(nth / usize::from(queues).pow(digit.into()) % usize::from(queues)),
        None => numbers.reserved[preset.lanes.iter().position(|lane| lane.sl == sl.0).unwrap_or(0)],
    };
    let width = routing.lanes.width;
    let row = |base: VlMap, digit: u8| VlMap::from_fn(|sl| Vl(lane(sl, digit) * width + base.vl(sl).0));
    match (&mut routing.sl2vl, shape) {
        (sl2vl, Shape::Kns(kns)) if preset.queuing == Some(Scheme::Iodet) && queues > 1 => {
            let table = |switch| by_dimension(problem, kns, sl2vl, switch, &row);
            let switches = problem.fabric.switch_ids().map(table).collect();
            *sl2vl = Sl2Vl::PerPort {
                switches,
                endpoints: vec![row(VlMap::ZERO, 0); problem.fabric.endpoints().len()],
            };
        }
        (sl2vl, _) => sl2vl.rows_mut().for_each(|base| *base = row(*base, 0)),
    }
    let own = numbers.queues.len();
    Ok((own < usize::from(queues)).then(|| {
        format!("the {queues} queues share {own} lane(s), since adapters would put the other VLs on a reserved lane")
    }))
}

/// One switch's SL2VL under IODET. `row` gives the row for a base row and the output's dimension.
fn by_dimension(
    problem: &Problem,
    kns: &Kns,
    base: &Sl2Vl,
    switch: SwitchId,
    row: &dyn Fn(VlMap, u8) -> VlMap,
) -> SwitchSl2Vl {
    let dimension = |switch: SwitchId| grid::dimension(kns, switch).map(|dimension| dimension as u8);
    let of_port = |port: u8| {
        problem
            .links
            .at(switch, Port(port))
            .and_then(|link| dimension(switch).or(dimension(problem.links[link].to)))
    };
    let digits = (0..=problem.fabric[switch].ports).map(|port| of_port(port).unwrap_or(0)).collect_vec();
    match base {
        Sl2Vl::Uniform(base) => {
            SwitchSl2Vl::from_classes(&vec![0; digits.len()], &digits, |_, digit| row(*base, digit))
        }
        Sl2Vl::PerPort { .. } => SwitchSl2Vl::from_fn(problem.fabric[switch].ports, |from, to| {
            row(base.row(switch, from, to), digits[to.index()])
        }),
    }
}

/// Switches, and adapters that are no hosts, are in class 0.
fn path_sl(problem: &Problem, assignment: &Assignment, free: &[Sl]) -> PathSl {
    let class = |node: Node| match node {
        Node::Endpoint(endpoint) => assignment.class_of[endpoint.index()],
        Node::Switch(_) => 0,
    };
    let sls = assignment.queues.iter().map(|&queue| free[usize::from(queue)]).collect();
    PathSl::by_class(problem.fabric, class, assignment.classes, sls)
}

/// The heaviest lane gets at most the largest weight, 255, and a queue at most one full packet.
fn arbitration(preset: &Preset, numbers: &LaneNumbers, width: u8) -> Arbitration {
    let queues = numbers.queues.iter().map(|&number| (number, false, 1.0));
    let reserved = numbers.reserved.iter().zip(&preset.lanes);
    let reserved = reserved.map(|(&number, lane)| (number, lane.priority, lane.weight.unwrap_or(1.0)));
    let shares = queues.chain(reserved).sorted_by_key(|&(number, ..)| number).collect_vec();
    let heaviest = shares.iter().map(|share| share.2).fold(1.0, f64::max);
    let unit = f64::from(Arbitration::PACKET_WEIGHT).min((f64::from(u8::MAX) / heaviest).floor());
    let mut tables = Arbitration { high: Vec::new(), low: Vec::new(), high_limit: 0 };
    for ((lane, priority, share), offset) in shares.into_iter().cartesian_product(0..width) {
        let table = if priority { &mut tables.high } else { &mut tables.low };
        table.push((Vl(lane * width + offset), (share * unit).round().max(1.0) as u8));
    }
    if !tables.high.is_empty() {
        // Sixteen full packets, so that a flood on the priority SL cannot starve the rest.
        tables.high_limit = 16;
    }
    tables
}
