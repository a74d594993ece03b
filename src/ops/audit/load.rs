//! Reads tables from elsewhere into a routing.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::files::{Content, Folder};
use super::{Evidence, Flaw, FlawKind, adaptive, unicast};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Guid, Node};
use crate::format::{GuidIndex, Lines, TABLE_LIMIT, mfts, path_sl, sl2vl};
use crate::progress::Progress;
use crate::routing::RoutedFabric;
use crate::routing::{Arbitration, Routing};

/// The files that hold a fabric's tables, for [`Audit::of_tables`](crate::Audit::of_tables).
#[derive(Clone, Debug)]
pub struct TableFiles {
    /// If this is a folder, the others are looked for in it too.
    pub(crate) lfts: PathBuf,
    pub(crate) sl2vl: Option<PathBuf>,
    pub(crate) path_sl: Option<PathBuf>,
    pub(crate) multicast: Option<PathBuf>,
    pub(crate) adaptive: Option<PathBuf>,
}

pub(crate) struct Loaded {
    pub routed: RoutedFabric,
    pub evidence: Evidence,
}

struct Files {
    lfts: Vec<PathBuf>,
    sl2vl: Option<PathBuf>,
    path_sl: Option<PathBuf>,
    multicast: Vec<PathBuf>,
    adaptive: Option<PathBuf>,
}

pub(crate) fn load(fabric: Fabric, tables: &TableFiles, progress: Progress) -> Result<Loaded> {
    let mut evidence = Evidence::default();
    let files = locate(tables, &mut evidence.notes)?;
    fabric.refuse_planes()?;
    let on: Vec<Guid> = adaptive::switches_with_it_on(&fabric, &tables.lfts)?;
    let (fabric, lft) = match &files.lfts[..] {
        [] => adaptive::static_ports(fabric, files.adaptive.as_deref())?,
        lfts => unicast::read(fabric, lfts, &mut evidence, progress)?,
    };
    adaptive::read(&fabric, files.adaptive.as_deref(), &on, &mut evidence)?;
    let mut routing = Routing::new(&fabric, lft);
    if let Some(path) = &files.sl2vl {
        progress("reading SL2VL tables", 0, 0);
        read_sl2vl(&fabric, path, &mut routing, &mut evidence)?;
    }
    if let Some(path) = &files.path_sl {
        progress("reading path SLs", 0, 0);
        read_path_sl(&fabric, path, &mut routing, &mut evidence)?;
    }
    let mut loaded = Loaded { routed: RoutedFabric { fabric, routing }, evidence };
    loaded.read_multicast(&files.multicast)?;
    Ok(loaded)
}

impl Loaded {
    /// Takes the groups of a file, or of the files in a folder, in place of the routing's own.
    pub fn add_multicast(&mut self, path: &Path) -> Result<()> {
        self.read_multicast(&multicast_files(path)?)
    }

    fn read_multicast(&mut self, files: &[PathBuf]) -> Result<()> {
        let Some(first) = files.first() else { return Ok(()) };
        let RoutedFabric { fabric, routing } = &mut self.routed;
        let (guids, mut groups) = (GuidIndex::new(fabric), mfts::Groups::default());
        for path in files {
            groups.read(fabric, &guids, &mut Lines::open(path, TABLE_LIMIT)?)?;
        }
        self.evidence.add_strangers(first, groups.strangers.len());
        routing.multicast = groups.finish();
        if routing.multicast.is_empty() {
            self.evidence.notes.push(format!("{} holds no multicast group of this fabric", first.display()));
        }
        Ok(())
    }
}

/// The files with forwarding tables that a path is or holds.
pub(crate) fn unicast_files(path: &Path) -> Result<Vec<PathBuf>> {
    Ok(if path.is_dir() { Folder::scan(path)?.unicast() } else { vec![path.to_owned()] })
}

fn multicast_files(path: &Path) -> Result<Vec<PathBuf>> {
    let files =
        if path.is_dir() { Folder::scan(path)?.all(Content::Multicast) } else { vec![path.to_owned()] };
    if files.is_empty() {
        Err(Error::in_file(path, "no file in this folder holds multicast tables"))
    } else {
        Ok(files)
    }
}

