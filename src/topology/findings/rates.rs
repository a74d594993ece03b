//! Cables that are slower or narrower than their peers.

use std::hash::Hash;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::collector::{Collector, family};
use super::{FindingKind, Severity};
use crate::fabric::{Link, LinkRate, Position};
use crate::topology::Shape;

/// How many cables run at each rate, in each set of peers.
struct RateCounts<K>(FxHashMap<K, Vec<(LinkRate, usize)>>);

impl<K: Eq + Hash> RateCounts<K> {
    fn of(cables: impl Iterator<Item = (K, LinkRate)>) -> RateCounts<K> {
        let mut sets: FxHashMap<K, Vec<(LinkRate, usize)>> = FxHashMap::default();
        for (key, rate) in cables {
            let counts = sets.entry(key).or_default();
            match counts.iter_mut().find(|(known, _)| *known == rate) {
                Some((_, count)) => *count += 1,
                None => counts.push((rate, 1)),
            }
        }
        RateCounts(sets)
    }

    /// The commonest rate, and of equally common ones the fastest; none for a cable without peers.
    fn usual(&self, key: &K) -> Option<LinkRate> {
        let counts = self.0.get(key).filter(|counts| counts.len() > 1 || counts[0].1 > 1)?;
        counts.iter().max_by_key(|&&(rate, count)| (count, rate.gbps().0 as u32, rate)).map(|&(rate, _)| rate)
    }
}

pub(super) fn is_slower(rate: LinkRate, than: LinkRate) -> bool {
    rate.gbps() < than.gbps()
}

pub(super) fn slow_links(collector: &mut Collector) {
    between_switches(collector);
    to_hosts(collector);
}

/// A cable is slow only if both its switches have faster cables of the same class. So a switch of an older
/// generation is not a fault.
fn between_switches(collector: &mut Collector) {
    let fabric = collector.fabric;
    let rated =
        collector.graph.links.all().iter().filter_map(|link| Some((link, fabric.cable(link.near())?.rate?)));
    if rated.clone().map(|(_, rate)| rate).all_equal() {
        return;
    }
    let class = |link: &Link| match collector.shape {
        Shape::Dragonfly(d) => u16::from(d.groups[link.from.index()] == d.groups[link.to.index()]),
        _ => u16::from(collector.level(link.from)) + u16::from(collector.level(link.to)),
    };
    let on_switch = RateCounts::of(rated.clone().map(|(link, rate)| ((link.from, class(link)), rate)));
    let cables = rated.filter(|(link, _)| link.from < link.to);
    let anywhere = RateCounts::of(cables.clone().map(|(link, rate)| (class(link), rate)));
    let slow = cables.filter_map(|(link, rate)| {
        let usual = |switch| on_switch.usual(&(switch, class(link))).or(anywhere.usual(&class(link)));
        let (a, b) = (usual(link.from)?, usual(link.to)?);
        let (lower, higher) = if is_slower(a, b) { (a, b) } else { (b, a) };
        // Older hardware is slower per lane, so too few lanes mean a fault. Split ports have two by design.
        let is_narrow = rate.width == 1 && higher.width > 1;
        (is_slower(rate, lower) || is_narrow).then_some((
            link.near(),
            rate,
            if is_narrow { higher } else { lower },
        ))
    });
    for (at, rate, usual) in slow.collect_vec() {
        report(collector, at, rate, &format!("its peers run at {usual}"), usual);
    }
}

/// Compares each host with hosts of a similar name: those on its switch, or else those anywhere.
fn to_hosts(collector: &mut Collector) {
    let fabric = collector.fabric;
    let rated =
        fabric.hosts().filter_map(|host| Some((&fabric[host], fabric.cable(fabric[host].position)?.rate?)));
    if rated.clone().map(|(_, rate)| rate).all_equal() {
        return;
    }
    let hosts = rated.map(|(host, rate)| (host.position, family(&host.name), rate)).collect_vec();
    let kin_here = RateCounts::of(hosts.iter().map(|(at, family, rate)| ((at.switch, family), *rate)));
    let similar = RateCounts::of(hosts.iter().map(|(_, family, rate)| (family, *rate)));
    let here = RateCounts::of(hosts.iter().map(|(at, _, rate)| (at.switch, *rate)));
    for &(at, ref family, rate) in &hosts {
        let of_similar = kin_here.usual(&(at.switch, family)).or(similar.usual(&family));
        if let Some(usual) = of_similar.or(here.usual(&at.switch)).filter(|&usual| is_slower(rate, usual)) {
            let finding = report(collector, at, rate, &format!("its peers run at {usual}"), usual);
            // The only one of its kind may simply have an older adapter.
            if of_similar.is_none() && rate.width >= usual.width {
                finding.severity = Severity::Info;
            }
        }
    }
}

pub(super) fn report<'s>(
    collector: &'s mut Collector,
    at: Position,
    rate: LinkRate,
    but: &str,
    wanted: LinkRate,
) -> &'s mut super::Finding {
    let (far, positions) = (collector.far_end(at), collector.ports_of_cable(at));
    let percent: f64 = (100.0 * rate.gbps().0 / wanted.gbps().0).round_ties_even();
    let how = if rate.width < wanted.width { "narrower" } else { "slower" };
    let message = format!(
        "the cable from {} to {far} runs at {rate}, but {but}: it is {how}, with {:.0}% of the bandwidth",
        collector.port(at),
        percent,
    );
    let finding = collector.add(FindingKind::SlowLink, collector.key(positions[0]), positions, message);
    finding.extent = 100 - percent as u64;
    finding
}

/// The percentage in a message of `report`. JSON without `extent` has it nowhere else.
pub(crate) fn stated_bandwidth(message: &str) -> Option<u32> {
    message.strip_suffix("% of the bandwidth")?.rsplit(' ').next()?.parse().ok()
}
