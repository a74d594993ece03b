//! What the switches hold at one moment, and how that differs from a routing.

use itertools::Itertools;
use serde::Serialize;

use super::{Update, lanes_differ};
use crate::error::Result;
use crate::fabric::{Fabric, Lid, Node, Port, Position, SwitchId};
use crate::routing::{Lft, RoutedFabric};
use crate::site::diags::{Diags, ReadBack};
use crate::{topology, verify};

pub(crate) struct Reading {
    /// The nodes that answered, with the LIDs that they have.
    pub fabric: Fabric,
    held: ReadBack,
}

/// How the switches' forwarding tables differ from a routing.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Difference {
    pub entries: usize,
    pub switches: usize,
    /// Whether the two can mix, while switches are updated, without a loop of either kind.
    pub safe_to_mix: bool,
    #[serde(flatten)]
    pub update: Update,
    #[serde(skip)]
    first: String,
}

impl Difference {
    pub fn fault(&self) -> Option<String> {
        let Difference { entries, switches, first, .. } = self;
        (*entries > 0).then(|| format!("{entries} entries of {switches} switches differ: {first}"))
    }
}

impl Reading {
    pub fn take(diags: &Diags) -> Result<Reading> {
        let fabric = diags.discover()?.fabric;
        Ok(Reading { held: diags.forwarding_tables(&fabric)?, fabric })
    }

    /// The fabric with those nodes of `known` that timed out, and with LIDs that suit its LMC.
    pub fn fabric_like(&self, known: &Fabric) -> Result<Fabric> {
        let mut fabric = topology::restore_unanswered(self.fabric.clone(), known)?.0;
        fabric.assign_lids(known.lmc(), &[])?;
        Ok(fabric)
    }

    /// Only the nodes that both have are compared. OpenSM may drop an entry whose port has no cable.
    pub fn compare(&self, RoutedFabric { fabric, routing }: &RoutedFabric) -> Difference {
        let (mut difference, mut differs) = (Difference::default(), vec![false; fabric.switch_count()]);
        self.each_entry(fabric, |[switch, there], node, lid, port| {
            let wanted = routing.lft.get(switch, lid);
            let is_dead = || {
                ![Port::MANAGEMENT, Port::NO_ROUTE].contains(&wanted)
                    && self.fabric.cable(Position { switch: there, port: wanted }).is_none()
            };
            if port == wanted || is_dead() {
                return;
            }
            if difference.entries == 0 {
                let name = |port: Port| {
                    if port == Port::NO_ROUTE { "no route".into() } else { format!("port {port}") }
                };
                let (switch, node) = (fabric.label(Node::Switch(switch)), fabric.label(node));
                difference.first =
                    format!("{switch} has {} for {node}, and should have {}", name(port), name(wanted));
            }
            difference.entries += 1;
            difference.switches += usize::from(!std::mem::replace(&mut differs[switch.index()], true));
        });
        difference
    }

    /// The same with the stages that lead to `new`, which is on `fabric_like`. `old` is the routing
    /// that OpenSM was last given, if that is known.
    pub fn way_to(&self, new: &RoutedFabric, any_sl: bool, old: Option<&RoutedFabric>) -> Result<Difference> {
        let difference = Difference { safe_to_mix: true, ..self.compare(new) };
        // With another LMC the LIDs move, and then no entry keeps its meaning.
        if difference.entries == 0 || new.fabric.lmc() != self.fabric.lmc() {
            return Ok(Difference { safe_to_mix: difference.entries == 0, ..difference });
        }
        let installed = self.installed(&new.fabric, old.unwrap_or(new))?;
        let lanes_change = old.is_some_and(|old| lanes_differ(old, new, any_sl));
        let update = Update::new(installed.clone(), new, any_sl, lanes_change);
        let mix =
            (update.stages > 0).then(|| verify::transition(&new.fabric, &installed, &new.routing, any_sl));
        Ok(Difference {
            safe_to_mix: mix.is_none_or(|mix| !mix.forwarding_loop && !mix.credit_loop),
            update,
            ..difference
        })
    }

    /// The tables under the ids and LIDs of `fabric`. What could not be read is taken from `assumed`.
    pub fn installed(&self, fabric: &Fabric, assumed: &RoutedFabric) -> Result<Lft> {
        let mut lft = assumed.with_absent().lft_on(fabric)?;
        self.each_entry(fabric, |[switch, there], _, lid, port| {
            if self.held.has_table[there.index()] {
                lft.set(switch, lid, port);
            }
        });
        Ok(lft)
    }

    /// Gives the switch, in `fabric` and in this reading; the destination and its LID, in `fabric`;
    /// and the port that is held.
    fn each_entry(&self, fabric: &Fabric, mut visit: impl FnMut([SwitchId; 2], Node, Lid, Port)) {
        let both = |switch: SwitchId| Some([switch, self.fabric.same_switch(fabric, switch)?]);
        let switches = fabric.switch_ids().filter_map(both).collect_vec();
        for node in fabric.nodes() {
            let Some(own) = self.fabric.by_port_guid(fabric.port_guid(node)) else { continue };
            let mut live_lids = self.fabric.lids(own);
            for lid in fabric.lids(node) {
                let live_lid = live_lids.next();
                if live_lid.is_some() && live_lid == self.held.unlisted {
                    continue;
                }
                for &pair in &switches {
                    visit(
                        pair,
                        node,
                        lid,
                        live_lid.map_or(Port::NO_ROUTE, |lid| self.held.lft.get(pair[1], lid)),
                    );
                }
            }
        }
    }
}
