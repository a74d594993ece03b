//! A fabric, its tables and the settings, checked against each other.

use itertools::Itertools;

use super::arbiter::Arbiter;
use super::lanes::LanePlan;
use super::limits::MAX_BUFFER;
use super::link::{End, Pace, Wiring};
use super::mechanisms::{credits::Credits, pfc::Pfc};
use super::node::Nodes;
use super::packet::{BLOCK, CONTROL_BYTES, blocks};
use super::selection::Selection;
use super::settings::{FlowControl, NONE, Paths, Queues};
use super::slots::{self, Rng, Scale, Setup, Slots};
use super::split::{self, Split};
use super::table::{Id, LinkId};
use super::timeline::Incident;
use super::{Bytes, Class, Picos, Rank, Settings, Terminals, WorkloadOutline};
use crate::error::{Error, Result};
use crate::fabric::{EndpointId, Fabric, Gbps, Lid, Node, Position};
use crate::routing::{HopChoices, PortSets, Routing, Sl, Sl2Vl, Vl};

const DEFAULT_BUFFER: u64 = 128 << 10;

/// All that the runs of one configuration share, whatever their workload and seed.
pub(crate) struct Model<'a> {
    pub(super) fabric: &'a Fabric,
    pub(super) routing: &'a Routing,
    pub(super) servers: &'a [Vec<EndpointId>],
    pub(super) incidents: &'a [Incident],
    choices: Option<&'a HopChoices>,
    pub(super) split: Option<Split>,
    pub(super) settings: Settings,
    /// What each data packet in the fabric carries besides its payload.
    pub(super) header: Bytes,
    pub(super) selection: Selection,
    pub(super) wiring: Wiring,
    pub(super) nodes: Option<Nodes>,
    pub(super) terminals: Terminals,
    pub(super) lanes: LanePlan,
    pub(super) arbiter: Arbiter,
    pub(super) scale: Scale,
    pub(super) notes: Vec<String>,
    /// By rank: its lowest LID.
    lids: Vec<Lid>,
    /// By rank.
    line_rates: Vec<Gbps>,
    served: u16,
}

/// The network of a run.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    pub fabric: &'a Fabric,
    pub routing: &'a Routing,
    /// The adapters of each server that has several, in the server's own order.
    pub servers: &'a [Vec<EndpointId>],
    /// What `Settings::detours` asks for. The verifier must have proved them.
    pub choices: Option<&'a HopChoices>,
    /// What becomes of `Settings::events`.
    pub incidents: &'a [Incident],
}

impl<'a> Inputs<'a> {
    pub fn new(fabric: &'a Fabric, routing: &'a Routing, servers: &'a [Vec<EndpointId>]) -> Inputs<'a> {
        Inputs { fabric, routing, servers, choices: None, incidents: &[] }
    }
}

/// When measuring starts and ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub warmup: Picos,
    /// `Picos::LIMIT` for a finite workload that is left to finish.
    pub duration: Picos,
}

