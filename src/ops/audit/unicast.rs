//! Puts forwarding tables from elsewhere on a fabric, and notes where the two do not match.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Evidence, Flaw, FlawKind};
use crate::error::{Error, Result};
use crate::fabric::{Builder, Fabric, Guid, Lid, Node, Port, SwitchId};
use crate::format::lfts::{self, Table};
use crate::format::{GuidIndex, Lines, TABLE_LIMIT};
use crate::progress::Progress;
use crate::routing::Lft;
use crate::site::Mismatches;

/// Gives the nodes the LIDs that the rows name, since those are what the switches forward by.
pub(super) fn read(
    mut fabric: Fabric,
    files: &[PathBuf],
    evidence: &mut Evidence,
    progress: Progress,
) -> Result<(Fabric, Lft)> {
    let mut collector = Collector::new(&fabric);
    for path in files {
        collector.read(path, progress)?;
    }
    if collector.ports.iter().all(Option::is_none) {
        return Err(Error::in_file(&files[0], "no table in it is for a switch of this fabric"));
    }
    let (ports, claims) = collector.finish(&files[0], evidence);
    fabric = adopt_lids(fabric, &claims, evidence)?;
    let mut lft = Lft::new(fabric.switch_count(), fabric.top_lid())?;
    lft.columns_mut().par_chunks_mut(64).enumerate().for_each(|(block, columns)| {
        for (switch, ports) in ports.iter().enumerate() {
            let entries = ports.as_deref().and_then(|ports| ports.get(block * 64..)).unwrap_or_default();
            columns.iter_mut().zip(entries).for_each(|(column, &port)| column[switch] = port);
        }
    });
    if let Some(lid) = evidence.unlisted {
        stand_in(&fabric, &mut lft, lid, evidence);
    }
    note_unrouted(&fabric, &lft, evidence);
    Ok((fabric, lft))
}

struct Collector<'a> {
    fabric: &'a Fabric,
    guids: GuidIndex,
    /// By switch, then LID.
    ports: Vec<Option<Vec<u8>>>,
    /// By LID: the port that the rows give it to.
    claims: Vec<Option<Guid>>,
    cut: Vec<SwitchId>,
    unlisted: Option<Lid>,
    longest: usize,
    flaws: [Mismatches; 4],
}

const FLAWS: [FlawKind; 4] = [FlawKind::CutOff, FlawKind::Garbled, FlawKind::Garbled, FlawKind::Stale];

