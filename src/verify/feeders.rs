//! Switches that send the nth endpoint of one switch after another the same way.
//!
//! Under D-mod-K these are the leaves, and theirs are nearly all the steps that differ from lane to
//! lane. What they hand on is worked out once, and their load and turns are added for all the
//! batches that they were found to fit.

use super::Subject;
use super::abreast::{LANES, Lane, Station};
use super::dependencies::Turns;
use super::route_tree::NO_LINK;

/// A switch that feeders send to.
#[derive(Clone)]
struct Fed {
    switch: usize,
    /// A switch that must be as far from the destinations, for all lanes to keep pace.
    abreast_of: usize,
    flows: [u16; LANES],
    adapters: u32,
    /// The ports that it has sent batches on by, one bit each.
    ports: [u64; 4],
}

pub(super) struct Feeders<'a> {
    /// The batch that they were found in.
    lanes: Vec<Lane<'a>>,
    /// Each with where its first lane leads.
    switches: Vec<(usize, usize)>,
    /// By switch: all ones for a feeder.
    mask: Vec<u8>,
    fed: Vec<Fed>,
    /// By switch: its place in `fed`.
    place: Vec<Option<u32>>,
    batches: u32,
}

impl<'a> Feeders<'a> {
    /// `homes` are the switches of the batches to come.
    pub fn find(subject: &Subject, lanes: &[Lane<'a>], stations: &[Station], homes: &[usize]) -> Feeders<'a> {
        let mut feeders = Feeders {
            lanes: lanes.to_vec(),
            switches: Vec::new(),
            mask: vec![0; stations.len()],
            fed: Vec::new(),
            place: vec![None; stations.len()],
            batches: 0,
        };
        for switch in (0..stations.len()).filter(|&s| stations[s].parts && !homes.contains(&s)) {
            feeders.admit(subject, switch, stations);
        }
        feeders
    }

    fn admit(&mut self, subject: &Subject, switch: usize, stations: &[Station]) {
        let steps = self.lanes.iter().map(|lane| subject.exits.step(switch as u32, lane.column[switch]));
        let first = subject.exits.step(switch as u32, stations[switch].port).to as usize;
        let is_fit = steps.clone().all(|step| {
            let known = self.place[step.to as usize].map(|place| self.fed[place as usize].abreast_of);
            step.link != NO_LINK && !stations[step.to as usize].parts && known.is_none_or(|of| of == first)
        });
        if !is_fit {
            return;
        }
        for (index, (step, lane)) in steps.zip(&self.lanes).enumerate() {
            let to = step.to as usize;
            let place = *self.place[to].get_or_insert_with(|| {
                self.fed.push(Fed {
                    switch: to,
                    abreast_of: first,
                    flows: [0; LANES],
                    adapters: 0,
                    ports: [0; 4],
                });
                self.fed.len() as u32 - 1
            });
            let fed = &mut self.fed[place as usize];
            fed.flows[index] += lane.hosts(subject.senders.hosts[switch]);
            fed.adapters |= stations[switch].adapters & 1 << index;
        }
        self.switches.push((switch, first));
        self.mask[switch] = u8::MAX;
    }

    /// Whether they treat `lanes` as they did the first batch, and each of their steps comes nearer.
    pub fn fit(&self, lanes: &[Lane], stations: &[Station]) -> bool {
        let is_like = |(own, new): (&Lane, &Lane)| {
            let entries = own.column.iter().zip(new.column).zip(&self.mask);
            own.measured == new.measured && entries.fold(0, |any, ((a, b), mask)| any | (a ^ b) & mask) == 0
        };
        let keeps_pace = |fed: &Fed| stations[fed.switch].hops == stations[fed.abreast_of].hops;
        lanes.len() == self.lanes.len()
            && self.lanes.iter().zip(lanes).all(is_like)
            && self.fed.iter().all(|fed| !stations[fed.switch].parts && keeps_pace(fed))
            && self.switches.iter().all(|&(switch, to)| stations[switch].hops == stations[to].hops + 1)
    }

    /// Takes their steps in a batch that they fit. Nothing can step onto them after that.
    pub fn feed(&self, stations: &mut [Station], flows: &mut [[u16; LANES]]) {
        for fed in &self.fed {
            stations[fed.switch].adapters |= fed.adapters;
            flows[fed.switch].iter_mut().zip(fed.flows).for_each(|(flow, hosts)| *flow += hosts);
        }
        self.switches.iter().for_each(|&(switch, _)| stations[switch].hops = Station::DONE);
    }

    /// Notes a batch that they fed and that arrived.
    pub fn count(&mut self, stations: &[Station]) {
        self.batches += 1;
        for fed in &mut self.fed {
            let port = stations[fed.switch].port;
            fed.ports[usize::from(port / 64)] |= 1 << (port % 64);
        }
    }

    pub fn settle(self, subject: &Subject, turns: &mut Turns, loads: &mut [u32]) {
        for &(switch, _) in &self.switches {
            for lane in &self.lanes {
                let step = subject.exits.step(switch as u32, lane.column[switch]);
                loads[step.link as usize] +=
                    u32::from(lane.hosts(subject.senders.hosts[switch])) * self.batches;
                if let Some(place) = self.place[step.to as usize] {
                    turns.add_ports(
                        subject.senders.has_adapter[switch],
                        step.link,
                        &self.fed[place as usize].ports,
                    );
                }
            }
        }
    }
}
