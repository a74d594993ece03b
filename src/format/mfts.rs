//! Multicast forwarding tables as text: `.mcfdbs` files, and the output of `dump_fts -M`.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use nom::Parser;
use nom::combinator::all_consuming;
use nom::multi::many0;
use nom::sequence::preceded;

use super::guid_index::GuidIndex;
use super::input::{Line, Lines};
use super::token::{after, hex, word};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Guid, Lid, Port, Position};
use crate::routing::MulticastGroup;

/// `dump_fts` marks ports in columns two wide; port 0's starts here.
const FIRST_COLUMN: usize = "0xc000      ".len();

/// The groups of any number of files.
#[derive(Default)]
pub(crate) struct Groups {
    ports: BTreeMap<Lid, BTreeSet<Position>>,
    /// The switches of the files that the fabric lacks.
    pub strangers: BTreeSet<Guid>,
}

pub(crate) fn is_header(line: &Line) -> bool {
    line.starts_with("Multicast mlids") || line.contains(": Out Port(s)")
}

impl Groups {
    pub fn read(&mut self, fabric: &Fabric, guids: &GuidIndex, lines: &mut Lines) -> Result<()> {
        let (mut switch, mut has_table, mut has_text) = (None, false, false);
        while let Some(line) = lines.next()? {
            has_text |= !line.starts_with("#");
            if let Some(guid) = header(&line) {
                switch = guids.switch(guid);
                self.strangers.extend(switch.is_none().then_some(guid));
                has_table = true;
            } else if let (Some(switch), Ok((rest, lid))) =
                (switch, preceded(word("0x"), hex).parse(line.text))
                && Lid(lid) > Lid::MAX_UNICAST
            {
                let ports =
                    ports(&line, rest).filter(|ports| ports.iter().all(|&p| p <= fabric[switch].ports));
                let ports =
                    ports.ok_or_else(|| line.malformed("a multicast LID and ports of this switch"))?;
                let positions = ports.into_iter().map(|port| Position { switch, port: Port(port) });
                self.ports.entry(Lid(lid)).or_default().extend(positions);
            }
        }
        // OpenSM writes an empty file when there are no groups.
        if has_text && !has_table {
            return Err(Error::in_file(
                lines.path(),
                "it holds no multicast table; save them with `dump_fts -M > FILE`",
            ));
        }
        Ok(())
    }

    /// The tables do not say which SL a group uses.
    pub fn finish(self) -> Vec<MulticastGroup> {
        let used = self.ports.into_iter().filter(|(_, ports)| !ports.is_empty());
        used.map(|(mlid, ports)| MulticastGroup { mlid, sl: None, ports: ports.into_iter().collect() })
            .collect()
    }
}

fn header(line: &Line) -> Option<Guid> {
    if line.starts_with("Multicast mlids") {
        return after(line.text, " guid ", hex).map(Guid);
    }
    Some(Guid(all_consuming(preceded(word("Switch 0x"), hex)).parse(line.text).ok()?.1))
}

fn ports(line: &Line, rest: &[u8]) -> Option<Vec<u8>> {
    if let Ok((_, ports)) = all_consuming(preceded(word(":"), many0(hex))).parse(rest) {
        return Some(ports);
    }
    let first = line.text.len() - rest.len();
    let port = |column: usize| {
        let offset = (first + column).checked_sub(FIRST_COLUMN).filter(|offset| offset % 2 == 0)?;
        u8::try_from(offset / 2).ok().filter(|_| rest[column] == b'x')
    };
    rest.iter().positions(|&byte| byte != b' ').map(port).collect()
}
