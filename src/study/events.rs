//! Turns a scenario's events into the fabric's states, and the real staged repair for each.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::engine::Preset;
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Lid, LinkRate, Links, Peer, Port, Position, SwitchId};
use crate::ops::controller::{self, Update, lanes_differ};
use crate::ops::route::{Options, Plan};
use crate::routing::{Lft, RoutedFabric, Routing};
use crate::sim::timeline::{EventSettings, Incident, TableChange};
use crate::{topology, verify};

/// Cables go by their lower end, and switches by port 0.
#[derive(Default)]
struct Faults {
    down: BTreeSet<Position>,
    slow: BTreeMap<Position, LinkRate>,
}

/// Also says whether hosts are cut off in the end.
pub(super) fn incidents(
    built: &RoutedFabric,
    events: &[EventSettings],
    is_staged: bool,
) -> Result<(Vec<Incident>, bool)> {
    let (fabric, mut faults, mut all) = (&built.fabric, Faults::default(), Vec::<Incident>::new());
    // The tables under the ids of `built`, and the last repair under its own.
    let (mut installed, mut last): (RoutedFabric, Option<RoutedFabric>) = (built.clone(), None);
    for (at, events) in &events.iter().sorted_by_key(|event| event.at).chunk_by(|event| event.at) {
        let mut what: Vec<String> = events.map(|event| faults.apply(fabric, event)).try_collect()?;
        let plan: Plan = repair(built, faults.rest_of(fabric)?)
            .map_err(|error| Error::Refused(format!("the events at {at} cannot be repaired: {error}")))?;
        let (new, any_sl) = (&plan.routed, plan.verdict().any_sl());
        let absent: usize = fabric.host_count() - new.fabric.host_count();
        what.extend((absent > 0).then(|| format!("{} cut off", topology::counted(absent, "host"))));
        let lanes_change: bool = lanes_differ(last.as_ref().unwrap_or(built), new, any_sl);
        let old: Lft = installed.lft_on(&new.fabric)?;
        let mix = verify::transition(&new.fabric, &old, &new.routing, any_sl);
        let update: Update =
            if is_staged { Update::new(old, new, any_sl, lanes_change) } else { Update::default() };
        let mut stages: Vec<Vec<TableChange>> = Vec::new();
        for tables in update.tables().chain([new.routing.lft.clone()]) {
            let mut next: Lft = installed.routing.lft.clone();
            next.copy_by_guid(fabric, &tables, &new.fabric);
            withdraw_absent(&mut next, fabric, &new.fabric);
            stages.push(changes(fabric, &installed.routing.lft, &next));
            installed.routing = Routing::new(fabric, next);
        }
        stages.retain(|stage| !stage.is_empty() || lanes_change);
        all.push(Incident {
            at,
            what: what.join("; "),
            down: faults.down.iter().flat_map(|&part| cables(fabric, part)).collect(),
            slow: faults.rates(fabric).into_iter().map(|(at, rate)| (at, rate.gbps())).collect(),
            stages,
            sl2vl: Some(new.sl2vl_on(fabric)),
            is_safe_at_once: !(mix.forwarding_loop || mix.credit_loop || lanes_change),
        });
        last = Some(plan.routed);
    }
    Ok((all, last.is_some_and(|last| last.fabric.host_count() < fabric.host_count())))
}

fn repair(built: &RoutedFabric, fabric: Fabric) -> Result<Plan> {
    if built.routing.provenance.preset.is_empty() {
        return Err(Error::Refused("the tables were not made by `route`".into()));
    }
    let preset = Preset::from_toml(&built.routing.provenance.preset)?;
    let options = Options { keeps_absent_rows: false, ..Options::new(&preset) };
    let plan: Plan = controller::derive(built.baseline(), fabric, built.state(), &options)?;
    match (plan.passes(), plan.verdict().any_sl()) {
        (false, _) => Err(Error::Unverified),
        (true, false) => Err(Error::Refused(
            "the routing depends on path SLs, which open connections cannot change".into(),
        )),
        (true, true) => Ok(plan),
    }
}

/// The cable itself, or all of a switch's.
fn cables(fabric: &Fabric, part: Position) -> impl Iterator<Item = Position> {
    let all = fabric.cables_of(part.switch).map(move |(port, _)| Position { port, ..part });
    all.filter(move |&at| part.port == Port::MANAGEMENT || at == part).map(|at| {
        match fabric.cable(at).map(|cable| cable.peer) {
            Some(Peer::Switch(far)) => at.min(far),
            _ => at,
        }
    })
}

