//! Turns the places where packets end into causes that an operator can act on.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;

use super::Evidence;
use crate::fabric::{Fabric, Guid, Lid, Links, Node, Peer, Port, Position, SwitchId};
use crate::routing::RoutedFabric;
use crate::routing::Routing;
use crate::verify::{Cause, Loss};

/// How many places of a group, and LIDs of a place, are named. The rest are counted.
const PLACES: usize = 25;
const LIDS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Blame {
    Routing,
    /// The tables were made for another cabling, or other hosts, than the fabric has.
    Stale,
    /// The capture of the tables lacks these entries; the switch may well have them.
    CutOff,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct LossGroup {
    pub cause: Cause,
    pub blame: Blame,
    /// From a host to an adapter's LID. 0 when only management traffic is lost.
    pub routes: u64,
    pub entries: usize,
    pub place_count: usize,
    /// The worst first.
    pub places: Vec<DropPoint>,
}

/// The entries of one switch that name one port.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct DropPoint {
    #[serde(skip)]
    pub id: SwitchId,
    pub switch: String,
    pub guid: Guid,
    pub port: Port,
    pub lids: Vec<Lid>,
    pub entries: usize,
    pub routes: u64,
    pub message: String,
}

pub(crate) fn explain(routed: &RoutedFabric, losses: &[Loss], evidence: &Evidence) -> Vec<LossGroup> {
    if losses.is_empty() {
        return Vec::new();
    }
    let RoutedFabric { fabric, routing } = routed;
    let tracer =
        LossTracer { fabric, routing, evidence, links: Links::new(fabric), owners: fabric.lid_owners() };
    let groups = losses.iter().into_group_map_by(|loss| (loss.pairs == 0, loss.cause, tracer.blame(loss)));
    let groups = groups.into_iter().map(|((_, cause, blame), mut losses)| {
        losses.sort_by_key(|loss| {
            (Reverse(loss.pairs), !matches!(tracer.owner(loss), Some(Node::Endpoint(_))))
        });
        LossGroup {
            cause,
            blame,
            routes: losses.iter().map(|loss| loss.pairs).sum(),
            entries: losses.iter().map(|loss| loss.lids.len()).sum(),
            place_count: losses.len(),
            places: losses.iter().take(PLACES).map(|loss| tracer.place(loss)).collect(),
        }
    });
    groups.sorted_by_key(|group| (Reverse(group.routes), group.cause, group.blame)).collect()
}

struct LossTracer<'a> {
    fabric: &'a Fabric,
    routing: &'a Routing,
    evidence: &'a Evidence,
    links: Links,
    owners: Vec<Option<Node>>,
}