impl<'a> Model<'a> {
    /// Refuses impossible settings by name.
    pub fn new(inputs: Inputs<'a>, settings: &Settings) -> Result<Model<'a>> {
        let Inputs { fabric, routing, servers, choices, incidents } = inputs;
        settings.check()?;
        if routing.structure.host_order.is_empty() {
            return Err(Error::Refused("the fabric has no host, so there is nothing to simulate".into()));
        }
        let mut notes = Vec::new();
        let mut lanes = LanePlan::new(routing, settings.arbitration.as_ref());
        let selection = Selection::new(fabric, routing, choices, settings, &mut lanes, &mut notes)?;
        let mut wiring = Wiring::new(fabric, routing, &settings.link);
        let header = Bytes(settings.link.header.0 + selection.header().0);
        let nodes = settings.node.as_ref().map(|node| {
            let adapters = node.adapters_by_node(&routing.structure.host_order, servers, &mut notes)?;
            Nodes::new(node, &adapters, (settings.link.mtu, header), &mut wiring, &mut notes)
        });
        let nodes = nodes.transpose()?;
        if !incidents.is_empty() {
            wiring.rank_paces(
                incidents.iter().flat_map(|incident| &incident.slow).map(|slow| Pace::of(slow.1)),
            );
        }
        if selection.flow_control == FlowControl::Pfc {
            wiring.use_pauses();
        }
        if wiring.unrated > 0 {
            notes.push(format!(
                "{} cables have no rate in the dump and run at {}",
                wiring.unrated, wiring.usual_rate
            ));
        }
        let rates = wiring.uplinks.iter().map(|&link| wiring.links[link].pace.rate()).collect();
        let terminals = match &nodes {
            Some(nodes) => {
                let host = |rank| routing.structure.host_order[nodes.host(Rank(rank as u32))];
                Terminals {
                    hosts: (0..wiring.uplinks.len()).map(host).collect(),
                    rates,
                    per_node: nodes.accelerators,
                    mtu: nodes.mtu,
                    header: nodes.header,
                }
            }
            None => Terminals {
                hosts: routing.structure.host_order.clone(),
                rates,
                per_node: 1,
                mtu: settings.link.mtu,
                header,
            },
        };
        let arbiter = lanes.arbiter();
        let mut model = Model {
            fabric,
            routing,
            servers,
            incidents,
            choices,
            split: None,
            header,
            settings: settings.clone(),
            lids: terminals.hosts.iter().map(|&host| fabric[host].lid).collect(),
            served: arbiter.served() & ((1 << lanes.vls) - 1),
            line_rates: Vec::new(),
            scale: Scale::default(),
            selection,
            wiring,
            nodes,
            terminals,
            lanes,
            arbiter,
            notes,
        };
        let ranks = model.ranks();
        model.line_rates =
            ranks.map(|rank| model.wiring.links[model.adapter_link(rank)].pace.rate()).collect();
        model.scale = model.measure()?;
        settings.ecn.check_on(&model.scale)?;
        settings.pfc.check(&model.setup())?;
        if routing.structure.host_order.len() >= split::LEAST_HOSTS {
            model.split_in_two();
        }
        Ok(model)
    }

    /// It depends on the fabric and the settings alone, so that the number of threads changes no result.
    pub(super) fn split_in_two(&mut self) {
        if self.selection.can_split() && self.nodes.is_none() && self.incidents.is_empty() {
            self.split = Split::new(self.fabric, self.routing, &mut self.wiring);
        }
    }

    /// The settings of InfiniBand congestion control as names and values for OpenSM's options file.
    pub fn opensm_options(&self) -> Result<Vec<(String, String)>> {
        self.settings.ib.opensm_options(self.fabric, &self.scale)
    }

    /// For the verifier: the ports among which this run's switches choose, if they do.
    pub fn port_sets(&self) -> Option<&PortSets> {
        self.selection.port_sets.as_ref()
    }

    /// For the verifier: each lane that the mechanisms add, with the routing as its packets see it.
    pub fn added_lanes(&self) -> impl Iterator<Item = (&'static str, Routing)> {
        self.lanes.added.iter().map(|&(name, lane, _)| (name, self.lanes.routing(self.routing, lane)))
    }

    fn setup(&self) -> Setup<'_> {
        Setup {
            fabric: self.fabric,
            routing: self.routing,
            wiring: &self.wiring,
            lanes: &self.lanes,
            served: self.served,
            scale: self.scale,
            port_sets: self.port_sets(),
            hop_choices: self.choices.zip(self.selection.choice_vl),
            is_adaptive: self.selection.adaptive.name != NONE,
            isolation_lane: self.selection.isolation_lane,
            speculative_lane: self.selection.speculative_lane,
            kmin: self.settings.ecn.kmin,
            kmax: self.settings.ecn.kmax(&self.scale),
            mtu: self.settings.link.mtu,
            header: self.header,
            switch_delay: self.settings.switch.delay,
        }
    }

