//! Reads an output folder as OpenSM would, and holds each text file against the bundle.

use std::io::{BufReader, ErrorKind, Read};
use std::path::Path;

use itertools::{Itertools, iproduct};

use super::{File, read_bundle};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Lid, Node, Port, Position, SwitchId};
use crate::format::opensm_conf::Stated;
use crate::format::qos_policy::{DefaultLevel, Policy};
use crate::format::{ConfText, GuidIndex, Lines, TABLE_LIMIT, guid2lid, lfts, path_sl, qos_policy, sl2vl};
use crate::progress::Progress;
use crate::routing::RoutedFabric;
use crate::routing::{Lft, Routing};
use crate::site::Mismatches;
use crate::site::options;

pub(crate) struct Opened {
    /// With the tables of the text files, where there are any.
    pub routed: RoutedFabric,
    /// How the text files differ from the bundle, in sentences. Empty when the folder is sound.
    pub differences: Vec<String>,
    /// Why OpenSM, started with the folder's `opensm.conf`, would not load this routing.
    pub conf_faults: Vec<String>,
    /// What an operator should know although the folder is sound.
    pub notes: Vec<String>,
}

/// `dir` may also be a bundle alone.
pub(crate) fn open(dir: &Path, progress: Progress) -> Result<Opened> {
    progress("reading the bundle", 0, 0);
    let bundled = read_bundle(dir)?;
    // The text files have rows for absent nodes too.
    let (routed, present) = match bundled.with_absent() {
        rows if std::ptr::eq(rows, &bundled) => (bundled, None),
        rows => (rows.clone(), Some(bundled)),
    };
    let mut opened = Opened { routed, differences: Vec::new(), conf_faults: Vec::new(), notes: Vec::new() };
    // The first four are judged by the bundle's tables, which the last three replace.
    for file in
        [File::Conf, File::Guid2Lid, File::QosPolicy, File::LftsByGuid, File::Lfts, File::Sl2Vl, File::PathSl]
    {
        let path = dir.join(file.name());
        if !path.exists() {
            continue;
        }
        progress(&format!("reading {}", file.name()), 0, 0);
        let found = match compare(file, &path, &mut opened, progress) {
            Ok(found) => found.iter().map(|text| format!("{}: {text}", path.display())).collect(),
            Err(error @ Error::Input { .. }) => vec![error.to_string()],
            // It holds the site's keys, so those who may read the tables need not be able to read it.
            Err(Error::Io { source, .. })
                if file == File::Conf && source.kind() == ErrorKind::PermissionDenied =>
            {
                opened.notes.push(format!("{} is not checked, since you may not read it", path.display()));
                Vec::new()
            }
            Err(error) => return Err(error),
        };
        if file == File::Conf { &mut opened.conf_faults } else { &mut opened.differences }.extend(found);
    }
    if super::holds_a_stage(dir) {
        opened
            .notes
            .push("the folder holds one stage of an update; if none is running, `deploy` finishes it".into());
    }
    if let Some(mut present) = present {
        if !opened.differences.is_empty() {
            present.routing = opened.routed.routing_on(&present.fabric)?;
        }
        opened.routed = present;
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
        File::Conf => {
            let (dir, stated) = (path.parent().unwrap_or(path), Stated::of(&ConfText::read(path)?.lines));
            Ok(options::check::faults(dir, &opened.routed, &stated, &mut opened.notes))
        }
        File::LftsByGuid => compare_by_guid(fabric, &routing.lft, path),
        File::Guid2Lid => compare_lids(fabric, lines),
        File::QosPolicy => compare_policy(fabric, routing, path),
        File::Lfts => adopt_lfts(fabric, &mut routing.lft, lines, progress),
        File::Sl2Vl => adopt_sl2vl(fabric, routing, lines),
        File::PathSl => adopt_path_sl(fabric, routing, lines),
        _ => Ok(Vec::new()),
    }
}

/// OpenSM reorders this file and adds the ports that it meets.
fn compare_lids(fabric: &Fabric, lines: &mut Lines) -> Result<Vec<String>> {
    let stated = guid2lid::read(lines)?;
    let mut moved = Mismatches::default();
    for (node, (guid, block)) in fabric.nodes().zip(guid2lid::blocks(fabric, &[])) {
        if stated.get(&guid) != Some(&block) {
            moved.add(|| {
                format!("it does not give {} LID {}, as the bundle does", fabric.label(node), block.0)
            });
        }
    }
    Ok(moved.sentence().into_iter().collect())
}

fn compare_by_guid(fabric: &Fabric, lft: &Lft, path: &Path) -> Result<Vec<String>> {
    let compare = |file| lfts::first_difference(fabric, lft, lfts::Addressing::ByGuid, BufReader::new(file));
    let differing = std::fs::File::open(path).and_then(compare).map_err(Error::io(path))?;
    let sentence =
        |switch| format!("the table of {} is cut off or edited", fabric.label(Node::Switch(switch)));
    Ok(differing.map(sentence).into_iter().collect())
}

