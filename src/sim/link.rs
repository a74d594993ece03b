//! Links, their channels, and how a fabric is wired from them.

use std::sync::OnceLock;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::table::{FlowId, Id, LinkId, PacketId, Table};
use super::{Bytes, Picos, Rank};
use crate::fabric::{EndpointId, Fabric, Gbps, Lid, LinkRate, Node, Peer, Port, Position, SwitchId};
use crate::routing::{Lft, Routing};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LinkSettings {
    /// Replaces the rates of the dump.
    pub rate: Option<Gbps>,
    /// Replaces the rates of the cables to hosts, `rate` included.
    pub host_rate: Option<Gbps>,
    pub delay: Picos,
    /// The delay of cables between the routing's groups.
    pub global_delay: Option<Picos>,
    pub mtu: Bytes,
    pub header: Bytes,
}

impl Default for LinkSettings {
    fn default() -> LinkSettings {
        LinkSettings {
            rate: None,
            host_rate: None,
            delay: Picos::ns(50),
            global_delay: None,
            mtu: Bytes(4096),
            header: Bytes(26),
        }
    }
}

/// The time that a byte takes on a link, in 4096ths of a picosecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Pace(u32);

impl Pace {
    const UNIT: f64 = 8e3 * 4096.0;

    pub fn of(rate: Gbps) -> Pace {
        Pace((Pace::UNIT / rate.0).round() as u32)
    }

    pub fn rate(self) -> Gbps {
        Gbps(Pace::UNIT / f64::from(self.0))
    }

    #[inline]
    pub fn time(self, bytes: impl Into<u32>) -> Picos {
        Picos((u64::from(bytes.into()) * u64::from(self.0)) >> 12)
    }
}

/// The kind of device at a link's far end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    /// A free port, or an endpoint that is no host.
    Nothing,
    Switch,
    Terminal,
    NodeSwitch,
    /// An adapter with an intra-node network behind it.
    Bridge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Fabric,
    /// In the fabric, between the two partitions of a run.
    Border,
    /// Inside a node, where the fabric's mechanisms do not act.
    Node,
}

/// All that a hop touches of a link, in one cache line.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub(super) struct Link {
    pub busy_until: Picos,
    /// When the buffer at the far end can next feed its switch's crossbar.
    pub input_free: Picos,
    /// When the pending `Event::Serve` is due.
    pub wake_at: Picos,
    /// Since when flow control has kept it idle.
    pub stalled_since: Picos,
    pub sent_bytes: u64,
    pub pace: Pace,
    /// In picoseconds.
    pub delay: u32,
    /// The number of the far device among its kind.
    pub device: u32,
    /// The far switch's port 0; its other ports follow.
    pub onward: LinkId,
    /// A bit for each VL that has something to send.
    pub waiting: u16,
    pub end: End,
    pub far_port: Port,
    /// The far switch's highest port.
    pub far_ports: u8,
    /// The place of `pace` in `Wiring::paces`.
    pub slowness: u8,
    /// Whether sending uses up credits. PFC replaces them in the fabric, but not in a node or towards it.
    pub spends: bool,
    pub place: Place,
}

const _: () = assert!(size_of::<Link>() == 64);

impl Link {
    pub fn new(end: End, device: usize, rate: Gbps, delay: Picos) -> Link {
        Link {
            busy_until: Picos::ZERO,
            input_free: Picos::ZERO,
            wake_at: Picos::NEVER,
            stalled_since: Picos::NEVER,
            sent_bytes: 0,
            pace: Pace::of(rate),
            delay: delay.0 as u32,
            device: device as u32,
            onward: LinkId::NONE,
            waiting: 0,
            end,
            far_port: Port::MANAGEMENT,
            far_ports: 0,
            slowness: 0,
            spends: true,
            place: Place::Fabric,
        }
    }

    #[inline]
    pub fn delay(&self) -> Picos {
        Picos(self.delay.into())
    }

    #[inline]
    pub fn in_node(&self) -> bool {
        self.place == Place::Node
    }

    /// Whether a link of the fabric leads to an adapter.
    #[inline]
    pub fn faces_host(&self) -> bool {
        matches!(self.end, End::Terminal | End::Bridge)
    }

    /// The link that leaves the far switch by a port.
    #[inline]
    pub fn output(&self, port: Port) -> LinkId {
        LinkId(self.onward.0 + u32::from(port.0))
    }
}

