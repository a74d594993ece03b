//! What the page's script draws from, as JSON that cannot end its `<script>` element.

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use itertools::Itertools;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::Page;
use super::labels::labels;
use super::layout::Layout;
use crate::fabric::{EndpointId, Fabric, Links, Node, Position};
use crate::format::one_line;
use crate::ops::jobs::JobReport;
use crate::routing::{Lft, RoutedFabric, Sl2Vl, SwitchSl2Vl, VlMap};
use crate::topology::Shape;

/// The hosts whose columns are packed together. The page unpacks only the chunk that it needs.
const CHUNK: usize = 512;

pub(super) fn json(page: &Page) -> io::Result<String> {
    let (fabric, links) = (page.fabric, &Links::new(page.fabric));
    let hosts = fabric.switch_ids().flat_map(|switch| fabric.hosts_of(switch)).collect_vec();
    let rate = |at: Position| fabric.cable(at).and_then(|cable| cable.rate);
    let load = |link: usize| page.audit.map(|audit| audit.analysis.link_loads[link]);
    let labels: Vec<String> = labels(fabric, |switch| match page.shape {
        Shape::FatTree(tree) => tree.levels[switch].into(),
        Shape::Dragonfly(dragonfly) => dragonfly.groups[switch],
        _ => 0,
    });
    let switches = fabric
        .switches()
        .iter()
        .zip(labels)
        .map(|(own, label)| json!([one_line(own.name.trim()), own.guid, own.lid, label]));
    let cables =
        links.all().iter().enumerate().filter(|(_, link)| link.from < link.to).map(|(index, link)| {
            let loads = (load(index), load(link.reverse.index()));
            json!([link.from.0, link.port, link.to.0, link.far_port, loads.0, loads.1, rate(link.near())])
        });
    let host_rows = hosts.iter().map(|&host| {
        let host = &fabric[host];
        json!([
            one_line(host.name.trim()),
            host.port_guid,
            host.lid,
            host.position.switch.0,
            host.position.port,
            rate(host.position)
        ])
    });
    let tables = page.audit.map(|audit| &audit.routed.routing.lft).map(|lft| {
        hosts.par_chunks(CHUNK).map(|hosts| pack(fabric, lft, hosts)).collect::<io::Result<Vec<String>>>()
    });
    let data = json!({
        "layout": Layout::new(fabric, links, page.shape),
        "switches": switches.collect::<Value>(),
        "cables": cables.collect::<Value>(),
        "hosts": host_rows.collect::<Value>(),
        "chunk": CHUNK,
        "tables": tables.transpose()?,
        "lanes": page.audit.map(|audit| lanes(&audit.routed, &hosts)),
        "jobs": page.jobs.iter().map(job_links).collect::<Value>(),
    });
    Ok(data.to_string().replace('<', "\\u003c"))
}

/// What the page needs to find a packet's VL at each hop. A row of SL2VL is sixteen digits, SL 15 first.
fn lanes(RoutedFabric { fabric, routing }: &RoutedFabric, hosts: &[EndpointId]) -> Value {
    let text = |row: &VlMap| format!("{:016x}", row.0);
    let switches: Value = match &routing.sl2vl {
        Sl2Vl::Uniform(row) => text(row).into(),
        Sl2Vl::PerPort { switches, .. } => {
            let table = |own: &SwitchSl2Vl| {
                json!([
                    own.input_class,
                    own.output_class,
                    own.output_classes,
                    own.rows.iter().map(text).collect_vec()
                ])
            };
            switches.iter().map(table).collect()
        }
    };
    let path_sls = routing.path_sl.as_ref().map(|table| {
        let classes = |&host: &EndpointId| {
            [table.source_class[fabric.node_index(Node::Endpoint(host))], table.destination_class.get(fabric[host].lid.index()).copied().unwrap_or(0)]
        };
        let sls: String = table.sls.iter().map(|sl| format!("{:x}", sl.0)).collect();
        json!({"classes": hosts.iter().map(classes).collect_vec(), "sources": table.source_classes, "sls": sls})
    });
    let rows = hosts.iter().map(|&host| routing.sl2vl.endpoint_row(host));
    json!({"switches": switches, "hosts": rows.dedup_with_count().map(|(count, row)| json!([count, text(&row)])).collect::<Value>(), "paths": path_sls})
}

fn job_links(job: &JobReport) -> Value {
    let link = |&(at, congestion): &(Position, f64)| {
        json!([at.switch.0, at.port, (congestion * 100.0).round() / 100.0])
    };
    json!({
        "name": one_line(&job.name),
        "text": job.to_string(),
        "leaves": job.leaves.iter().map(|leaf| leaf.id.0).collect_vec(),
        "links": job.links.iter().map(link).collect::<Value>(),
    })
}

/// Switch by switch, because a switch's ports for consecutive hosts repeat.
fn pack(fabric: &Fabric, lft: &Lft, hosts: &[EndpointId]) -> io::Result<String> {
    let lids = hosts.iter().map(|&host| fabric[host].lid).collect_vec();
    let rows = fabric.switch_ids().flat_map(|switch| lids.iter().map(move |&lid| lft.get(switch, lid).0));
    let mut packer = GzEncoder::new(Vec::new(), Compression::new(3));
    packer.write_all(&rows.collect_vec())?;
    Ok(STANDARD.encode(packer.finish()?))
}
