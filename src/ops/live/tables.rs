//! Verified tables, in the pieces that a subnet manager asks for.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::engine::multicast::{self, SpanningTree};
use crate::fabric::{Fabric, Guid, Lid, LinkId, Links, Node, Port};
use crate::ops::controller::{Figures, Status};
use crate::ops::route::{self, Plan};
use crate::progress::SILENT;
use crate::routing::{Lft, Part, RoutedFabric};
use crate::routing::{MulticastGroup, Routing, Sl, Vl};
use crate::verify::{self, Analysis, Cdg, Channel, CreditLoop};

/// The entries in one block of a VL arbitration table.
const ARBITRATION_BLOCK: usize = 32;

/// A port of a switch.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SwitchPort {
    /// The switch's node GUID.
    pub guid: u64,
    /// The port's number.
    pub port: u8,
}

/// All that one sweep installs. Nodes are named by port GUID.
pub struct Tables {
    routed: RoutedFabric,
    /// The fabric of the sweep. That of `routed` lacks the cables that no route may take.
    found: Fabric,
    checksum: u32,
    held: BTreeSet<Part>,
    pub(super) status: Status,
    pub(super) figures: Figures,
    any_sl: bool,
    owners: Vec<Option<Node>>,
    tree: SpanningTree,
    /// By SL: the credit loop that multicast on it can close.
    multicast_loops: Vec<Option<CreditLoop>>,
    report: Vec<String>,
}

/// What the controller derives for a sweep, under the sweep's LIDs. It has passed verification.
pub(super) struct Derived {
    pub plan: Plan,
    pub found: Fabric,
    /// The entries of the baseline that it changes.
    pub changed: usize,
    pub held: BTreeSet<Part>,
}

impl Tables {
    pub(super) fn new(Derived { mut plan, found, changed, held }: Derived, checksum: u32) -> Tables {
        let status = plan.state.take().unwrap_or_default();
        let mut figures = Figures { lost_pairs: 0, max_load: plan.load().max_load, floor: plan.load().floor };
        let mut report = vec![format!(
            "verified {} routes on {} VL(s), max_load {}; {changed} of the baseline's entries changed: {}",
            plan.engine(),
            plan.routed.routing.sl2vl.vls(),
            plan.load().max_load(),
            plan.reason,
        )];
        let (any_sl, preset, mut routed) = (plan.verdict().any_sl(), &plan.preset, plan.routed);
        let links = Links::new(&routed.fabric);
        let unicast = unicast_dependencies(&mut routed, any_sl);
        let RoutedFabric { fabric, routing } = &mut routed;
        let channel = |(link, vl): (LinkId, Vl)| Channel { link, vl };
        let depends = |from, to| unicast.contains(&links, channel(from), channel(to));
        let mut tree = multicast::spanning_tree(fabric, &links, routing, &depends);
        let mut multicast_loops = credit_loops(fabric, routing, &tree);
        // A bundle that fits the fabric is installed as it is, and a lane leaves room enough.
        let may_move =
            changed > 0 && any_sl && routing.lanes.reserved.iter().all(|lane| lane.name != "multicast");
        if may_move && multicast_loops.iter().any(Option::is_some) {
            let room = multicast::make_room(fabric, &links, routing, preset, &depends).find_map(
                |(tree, mut moved)| {
                    let Analysis { verdict, load, .. } = analyse(fabric, &mut moved, &tree);
                    let is_sound = verdict.any_sl && route::passes(&moved, preset, &verdict);
                    (is_sound && verdict.multicast_cycle.is_none()).then_some((tree, moved, load.max_load))
                },
            );
            if let Some((own, moved, max_load)) = room {
                (tree, *routing, multicast_loops) = (own, moved, vec![None; Sl::COUNT]);
                figures.max_load = max_load;
                report.push(format!(
                    "moved routes to make room for multicast, and verified them; max_load {max_load}"
                ));
            }
        }
        let risky = multicast_loops.iter().positions(Option::is_some).join(", ");
        report.push(match risky.as_str() {
            "" => "verified the multicast tree together with unicast, on every SL".into(),
            sls => format!("the multicast tree can close a credit loop with unicast on SL {sls}"),
        });
        Tables {
            owners: routed.fabric.lid_owners(),
            routed,
            found,
            checksum,
            held,
            status,
            figures,
            any_sl,
            tree,
            multicast_loops,
            report,
        }
    }

    pub(super) fn are_for(&self, fabric: &Fabric, checksum: u32, held: &BTreeSet<Part>) -> bool {
        self.checksum == checksum && self.found == *fabric && self.held == *held
    }

    pub(super) fn with_unused_cables(&self) -> &Fabric {
        &self.found
    }

    pub(super) fn any_sl(&self) -> bool {
        self.any_sl
    }

    pub(super) fn routed(&self) -> &RoutedFabric {
        &self.routed
    }

    pub(super) fn report(&self) -> &[String] {
        &self.report
    }

