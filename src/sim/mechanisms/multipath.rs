//! Adaptive and oblivious routing among the ports that `PortSets` allows.

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::fabric::{Fabric, Links, PerSwitch, Port, SwitchId};
use crate::routing::{PortSets, Restriction, Routing};
use crate::sim::limits::within;
use crate::sim::slots::{
    Choice, Counters, Forwarding, Mechanism, Needs, Offer, Outputs, Request, Rng, Role, Setup, Slots,
};
use crate::sim::table::{ChannelId, Table};

/// What limits `restricted` and `oblivious` routing. `free` routing heeds only `bias`.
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
    /// Where a tree's paths differ in capacity: how many times another port's backlog the table's
    /// must have, for a packet to leave it. A switch cannot see a narrow link further on, and the
    /// tables allow for it.
    pub bias: f64,
}

impl Default for MultipathSettings {
    fn default() -> MultipathSettings {
        MultipathSettings { trigger: true, low: 0.25, high: 0.5, stages: None, delta: None, bias: 1.25 }
    }
}

const FREE: &str = "free";
const RESTRICTED: &str = "restricted";
const OBLIVIOUS: &str = "oblivious";

impl Mechanism for MultipathSettings {
    fn offers(&self) -> Vec<Offer> {
        let needs = Needs { port_sets: true, ..Needs::default() };
        [FREE, RESTRICTED, OBLIVIOUS].map(|name| Role::Adaptive.offer(name, needs)).into()
    }

    fn check(&self) -> Result<()> {
        within("multipath.bias", self.bias, 1.0..=100.0)
    }

    fn install<'a>(&'a self, name: &str, setup: Setup<'a>, rng: &mut Rng, slots: &mut Slots<'a>) {
        if let Some(sets) = setup.port_sets {
            slots.forwarding = Some(Box::new(Multipath::new(self, name, setup, sets, rng)));
        }
    }

    fn restriction(&self, mode: &str, fabric: &Fabric, routing: &Routing) -> Result<Restriction> {
        if mode == FREE {
            return Ok(Restriction::default());
        }
        within("multipath.high", self.high, 0.0..=1.0)?;
        within("multipath.low", self.low, 0.0..=self.high)?;
        within("multipath.delta", self.delta, 1..=u8::MAX)?;
        let top = routing.structure.levels.iter().copied().max().unwrap_or(u8::MAX);
        self.stages
            .iter()
            .flatten()
            .try_for_each(|&stage| within("a stage in multipath.stages", stage, 1..=top.max(1)))?;
        let is_unset = self.stages.is_none()
            && self.delta.is_none()
            && routing.structure.restriction == Restriction::default();
        if mode == RESTRICTED && is_unset {
            return Ok(between_two_ports(fabric, routing));
        }
        Ok(Restriction {
            stages: self.stages.clone().unwrap_or_else(|| routing.structure.restriction.stages.clone()),
            delta: self.delta.unwrap_or(routing.structure.restriction.delta),
        })
    }
}

/// Lets only a tree's leaves choose, each between two ports for one destination. A hot spot then
/// fills two routes from a leaf instead of all. On other shapes the two are parallel cables.
fn between_two_ports(fabric: &Fabric, routing: &Routing) -> Restriction {
    let (links, is_tree) =
        (Links::new(fabric), !routing.structure.levels.is_empty() && !routing.structure.ranks.is_empty());
    let widths = fabric.switch_ids().filter_map(|switch| {
        let neighbours = links.leaving(switch).iter().map(|link| link.to);
        match is_tree {
            true => (routing.structure.levels[switch.index()] == 0).then(|| neighbours.count()),
            false => neighbours.counts().into_values().max(),
        }
    });
    let widths = widths.sorted_unstable().collect_vec();
    let usual = widths.get(widths.len() / 2).copied().unwrap_or(0);
    Restriction { stages: if is_tree { vec![1] } else { Vec::new() }, delta: (usual / 2).max(1) as u8 }
}

/// On a tree, the switches that have less capacity upwards than the best of their level, or below such a one.
fn uneven_switches(setup: &Setup) -> PerSwitch<bool> {
    let (links, levels) = (Links::new(setup.fabric), &setup.routing.structure.levels);
    let mut is_uneven = links.per_switch(false);
    if levels.is_empty() {
        return is_uneven;
    }
    let level = |switch: SwitchId| levels[switch.index()];
    let uplinks = |switch| links.leaving(switch).iter().filter(move |link| level(link.to) > level(switch));
    let capacity =
        |switch| uplinks(switch).map(|link| setup.wiring.port_rate(link.near()).0 as u64).sum::<u64>();
    let best = links.switches().map(|switch| (level(switch), capacity(switch))).into_grouping_map().max();
    for switch in links.switches().sorted_by_key(|&switch| std::cmp::Reverse(level(switch))) {
        is_uneven[switch] =
            capacity(switch) < best[&level(switch)] || uplinks(switch).any(|link| is_uneven[link.to]);
    }
    is_uneven
}

