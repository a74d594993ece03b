//! The stages from the installed tables to new ones, and the pairs that pause on the way.

use itertools::Itertools;
use serde::Serialize;

use crate::fabric::{Fabric, Labels, Lid, Node, SwitchId};
use crate::routing::{Lft, RoutedFabric, Routing, Sl2Vl};
use crate::verify::{self, Stages};

/// The destinations of paused pairs that are named. All pairs are counted.
const LISTED: usize = 200;

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Update {
    /// The tables that must be loaded before the new ones.
    pub stages: usize,
    /// The ordered pairs of hosts that have a route before and after, but not in every stage.
    pub paused_pairs: u64,
    pub paused: Vec<Pause>,
    #[serde(skip)]
    installed: Option<Lft>,
    #[serde(skip)]
    columns: Vec<Vec<(Lid, Vec<u8>)>>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Pause {
    pub destination: String,
    /// The switches whose hosts cannot reach it for a while.
    pub sources: Vec<String>,
}

impl Update {
    /// `installed` is under the ids and LIDs of `new`. See `lanes_differ` for `lanes_change`.
    pub fn new(installed: Lft, new: &RoutedFabric, any_sl: bool, lanes_change: bool) -> Update {
        let RoutedFabric { fabric, routing } = new;
        let Stages { columns, paused } = verify::stages(fabric, &installed, routing, any_sl, lanes_change);
        let pairs = |(host, sources): &(Node, Vec<SwitchId>)| {
            sources
                .iter()
                .flat_map(|&switch| fabric.hosts_of(switch))
                .filter(|&own| Node::Endpoint(own) != *host)
                .count() as u64
        };
        let labels = (!paused.is_empty()).then(|| Labels::new(fabric));
        let named =
            labels.iter().cartesian_product(paused.iter().take(LISTED)).map(|(labels, (host, sources))| {
                Pause {
                    destination: labels.of(*host),
                    sources: sources.iter().map(|&switch| labels.of(Node::Switch(switch))).collect(),
                }
            });
        Update {
            stages: columns.len(),
            paused_pairs: paused.iter().map(pairs).sum(),
            paused: named.collect(),
            installed: (!columns.is_empty()).then_some(installed),
            columns,
        }
    }

    /// The tables of a stage, counted from 0; `None` once the new tables are next.
    pub fn stage(&self, number: usize) -> Option<Lft> {
        let stages = self.columns.get(..=number)?;
        let mut lft = self.installed.clone()?;
        stages.iter().flatten().for_each(|(lid, entries)| lft.column_mut(*lid).copy_from_slice(entries));
        Some(lft)
    }

    pub fn tables(&self) -> impl Iterator<Item = Lft> {
        (0..).map_while(|number| self.stage(number))
    }

    /// The same, each with the fabric that the update was made for.
    pub fn routings(&self, fabric: &Fabric) -> impl Iterator<Item = RoutedFabric> {
        self.tables().map(|lft| RoutedFabric { routing: Routing::new(fabric, lft), fabric: fabric.clone() })
    }
}

/// Whether packets change their VLs from one routing to the other in a way that deadlock freedom
/// may depend on. `any_sl` is that of the new one.
pub(crate) fn lanes_differ(old: &RoutedFabric, new: &RoutedFabric, any_sl: bool) -> bool {
    let (before, after) = (&old.routing, &new.routing);
    let is_uniform = [before, after].iter().all(|routing| matches!(routing.sl2vl, Sl2Vl::Uniform(_)));
    if any_sl && is_uniform {
        return false;
    }
    let common = new
        .fabric
        .switch_ids()
        .filter_map(|switch| Some((old.fabric.same_switch(&new.fabric, switch)?, switch)));
    let has_other_rows = |(own, switch): (SwitchId, SwitchId)| {
        let ports =
            old.fabric.cables_of(own).map(|(port, _)| port).filter(|port| port.0 <= new.fabric[switch].ports);
        let mut pairs = ports.clone().cartesian_product(ports);
        pairs.any(|(input, output)| {
            before.sl2vl.row(own, input, output) != after.sl2vl.row(switch, input, output)
        })
    };
    let sls = |routed: &RoutedFabric| routed.routing.path_sl.as_ref().map(|table| table.sls.clone());
    common.into_iter().any(has_other_rows) || (!any_sl && sls(old) != sls(new))
}