impl LossTracer<'_> {
    fn blame(&self, loss: &Loss) -> Blame {
        // Where a host has moved, the old switch and the new one are both wrong about it.
        let has_moved = |lid: &Lid| {
            let home = self.owners.get(lid.index()).copied().flatten().map(|node| self.fabric.position(node));
            home.is_some_and(|at| {
                at.switch != loss.switch && self.routing.lft.get(at.switch, *lid) != at.port
            })
        };
        let lost_cable = loss.lids.len() > 1 && loss.port.0 <= self.fabric[loss.switch].ports;
        match loss.cause {
            Cause::NoRoute if self.evidence.incomplete.contains(&loss.switch) => Blame::CutOff,
            Cause::NoRoute if loss.lids.iter().all(|lid| self.evidence.unrouted.contains(lid)) => {
                Blame::Stale
            }
            Cause::NoLid => Blame::Stale,
            Cause::DeadPort if lost_cable => Blame::Stale,
            Cause::DeadPort | Cause::WrongEndpoint if loss.lids.iter().all(has_moved) => Blame::Stale,
            _ => Blame::Routing,
        }
    }

    fn owner(&self, loss: &Loss) -> Option<Node> {
        *self.owners.get(loss.lids.first()?.index())?
    }

    fn place(&self, loss: &Loss) -> DropPoint {
        let at = match loss.cause {
            Cause::ForwardingLoop if self.is_static_loop(loss) => self.wrong_turn(loss),
            _ => Position { switch: loss.switch, port: loss.port },
        };
        DropPoint {
            id: at.switch,
            switch: self.fabric.label(Node::Switch(at.switch)),
            guid: self.fabric[at.switch].guid,
            port: at.port,
            lids: loss.lids.iter().copied().take(LIDS).collect(),
            entries: loss.lids.len(),
            routes: loss.pairs,
            message: self.message(loss, at),
        }
    }

    fn message(&self, loss: &Loss, at: Position) -> String {
        let fabric = self.fabric;
        let (switch, port, lids) = (fabric.label(Node::Switch(at.switch)), at.port, self.lids(loss));
        let peer = match fabric.cable(at).map(|cable| cable.peer) {
            Some(Peer::Endpoint(endpoint)) => fabric.label(Node::Endpoint(endpoint)),
            _ => "the switch itself".into(),
        };
        let home = self.owner(loss).filter(|_| loss.lids.len() == 1).map(|node| fabric.position(node));
        let home =
            home.map(|home| format!("; that LID is on {}", fabric.port_label(home))).unwrap_or_default();
        match loss.cause {
            Cause::NoLid if port == Port::MANAGEMENT => format!("{switch} has no LID of its own"),
            Cause::NoLid => format!("{peer}, on {switch} port {port}, has no LID of its own"),
            Cause::NoRoute => format!("{switch} has no route to {lids}"),
            Cause::DeadPort if port.0 > fabric[at.switch].ports => {
                format!("{switch} sends {lids} to port {port}, which it does not have")
            }
            Cause::DeadPort => format!("{switch} sends {lids} to port {port}, which has no cable{home}"),
            Cause::WrongEndpoint => format!("{switch} sends {lids} to port {port}, which is {peer}{home}"),
            Cause::ForwardingLoop => {
                let entries: Vec<Position> = self.forwarding_loop(at.switch, loss);
                if !self.is_static_loop(loss) {
                    return format!(
                        "{switch} may send {lids} to port {port}, and get it back by adaptive choices"
                    );
                }
                let others = entries.into_iter().skip(1).map(|at| fabric.port_label(at));
                let way =
                    others.reduce(|a, b| format!("{a}, {b}")).unwrap_or_else(|| "a loopback cable".into());
                format!("{switch} sends {lids} to port {port}, and gets it back by {way}")
            }
            Cause::Vl15 => format!("SL2VL maps packets for {lids} to VL 15 at {switch} port {port}"),
        }
    }

    fn lids(&self, loss: &Loss) -> String {
        let first = loss.lids.first().copied().unwrap_or_default();
        let owner =
            self.owner(loss).map(|node| format!(" ({})", self.fabric.label(node))).unwrap_or_default();
        match loss.lids.len() {
            0 | 1 => format!("LID {first}{owner}"),
            count => format!("LID {first}{owner} and {} more", count - 1),
        }
    }

    /// Whether the forwarding tables alone make a forwarding loop, with no adaptive choice.
    fn is_static_loop(&self, loss: &Loss) -> bool {
        let (lid, at) = (
            loss.lids.first().copied().unwrap_or_default(),
            Position { switch: loss.switch, port: loss.port },
        );
        let is_loopback: bool = self.links.at(at.switch, at.port).is_none();
        is_loopback
            || self.routing.path(&self.links, at.switch, lid).any(|link| self.links[link].to == at.switch)
    }

    /// The entries of a forwarding loop, from `start` on.
    fn forwarding_loop(&self, start: SwitchId, loss: &Loss) -> Vec<Position> {
        let lid = loss.lids.first().copied().unwrap_or_default();
        let links = self.routing.path(&self.links, start, lid).map(|link| self.links[link]);
        links.take_while_inclusive(|link| link.to != start).map(|link| link.near()).collect()
    }

    /// The entry of a loop that is nearest to the destination, and so must be leading away from it.
    fn wrong_turn(&self, loss: &Loss) -> Position {
        let home = self.owner(loss).map(|node| self.fabric.position(node).switch);
        let distances = self.links.distances(home);
        let nearest =
            self.forwarding_loop(loss.switch, loss).into_iter().min_by_key(|at| distances[at.switch.index()]);
        nearest.unwrap_or(Position { switch: loss.switch, port: loss.port })
    }
}