impl<'a> Collector<'a> {
    fn new(fabric: &'a Fabric) -> Collector<'a> {
        Collector {
            fabric,
            guids: GuidIndex::new(fabric),
            ports: vec![None; fabric.switch_count()],
            claims: vec![None; Lid::MAX_UNICAST.index() + 1],
            cut: Vec::new(),
            unlisted: None,
            longest: 0,
            flaws: Default::default(),
        }
    }

    fn read(&mut self, path: &Path, progress: Progress) -> Result<()> {
        let mut lines = Lines::open(path, TABLE_LIMIT)?;
        let (shown, size) = (lines.path().to_owned(), path.metadata().map_or(0, |file| file.len()));
        let tables = lfts::read(&mut lines, |table, bytes_read| {
            progress(
                "reading tables",
                bytes_read as usize,
                if bytes_read <= size { size as usize } else { 0 },
            );
            self.add(&shown, table);
        })?;
        match tables {
            0 => Err(Error::in_file(
                &shown,
                "it holds no forwarding table; save them with `dump_fts > FILE`, or name OpenSM's opensm-lfts.dump",
            )),
            _ => Ok(()),
        }
    }

    fn add(&mut self, path: &Path, table: &Table) {
        let [cut, repeated, disputed, strangers] = &mut self.flaws;
        let place = || format!("{}:{}", path.display(), table.line);
        let Some(switch) = self.guids.switch(table.switch) else {
            return strangers.add(|| format!("{}: the fabric has no switch {}", place(), table.switch));
        };
        let whose = || format!("{}: the table of {}", place(), self.fabric.label(Node::Switch(switch)));
        if let Some(sign) = table.cut_off(self.longest) {
            cut.add(|| format!("{} {sign}", whose()));
            self.cut.push(switch);
        }
        if let Some((lid, line)) = table.repeated() {
            repeated.add(|| format!("{} lists LID {lid} again on line {line}", whose()));
            self.cut.push(switch);
        }
        self.longest = self.longest.max(table.rows.len());
        self.unlisted = self.unlisted.or(table.unlisted());
        for (lid, (row, claim)) in table.rows.iter().zip(&mut self.claims).enumerate() {
            let Some(holder) = row.and_then(|row| row.holder) else { continue };
            let first = *claim.get_or_insert(holder);
            if first != holder {
                disputed
                    .add(|| format!("{} gives LID {lid} to {holder}, an earlier one to {first}", whose()));
                let agrees = |node| self.fabric.lids(node).contains(&Lid(lid as u16));
                *claim =
                    Some(if self.fabric.by_port_guid(holder).is_some_and(agrees) { holder } else { first });
            }
        }
        let ports = table.rows.iter().map(|row| row.map_or(Port::NO_ROUTE, |row| row.port).0).collect_vec();
        let own = &mut self.ports[switch.index()];
        if own.as_ref().is_some_and(|earlier| *earlier != ports) {
            repeated.add(|| format!("{} comes a second time, with other entries", whose()));
        }
        *own = Some(ports);
    }

    fn finish(self, first_file: &Path, evidence: &mut Evidence) -> (Vec<Option<Vec<u8>>>, Vec<Option<Guid>>) {
        let mut missing = Mismatches::default();
        evidence.incomplete = self.cut.into_iter().collect();
        for switch in self.fabric.switch_ids().filter(|switch| self.ports[switch.index()].is_none()) {
            let name = || self.fabric.label(Node::Switch(switch));
            missing.add(|| format!("{}: there is no table for {}", first_file.display(), name()));
            evidence.incomplete.insert(switch);
        }
        for (kind, tally) in FLAWS.into_iter().zip(self.flaws).chain([(FlawKind::CutOff, missing)]) {
            evidence.flaws.extend(tally.sentence().map(|message| Flaw { kind, message }));
        }
        evidence.unlisted = self.unlisted;
        (self.ports, self.claims)
    }
}

fn adopt_lids(mut fabric: Fabric, claims: &[Option<Guid>], evidence: &mut Evidence) -> Result<Fabric> {
    let mut claimed: FxHashMap<Node, Vec<Lid>> = FxHashMap::default();
    let (mut absent, mut moved) = (Mismatches::default(), Mismatches::default());
    for (lid, guid) in (0..).map(Lid).zip(claims).filter_map(|(lid, guid)| Some((lid, (*guid)?))) {
        match fabric.by_port_guid(guid) {
            Some(node) => claimed.entry(node).or_default().push(lid),
            None => {
                absent.add(|| format!("the tables route LID {lid} to port {guid}, which the fabric lacks"))
            }
        }
    }
    fabric = adopt_lmc(fabric, &claimed, evidence)?;
    let taken: FxHashSet<Lid> = claimed.values().flatten().copied().collect();
    for node in fabric.nodes() {
        let old = fabric.lid(node);
        let new = match claimed.get(&node) {
            Some(lids) if lids.contains(&old) && fabric.lmc() == 0 => old,
            Some(lids) if matches!(node, Node::Switch(_)) => lids[0],
            Some(lids) => Lid(lids[0].0 >> fabric.lmc() << fabric.lmc()),
            None if taken.contains(&old) => Lid::NONE,
            None => old,
        };
        if new != old && new != Lid::NONE {
            moved.add(|| {
                format!("{} has LID {new} in the tables, but {old} in the fabric", fabric.label(node))
            });
        }
        fabric.set_lid(node, new);
    }
    evidence.notes.extend(moved.sentence().map(|moved| format!("{moved}; going by the tables")));
    evidence.flaws.extend(absent.sentence().map(|message| Flaw { kind: FlawKind::Stale, message }));
    Ok(fabric)
}

/// By the number of LIDs that the tables give most endpoints.
fn adopt_lmc(fabric: Fabric, claimed: &FxHashMap<Node, Vec<Lid>>, evidence: &mut Evidence) -> Result<Fabric> {
    let sizes =
        claimed.iter().filter(|(node, _)| matches!(node, Node::Endpoint(_))).map(|(_, lids)| lids.len());
    let commonest = sizes.sorted_unstable().dedup_with_count().max();
    let (old, builder) = match commonest.map(|(_, size)| size.next_power_of_two().ilog2() as u8) {
        Some(lmc) if lmc != fabric.lmc() => (fabric.lmc(), Builder { lmc, ..fabric.to_builder() }),
        _ => return Ok(fabric),
    };
    if builder.lmc < old {
        let message = format!(
            "the fabric has LMC {old}, but the tables are for LMC {}; unless the subnet manager now runs with \
             that, each port's further LIDs have no route",
            builder.lmc
        );
        evidence.flaws.push(Flaw { kind: FlawKind::Stale, message });
    }
    builder.build().map_err(|fault| Error::Refused(format!("going by the tables, {fault}")))
}

/// Lets the LID that the dumping tool left out follow its nearest neighbour, which adds no
/// dependency and about the right load.
fn stand_in(fabric: &Fabric, lft: &mut Lft, lid: Lid, evidence: &mut Evidence) {
    evidence.notes.push(format!(
        "dump_fts and ibroute leave out the top LID when it is a multiple of 64, so LID {lid} is not checked"
    ));
    let Some(&Some(owner)) = fabric.lid_owners().get(lid.index()) else { return };
    let at = fabric.position(owner);
    let neighbours = fabric.endpoints_of(at.switch).map(Node::Endpoint).chain([Node::Switch(at.switch)]);
    let mut lids = neighbours.map(|node| fabric.lid(node));
    if let Some(model) = lids.find(|&model| model != lid && model.is_unicast()) {
        let column = lft.column(model).to_vec();
        lft.column_mut(lid).copy_from_slice(&column);
        lft.set(at.switch, lid, at.port);
        evidence.stand_in = Some(model);
    }
}

fn note_unrouted(fabric: &Fabric, lft: &Lft, evidence: &mut Evidence) {
    let mut unrouted = Mismatches::default();
    for node in fabric.nodes().filter(|&node| Some(fabric.lid(node)) != evidence.unlisted) {
        if fabric.lids(node).all(|lid| lft.column(lid).iter().all(|&port| port == Port::NO_ROUTE.0)) {
            unrouted.add(|| format!("no table has a route to {}", fabric.label(node)));
            evidence.unrouted.extend(fabric.lids(node));
        }
    }
    evidence.flaws.extend(unrouted.sentence().map(|message| Flaw { kind: FlawKind::Stale, message }));
}