fn locate(tables: &TableFiles, notes: &mut Vec<String>) -> Result<Files> {
    let TableFiles { lfts, sl2vl, path_sl, multicast, adaptive } = tables.clone();
    let multicast = multicast.as_deref().map(multicast_files).transpose()?.unwrap_or_default();
    if !lfts.is_dir() {
        // A pipe cannot be looked at first.
        let is_far: bool =
            adaptive.is_none() && lfts.is_file() && super::content(&lfts)? == Some(Content::Adaptive);
        let (lfts, adaptive) = if is_far || adaptive.as_ref() == Some(&lfts) {
            (Vec::new(), Some(lfts))
        } else {
            (vec![lfts], adaptive)
        };
        return Ok(Files { lfts, sl2vl, path_sl, multicast, adaptive });
    }
    let folder = Folder::scan(&lfts)?;
    let given_or_found =
        |given: Option<_>, content, flag| given.map_or_else(|| folder.only(content, flag), |f| Ok(Some(f)));
    let files = Files {
        lfts: folder.unicast(),
        sl2vl: given_or_found(sl2vl, Content::Sl2Vl, "--sl2vl")?,
        path_sl: given_or_found(path_sl, Content::PathSl, "--path-sl")?,
        multicast: if multicast.is_empty() { folder.all(Content::Multicast) } else { multicast },
        adaptive: given_or_found(adaptive, Content::Adaptive, "--far")?,
    };
    if files.lfts.is_empty() && files.adaptive.is_none() {
        let advice = "save them with `dump_fts > FILE`, or let OpenSM dump them with -D 0x43";
        return Err(Error::in_file(
            &lfts,
            format!("no file in this folder holds forwarding tables; {advice}"),
        ));
    }
    let used = [
        &files.lfts[..],
        files.sl2vl.as_slice(),
        files.path_sl.as_slice(),
        &files.multicast,
        files.adaptive.as_slice(),
    ];
    let mut names = used.iter().filter_map(|paths| {
        let name = paths.first()?.file_name()?.display();
        Some(if paths.len() == 1 {
            name.to_string()
        } else {
            format!("{name} and {} like it", paths.len() - 1)
        })
    });
    notes.push(format!("reading {}", names.join(", ")));
    Ok(files)
}

fn read_sl2vl(fabric: &Fabric, path: &Path, routing: &mut Routing, evidence: &mut Evidence) -> Result<()> {
    let read = sl2vl::read(fabric, &mut Lines::open(path, TABLE_LIMIT)?)?;
    if let Some(&first) = read.incomplete.first() {
        let (count, first) = (read.incomplete.len(), fabric.label(Node::Switch(first)));
        let message =
            format!("{}: {count} switch(es) lack rows, such as {first}; taking VL 0", path.display());
        evidence.flaws.push(Flaw { kind: FlawKind::Partial, message });
    }
    evidence.add_strangers(path, read.strangers);
    routing.lanes.width = read.sl2vl.vls();
    routing.arbitration = Arbitration::even(routing.lanes.width);
    routing.sl2vl = read.sl2vl;
    Ok(())
}

fn read_path_sl(fabric: &Fabric, path: &Path, routing: &mut Routing, evidence: &mut Evidence) -> Result<()> {
    let mut read = path_sl::read(fabric, &mut Lines::open(path, TABLE_LIMIT)?)?;
    if read.missing_host_paths > 0 {
        let message = format!(
            "{}: {} paths between hosts are missing; taking SL 0",
            path.display(),
            read.missing_host_paths
        );
        evidence.flaws.push(Flaw { kind: FlawKind::Partial, message });
    }
    evidence.add_strangers(path, read.strangers);
    if let Some((lid, model)) = evidence.unlisted.zip(evidence.stand_in) {
        read.table.destination_class[lid.index()] = read.table.destination_class[model.index()];
    }
    routing.path_sl = Some(read.table);
    Ok(())
}

impl Evidence {
    pub(super) fn add_strangers(&mut self, path: &Path, count: usize) {
        if count > 0 {
            let message =
                format!("{}: it has rows for {count} node(s) that the fabric lacks", path.display());
            self.flaws.push(Flaw { kind: FlawKind::Stale, message });
        }
    }
}
