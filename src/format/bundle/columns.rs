//! The forwarding tables of a bundle, as differences from what earlier columns predict.
//!
//! In host order, the step from one host's column to the next is mostly the step that the same
//! two ports took on the leaf before, however the switches and ports are numbered. What is left
//! is nearly all zeros, which LZ4 packs at the speed of memory.

use std::io;

use itertools::{Itertools, izip};
use rayon::prelude::*;

use super::sections::{Reader, Section, Tag, Writer};
use super::{Fault, damaged};
use crate::fabric::{Fabric, Lid, Node, Port};
use crate::routing::{Lft, Routing};

const PLAN: Tag = *b"PLAN";
const COLUMNS: Tag = *b"COLS";
/// The entries in a section. Sections are packed and unpacked independently.
const CHUNK: usize = 4 << 20;
/// The sections in memory at a time.
const BATCH: usize = 8;
/// The entries by which a column's predictors are compared.
const SAMPLE: usize = 256;

/// How far back in the section three columns a, b and c lie; a + b − c is the prediction.
/// A distance of 0 stands for a column of zeros.
type Predictor = [u16; 3];
/// The highest LID, and by section each column's LID and predictor. Other LIDs have no route.
type Plan = (u16, Vec<Vec<(u16, Predictor)>>);

pub(super) fn write(fabric: &Fabric, routing: &Routing, sections: &mut Writer) -> io::Result<()> {
    let (lft, zeros) = (&routing.lft, vec![0; fabric.switch_count()]);
    let order = order(fabric, routing);
    let chunks = order.par_chunks((CHUNK / zeros.len()).max(1));
    let plan: Plan = (lft.top().0, chunks.map(|chunk| choose_predictors(lft, chunk, &zeros)).collect());
    sections.value(PLAN, &plan)?;
    let mut buffers = vec![Vec::new(); BATCH];
    for batch in plan.1.chunks(BATCH) {
        let pack = |(chunk, bytes): (&Vec<(u16, Predictor)>, &mut Vec<u8>)| {
            let columns = chunk.iter().map(|&(lid, _)| lft.column(Lid(lid))).collect_vec();
            bytes.clear();
            for (i, &(_, predictor)) in chunk.iter().enumerate() {
                bytes.extend(residue(columns[i], &columns[..i], predictor, &zeros));
            }
            Section::pack(bytes)
        };
        let packed: Vec<Section> = batch.par_iter().zip(&mut buffers).map(pack).collect();
        packed.iter().try_for_each(|section| sections.section(COLUMNS, section))?;
    }
    Ok(())
}

pub(super) fn read(fabric: &Fabric, sections: &mut Reader) -> Result<Lft, Fault> {
    let (top, plan): Plan = sections.value(PLAN)?;
    let zeros = vec![0; fabric.switch_count()];
    let mut lft = Lft::new(zeros.len(), Lid(top)).map_err(damaged)?;
    let mut free = lft.columns_mut().into_iter().map(Some).collect_vec();
    let mut buffers = vec![Vec::new(); BATCH];
    for batch in plan.chunks(BATCH) {
        let mut work = Vec::new();
        for chunk in batch {
            let section = sections.section(COLUMNS)?;
            let claim = |(i, (lid, predictor)): (usize, &(u16, Predictor))| {
                let looks_back = predictor.iter().all(|&back| usize::from(back) <= i);
                free.get_mut(usize::from(*lid))?.take().filter(|_| looks_back)
            };
            match chunk.iter().enumerate().map(claim).collect::<Option<Vec<_>>>() {
                Some(columns) if section.length == columns.len() * zeros.len() => {
                    work.push((chunk, section, columns))
                }
                _ => return Err(damaged("its forwarding tables do not fit their plan")),
            }
        }
        work.into_par_iter().zip(&mut buffers).try_for_each(|((chunk, section, columns), bytes)| {
            section.unpack(bytes)?;
            let mut done: Vec<&[u8]> = Vec::with_capacity(columns.len());
            for (column, residue, &(_, predictor)) in izip!(columns, bytes.chunks(zeros.len()), chunk) {
                let predicted = prediction(&done, predictor, &zeros);
                for (entry, (residue, predicted)) in column.iter_mut().zip(residue.iter().zip(predicted)) {
                    *entry = residue.wrapping_add(predicted);
                }
                done.push(column);
            }
            Ok::<(), Fault>(())
        })?;
    }
    Ok(lft)
}

