//! Reads an output folder as OpenSM would, and holds each text file against the bundle.

use std::io::Read;
use std::path::Path;

use itertools::{Itertools, iproduct};

use super::{File, conf, read_bundle};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Lid, Node, Port, Position, SwitchId};
use crate::format::{Holders, Lines, TABLE_LIMIT, guid2lid, lfts, path_sl, qos_policy, sl2vl};
use crate::job::RoutedFabric;
use crate::job::tally::Tally;
use crate::progress::Progress;
use crate::routing::{Lft, Routing};

pub(crate) struct Opened {
    /// With the tables of the text files, where there are any.
    pub routed: RoutedFabric,
    /// How the text files differ from the bundle, in sentences. Empty when the folder is sound.
    pub differences: Vec<String>,
    /// What an operator should know although the folder is sound.
    pub notes: Vec<String>,
}

/// `dir` may also be a bundle alone.
pub(crate) fn open(dir: &Path, progress: Progress) -> Result<Opened> {
    progress("reading the bundle", 0, 0);
    let mut opened = Opened { routed: read_bundle(dir)?, differences: Vec::new(), notes: Vec::new() };
    // The first three are judged by the bundle's tables, which the last three replace.
    for file in [File::Conf, File::Guid2Lid, File::QosPolicy, File::Lfts, File::Sl2Vl, File::PathSl] {
        let path = dir.join(file.name());
        if !path.exists() {
            continue;
        }
        progress(&format!("reading {}", file.name()), 0, 0);
        match compare(file, &path, &mut opened, progress) {
            Ok(found) => {
                opened.differences.extend(found.iter().map(|text| format!("{}: {text}", path.display())))
            }
            Err(error @ Error::Input { .. }) => opened.differences.push(error.to_string()),
            Err(error) => return Err(error),
        }
    }
    Ok(opened)
}

fn compare(file: File, path: &Path, opened: &mut Opened, progress: Progress) -> Result<Vec<String>> {
    let mut first = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(1).read_to_end(&mut first))
        .map_err(Error::io(path))?;
    if first.iter().any(|byte| !byte.is_ascii_graphic() && !byte.is_ascii_whitespace()) {
        return Ok(vec![
            "it is compressed or starts with a byte order mark, and OpenSM takes neither".into(),
        ]);
    }
    let lines = &mut Lines::open(path, TABLE_LIMIT)?;
    let RoutedFabric { fabric, routing } = &mut opened.routed;
    match file {
        File::Conf => conf::compare(&opened.routed, lines, &mut opened.notes),
        File::Guid2Lid => compare_lids(fabric, lines),
        File::QosPolicy => compare_policy(fabric, routing, path),
        File::Lfts => adopt_lfts(fabric, &mut routing.lft, lines, progress),
        File::Sl2Vl => adopt_sl2vl(fabric, routing, lines),
        File::PathSl => adopt_path_sl(fabric, routing, lines),
        File::Partitions | File::HostOrder | File::Bundle | File::Summary => Ok(Vec::new()),
    }
}

/// OpenSM reorders this file and adds the ports that it meets.
fn compare_lids(fabric: &Fabric, lines: &mut Lines) -> Result<Vec<String>> {
    let stated = guid2lid::read(lines)?;
    let mut moved = Tally::default();
    for (node, (guid, block)) in fabric.nodes().zip(guid2lid::blocks(fabric, &[])) {
        if stated.get(&guid) != Some(&block) {
            moved.add(|| {
                format!("it does not give {} LID {}, as the bundle does", fabric.label(node), block.0)
            });
        }
    }
    Ok(moved.sentence().into_iter().collect())
}

fn compare_policy(fabric: &Fabric, routing: &Routing, path: &Path) -> Result<Vec<String>> {
    let mut expected = Vec::new();
    qos_policy::write(fabric, routing, &mut expected).map_err(Error::io(path))?;
    let mut lines = Lines::open(path, TABLE_LIMIT)?;
    let is_setting = |text: &[u8]| !text.is_empty() && !text.starts_with(b"#");
    let mut expected =
        expected.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|text| is_setting(text));
    while let Some(line) = lines.next()? {
        if is_setting(line.text) && expected.next() != Some(line.text) {
            return Err(line.error("from here on it differs from the path SLs of the bundle"));
        }
    }
    Ok(expected.next().map(|_| "it is cut off".into()).into_iter().collect())
}

