//! Tells from an output's queues whether it is a congestion root, and which destinations make it one.

use itertools::Itertools;

use crate::fabric::Lid;
use crate::sim::Picos;
use crate::sim::link::Wiring;
use crate::sim::slots::{LongQueue, Queued, Surroundings};
use crate::sim::table::LinkId;

/// So many flows to one host, each with several packets waiting, are an incast, which is reported at once.
const INCAST: usize = 4;
/// A destination with this share of a long queue is congesting, however few its bytes.
const DOMINANT: f64 = 0.4;

pub(super) struct Congesting {
    pub dlid: Lid,
    pub root: LinkId,
    pub is_incast: bool,
}

pub(super) struct RootFinder<'a> {
    pub wiring: &'a Wiring,
    /// As in `ArnSettings`.
    pub threshold: u64,
    pub patience: Picos,
    pub share: Option<f64>,
    pub buffer: u32,
    /// An output that lacks credits is a branch of a congestion tree, which its root will notify.
    pub skips_branches: bool,
    /// Switches already spread each packet over their ports.
    pub is_adaptive: bool,
}

impl RootFinder<'_> {
    /// The destinations that fill the queues for `link`. `None` if no queue is long.
    pub fn congesting(&self, at: &Surroundings, link: LinkId) -> Option<Vec<Congesting>> {
        let mut long = at.probe.long_queues(link, self.threshold, at.now.since(self.patience * 4));
        let mut found = Vec::new();
        for LongQueue { was_starved: is_branch, packets } in &mut long {
            if *is_branch && self.skips_branches && !self.wiring.links[link].faces_host() {
                continue;
            }
            let host_cable = self.limiting_host_cable(link, packets);
            // Adaptive routing evens out the inner links, and isolation would pin flows to one of them.
            let is_evened_out = self.is_adaptive && host_cable.is_none() && !*is_branch;
            // Without notifications, only its own queue keeps a flow isolated in a branch, even a lone flow.
            let is_own_branch = *is_branch && !self.skips_branches;
            if is_evened_out || !(is_own_branch || self.overloads(link, packets)) {
                continue;
            }
            let least = match self.share {
                Some(share) => share * bytes(packets),
                None if self.is_adaptive => DOMINANT * bytes(packets),
                None => (DOMINANT * bytes(packets)).min(self.threshold as f64 / 2.0),
            };
            packets.sort_by_key(|packet| packet.dlid);
            let heavy = packets.chunk_by(|a, b| a.dlid == b.dlid).filter(|packets| bytes(packets) >= least);
            found.extend(heavy.filter(|packets| !self.is_adaptive || !self.is_chance(packets)).map(
                |packets| Congesting {
                    dlid: packets[0].dlid,
                    root: host_cable.unwrap_or(link),
                    is_incast: packets.iter().map(|packet| packet.flow).duplicates().count() >= INCAST,
                },
            ));
        }
        (!long.is_empty()).then_some(found)
    }

    /// Whether the sources of these packets can send more than `link` carries. A lone flow at the
    /// link's own rate cannot: its queue is only left over from an earlier delay.
    fn overloads(&self, link: LinkId, packets: &[Queued]) -> bool {
        let rate = |link: LinkId| self.wiring.links[link].pace.rate().0;
        packets.iter().map(|packet| packet.first_link).unique().map(rate).sum::<f64>() > rate(link)
    }

    /// Whether a queue consists of single packets that met by chance, as in uniform traffic at full load.
    /// To pin its destination to one route amid adaptive traffic would turn it into real congestion.
    fn is_chance(&self, packets: &[Queued]) -> bool {
        let flows = packets.iter().map(|packet| packet.flow).unique().count();
        packets.len() < 2 * flows && bytes(packets) < f64::from(3 * self.buffer)
    }

    /// The cable to the one host for which all these packets are bound, if it is no faster than
    /// `link`. A way around `link` would only make that cable the root.
    fn limiting_host_cable(&self, link: LinkId, packets: &[Queued]) -> Option<LinkId> {
        let cable = packets.iter().map(|packet| packet.last_link).all_equal_value().ok()?;
        (self.wiring.links[cable].pace >= self.wiring.links[link].pace).then_some(cable)
    }
}

fn bytes(packets: &[Queued]) -> f64 {
    packets.iter().map(|packet| f64::from(packet.bytes)).sum()
}