/// The LIDs that have routes, each with the number of LIDs on the switch before its own.
fn order(fabric: &Fabric, routing: &Routing) -> Vec<(Lid, u16)> {
    let mut listed = vec![false; routing.lft.top().index() + 1];
    let mut order = Vec::new();
    let mut stride = 0;
    for hosts in
        routing.structure.host_order.chunk_by(|&a, &b| fabric[a].position.switch == fabric[b].position.switch)
    {
        let start = order.len();
        order.extend(
            hosts.iter().flat_map(|&host| fabric.lids(Node::Endpoint(host))).map(|lid| (lid, stride)),
        );
        stride = (order.len() - start) as u16;
    }
    let place = |s: usize| {
        (routing.structure.levels.get(s), routing.structure.groups.get(s), routing.structure.ranks.get(s))
    };
    let switches = fabric.switch_ids().sorted_by_key(|switch| place(switch.index()));
    let others = switches.flat_map(|switch| {
        let inside = fabric.endpoints_of(switch).filter(|&e| !fabric[e].is_host()).map(Node::Endpoint);
        [Node::Switch(switch)].into_iter().chain(inside)
    });
    order.extend(others.flat_map(|node| fabric.lids(node)).map(|lid| (lid, 2)));
    order.iter().for_each(|(lid, _)| listed[lid.index()] = true);
    let unowned = listed.iter().positions(|listed| !listed).map(|lid| Lid(lid as u16));
    let routed = unowned.filter(|&lid| routing.lft.column(lid).iter().any(|&port| port != Port::NO_ROUTE.0));
    order.extend(routed.map(|lid| (lid, 0)));
    order
}

fn choose_predictors(lft: &Lft, chunk: &[(Lid, u16)], zeros: &[u8]) -> Vec<(u16, Predictor)> {
    let columns = chunk.iter().map(|&(lid, _)| &lft.column(lid)[..SAMPLE.min(zeros.len())]).collect_vec();
    let choose = |(i, &(lid, stride)): (usize, &(Lid, u16))| {
        let candidates = [[0, 0, 0], [1, 0, 0], [stride, 0, 0], [1, stride, stride + 1]].into_iter();
        let possible = candidates.filter(|predictor| predictor.iter().all(|&back| usize::from(back) <= i));
        let misses = |&predictor: &Predictor| {
            residue(columns[i], &columns[..i], predictor, zeros).map(|byte| u16::from(byte != 0)).sum::<u16>()
        };
        (lid.0, possible.min_by_key(misses).unwrap_or_default())
    };
    chunk.iter().enumerate().map(choose).collect()
}

#[inline]
fn prediction<'a>(
    earlier: &[&'a [u8]],
    predictor: Predictor,
    zeros: &'a [u8],
) -> impl Iterator<Item = u8> + use<'a> {
    let [a, b, c] =
        predictor.map(|back| earlier.get(earlier.len() - usize::from(back)).copied().unwrap_or(zeros));
    a.iter().zip(b).zip(c).map(|((a, b), c)| a.wrapping_add(*b).wrapping_sub(*c))
}

#[inline]
fn residue<'a>(
    column: &'a [u8],
    earlier: &[&'a [u8]],
    predictor: Predictor,
    zeros: &'a [u8],
) -> impl Iterator<Item = u8> + use<'a> {
    column
        .iter()
        .zip(prediction(earlier, predictor, zeros))
        .map(|(entry, predicted)| entry.wrapping_sub(predicted))
}
