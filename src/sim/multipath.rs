//! Adaptive and oblivious routing among the ports that `PortSets` allows.

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

use super::net::Net;
use super::settings::{Adaptive, within};
use super::slots::{Counters, Forwarding};
use super::table::{ChannelId, PacketId, Table};
use crate::error::Result;
use crate::fabric::{Fabric, Links, Port, SwitchId};
use crate::routing::{PortSets, Restriction, Routing};

/// What limits `restricted` and `oblivious` routing. `free` routing has no limits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MultipathSettings {
    /// Leave the table's port only while it is congested.
    pub trigger: bool,
    /// It is so from when less than this share of a buffer is free,
    pub low: f64,
    /// until more than this share is.
    pub high: f64,
    /// The stages that may choose, leaves being 1; empty means all. By default the routing's. If
    /// neither that nor this table limits anything, `restricted` lets leaves choose between two ports.
    pub stages: Option<Vec<u8>>,
    /// One in this many ports may be chosen. By default the routing's.
    pub delta: Option<u8>,
}

impl Default for MultipathSettings {
    fn default() -> MultipathSettings {
        MultipathSettings { trigger: true, low: 0.25, high: 0.5, stages: None, delta: None }
    }
}

impl MultipathSettings {
    pub(super) fn restriction(
        &self,
        mode: Adaptive,
        fabric: &Fabric,
        routing: &Routing,
    ) -> Result<Restriction> {
        if matches!(mode, Adaptive::None | Adaptive::Free) {
            return Ok(Restriction::default());
        }
        within("multipath.high", self.high, 0.0..=1.0)?;
        within("multipath.low", self.low, 0.0..=self.high)?;
        within("multipath.delta", self.delta, 1..=u8::MAX)?;
        let top = routing.levels.iter().copied().max().unwrap_or(u8::MAX);
        self.stages
            .iter()
            .flatten()
            .try_for_each(|&stage| within("a stage in multipath.stages", stage, 1..=top.max(1)))?;
        let is_unset =
            self.stages.is_none() && self.delta.is_none() && routing.restriction == Restriction::default();
        if mode == Adaptive::Restricted && is_unset {
            return Ok(between_two_ports(fabric, routing));
        }
        Ok(Restriction {
            stages: self.stages.clone().unwrap_or_else(|| routing.restriction.stages.clone()),
            delta: self.delta.unwrap_or(routing.restriction.delta),
        })
    }
}

/// Lets only a tree's leaves choose, each between two ports for one destination. A hot spot then
/// fills two routes from a leaf instead of all. On other shapes the two are parallel cables.
fn between_two_ports(fabric: &Fabric, routing: &Routing) -> Restriction {
    let (links, is_tree) = (Links::new(fabric), !routing.levels.is_empty() && !routing.ranks.is_empty());
    let widths = fabric.switch_ids().filter_map(|switch| {
        let neighbours = links.leaving(switch).iter().map(|link| link.to);
        match is_tree {
            true => (routing.levels[switch.index()] == 0).then(|| neighbours.count()),
            false => neighbours.counts().into_values().max(),
        }
    });
    let widths = widths.sorted_unstable().collect_vec();
    let usual = widths.get(widths.len() / 2).copied().unwrap_or(0);
    Restriction { stages: if is_tree { vec![1] } else { Vec::new() }, delta: (usual / 2).max(1) as u8 }
}

pub(super) struct Multipath<'a> {
    sets: &'a PortSets,
    oblivious: bool,
    /// The backlogs in bytes above which a channel is congested, and below which it is no longer.
    trigger: Option<(u32, u32)>,
    congested: Table<ChannelId, bool>,
    rng: Pcg64Mcg,
    choices: u64,
    diverted: u64,
}

impl<'a> Multipath<'a> {
    pub fn new(net: &mut Net, sets: &'a PortSets, mode: Adaptive) -> Multipath<'a> {
        let (settings, buffer) = (&net.model.settings.multipath, f64::from(net.model.scale.buffer));
        let used = |free: f64| ((1.0 - free) * buffer) as u32;
        Multipath {
            sets,
            oblivious: mode == Adaptive::Oblivious,
            trigger: (mode == Adaptive::Restricted && settings.trigger)
                .then(|| (used(settings.low), used(settings.high))),
            congested: Table::filled(net.channels.len(), false),
            rng: Pcg64Mcg::seed_from_u64(net.rng.random()),
            choices: 0,
            diverted: 0,
        }
    }

    /// The port with the least backlog; of equals the table's, or else a random one.
    fn least_loaded(
        &mut self,
        net: &Net,
        switch: SwitchId,
        packet: PacketId,
        table: Port,
        ports: &[Port],
    ) -> Port {
        let packet = &net.packets[packet];
        let (input, vl) = (&net.links[packet.input], net.vl_towards(switch, packet, table));
        if !net.model.serves(vl) {
            return table;
        }
        let mut best = (net.backlog(input.output(table), vl), table);
        if let Some((on, off)) = self.trigger {
            let congested = &mut self.congested[net.channel_id(input.output(table), vl)];
            *congested = if *congested { best.0 >= off } else { best.0 > on };
            if !*congested {
                return table;
            }
        }
        let (before, after) = ports.split_at(self.rng.random_range(0..ports.len()));
        for &port in after.iter().chain(before) {
            if best.0 == 0 {
                break;
            }
            let backlog = net.backlog(input.output(port), vl);
            if backlog < best.0 {
                best = (backlog, port);
            }
        }
        best.1
    }
}

impl Forwarding for Multipath<'_> {
    fn choose(&mut self, net: &Net, switch: SwitchId, packet: PacketId, table: Port) -> Port {
        let port = match self.sets.choices(switch, net.packets[packet].dlid, table) {
            [] => return table,
            ports if self.oblivious => ports[self.rng.random_range(0..ports.len())],
            ports => self.least_loaded(net, switch, packet, table, ports),
        };
        self.choices += 1;
        self.diverted += u64::from(port != table);
        port
    }

    fn report(&self, counters: &mut Counters) {
        counters.insert("adaptive.choices".into(), self.choices as f64);
        counters.insert("adaptive.diverted".into(), self.diverted as f64);
    }
}