#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
pub(super) struct Channel {
    /// The blocks that flow control lets the sender send.
    pub credits: i32,
    /// The bytes in the sending device that are bound for this channel.
    pub queued: u32,
    /// The blocks in the buffer at the far end.
    pub held: u32,
    /// The heads of the virtual output queues that request this channel, in turn.
    pub first: PacketId,
    pub last: PacketId,
    /// At a source: the flows that are ready to send, in turn.
    pub first_flow: FlowId,
    pub last_flow: FlowId,
}

impl Channel {
    pub fn new(credits: u32) -> Channel {
        Channel {
            credits: credits as i32,
            queued: 0,
            held: 0,
            first: PacketId::NONE,
            last: PacketId::NONE,
            first_flow: FlowId::NONE,
            last_flow: FlowId::NONE,
        }
    }

    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.first != PacketId::NONE || self.first_flow != FlowId::NONE
    }
}

/// Links are numbered as `Fabric::slot` numbers the switch ports that they leave; the hosts'
/// follow, in host order. The link of a port 0 leads into its own switch, which sends by it.
#[derive(Clone)]
pub(super) struct Wiring {
    pub links: Table<LinkId, Link>,
    /// By link: the other direction of its cable.
    pub reverse: Table<LinkId, LinkId>,
    /// By switch.
    pub port_zero: Vec<LinkId>,
    /// By rank.
    pub uplinks: Vec<LinkId>,
    /// The input of packets that have crossed no link yet.
    pub nowhere: LinkId,
    /// Every pace in use, the fastest first.
    pub paces: Vec<Pace>,
    /// Cables of which neither the dump nor the settings give the rate.
    pub unrated: usize,
    pub usual_rate: LinkRate,
    first_host: usize,
    hosts: Vec<EndpointId>,
    /// By `Fabric::node_index`; made in one scan when the first is needed.
    labels: OnceLock<Vec<String>>,
}

impl Wiring {
    pub fn new(fabric: &Fabric, routing: &Routing, settings: &LinkSettings) -> Wiring {
        let usual_rate = fabric.assumed_rate();
        let (first_host, hosts) = (fabric.slot_count(), routing.structure.host_order.clone());
        let count = first_host + hosts.len() + 1;
        let slot = |at| LinkId::new(fabric.slot(at));
        let mut wiring = Wiring {
            links: Table::filled(count, Link::new(End::Nothing, 0, usual_rate.gbps(), Picos::ZERO)),
            reverse: Table::filled(count, LinkId::NONE),
            port_zero: fabric
                .switch_ids()
                .map(|switch| slot(fabric.position(Node::Switch(switch))))
                .collect(),
            uplinks: (first_host..count - 1).map(LinkId::new).collect(),
            nowhere: LinkId::new(count - 1),
            paces: Vec::new(),
            unrated: 0,
            usual_rate,
            first_host,
            hosts,
            labels: OnceLock::new(),
        };
        for switch in fabric.switch_ids() {
            let own = fabric.position(Node::Switch(switch));
            wiring.links[slot(own)] = wiring.towards(fabric, own, Gbps(1e5), Picos::ZERO);
            for (port, cable) in fabric.cables_of(switch) {
                let Peer::Switch(far) = cable.peer else { continue };
                let near = Position { switch, port };
                let group = |at: Position| routing.structure.groups.get(at.switch.index());
                let delay = settings.global_delay.filter(|_| group(near) != group(far));
                let rate = settings.rate.or(cable.rate.map(LinkRate::gbps));
                wiring.unrated += usize::from(rate.is_none() && near < far);
                let rate = rate.unwrap_or(usual_rate.gbps());
                wiring.links[slot(near)] = wiring.towards(fabric, far, rate, delay.unwrap_or(settings.delay));
                wiring.reverse[slot(near)] = slot(far);
            }
        }
        wiring.plug_hosts(fabric, settings);
        wiring.rank_paces([]);
        wiring
    }

