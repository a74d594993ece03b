//! What a subnet manager programs into a fabric, whoever computed it.

mod adaptive;
mod by_guid;
mod derivation;
mod hop_choices;
mod jobs;
mod lanes;
mod lft;
mod multicast;
mod path_sl;
mod port_sets;
mod sl2vl;

use std::sync::Arc;

pub(crate) use adaptive::AdaptiveTable;
pub(crate) use derivation::{Derivation, Part, State};
pub(crate) use hop_choices::{Detours, HopChoices};
pub(crate) use jobs::{Entry, Flow, Job, JobFlows, Phase, Ranks};
pub(crate) use lanes::{Arbitration, Lanes, ReservedLane};
pub(crate) use lft::{Lft, arrivals};
pub(crate) use multicast::MulticastGroup;
pub(crate) use path_sl::PathSl;
pub(crate) use port_sets::{PortSets, Restriction};
pub(crate) use sl2vl::{Sl, Sl2Vl, SwitchSl2Vl, Vl, VlMap};

use crate::fabric::{EndpointId, Fabric, Guid, Lid, LinkId, Links, Node, SwitchId};

/// A fabric together with its tables.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RoutedFabric {
    pub fabric: Fabric,
    pub routing: Routing,
}

impl RoutedFabric {
    /// The data VLs that links between switches must have.
    pub(crate) fn vls(&self) -> u8 {
        self.routing.sl2vl.vls().max(self.routing.lanes.vls())
    }
}

/// The tables of one `Fabric`, indexed by its ids.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Routing {
    pub lft: Lft,
    pub sl2vl: Sl2Vl,
    /// `None` when every path is on SL 0.
    pub path_sl: Option<PathSl>,
    pub arbitration: Arbitration,
    pub lanes: Lanes,
    pub multicast: Vec<MulticastGroup>,
    pub structure: Structure,
    pub provenance: Provenance,
}

/// What the engine knew of the fabric's shape. No switch is programmed with it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Structure {
    /// All hosts, in the order that makes shifts cheapest.
    pub host_order: Vec<EndpointId>,
    /// By switch: its dragonfly group, pod or KNS row. Empty when there are none.
    pub groups: Vec<u32>,
    /// By switch: its level in a tree, leaves at 0. Empty for other shapes.
    pub levels: Vec<u8>,
    /// By switch: its place in the total order that up/down routes obey, the root at 0.
    /// Empty when the routes follow no such order.
    pub ranks: Vec<u32>,
    /// Which alternative ports multipath routing may take.
    pub restriction: Restriction,
}

/// Where tables come from.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Provenance {
    /// Ports that have left the baseline. Their LIDs stay reserved.
    pub absent: Vec<(Guid, Lid)>,
    /// The engine that made the tables. Empty for tables from elsewhere.
    pub engine: String,
    /// The preset that the engine ran with, as TOML, so that a repair can follow it.
    pub preset: String,
    /// `None` for a baseline.
    pub derivation: Option<Arc<Derivation>>,
}

impl Routing {
    /// Forwarding tables alone: every SL on VL 0, and hosts ordered switch by switch.
    pub fn new(fabric: &Fabric, lft: Lft) -> Routing {
        Routing {
            lft,
            sl2vl: Sl2Vl::uniform(VlMap::ZERO),
            path_sl: None,
            arbitration: Arbitration::even(1),
            lanes: Lanes::default(),
            multicast: Vec::new(),
            structure: Structure {
                host_order: fabric.switch_ids().flat_map(|s| fabric.hosts_of(s)).collect(),
                ..Structure::default()
            },
            provenance: Provenance::default(),
        }
    }

    /// The jobs that the tables were derived for.
    pub fn jobs(&self) -> &[Job] {
        self.provenance.derivation.as_ref().map_or(&[], |own| &own.state.jobs)
    }

    /// The SL that the subnet manager gives a source for a destination LID.
    #[inline]
    pub fn sl(&self, fabric: &Fabric, source: Node, destination: Lid) -> Sl {
        let table = self.path_sl.as_ref();
        table.map_or(Sl(0), |table| table.get(fabric.node_index(source), destination))
    }

    /// The links that a packet crosses, in order. It ends where the tables leave the switch
    /// graph, delivered or not, and at the latest after as many links as there are switches.
    pub fn path<'a>(
        &'a self,
        links: &'a Links,
        from: SwitchId,
        to: Lid,
    ) -> impl Iterator<Item = LinkId> + 'a {
        let step = move |switch| links.at(switch, self.lft.get(switch, to));
        std::iter::successors(step(from), move |&link| step(links[link].to)).take(links.switch_count())
    }
}