    fn node(&self, guid: u64) -> Option<Node> {
        self.routed.fabric.by_port_guid(Guid(guid))
    }

    /// Fills a switch's forwarding table, which is indexed by LID, from a stage or else from these.
    pub(super) fn forwarding(&self, stage: Option<&Lft>, guid: u64, table: &mut [u8]) {
        let lft = stage.unwrap_or(&self.routed.routing.lft);
        let Some(Node::Switch(switch)) = self.node(guid) else { return table.fill(Port::NO_ROUTE.0) };
        for (port, lid) in table.iter_mut().zip(0..=u16::MAX) {
            *port = lft.get(switch, Lid(lid)).0;
        }
    }

    /// One SL2VL row as it is sent: two SLs to a byte, the even one in the upper half.
    pub fn sl2vl(&self, guid: u64, input: u8, output: u8) -> Option<[u8; 8]> {
        let RoutedFabric { fabric, routing } = &self.routed;
        let row = match self.node(guid)? {
            Node::Switch(switch) if input.max(output) > fabric[switch].ports => return None,
            Node::Switch(switch) => routing.sl2vl.row(switch, Port(input), Port(output)),
            Node::Endpoint(endpoint) => routing.sl2vl.endpoint_row(endpoint),
        };
        Some(row.0.to_le_bytes().map(|pair| pair.rotate_left(4)))
    }

    /// Fills a block of VLs and weights: 0 and 1 make the low table, 2 and 3 the high one.
    /// Gives the limit of the high table.
    pub fn arbitration(&self, block: usize, entries: &mut [[u8; 2]]) -> u8 {
        let arbitration = &self.routed.routing.arbitration;
        let table = if block < 2 { &arbitration.low } else { &arbitration.high };
        let mut own = table.iter().skip(block % 2 * ARBITRATION_BLOCK);
        entries.fill_with(|| own.next().map_or([0, 0], |&(vl, weight)| [vl.0, weight]));
        arbitration.high_limit
    }

    /// The SL of a path. `asked` comes from the query, the QoS policy or the partition, and is
    /// granted wherever that is safe.
    pub fn path_sl(&self, asked: u8, source: u16, destination: u16) -> u8 {
        let RoutedFabric { fabric, routing } = &self.routed;
        let owner = |lid: u16| self.owners.get(usize::from(lid)).copied().flatten();
        match owner(source).zip(owner(destination)) {
            Some((source, _)) if asked == 0 || !self.any_sl => routing.sl(fabric, source, Lid(destination)).0,
            _ => asked,
        }
    }

    /// The ports of a group's tree, and what is wrong with it.
    pub(super) fn multicast(&self, sl: u8, members: &[u64]) -> (Vec<SwitchPort>, Vec<String>) {
        let fabric = &self.routed.fabric;
        let place = |guid| Some(fabric.position(self.node(guid)?)).filter(|at| self.tree.reaches(at.switch));
        let (places, mut flaws): (Vec<_>, Vec<_>) = members
            .iter()
            .map(|&guid| place(guid).ok_or_else(|| format!("no safe branch leads to member {}", Guid(guid))))
            .partition_result();
        let ports = self.tree.joining(&places);
        let crosses_cables = ports.len() > places.len();
        if let Some(Some(cycle)) = self.multicast_loops.get(usize::from(sl)).filter(|_| crosses_cables) {
            let hops = cycle.iter().map(|hop| format!("{} port {} VL {}", hop.switch, hop.port, hop.vl.0));
            flaws.push(format!(
                "on SL {sl} it can close a credit loop with unicast ({}); reserve a lane for multicast",
                hops.format(", ")
            ));
        }
        let named = ports.iter().map(|at| SwitchPort { guid: fabric[at.switch].guid.0, port: at.port.0 });
        (named.collect(), flaws)
    }
}

fn unicast_dependencies(RoutedFabric { fabric, routing }: &mut RoutedFabric, any_sl: bool) -> Cdg {
    // Lanes are copies of each other, so a tree that is safe beside all routes on SL 0 is safe in each.
    let path_sl = routing.path_sl.take_if(|_| any_sl);
    let dependencies = verify::dependencies(fabric, routing);
    routing.path_sl = path_sl.or(routing.path_sl.take());
    dependencies
}

/// With the whole tree as one group. Every real group is a part of it.
fn analyse(fabric: &Fabric, routing: &mut Routing, tree: &SpanningTree) -> Analysis {
    routing.multicast = vec![MulticastGroup { mlid: multicast::FIRST_MLID, sl: None, ports: tree.ports() }];
    verify::analyse(fabric, routing, None, SILENT)
}

/// By SL. One pass over the unicast tables serves all sixteen.
fn credit_loops(fabric: &Fabric, routing: &Routing, tree: &SpanningTree) -> Vec<Option<CreditLoop>> {
    verify::multicast_loops_by_sl(fabric, routing, multicast::FIRST_MLID, tree.ports())
}