    fn plug_hosts(&mut self, fabric: &Fabric, settings: &LinkSettings) {
        for rank in 0..self.hosts.len() {
            let at = fabric[self.hosts[rank]].position;
            let cabled = fabric.cable(at).and_then(|cable| cable.rate).map(LinkRate::gbps);
            let rate = settings.host_rate.or(settings.rate).or(cabled);
            self.unrated += usize::from(rate.is_none());
            let rate = rate.unwrap_or(self.usual_rate.gbps());
            let (up, down) = (self.uplinks[rank], LinkId::new(fabric.slot(at)));
            self.links[up] = self.towards(fabric, at, rate, settings.delay);
            self.links[down] = Link::new(End::Terminal, rank, rate, settings.delay);
            (self.reverse[up], self.reverse[down]) = (down, up);
        }
    }

    fn towards(&self, fabric: &Fabric, far: Position, rate: Gbps, delay: Picos) -> Link {
        Link {
            onward: self.port_zero[far.switch.index()],
            far_port: far.port,
            far_ports: fabric[far.switch].ports,
            ..Link::new(End::Switch, far.switch.index(), rate, delay)
        }
    }

    /// Has pauses take the place of credits wherever a link has no node behind it.
    pub fn use_pauses(&mut self) {
        for id in (0..self.links.len()).map(LinkId::new) {
            let link = &mut self.links[id];
            link.spends = link.in_node() || link.end == End::Bridge;
        }
    }

    /// `later` has those that links may take during the run.
    pub fn rank_paces(&mut self, later: impl IntoIterator<Item = Pace>) {
        self.paces = self.links.iter().map(|(_, link)| link.pace).chain(later).unique().sorted().collect();
        for id in (0..self.links.len()).map(LinkId::new) {
            self.links[id].slowness = self.slowness(self.links[id].pace);
        }
    }

    pub fn slowness(&self, pace: Pace) -> u8 {
        self.paces.partition_point(|&own| own < pace) as u8
    }

    /// The links that are one direction of a cable.
    pub fn cabled(&self) -> impl Iterator<Item = (LinkId, &Link)> {
        self.links.iter().filter(|&(id, _)| self.reverse[id] != LinkId::NONE)
    }

    /// The link that leaves a switch by a port.
    pub fn output(&self, switch: SwitchId, port: Port) -> LinkId {
        LinkId(self.port_zero[switch.index()].0 + u32::from(port.0))
    }

    pub fn port_rate(&self, at: Position) -> Gbps {
        self.links[self.output(at.switch, at.port)].pace.rate()
    }

    /// The link by which a host, counted in host order, sends into the fabric.
    pub fn host_link(&self, host: usize) -> LinkId {
        LinkId::new(self.first_host + host)
    }

    #[inline]
    pub fn uplink(&self, rank: Rank) -> LinkId {
        self.uplinks[rank.index()]
    }

    /// The links by which the tables lead on from the far end of `link`, that one included.
    pub fn route(&self, lft: &Lft, link: LinkId, dlid: Lid) -> impl Iterator<Item = LinkId> {
        let next = move |&link: &LinkId| {
            let link = Some(&self.links[link]).filter(|link| link.end == End::Switch)?;
            let port = lft.get(SwitchId(link.device), dlid);
            (1..=link.far_ports).contains(&port.0).then(|| link.output(port))
        };
        std::iter::successors(Some(link), next).take(u8::MAX.into())
    }

    /// The switch port that a link leaves by, unless it leaves something else.
    pub fn position(&self, link: LinkId) -> Option<Position> {
        let switch = self.port_zero.partition_point(|&zero| zero <= link) - 1;
        let port = Port((link.0 - self.port_zero[switch].0) as u8);
        (link.index() < self.first_host).then_some(Position { switch: SwitchId::new(switch), port })
    }

    pub fn label(&self, fabric: &Fabric, node: Node) -> String {
        self.labels.get_or_init(|| fabric.labels(fabric.nodes()))[fabric.node_index(node)].clone()
    }

    /// The device that a cabled link leaves, and by which port.
    pub fn origin(&self, fabric: &Fabric, link: LinkId) -> (String, Port) {
        if let Some(at) = self.position(link) {
            return (self.label(fabric, Node::Switch(at.switch)), at.port);
        }
        if let Some(&host) = self.hosts.get(link.index() - self.first_host) {
            return (self.label(fabric, Node::Endpoint(host)), fabric[host].port);
        }
        let back = &self.links[self.reverse[link]];
        let kind = match back.end {
            End::NodeSwitch => "switch of node",
            End::Bridge => "adapter",
            _ => "accelerator",
        };
        (format!("{kind} {}", back.device), back.far_port)
    }
}
