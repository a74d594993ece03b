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
use super::layout::Layout;
use crate::fabric::short_name;
use crate::fabric::{EndpointId, Fabric, Links, Position};
use crate::format::one_line;
use crate::routing::Lft;

/// The hosts whose columns are packed together. The page unpacks only the chunk that it needs.
const CHUNK: usize = 512;

pub(super) fn json(page: &Page) -> io::Result<String> {
    let (fabric, links) = (page.fabric, &Links::new(page.fabric));
    let hosts = fabric.switch_ids().flat_map(|switch| fabric.hosts_of(switch)).collect_vec();
    let rate = |at: Position| fabric.cable(at).and_then(|cable| cable.rate);
    let load = |link: usize| page.audit.map(|audit| audit.analysis.link_loads[link]);
    let switches = fabric.switches().iter().map(|s| json!([one_line(short_name(&s.name)), s.guid, s.lid]));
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
            host.position.port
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
    });
    Ok(data.to_string().replace('<', "\\u003c"))
}

/// Switch by switch, because a switch's ports for consecutive hosts repeat.
fn pack(fabric: &Fabric, lft: &Lft, hosts: &[EndpointId]) -> io::Result<String> {
    let lids = hosts.iter().map(|&host| fabric[host].lid).collect_vec();
    let rows = fabric.switch_ids().flat_map(|switch| lids.iter().map(move |&lid| lft.get(switch, lid).0));
    let mut packer = GzEncoder::new(Vec::new(), Compression::new(3));
    packer.write_all(&rows.collect_vec())?;
    Ok(STANDARD.encode(packer.finish()?))
}
