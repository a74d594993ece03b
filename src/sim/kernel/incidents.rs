//! Takes cables down and up, loads the repaired tables switch by switch, and measures what that costs.

use rand::seq::SliceRandom;
use rustc_hash::FxHashMap;

use super::Kernel;
use crate::fabric::{Position, SwitchId};
use crate::routing::Sl2Vl;
use crate::sim::Picos;
use crate::sim::link::{End, Pace};
use crate::sim::network::{Event, Net};
use crate::sim::packet::{Packet, PacketKind};
use crate::sim::results::Recovery;
use crate::sim::slots::Rng;
use crate::sim::table::{LinkId, MessageId, PacketId, Table};
use crate::sim::timeline::{Incident, TableChange};

#[derive(Clone, Copy)]
enum Step<'a> {
    Happen(usize),
    Lanes(&'a Sl2Vl),
    Table(&'a TableChange),
    Repaired(usize),
}

#[derive(Clone, Copy, Default)]
struct Harm {
    repaired: Option<Picos>,
    lost: u64,
    looped: u64,
    /// When the last message that lost a packet arrived.
    healed: Picos,
}

/// The incident whose repair is under way, or else the latest.
fn blamed(harms: &[Harm]) -> Option<usize> {
    harms.iter().position(|harm| harm.repaired.is_none()).or(harms.len().checked_sub(1))
}

pub(super) struct Course<'a> {
    steps: Vec<Step<'a>>,
    /// By incident, for those that have happened.
    harms: Vec<Harm>,
    /// The messages that have lost a packet and have yet to arrive, with that incident.
    hit: FxHashMap<MessageId, usize>,
    /// The switches that each packet has entered, or `None` once it has come back to one.
    trails: Table<PacketId, Option<Vec<SwitchId>>>,
}

impl<'a> Course<'a> {
    /// The manager ends one update before it begins the next, and takes the switches of a stage in a random order.
    pub fn new(net: &mut Net<'a>, rng: &mut Rng) -> Course<'a> {
        let (manager, mut steps, mut free) = (&net.model.settings.manager, Vec::new(), Picos::ZERO);
        for (number, incident) in net.model.incidents.iter().enumerate() {
            steps.push((incident.at, Step::Happen(number)));
            free = free.max(incident.at);
            for (place, stage) in incident.stages.iter().enumerate() {
                free = (free + manager.delay).min(Picos::LIMIT);
                let lanes = incident.sl2vl.as_ref().filter(|_| place + 1 == incident.stages.len());
                steps.extend(lanes.map(|lanes| (free, Step::Lanes(lanes))));
                let mut changes: Vec<&TableChange> = stage.iter().collect();
                changes.shuffle(rng);
                for change in changes {
                    free = (free + manager.switch_time).min(Picos::LIMIT);
                    steps.push((free, Step::Table(change)));
                }
            }
            steps.push((free, Step::Repaired(number)));
        }
        (0..).zip(&steps).for_each(|(number, step)| net.schedule(step.0, Event::Change(number)));
        let steps: Vec<Step> = steps.into_iter().map(|step| step.1).collect();
        Course { steps, harms: Vec::new(), hit: FxHashMap::default(), trails: Table::default() }
    }

    pub fn take_step(&mut self, number: u32, net: &mut Net<'a>) {
        match self.steps[number as usize] {
            Step::Happen(number) => {
                self.harms.push(Harm::default());
                let incidents: &[Incident] = net.model.incidents;
                set_cables(net, number.checked_sub(1).map(|last| &incidents[last]), &incidents[number]);
            }
            Step::Lanes(sl2vl) => net.sl2vl = sl2vl,
            Step::Table(TableChange { switch, entries }) => {
                entries.iter().for_each(|&(lid, port)| net.lft.set(*switch, lid, port));
            }
            Step::Repaired(number) => self.harms[number].repaired = Some(net.now),
        }
    }

    /// A packet enters a switch.
    pub fn follow(&mut self, id: PacketId, packet: &Packet, switch: SwitchId) {
        let trail: &mut Option<Vec<SwitchId>> = self.trails.entry(id);
        if packet.hops == 1 {
            trail.get_or_insert_default().clear();
        }
        if trail.take_if(|trail| trail.contains(&switch)).is_some() && packet.kind == PacketKind::Data {
            blamed(&self.harms).into_iter().for_each(|incident| self.harms[incident].looped += 1);
        }
        trail.iter_mut().for_each(|trail| trail.push(switch));
    }

    pub fn complete(&mut self, message: MessageId, now: Picos) {
        self.hit.remove(&message).into_iter().for_each(|incident| self.harms[incident].healed = now);
    }

    pub fn report(&self, incidents: &[Incident]) -> Vec<Recovery> {
        let describe = |(number, incident): (usize, &Incident)| {
            let harm: Harm = self.harms.get(number).copied().unwrap_or_default();
            let after = |time: Picos| (time - incident.at).as_ns();
            let is_over: bool = self.hit.values().all(|&own| own != number);
            Recovery {
                at_ns: incident.at.as_ns(),
                what: incident.what.clone(),
                safe_at_once: incident.is_safe_at_once,
                stages: incident.stages.len(),
                repair_ns: harm.repaired.map(after),
                recovery_ns: harm
                    .repaired
                    .filter(|_| is_over)
                    .map(|repaired| after(repaired.max(harm.healed))),
                lost_packets: harm.lost,
                looped_packets: harm.looped,
            }
        };
        incidents.iter().enumerate().map(describe).collect()
    }
}

/// A link that is down leads nowhere, so all that is on it or waits for it is lost.
fn set_cables(net: &mut Net, last: Option<&Incident>, now: &Incident) {
    let wiring = &net.model.wiring;
    let both = |at: Position| {
        let link: LinkId = wiring.output(at.switch, at.port);
        [link, wiring.reverse[link]].into_iter().filter(move |_| wiring.reverse[link] != LinkId::NONE)
    };
    let changed =
        last.into_iter().flat_map(|last| last.down.iter().copied().chain(last.slow.iter().map(|own| own.0)));
    for link in changed.flat_map(both) {
        net.links[link].end = wiring.links[link].end;
        net.set_pace(link, wiring.links[link].pace);
    }
    now.down.iter().copied().flat_map(both).for_each(|link| net.links[link].end = End::Nothing);
    for &(at, rate) in &now.slow {
        both(at).for_each(|link| net.set_pace(link, Pace::of(rate)));
    }
}

impl Kernel<'_> {
    /// A data packet is lost.
    pub(super) fn count_loss(&mut self, id: PacketId) {
        let Some(Course { harms, hit, .. }) = &mut self.course else { return };
        let Some(incident) = blamed(harms) else { return };
        harms[incident].lost += 1;
        let Packet { flow, message, sequence, .. } = self.net.packets[id];
        let is_duplicate: bool =
            self.connections.is_some() && (sequence.wrapping_sub(self.net.flows[flow].expected) as i32) < 0;
        if !is_duplicate {
            hit.entry(message).or_insert(incident);
        }
    }

    /// Until the first incident, a packet without a route shows a fault of the tables.
    pub(super) fn expects_losses(&self) -> bool {
        self.course.as_ref().is_some_and(|course| !course.harms.is_empty())
    }
}
