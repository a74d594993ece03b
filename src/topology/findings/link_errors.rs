//! Tells bad cables from reboots and from old totals, by the port counters at both their ends.

use itertools::Itertools;

use super::collector::{Collector, listed};
use super::{FindingKind, Severity};
use crate::fabric::{Count, Counter, Counters, Peer, Position, SwitchId};

/// From these counts on, a cable is bad: between two readings, and in a total of unknown age.
/// A healthy cable may have a bit error now and then, but no overrun and no loss of integrity.
const LIMITS: [(Counter, u64, u64); 6] = [
    (Counter::SymbolErrors, 10, 100),
    (Counter::ReceiveErrors, 5, 10),
    (Counter::Recoveries, 2, 5),
    (Counter::IntegrityErrors, 1, 1),
    (Counter::Overruns, 1, 1),
    (Counter::LinkDowns, 2, 5),
];
/// What a link's going down and training again may add to a switch port's counters.
const PER_REBOOT: [(Counter, u64); 3] =
    [(Counter::SymbolErrors, 500), (Counter::ReceiveErrors, 5), (Counter::Recoveries, 2)];
/// More link downs than this between two readings are no reboots.
const MOST_REBOOTS: u64 = 5;
/// The same in a total of unknown age.
const MOST_REBOOTS_EVER: u64 = 100;

type End = (Position, bool);

pub(super) fn report(collector: &mut Collector, counters: &Counters) {
    let fabric = collector.fabric;
    let ports = fabric
        .switch_ids()
        .flat_map(|switch| fabric.cables_of(switch).map(move |(port, _)| Position { switch, port }));
    let cables: Vec<[End; 2]> =
        ports.map(|at| Counters::ends(fabric, at)).filter(|[near, far]| near.0 <= far.0).collect();
    let reboots: Vec<u64> =
        fabric.switch_ids().map(|switch| reboots_of(collector, counters, switch)).collect();
    let mut old: Vec<Position> = Vec::new();
    for ends @ [(at, _), (far, is_to_host)] in cables {
        let downs = |count: fn(&Count) -> u64| {
            ends.map(|end| count(&counters[(end, Counter::LinkDowns)])).into_iter().max().unwrap_or(0)
        };
        let is_timed: bool = ends.iter().any(|&end| counters[(end, Counter::LinkDowns)].rise.is_some());
        let excused: u64 = match is_to_host {
            true if downs(Count::recent) > if is_timed { MOST_REBOOTS } else { MOST_REBOOTS_EVER } => 0,
            true => downs(Count::recent),
            false => downs(Count::recent).min(reboots[at.switch.index()] + reboots[far.switch.index()]),
        };
        let exceeds = |end: End,
                       (counter, timed, untimed): (Counter, u64, u64),
                       value: u64,
                       reboots: u64,
                       is_rise: bool| {
            // An adapter's own counters start from 0 when its host boots.
            let each = PER_REBOOT.iter().find(|own| own.0 == counter).filter(|_| !end.1).map(|own| own.1);
            value.saturating_sub(
                reboots.saturating_mul(each.unwrap_or(u64::from(counter == Counter::LinkDowns))),
            ) >= if is_rise { timed } else { untimed }
        };
        let all = ends
            .into_iter()
            .cartesian_product(LIMITS)
            .map(|(end, limits)| (end, limits, counters[(end, limits.0)]));
        let is_bad = |&(end, limits, count): &(End, _, Count)| {
            count.is_saturated || exceeds(end, limits, count.recent(), excused, count.rise.is_some())
        };
        let bad: Vec<(End, Counter, Count)> =
            all.clone().filter(is_bad).map(|(end, limits, count)| (end, limits.0, count)).collect();
        if !bad.is_empty() {
            report_cable(collector, counters, at, &bad);
        } else if all
            .filter(|own| own.1.0 != Counter::LinkDowns)
            .any(|(end, limits, count)| exceeds(end, limits, count.total, downs(|own| own.total), false))
        {
            old.push(at);
        }
    }
    if !old.is_empty() {
        let cables: String = listed(
            old.iter().map(|&at| format!("{} to {}", collector.port(at), collector.far_end(at))),
            "and",
        );
        let message = format!(
            "{} errors in their totals that have not risen between the readings: {cables}",
            if old.len() == 1 { "a cable has".into() } else { format!("{} cables have", old.len()) }
        );
        let count = old.len() as u64;
        collector.add(FindingKind::OldErrors, "all", old, message).extent = count;
    }
}

/// A switch that reboots takes all its links down at once, as its neighbours count.
fn reboots_of(collector: &Collector, counters: &Counters, switch: SwitchId) -> u64 {
    let neighbours = collector.graph.links.leaving(switch).iter();
    let downs: Vec<u64> = neighbours
        .map(|link| counters[((link.far(), false), Counter::LinkDowns)].recent())
        .sorted()
        .collect();
    if downs.len() > 1 { downs[(downs.len() - 1) / 2] } else { 0 }
}

fn report_cable(collector: &mut Collector, counters: &Counters, at: Position, bad: &[(End, Counter, Count)]) {
    let figure = |&(_, counter, count): &(End, Counter, Count)| {
        let amount = |number: u64| match (number, counter.noun().strip_suffix('y')) {
            (1, _) => format!("1 {}", counter.noun()),
            (_, Some(stem)) => format!("{number} {stem}ies"),
            _ => format!("{number} {}s", counter.noun()),
        };
        match (count.is_saturated, count.rise, counters.seconds) {
            (true, ..) => format!("{} (saturated)", amount(counter.limit())),
            (_, Some(rise), Some(seconds)) => format!(
                "{} in {seconds} s ({:.0} an hour)",
                amount(rise),
                rise as f64 * 3600.0 / seconds as f64
            ),
            (_, Some(rise), None) => format!("{} between the readings", amount(rise)),
            (_, None, _) => format!("{} of unknown age", amount(count.total)),
        }
    };
    let at_end = |own: &[(End, Counter, Count)]| {
        let name: String = if own[0].0 == (at, false) { collector.port(at) } else { collector.far_end(at) };
        format!("{name} counts {}", listed(own.iter().map(figure), "and"))
    };
    let counts: String = bad.chunk_by(|a, b| a.0 == b.0).map(at_end).join("; ");
    let message =
        format!("the cable from {} to {} has errors: {counts}", collector.port(at), collector.far_end(at));
    let is_certain: bool = bad.iter().any(|(.., count)| count.is_saturated || count.rise.is_some());
    let drain: Option<String> =
        matches!(collector.fabric.cable(at).map(|cable| cable.peer), Some(Peer::Switch(_))).then(|| {
            format!(
                "move its traffic with `lanewright drain DIR {}:{}`, then ",
                collector.fabric[at.switch].port_guid, at.port
            )
        });
    let finding =
        collector.add(FindingKind::LinkErrors, collector.key(at), collector.ports_of_cable(at), message);
    finding.extent = bad.iter().fold(0, |sum: u64, own| {
        sum.saturating_add(if own.2.is_saturated { own.2.total } else { own.2.recent() })
    });
    finding
        .advice
        .insert_str(0, &drain.unwrap_or_else(|| "take the host out of the scheduler, then ".into()));
    if !is_certain {
        finding.severity = Severity::Warning;
        finding.advice.insert_str(0, "take a second reading; if they rise, ");
    }
}