/// Our part of the file must be one of the policies that this routing can get.
fn compare_policy(fabric: &Fabric, routing: &Routing, path: &Path) -> Result<Vec<String>> {
    let text = ConfText::read(path)?;
    let start = text.lines.iter().rposition(|line| line.text == qos_policy::HEADER.as_bytes()).unwrap_or(0);
    let found = text.lines[start..].iter().filter(|line| !line.code().is_empty()).collect_vec();
    let is_by_plugin = options::stated_in(path.parent().unwrap_or(path)).engine() == options::PLUGIN;
    let mut longest_match = 0;
    for (paths, default) in
        iproduct!([true, false], [DefaultLevel::AnySl, DefaultLevel::Sl0, DefaultLevel::Sites])
    {
        if !paths && !is_by_plugin {
            continue;
        }
        let mut expected = Vec::new();
        qos_policy::write(fabric, routing, Policy { paths, default }, &mut expected)
            .map_err(Error::io(path))?;
        let expected = expected.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        let expected = expected.filter(|text| !text.is_empty() && !text.starts_with(b"#")).collect_vec();
        let matching =
            found.iter().zip(&expected).take_while(|(line, expected)| line.text == **expected).count();
        if matching == found.len() && matching == expected.len() {
            return Ok(Vec::new());
        }
        longest_match = longest_match.max(matching);
    }
    match found.get(longest_match) {
        Some(line) => Err(text.error(line, "from here on it differs from the path SLs of the bundle")),
        None => Ok(vec!["it is cut off".into()]),
    }
}

fn adopt_lfts(fabric: &Fabric, lft: &mut Lft, lines: &mut Lines, progress: Progress) -> Result<Vec<String>> {
    let size = lines.path().metadata().map_or(0, |file| file.len() as usize);
    let guids = GuidIndex::new(fabric);
    let owners = fabric.lid_owners().into_iter().map(|owner| Some(fabric.port_guid(owner?))).collect_vec();
    let [mut changed, mut misnamed, mut damaged, mut missing] = Default::default();
    let mut seen = vec![false; fabric.switch_count()];
    lfts::read(lines, |table, bytes_read| {
        progress("reading lfts.dump", bytes_read as usize, size);
        let at = |what: &str| format!("the table on line {} {what}", table.line);
        let Some(switch) = guids.switch(table.switch) else {
            return Mismatches::add(&mut damaged, || at("is for a switch that the fabric lacks"));
        };
        if std::mem::replace(&mut seen[switch.index()], true) || table.repeated().is_some() {
            Mismatches::add(&mut damaged, || at("repeats rows"));
        } else if !table.is_closed() {
            Mismatches::add(&mut damaged, || at("is cut off"));
        }
        for lid in 0..owners.len().max(table.rows.len()) {
            let (row, owner) = (table.rows.get(lid).copied().flatten(), owners.get(lid).copied().flatten());
            let lid = Lid(lid as u16);
            // OpenSM goes by the portguid, and rejects a file with port 255 in it.
            if row.is_some_and(|row| owner.is_none() || row.holder != owner || row.port == Port::NO_ROUTE) {
                Mismatches::add(&mut misnamed, || {
                    at(&format!("has a row for LID {lid} that the bundle lacks"))
                });
            }
            let port = row
                .filter(|row| row.holder.is_none() || row.holder == owner)
                .map_or(Port::NO_ROUTE, |row| row.port);
            if owner.is_some() && port != lft.get(switch, lid) {
                Mismatches::add(&mut changed, || {
                    changed_entry(fabric, switch, lid, port, lft.get(switch, lid))
                });
                lft.set(switch, lid, port);
            }
        }
    })?;
    for switch in fabric.switch_ids().filter(|switch| !seen[switch.index()]) {
        Mismatches::add(&mut missing, || {
            format!("it is cut off or edited: {} has no table", fabric.label(Node::Switch(switch)))
        });
        (0..=lft.top().0).for_each(|lid| lft.set(switch, Lid(lid), Port::NO_ROUTE));
    }
    Ok([damaged, missing, misnamed, changed].into_iter().filter_map(Mismatches::sentence).collect())
}

fn changed_entry(fabric: &Fabric, switch: SwitchId, lid: Lid, port: Port, bundled: Port) -> String {
    let shown = |port| if port == Port::NO_ROUTE { "no route".into() } else { format!("port {port}") };
    let switch = fabric.label(Node::Switch(switch));
    format!("{switch} has {} for LID {lid}, where the bundle has {}", shown(port), shown(bundled))
}

fn adopt_sl2vl(fabric: &Fabric, routing: &mut Routing, lines: &mut Lines) -> Result<Vec<String>> {
    let read = sl2vl::read(fabric, lines)?;
    let mut changed = Mismatches::default();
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
    let mut changed = Mismatches::default();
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
