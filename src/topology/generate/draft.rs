//! A fabric under construction, before it has addresses.

use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::require;
use super::spec::Spec;
use crate::error::{Error, Result};
use crate::fabric::{
    Builder, Endpoint, EndpointKind, Fabric, Guid, Lid, LinkRate, Port, Position, Switch, SwitchId,
};

// The 0x02 marks them as locally administered, so they are no vendor's.
const SWITCH_GUIDS: u64 = 0x0200_0001_0000_0000;
const ADAPTER_GUIDS: u64 = 0x0200_0002_0000_0000;

/// A switch and a port on it.
pub(super) type End = (usize, usize);

#[derive(Default)]
pub(super) struct Draft {
    switches: Vec<DraftSwitch>,
    hosts: Vec<DraftHost>,
    cables: Vec<([End; 2], Option<LinkRate>)>,
}

struct DraftSwitch {
    name: String,
    ports: usize,
    used: usize,
}

struct DraftHost {
    at: End,
    server: usize,
    adapter: usize,
    name: Option<String>,
}

impl Draft {
    /// The new switch has `hosts` servers on its lowest ports.
    pub fn add_switch(&mut self, name: String, ports: usize, hosts: usize) -> Result<usize> {
        let most = Port::MAX.index();
        require(ports <= most, format!("{name} needs {ports} ports, but a switch has at most {most}"))?;
        self.check_room(1 + hosts)?;
        self.switches.push(DraftSwitch { name, ports: ports.max(1), used: 0 });
        let switch = self.switches.len() - 1;
        (0..hosts).for_each(|_| self.add_host(switch, None));
        Ok(switch)
    }

    pub fn check_room(&self, more: usize) -> Result<()> {
        let most = Lid::MAX_UNICAST.index();
        if more.saturating_add(self.switches.len() + self.hosts.len()) <= most {
            return Ok(());
        }
        Err(Error::Refused(format!("that fabric has more than {most} nodes, the unicast LIDs of one subnet")))
    }

    pub fn add_host(&mut self, switch: usize, name: Option<String>) {
        let at = self.next_port(switch);
        self.hosts.push(DraftHost { at, server: self.hosts.len(), adapter: 0, name });
    }

    /// Gathers the hosts into servers: one for each port of each run of `rails` leaves.
    pub fn share_servers(&mut self, rails: usize, per_leaf: usize) {
        for (index, host) in self.hosts.iter_mut().enumerate() {
            let leaf = index / per_leaf;
            (host.server, host.adapter) = (leaf / rails * per_leaf + index % per_leaf, leaf % rails);
        }
    }

    pub fn next_port(&mut self, switch: usize) -> End {
        self.switches[switch].used += 1;
        (switch, self.switches[switch].used)
    }

    pub fn connect(&mut self, a: usize, b: usize) {
        let ends = [a, b].map(|switch| self.next_port(switch));
        self.connect_ports(ends, None);
    }

    pub fn connect_ports(&mut self, ends: [End; 2], rate: Option<LinkRate>) {
        self.cables.push((ends, rate));
    }

    /// Removes cables at random, but none that would split the fabric.
    pub fn fail_cables(&mut self, percent: f64, rng: &mut Pcg64) -> Result<()> {
        require((0.0..=100.0).contains(&percent), format!("`fail` is a percentage, not {percent}"))?;
        let total = self.cables.len();
        let count = (total as f64 * percent / 100.0).round() as usize;
        if count == 0 {
            return Ok(());
        }
        self.cables.shuffle(rng);
        let mut joined = UnionFind::new(self.switches.len());
        let (needed, mut spare): (Vec<_>, Vec<_>) =
            self.cables.drain(..).partition(|([a, b], _)| joined.union(a.0, b.0));
        require(
            count <= spare.len(),
            format!("only {} of {total} cables can fail and leave the fabric in one piece", spare.len()),
        )?;
        spare.truncate(spare.len() - count);
        self.cables = [needed, spare].concat();
        Ok(())
    }

    /// Erases every hint of the structure from order, names and ports. A server keeps its adapters.
    pub fn shuffle(&mut self, rng: &mut Pcg64) {
        let mut permutation = |size: usize| {
            let mut order = (0..size).collect_vec();
            order.shuffle(rng);
            order
        };
        let radix = self.switches.iter().map(|switch| switch.ports).max().unwrap_or(0);
        let places = permutation(self.switches.len());
        let ports = places.iter().map(|_| permutation(radix)).collect_vec();
        let servers = permutation(self.hosts.iter().map(|host| host.server + 1).max().unwrap_or(0));
        let moved = |(switch, port): End| (places[switch], ports[switch][port - 1] + 1);
        for (index, switch) in self.switches.iter_mut().enumerate() {
            (switch.name, switch.ports) = (format!("switch{index:04}"), radix);
        }
        for host in &mut self.hosts {
            (host.at, host.server, host.name) = (moved(host.at), servers[host.server], None);
        }
        self.hosts.shuffle(rng);
        self.cables.iter_mut().for_each(|(ends, _)| *ends = ends.map(moved));
    }

    /// GUIDs and LIDs follow the order of the parts, switches first.
    pub fn finish(self, spec: &Spec) -> Result<Fabric> {
        self.check_room(if spec.aggregation_nodes { self.switches.len() } else { 0 })?;
        let rate = spec.rate.unwrap_or(LinkRate::EDR);
        let position =
            |(switch, port): End| Position { switch: SwitchId::new(switch), port: Port(port as u8) };
        let mut builder = Builder::default();
        let mut adapters = Vec::new();
        for host in self.hosts {
            let name =
                host.name.unwrap_or_else(|| format!("node{:05} HCA-{}", host.server, host.adapter + 1));
            adapters.push((EndpointKind::Host, name, host.at, spec.host_rate.unwrap_or(rate)));
        }
        for (index, switch) in self.switches.into_iter().enumerate() {
            let ports = switch.ports + usize::from(spec.aggregation_nodes);
            if spec.aggregation_nodes {
                adapters.push((EndpointKind::Aggregation, "Aggregation Node".into(), (index, ports), rate));
            }
            let (guid, lid) = (Guid(SWITCH_GUIDS + 16 * (index as u64 + 1)), Lid(index as u16 + 1));
            builder.add_switch(Switch { guid, port_guid: guid, name: switch.name, lid, ports: ports as u8 });
        }
        for (index, (kind, name, at, rate)) in adapters.into_iter().enumerate() {
            let node_guid = Guid(ADAPTER_GUIDS + 16 * (index as u64 + 1));
            let (port_guid, lid) = (Guid(node_guid.0 + 1), Lid((builder.switches.len() + index + 1) as u16));
            let position = position(at);
            let endpoint = Endpoint { kind, node_guid, port_guid, port: Port(1), name, lid, position };
            builder.endpoints.push((endpoint, Some(rate)));
        }
        for ([a, b], own_rate) in self.cables {
            builder.cables.push((position(a), position(b), Some(own_rate.unwrap_or(rate))));
        }
        builder.build().map_err(|fault| Error::InvalidFabric { reason: fault.to_string() })
    }
}
