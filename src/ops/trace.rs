//! One path through the tables, with its ports, VLs and rates.

use serde::Serialize;

use super::library::Routes;
use super::summary::SCHEMA;
use crate::error::{Error, Result};
use crate::fabric::{
    Fabric, Guid, Labels, Lid, LinkRate, Node, Peer, Port, Position, Selector, server_and_device,
};
use crate::routing::{RoutedFabric, Vl};

#[derive(Debug, Serialize)]
pub(crate) struct Trace {
    pub schema: u32,
    pub source: String,
    pub destination: String,
    pub lid: Lid,
    pub sl: u8,
    pub delivered: bool,
    /// Why it is not.
    pub fault: Option<String>,
    /// The source adapter, and then each switch.
    pub hops: Vec<Step>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Step {
    pub node: String,
    pub guid: Guid,
    pub in_port: Option<Port>,
    pub out_port: Port,
    pub vl: u8,
    pub rate: Option<LinkRate>,
}

pub(crate) fn trace(routed: &RoutedFabric, source: &str, destination: &str) -> Result<Trace> {
    let (RoutedFabric { fabric, routing }, mut notes) = (routed, Vec::<String>::new());
    let labels = Labels::new(fabric);
    let mut present = |text: &str| {
        find(fabric, text, &mut notes).map_err(|error| {
            match find(&routed.baseline().fabric, text, &mut Vec::new()) {
                Ok(_) => Error::Unmatched {
                    message: format!("{text:?} is in the baseline, but absent from the fabric now"),
                },
                Err(_) => error,
            }
        })
    };
    let ((source, _), (target, lid)) = (present(source)?, present(destination)?);
    let route = Routes::new(routed).trace(fabric.port_guid(source), lid).ok_or(Error::NoHosts)?;
    let rate = |at: Position| fabric.cable(at).and_then(|cable| cable.rate);
    let step = |node: Node, in_port: Option<Port>, out_port: Port, vl: u8, at: Position| Step {
        node: labels.of(node),
        guid: fabric.port_guid(node),
        in_port,
        out_port,
        vl,
        rate: rate(at),
    };
    let (mut at, mut hops): (Position, Vec<Step>) = (fabric.position(source), Vec::new());
    if let Node::Endpoint(own) = source {
        let vl: Vl = routing.sl2vl.endpoint_row(own).vl(crate::routing::Sl(route.sl()));
        hops.push(step(source, None, fabric[own].port, vl.0, at));
    }
    let mut fault: String = format!("{} has no route to it", labels.of(Node::Switch(at.switch)));
    for hop in route.hops() {
        let out = Position { port: hop.port(), ..at };
        hops.push(step(Node::Switch(at.switch), Some(at.port), hop.port(), hop.vl(), out));
        fault = match fabric.cable(out).map(|cable| cable.peer) {
            Some(Peer::Switch(far)) => {
                at = far;
                let is_again: bool = hops.iter().any(|own| own.guid == fabric[far.switch].port_guid);
                format!(
                    "{} {}",
                    labels.of(Node::Switch(far.switch)),
                    if is_again { "is reached again: a forwarding loop" } else { "has no route to it" }
                )
            }
            Some(Peer::Endpoint(other)) => format!("it is sent to {}", labels.of(Node::Endpoint(other))),
            None => format!("{} leads nowhere", fabric.port_label(out)),
        };
    }
    if let Some(last) = hops.last().filter(|last| last.vl == Vl::DROP.0) {
        fault = format!("{} maps SL {} to VL 15, and drops it", last.node, route.sl());
    }
    Ok(Trace {
        schema: SCHEMA,
        source: labels.of(source),
        destination: labels.of(target),
        lid,
        sl: route.sl(),
        delivered: route.arrives(),
        fault: (!route.arrives()).then_some(fault),
        hops,
        notes,
    })
}

/// A node by a name, a GUID or a LID. Of a server with several adapters, the first is taken.
fn find(fabric: &Fabric, text: &str, notes: &mut Vec<String>) -> Result<(Node, Lid)> {
    let selector = Selector::of_nodes(fabric);
    let by_lid = text
        .trim()
        .parse::<u16>()
        .ok()
        .and_then(|lid| Some(((*fabric.lid_owners().get(usize::from(lid))?)?, Lid(lid))));
    let named: &[Node] = selector.named(text);
    if let Some(found) = by_lid.filter(|_| named.is_empty()) {
        return Ok(found);
    }
    let is_server = |&node: &Node| {
        server_and_device(fabric.name(node))
            .is_some_and(|(server, device)| server == text.trim() && !device.is_empty())
    };
    let first = named.iter().copied().min_by_key(|&node| (fabric.name(node).len(), fabric.name(node)));
    let node: Node = match first.filter(|_| named.len() > 1 && named.iter().all(is_server)) {
        Some(first) => {
            notes.push(format!(
                "{text:?} has {} adapters, and {} is taken",
                named.len(),
                fabric.label(first)
            ));
            first
        }
        None => selector.one(text).map_err(|why| Error::Unmatched { message: why.to_string() })?,
    };
    Ok((node, fabric.lid(node)))
}
