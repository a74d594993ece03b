//! The published queuing schemes.
//!
//! Each gives a host a key. As published, the queue is the destination's key, or its difference
//! from the source's. But a connection uses one SL both ways, so by default the queue is the sum
//! of the two keys: each source still sorts destinations into the same sets as before.

use itertools::Itertools;

use super::{Assignment, refuse};
use crate::engine::kns::grid;
use crate::engine::{Problem, Scheme};
use crate::error::Result;
use crate::routing::Routing;
use crate::topology::Shape;

/// `sls` counts the SLs that are not reserved.
pub(super) fn assign(
    problem: &Problem,
    shape: &Shape,
    routing: &Routing,
    scheme: Scheme,
    sls: usize,
) -> Result<Assignment> {
    let (fabric, hosts, queues) =
        (problem.fabric, &routing.structure.host_order, usize::from(routing.lanes.queues));
    let digits = match (scheme, shape) {
        (Scheme::Iodet, Shape::Kns(kns)) => kns.dimensions.len() as u32,
        (Scheme::Iodet, _) => {
            return refuse("iodet goes by the dimensions of a KNS, and this fabric is none".into());
        }
        (Scheme::Xordet, _) if !queues.is_power_of_two() => {
            return refuse(format!("xordet needs a power of two as its number of queues, not {queues}"));
        }
        _ => 1,
    };
    let classes = queues.saturating_pow(digits);
    if classes > sls {
        return refuse(format!(
            "{scheme} with {queues} queues in {digits} dimension(s) needs {classes} SLs, but {sls} are free"
        ));
    }
    let mut class_of = vec![0; fabric.endpoints().len()];
    let by_leaf = hosts.iter().enumerate().chunk_by(|&(_, &host)| fabric[host].position.switch);
    for (leaf, (switch, members)) in by_leaf.into_iter().enumerate() {
        for (number, host) in members {
            class_of[host.index()] = match (scheme, shape) {
                (Scheme::Iodet, Shape::Kns(shape)) => {
                    grid::coordinates(shape, switch).iter().rev().fold(0, |key, c| key * queues + c % queues)
                }
                (Scheme::Xordet, _) => digits_of(number, queues).fold(0, |key, digit| key ^ digit),
                (Scheme::Flow2sl | Scheme::Bbq, _) => number * queues / hosts.len(),
                (Scheme::Vftree, _) => leaf % queues,
                _ => number % queues,
            } as u16;
        }
    }
    let queue = |(to, from): (usize, usize)| match (scheme, problem.preset.one_way_sls) {
        (Scheme::Vftree | Scheme::Flow2sl, true) => (to + queues - from) % queues,
        (_, true) => to,
        (Scheme::Xordet, false) => to ^ from,
        (_, false) => (0..digits)
            .map(|digit| queues.pow(digit))
            .map(|unit| (to / unit + from / unit) % queues * unit)
            .sum(),
    } as u8;
    Ok(Assignment {
        class_of,
        classes,
        queues: (0..classes).cartesian_product(0..classes).map(queue).collect(),
    })
}

fn digits_of(number: usize, base: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(number), move |rest| Some(rest / base))
        .take_while(|&rest| rest > 0)
        .map(move |rest| rest % base)
}