fn adopt_lfts(fabric: &Fabric, lft: &mut Lft, lines: &mut Lines, progress: Progress) -> Result<Vec<String>> {
    let size = lines.path().metadata().map_or(0, |file| file.len() as usize);
    let holders = Holders::new(fabric);
    let owners = fabric.lid_owners().into_iter().map(|owner| Some(fabric.port_guid(owner?))).collect_vec();
    let [mut changed, mut misnamed, mut damaged, mut missing] = Default::default();
    let mut seen = vec![false; fabric.switch_count()];
    lfts::read(lines, |table, bytes_read| {
        progress("reading lfts.dump", bytes_read as usize, size);
        let at = |what: &str| format!("the table on line {} {what}", table.line);
        let Some(switch) = holders.switch(table.switch) else {
            return Tally::add(&mut damaged, || at("is for a switch that the fabric lacks"));
        };
        if std::mem::replace(&mut seen[switch.index()], true) || table.repeated().is_some() {
            Tally::add(&mut damaged, || at("repeats rows"));
        } else if !table.is_closed() {
            Tally::add(&mut damaged, || at("is cut off"));
        }
        for lid in 0..owners.len().max(table.rows.len()) {
            let (row, owner) = (table.rows.get(lid).copied().flatten(), owners.get(lid).copied().flatten());
            let lid = Lid(lid as u16);
            // OpenSM goes by the portguid, and rejects a file with port 255 in it.
            if row.is_some_and(|row| owner.is_none() || row.holder != owner || row.port == Port::NO_ROUTE) {
                Tally::add(&mut misnamed, || at(&format!("has a row for LID {lid} that the bundle lacks")));
            }
            let port = row
                .filter(|row| row.holder.is_none() || row.holder == owner)
                .map_or(Port::NO_ROUTE, |row| row.port);
            if owner.is_some() && port != lft.get(switch, lid) {
                Tally::add(&mut changed, || changed_entry(fabric, switch, lid, port, lft.get(switch, lid)));
                lft.set(switch, lid, port);
            }
        }
    })?;
    for switch in fabric.switch_ids().filter(|switch| !seen[switch.index()]) {
        Tally::add(&mut missing, || {
            format!("it is cut off or edited: {} has no table", fabric.label(Node::Switch(switch)))
        });
        (0..=lft.top().0).for_each(|lid| lft.set(switch, Lid(lid), Port::NO_ROUTE));
    }
    Ok([damaged, missing, misnamed, changed].into_iter().filter_map(Tally::sentence).collect())
}

fn changed_entry(fabric: &Fabric, switch: SwitchId, lid: Lid, port: Port, bundled: Port) -> String {
    let shown = |port| if port == Port::NO_ROUTE { "no route".into() } else { format!("port {port}") };
    let switch = fabric.label(Node::Switch(switch));
    format!("{switch} has {} for LID {lid}, where the bundle has {}", shown(port), shown(bundled))
}

fn adopt_sl2vl(fabric: &Fabric, routing: &mut Routing, lines: &mut Lines) -> Result<Vec<String>> {
    let read = sl2vl::read(fabric, lines)?;
    let mut changed = Tally::default();
    for switch in fabric.switch_ids() {
        let ports = (0..=fabric[switch].ports).map(Port);
        for (input, port) in iproduct!(ports.clone(), ports) {
            if read.sl2vl.row(switch, input, port) != routing.sl2vl.row(switch, input, port) {
                let output = || fabric.port_label(Position { switch, port });
                changed
                    .add(|| format!("the row from port {input} to {} differs from the bundle's", output()));
            }
        }
    }
    for endpoint in
        fabric.endpoint_ids().filter(|&e| read.sl2vl.endpoint_row(e) != routing.sl2vl.endpoint_row(e))
    {
        changed.add(|| {
            format!("the row of {} differs from the bundle's", fabric.label(Node::Endpoint(endpoint)))
        });
    }
    if changed.count > 0 {
        routing.lanes.width = routing.lanes.width.max(read.sl2vl.vls().div_ceil(routing.lanes.count()));
        routing.sl2vl = read.sl2vl;
    }
    let is_partial = !read.incomplete.is_empty() || read.endpoints_without_row > 0 || read.strangers > 0;
    Ok(cut_off(is_partial).chain(changed.sentence()).collect())
}

fn adopt_path_sl(fabric: &Fabric, routing: &mut Routing, lines: &mut Lines) -> Result<Vec<String>> {
    let read = path_sl::read(fabric, lines)?;
    let lids = fabric.nodes().flat_map(|node| fabric.lids(node)).collect_vec();
    let mut changed = Tally::default();
    for (source, &lid) in iproduct!(fabric.nodes(), &lids) {
        let (sl, bundled) = (read.table.get(fabric.node_index(source), lid), routing.sl(fabric, source, lid));
        if sl != bundled {
            let source = || fabric.label(source);
            changed.add(|| {
                format!("{} has SL {} to LID {lid}, where the bundle has SL {}", source(), sl.0, bundled.0)
            });
        }
    }
    if changed.count > 0 {
        routing.path_sl = Some(read.table);
    }
    Ok(cut_off(read.missing_paths > 0 || read.strangers > 0).chain(changed.sentence()).collect())
}

fn cut_off(is_partial: bool) -> impl Iterator<Item = String> {
    is_partial.then(|| "it is cut off or edited: its rows are not those of the fabric".into()).into_iter()
}
