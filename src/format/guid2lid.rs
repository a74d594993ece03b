//! OpenSM's record of which port holds which LIDs.

use std::io::{self, Write};

use nom::Parser;
use rustc_hash::FxHashMap;

use super::input::Lines;
use super::token::hex;
use crate::error::Result;
use crate::fabric::{Fabric, Guid, Lid};

/// A port's first and last LID.
pub(crate) type Block = (Lid, Lid);

/// The ports that are present, then those whose LIDs stay reserved.
pub(crate) fn blocks(fabric: &Fabric, absent: &[(Guid, Lid)]) -> Vec<(Guid, Block)> {
    let present = fabric
        .nodes()
        .filter_map(|node| Some((fabric.port_guid(node), (fabric.lid(node), fabric.lids(node).last()?))));
    let owners = fabric.lid_owners();
    let is_free = |lid: u16| owners.get(usize::from(lid)).is_none_or(Option::is_none);
    // An absent port may have been a switch, whose block is one LID long whatever the LMC.
    let size = 1 << fabric.lmc();
    let absent = absent.iter().filter(|(_, first)| is_free(first.0)).map(|&(guid, first)| {
        let whole = first.0 % size == 0 && (first.0..first.0 + size).all(is_free);
        (guid, (first, if whole { Lid(first.0 + size - 1) } else { first }))
    });
    present.chain(absent).collect()
}

/// OpenSM needs the blank line after each record.
pub(crate) fn write(blocks: &[(Guid, Block)], out: &mut dyn Write) -> io::Result<()> {
    blocks
        .iter()
        .try_for_each(|(guid, (first, last))| writeln!(out, "{guid} {:#06x} {:#06x}\n", first.0, last.0))
}

pub(crate) fn read(lines: &mut Lines) -> Result<FxHashMap<Guid, Block>> {
    let mut blocks = FxHashMap::default();
    while let Some(line) = lines.next()? {
        let parsed = (hex, hex, hex).parse(line.text);
        let (_, (guid, first, last)) = parsed.map_err(|_| line.malformed("`0xGUID 0xFIRST 0xLAST`"))?;
        blocks.insert(Guid(guid), (Lid(first), Lid(last)));
    }
    Ok(blocks)
}
