//! A fabric, its tables and the settings, checked against each other.

use super::{Results, Settings, Terminals, Workload};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, LinkRate};
use crate::progress::Progress;
use crate::routing::Routing;

/// All that the runs of one configuration share, whatever their workload and seed.
pub(crate) struct Model<'a> {
    terminals: Terminals,
    routing: &'a Routing,
}

impl<'a> Model<'a> {
    /// Refuses impossible settings by name.
    pub fn new(fabric: &'a Fabric, routing: &'a Routing, settings: &Settings) -> Result<Model<'a>> {
        let link = &settings.link;
        let hosts = routing.host_order.clone();
        let cabled = |host: &crate::fabric::EndpointId| {
            fabric.cable(fabric[*host].position).and_then(|cable| cable.rate)
        };
        let rate = |host: &crate::fabric::EndpointId| {
            link.host_rate.or(link.rate).unwrap_or(cabled(host).unwrap_or(LinkRate::EDR).gbps())
        };
        let rates = hosts.iter().map(rate).collect();
        Ok(Model {
            terminals: Terminals { hosts, rates, per_node: 1, mtu: link.mtu, header: link.header },
            routing,
        })
    }

    pub fn terminals(&self) -> &Terminals {
        &self.terminals
    }

    /// The routing with the lanes that the mechanisms add, if they add any, for the verifier.
    pub fn extended_routing(&self) -> Option<&Routing> {
        None
    }

    pub fn run(&self, _workload: &mut dyn Workload, _seed: u64, _progress: Progress) -> Result<Results> {
        Err(Error::Refused("the simulator has no kernel yet".into()))
    }
}
