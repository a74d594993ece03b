//! The engines' promises, judged by the verifier.

mod any_fabric;
mod lanes;
mod repair;
mod shapes;
mod switch_lids;
mod trees;

use itertools::Itertools;
use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use super::{Preset, Scope};
use crate::fabric::Fabric;
use crate::ops::route::Plan;
use crate::routing::Routing;
use crate::topology::Spec;

/// A plan that passed verification, and keeps its engine's guarantees.
#[track_caller]
pub fn plan(fabric: Fabric, preset: &str) -> Plan {
    let plan = Plan::new(fabric, &Preset::from_toml(preset).unwrap()).unwrap();
    assert!(plan.passes(), "{preset}: {}: {:?}", plan.reason, plan.verdict());
    let (promised, verdict) = (Preset::from_toml(preset).unwrap().guarantees(), plan.verdict());
    assert!(verdict.switch_lids_deadlock_free || promised.scope == Scope::Adapters, "{}", plan.reason);
    assert!(verdict.any_sl || !promised.any_sl, "{}", plan.reason);
    plan
}

#[track_caller]
pub fn routed(fabric: Fabric, preset: &str) -> (Fabric, Routing) {
    let routed = plan(fabric, preset).routed;
    (routed.fabric, routed.routing)
}

#[track_caller]
fn refusal(fabric: Fabric, preset: &str) -> String {
    Plan::new(fabric, &Preset::from_toml(preset).unwrap()).unwrap_err().to_string()
}

pub fn graph(hosts: &[usize], cables: &[(usize, usize)]) -> Fabric {
    Spec::graph(hosts, cables).fabric()
}

/// A connected multigraph, with some switches bare of hosts.
pub fn random_fabric(random: &mut Pcg64Mcg, most: usize) -> Fabric {
    let size = random.random_range(2..=most);
    let reach = random.random_range(1..=size);
    let mut cables = (1..size).map(|s| (s, random.random_range(s.saturating_sub(reach)..s))).collect_vec();
    for _ in 0..random.random_range(0..=2 * size) {
        cables.push((random.random_range(0..size), random.random_range(0..size)));
    }
    cables.retain(|(a, b)| a != b);
    let hosts = (0..size).map(|s| random.random_range(usize::from(s < 2)..4)).collect_vec();
    Spec::graph(&hosts, &cables).shuffled(random.random()).fabric()
}

/// A regular fabric of any shape, with cables failed where it has some to spare.
fn damaged_fabric(random: &mut Pcg64Mcg) -> Fabric {
    let mut pick = |range: std::ops::RangeInclusive<u16>| random.random_range(range);
    let spec = match pick(0..=7) {
        0 => Spec::fat_tree(2 * pick(2..=3), pick(2..=3)),
        1 => Spec::dragonfly(pick(1..=2), pick(2..=4), pick(1..=2)),
        2 => Spec::dragonfly_plus(pick(1..=2), pick(2..=3), pick(2..=3), pick(1..=2)),
        3 => Spec::kns(pick(3..=6), 2, 1, pick(1..=2)),
        4 => Spec::kns(3, 3, 1, 1),
        5 => Spec::torus(&[pick(3..=12)], 1),
        6 => Spec::torus(&[pick(2..=5), pick(3..=6)], 1),
        _ => Spec::hyperx(&[pick(2..=4), pick(2..=4), 2], 1),
    };
    let spec = spec.shuffled(random.random());
    crate::topology::generate(&spec.clone().failed(random.random_range(0.0..15.0)))
        .unwrap_or_else(|_| spec.fabric())
}