struct Multipath<'a> {
    setup: Setup<'a>,
    sets: &'a PortSets,
    oblivious: bool,
    bias: f64,
    /// Whether the ways up from a switch differ in capacity, and by LID the same for the ways down to it.
    is_uneven: PerSwitch<bool>,
    is_uneven_to: Vec<bool>,
    /// The backlogs in bytes above which a channel is congested, and below which it is no longer.
    trigger: Option<(u32, u32)>,
    congested: Table<ChannelId, bool>,
    rng: Rng,
    choices: u64,
    diverted: u64,
}

impl<'a> Multipath<'a> {
    fn new(
        settings: &MultipathSettings,
        mode: &str,
        setup: Setup<'a>,
        sets: &'a PortSets,
        rng: &mut Rng,
    ) -> Self {
        let (fabric, is_uneven) = (setup.fabric, uneven_switches(&setup));
        let owners = fabric.lid_owners().into_iter();
        let used = |free: f64| ((1.0 - free) * f64::from(setup.scale.buffer)) as u32;
        Multipath {
            setup,
            sets,
            oblivious: mode == OBLIVIOUS,
            bias: settings.bias,
            is_uneven_to: owners
                .map(|owner| owner.is_some_and(|node| is_uneven[fabric.position(node).switch]))
                .collect(),
            is_uneven,
            trigger: (mode == RESTRICTED && settings.trigger)
                .then(|| (used(settings.low), used(settings.high))),
            congested: Table::filled(setup.channel_count(), false),
            rng: Rng::seed_from_u64(rng.random()),
            choices: 0,
            diverted: 0,
        }
    }

    /// The port with the least backlog, with the bias for the table's; of equals a random one.
    fn least_loaded(&mut self, request: &Request, outputs: &Outputs, ports: &[Port]) -> Port {
        let Request { switch, input, dlid, sl, lane, table, .. } = *request;
        let Setup { routing, lanes, served, scale, isolation_lane, .. } = &self.setup;
        let vl = lanes.vl(routing.sl2vl.row(switch, input, table).vl(sl), lane);
        if served & 1 << vl.0 == 0 {
            return table;
        }
        // Isolated flows keep to the table, so the others must see them to avoid them. They mostly wait
        // for credits, so their whole queue would overstate their use of the link.
        let (isolated, most) = (isolation_lane.map(|lane| lanes.vl(vl, lane)), 4 * u32::from(scale.packet));
        let backlog = |port: Port| {
            outputs.backlog(port, vl) + isolated.map_or(0, |vl| outputs.queued(port, vl).min(most))
        };
        let mut best = (backlog(table), table);
        if let Some((on, off)) = self.trigger {
            let congested = &mut self.congested[outputs.channel(table, vl)];
            *congested = if *congested { best.0 >= off } else { best.0 > on };
            if !*congested {
                return table;
            }
        }
        if self.is_uneven[switch] || self.is_uneven_to[dlid.index()] {
            best.0 = (f64::from(best.0) / self.bias) as u32;
        }
        let (before, after) = ports.split_at(self.rng.random_range(0..ports.len()));
        for &port in after.iter().chain(before) {
            if best.0 == 0 {
                break;
            }
            let backlog = backlog(port);
            if backlog < best.0 {
                best = (backlog, port);
            }
        }
        best.1
    }
}

impl Forwarding for Multipath<'_> {
    fn choose(&mut self, request: &Request, outputs: &Outputs) -> Choice {
        let Request { switch, dlid, sl, table, .. } = *request;
        let port = match self.sets.choices(switch, dlid, table) {
            [] => return Choice { port: table, sl, vl: None },
            ports if self.oblivious => ports[self.rng.random_range(0..ports.len())],
            ports => self.least_loaded(request, outputs, ports),
        };
        self.choices += 1;
        self.diverted += u64::from(port != table);
        Choice { port, sl, vl: None }
    }

    fn report(&self, counters: &mut Counters) {
        counters.insert("adaptive.choices".into(), self.choices as f64);
        counters.insert("adaptive.diverted".into(), self.diverted as f64);
    }
}