/// Packets for a host that is gone then end at their first switch, and load no other.
fn withdraw_absent(lft: &mut Lft, built: &Fabric, now: &Fabric) {
    let present: Vec<SwitchId> =
        built.switch_ids().filter(|&switch| now.same_switch(built, switch).is_some()).collect();
    for node in built.nodes().filter(|&node| now.by_port_guid(built.port_guid(node)).is_none()) {
        built
            .lids(node)
            .cartesian_product(&present)
            .for_each(|(lid, &switch)| lft.set(switch, lid, Port::NO_ROUTE));
    }
}

fn changes(fabric: &Fabric, old: &Lft, new: &Lft) -> Vec<TableChange> {
    let mut all: Vec<TableChange> =
        fabric.switch_ids().map(|switch| TableChange { switch, entries: Vec::new() }).collect();
    for lid in (0..=old.top().0).map(Lid).filter(|&lid| old.column(lid) != new.column(lid)) {
        for ((own, old), &new) in all.iter_mut().zip(old.column(lid)).zip(new.column(lid)) {
            own.entries.extend((*old != new).then_some((lid, Port(new))));
        }
    }
    all.retain(|change| !change.entries.is_empty());
    all
}

impl Faults {
    /// Says what happens.
    fn apply(&mut self, fabric: &Fabric, event: &EventSettings) -> Result<String> {
        let named = |text: &String, verb: &str| -> Result<Vec<Position>> {
            let parts: Vec<Position> = topology::named_parts(fabric, std::slice::from_ref(text), verb)?;
            let lower_end =
                |part: Position| cables(fabric, part).next().filter(|_| part.port != Port::MANAGEMENT);
            Ok(parts.into_iter().map(|part| lower_end(part).unwrap_or(part)).collect())
        };
        match (&event.fail, &event.slow, event.rate, &event.restore) {
            (Some(text), None, None, None) => {
                self.down.extend(named(text, "fail")?);
                Ok(format!("{text} fails"))
            }
            (None, Some(text), Some(rate), None) => {
                for part in named(text, "slow down")? {
                    let own = |at: Position| {
                        fabric.cable(at).and_then(|cable| cable.rate).unwrap_or(fabric.assumed_rate())
                    };
                    if let Some(own) = cables(fabric, part).map(own).find(|own| own.gbps() < rate.gbps()) {
                        return Err(Error::Refused(format!(
                            "cannot slow {text:?} down to {rate}: it has a cable of {own}"
                        )));
                    }
                    self.slow.insert(part, rate);
                }
                Ok(format!("{text} runs at {rate}"))
            }
            (None, None, None, Some(text)) => {
                let before: usize = self.down.len() + self.slow.len();
                for part in named(text, "restore")? {
                    self.down.remove(&part);
                    self.slow.remove(&part);
                }
                let unharmed = || {
                    Error::Refused(format!(
                        "cannot restore {text:?} at {}: no event has failed or slowed down just that part",
                        event.at
                    ))
                };
                (self.down.len() + self.slow.len() < before)
                    .then(|| format!("{text} returns"))
                    .ok_or_else(unharmed)
            }
            _ => Err(Error::Refused(format!(
                "the event at {} needs one of `fail`, `restore`, and `slow` with `rate`",
                event.at
            ))),
        }
    }

    /// Of the slow cables. One that is slow by itself and by its switch has the lower rate.
    fn rates(&self, fabric: &Fabric) -> BTreeMap<Position, LinkRate> {
        let fastest_first = self.slow.iter().sorted_by(|a, b| b.1.gbps().0.total_cmp(&a.1.gbps().0));
        fastest_first.flat_map(|(&part, &rate)| cables(fabric, part).map(move |at| (at, rate))).collect()
    }

    /// What the subnet manager finds: the largest piece of what works.
    fn rest_of(&self, fabric: &Fabric) -> Result<Fabric> {
        let (mut builder, usual, slow) = (fabric.to_builder(), fabric.assumed_rate(), self.rates(fabric));
        let set = |at: Position, rate: &mut Option<LinkRate>| {
            *rate = slow.get(&at).copied().or(*rate).or((!slow.is_empty()).then_some(usual));
        };
        builder.cables.iter_mut().for_each(|(a, b, rate)| set(*a.min(b), rate));
        builder.endpoints.iter_mut().for_each(|(endpoint, rate)| set(endpoint.position, rate));
        let slowed: Fabric =
            builder.build().map_err(|fault| Error::InvalidFabric { reason: fault.to_string() })?;
        let rest: Fabric = topology::without_parts(&slowed, &self.down.iter().copied().collect_vec())?;
        topology::pieces(&rest, &Links::new(&rest)).main(&rest)
    }
}