    pub(super) fn flow_control(&self) -> Box<dyn slots::FlowControl + '_> {
        match self.selection.flow_control {
            FlowControl::Credits => Box::new(Credits { capacity: self.scale.buffer / BLOCK }),
            FlowControl::Pfc => Box::new(Pfc::new(&self.settings.pfc, self.setup())),
        }
    }

    /// The mechanisms, in the state in which a run begins.
    pub(super) fn slots(&self, rng: &mut Rng) -> Slots<'_> {
        let mut slots = Slots::default();
        for (offer, mechanism) in self.selection.mechanisms(&self.settings) {
            mechanism.install(offer.name, self.setup(), rng, &mut slots);
        }
        slots
    }

    /// Whether the rates and the buffer size are all that shapes a batch of messages on its routes.
    pub(super) fn is_plain(&self) -> bool {
        let one_path = self.fabric.lmc() == 0 || self.settings.adapter.paths == Paths::First;
        self.selection.is_plain()
            && one_path
            && self.nodes.is_none()
            && self.settings.switch.queues == Queues::Voq
    }

    /// The place in the host order of the adapter that serves a rank.
    #[inline]
    pub(super) fn host_index(&self, rank: Rank) -> usize {
        self.nodes.as_ref().map_or(rank.index(), |nodes| nodes.host(rank))
    }

    /// The link by which a rank's adapter sends into the fabric.
    #[inline]
    pub(super) fn adapter_link(&self, rank: Rank) -> LinkId {
        self.wiring.host_link(self.host_index(rank))
    }

    /// The rate of that link.
    #[inline]
    pub(super) fn line_rate(&self, rank: Rank) -> Gbps {
        self.line_rates[rank.index()]
    }

    pub(super) fn window(&self, outline: &WorkloadOutline) -> Result<Window> {
        let (duration, warmup) =
            (self.settings.duration(outline.finite), self.settings.warmup(outline.finite));
        if warmup >= duration {
            return Err(Error::Refused(format!(
                "a warmup of {warmup} leaves nothing of a duration of {duration} to measure"
            )));
        }
        Ok(Window { warmup, duration })
    }

    fn measure(&self) -> Result<Scale> {
        let (switch, wiring) = (&self.settings.switch, &self.wiring);
        let (link, terminals) = (&self.settings.link, &self.terminals);
        let packet = (link.mtu.0 + self.header.0)
            .max(terminals.mtu.0 + terminals.header.0)
            .max(CONTROL_BYTES.into()) as u16;
        let needed = |link: &super::link::Link| {
            (link.delay() * 2 + switch.delay).carries(link.pace.rate()).0 + u64::from(packet)
        };
        let round_trip = wiring.cabled().map(|(_, link)| needed(link)).max().unwrap_or(0);
        let buffer = switch.buffer.unwrap_or(Bytes((2 * round_trip).clamp(DEFAULT_BUFFER, MAX_BUFFER.0)));
        if buffer.0 / u64::from(BLOCK) < blocks(packet).into() {
            let least = u32::from(blocks(packet)) * BLOCK;
            return Err(Error::Refused(format!(
                "switch.buffer is {buffer}, less than one packet, which takes {least} bytes; raise it or lower link.mtu"
            )));
        }
        let hosts = 0..self.routing.structure.host_order.len();
        let paces = hosts.map(|host| wiring.links[wiring.host_link(host)].pace).sorted().collect_vec();
        let speedup = switch.speedup.unwrap_or(if switch.queues == Queues::Fifo { 1.0 } else { 2.0 });
        Ok(Scale {
            rate: paces[paces.len() / 2].rate(),
            buffer: buffer.0 as u32 / BLOCK * BLOCK,
            packet,
            packet_blocks: blocks(packet).into(),
            packet_time: paces[paces.len() / 2].time(packet),
            round_trip: self.longest_round_trip(packet),
            hosts: paces.len(),
            crossbar_share: (65_536.0 / speedup) as u64,
            sparsest_block: if self.nodes.is_none()
                && self.incidents.is_empty()
                && self.selection.credits_only_gate()
            {
                link.header.0.min(32) as u32
            } else {
                0
            },
        })
    }

    /// Over the routes from a few hosts to all.
    fn longest_round_trip(&self, packet: u16) -> Picos {
        let (wiring, hosts) = (&self.wiring, self.routing.structure.host_order.len());
        let round_trip = |(source, &lid)| {
            let (mut one_way, mut slowest) = (Picos::ZERO, Picos::ZERO);
            for link in
                wiring.route(&self.routing.lft, wiring.host_link(source), lid).map(|link| &wiring.links[link])
            {
                one_way += link.delay()
                    + if link.end == End::Switch { self.settings.switch.delay } else { Picos::ZERO };
                slowest = slowest.max(link.pace.time(packet + CONTROL_BYTES));
            }
            one_way * 2 + slowest
        };
        (0..hosts)
            .step_by(hosts.div_ceil(4))
            .cartesian_product(&self.lids)
            .map(round_trip)
            .max()
            .unwrap_or_default()
    }

    /// The bytes per VL at a link's far end.
    pub(super) fn buffer(&self, link: LinkId) -> u32 {
        let nodes = self.nodes.as_ref().filter(|_| self.wiring.links[link].in_node());
        nodes.map_or(self.scale.buffer, |nodes| nodes.buffer.0 as u32)
    }

    /// Refuses a class whose SL some port discards or never serves. Where SLs differ by path,
    /// a port may do so with SLs that never reach it, so those are checked as packets meet them.
    pub(super) fn check_class(&self, class: &Class) -> Result<()> {
        let Some(sl) = class.sl.or(self.routing.path_sl.is_none().then_some(Sl(0))) else { return Ok(()) };
        let refuse = |why: String| Err(Error::Refused(format!("class {:?} cannot run: {why}", class.name)));
        if usize::from(sl.0) >= Sl::COUNT {
            return refuse(format!("there is no SL {}; SLs end at 15", sl.0));
        }
        if let Some(&rank) = class.sources.iter().find(|&&rank| !self.serves(self.host_vl(rank, sl))) {
            return refuse(self.unserved(self.adapter_link(rank), sl, self.host_vl(rank, sl)));
        }
        let Sl2Vl::PerPort { switches, .. } = &self.routing.sl2vl else { return Ok(()) };
        for (switch, table) in self.fabric.switch_ids().zip(switches) {
            if table.rows.iter().all(|row| self.serves(row.vl(sl))) {
                continue;
            }
            let ports = self.fabric.cables_of(switch).map(|(port, _)| port);
            for (input, port) in ports.clone().cartesian_product(ports).filter(|(input, port)| input != port)
            {
                let vl = table.row(input, port).vl(sl);
                if !self.serves(vl) {
                    return refuse(self.unserved(
                        LinkId::new(self.fabric.slot(Position { switch, port })),
                        sl,
                        vl,
                    ));
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn serves(&self, vl: Vl) -> bool {
        self.served & 1 << (vl.0 & 15) != 0
    }

    #[cold]
    pub(super) fn unserved(&self, link: LinkId, sl: Sl, vl: Vl) -> String {
        let (device, port) = self.wiring.origin(self.fabric, link);
        let fate = if vl == Vl::DROP {
            "where data is discarded"
        } else {
            "which has no weight in the arbitration tables"
        };
        format!("{device} port {port} maps SL {} to VL {}, {fate}", sl.0, vl.0)
    }

    #[inline]
    pub(super) fn lid(&self, rank: Rank) -> Lid {
        self.lids[rank.index()]
    }

    #[inline]
    pub(super) fn path_sl(&self, source: Rank, destination: Lid) -> Sl {
        self.routing.sl(self.fabric, Node::Endpoint(self.terminals.hosts[source.index()]), destination)
    }

    /// The VL on which a rank's adapter sends an SL.
    #[inline]
    pub(super) fn host_vl(&self, rank: Rank, sl: Sl) -> Vl {
        self.routing.sl2vl.endpoint_row(self.terminals.hosts[rank.index()]).vl(sl)
    }

    /// The VL on which the rank itself does.
    #[inline]
    pub(super) fn first_vl(&self, rank: Rank, sl: Sl) -> Vl {
        if self.nodes.is_some() { Vl(0) } else { self.host_vl(rank, sl) }
    }

    pub fn ranks(&self) -> impl Iterator<Item = Rank> + use<> {
        (0..self.terminals.count() as u32).map(Rank)
    }

    pub fn rank_label(&self, rank: Rank) -> String {
        let host = self.wiring.label(self.fabric, Node::Endpoint(self.terminals.hosts[rank.index()]));
        match &self.nodes {
            Some(nodes) => format!("{host} accelerator {}", rank.0 % nodes.accelerators),
            None => host,
        }
    }
}
