//! How oversubscribed the ways to and from each host are, when all hosts send to all.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::engine::Problem;
use crate::fabric::{EndpointId, Position, SwitchId};
use crate::routing::Routing;

/// The ratio of traffic to capacity at the tightest of three cuts: around the host, its switch and its group.
/// It is at least 1.
#[derive(Clone, Copy)]
pub(super) struct Oversubscription {
    pub inbound: f64,
    pub outbound: f64,
}

#[derive(Clone, Copy, Default)]
struct Cut {
    hosts: f64,
    sent: f64,
    capacity: f64,
}

/// How much more oversubscription, on average, makes hosts worth setting apart.
const STEP: f64 = 1.25;

/// The oversubscription of each host, in host order.
pub(super) fn of_hosts(problem: &Problem, routing: &Routing) -> Vec<Oversubscription> {
    let Problem { fabric, links, .. } = *problem;
    let rate = |at: Position| fabric.cable(at).and_then(|cable| cable.rate).map(|rate| rate.gbps().0);
    let hosts =
        routing.structure.host_order.iter().map(|&host: &EndpointId| fabric[host].position).collect_vec();
    let mut cabled = hosts.iter().copied().chain(links.all().iter().map(|link| link.near()));
    let is_rated = !problem.preset.ignore_rates && cabled.all(|at| rate(at).is_some());
    let rate = |at: Position| rate(at).filter(|_| is_rated).unwrap_or(1.0);
    let cuts = |part: &dyn Fn(SwitchId) -> u32| {
        let mut cuts: FxHashMap<u32, Cut> = FxHashMap::default();
        for &at in &hosts {
            let cut = cuts.entry(part(at.switch)).or_default();
            (cut.hosts, cut.sent) = (cut.hosts + 1.0, cut.sent + rate(at));
        }
        for link in links.all().iter().filter(|link| part(link.from) != part(link.to)) {
            cuts.entry(part(link.from)).or_default().capacity += rate(link.near());
        }
        hosts.iter().map(|at| cuts[&part(at.switch)]).collect_vec()
    };
    let by_switch = cuts(&|switch| switch.0);
    let by_group = cuts(&|switch| routing.structure.groups.get(switch.index()).copied().unwrap_or(switch.0));
    let (count, sent) = (hosts.len() as f64, hosts.iter().map(|&at| rate(at)).sum::<f64>());
    let ratio = |(&at, switch, group): (&Position, Cut, Cut)| {
        let cuts = [Cut { hosts: 1.0, sent: rate(at), capacity: rate(at) }, switch, group];
        let tightest = |pairs: &dyn Fn(&Cut) -> f64| {
            let crossed = cuts.iter().filter(|cut| cut.hosts < count);
            crossed.map(|cut| pairs(cut) / (count - 1.0) / cut.capacity).fold(1.0, f64::max)
        };
        Oversubscription {
            inbound: tightest(&|cut| (sent - cut.sent) * cut.hosts),
            outbound: tightest(&|cut| cut.sent * (count - cut.hosts)),
        }
    };
    itertools::izip!(&hosts, by_switch, by_group).map(ratio).collect()
}

/// The inbound oversubscription from which hosts are permanently congested, compared with the others. There is
/// none unless both kinds have at least `least` hosts.
pub(super) fn threshold(ratios: &[Oversubscription], least: usize) -> Option<f64> {
    let sorted = ratios.iter().map(|ratio| ratio.inbound).sorted_by(f64::total_cmp).collect_vec();
    let (total, mut below) = (sorted.iter().sum::<f64>(), 0.0);
    let steps = (1..sorted.len()).filter_map(|at| {
        below += sorted[at - 1];
        let (few, rest) = (at.min(sorted.len() - at), (sorted.len() - at) as f64);
        let ratio = (total - below) / rest / (below / at as f64);
        let is_step = sorted[at] > sorted[at - 1] && few >= least && ratio >= STEP;
        is_step.then_some((sorted[at], ratio.ln() * (at as f64 * rest).sqrt()))
    });
    steps.max_by(|a, b| a.1.total_cmp(&b.1)).map(|step| step.0)
}
