//! `ibdiagnet2.far`: each switch's groups of ports, and the group of each LID in each private LFT.
//!
//! No real file was at hand, so the layout is that which a third party's reader expects. Only a
//! switch's settings may hold lines that are not understood; any other is an error.

use std::collections::hash_map::Entry;

use itertools::Itertools;
use nom::Parser;
use rustc_hash::FxHashMap;

use super::GuidIndex;
use super::input::{Line, Lines};
use super::token::{after, hex, word};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Guid, Lid, Port};
use crate::routing::AdaptiveTable;

const UNTRIED: &str = "this reader has met no real .far file, so please report the layout";

pub(crate) fn is_sign(line: &Line) -> bool {
    line.starts_with("Groups Definition")
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Settings,
    Groups,
    Lfts,
}

struct Switch {
    guid: Guid,
    part: Part,
    groups: FxHashMap<u32, Vec<Port>>,
    /// By LID, its ports in any private LFT.
    ports: Vec<Vec<Port>>,
    /// The highest LID of the private LFT that is being read, and the last that had a row.
    rows: Option<(u16, Option<u16>)>,
}

/// By switch, its table if the file has one. Also gives the number of tables of other switches.
pub(crate) fn read(fabric: &Fabric, lines: &mut Lines) -> Result<(Vec<Option<AdaptiveTable>>, usize)> {
    let (guids, path) = (GuidIndex::new(fabric), lines.path().to_owned());
    let (mut tables, mut strangers, mut current): (Vec<Option<AdaptiveTable>>, usize, Option<Switch>) =
        (vec![None; fabric.switch_count()], 0, None);
    let mut finish = |switch: Option<Switch>, line: usize| {
        let Some(switch) = switch else { return Ok(()) };
        let fault =
            |why: &str| Error::at_line(&path, line, format!("the tables of switch {} {why}", switch.guid));
        if !switch.is_whole() {
            return Err(fault("end before their last row: the file looks truncated"));
        }
        match guids.switch(switch.guid).map(|id| &mut tables[id.index()]) {
            Some(Some(_)) => return Err(fault("come twice")),
            Some(table) => *table = Some(switch.table()),
            None => strangers += 1,
        }
        Ok(())
    };
    let mut last: usize = 0;
    while let Some(line) = lines.next()? {
        if let Ok((b"", (_, guid))) = (word("Switch 0x"), hex).parse(line.text) {
            let next = Switch {
                guid: Guid(guid),
                part: Part::Settings,
                groups: FxHashMap::default(),
                ports: Vec::new(),
                rows: None,
            };
            finish(current.replace(next), last)?;
        } else if !line.starts_with("#") {
            let is_understood: bool = match &mut current {
                Some(switch) => switch.read(&line).is_some(),
                None => {
                    !is_sign(&line)
                        && !line.starts_with("0x")
                        && (!line.starts_with("File version") || line.text.ends_with(b" 2"))
                }
            };
            if !is_understood {
                let cause: &str =
                    if line.terminated { UNTRIED } else { "the file ends here, so it looks truncated" };
                return Err(line.error(format!("`{}` is not understood; {cause}", line.excerpt())));
            }
        }
        last = line.number;
    }
    finish(current, last)?;
    Ok((tables, strangers))
}

impl Switch {
    fn is_whole(&self) -> bool {
        self.rows.is_some_and(|(top, last)| last == Some(top))
    }

    /// `None` for a line that is not understood.
    fn read(&mut self, line: &Line) -> Option<()> {
        let text = String::from_utf8_lossy(line.text);
        let cells: Vec<&str> =
            text.split(|c: char| c.is_whitespace() || c == ',').filter(|cell| !cell.is_empty()).collect();
        match (self.part, &cells[..]) {
            (Part::Settings, _) if is_sign(line) => self.part = Part::Groups,
            (Part::Groups, ["LFT", "Definition:"]) => self.part = Part::Lfts,
            (Part::Settings, _) => {
                return (!line.starts_with("0x") && !line.starts_with("LFT Definition")).then_some(());
            }
            (Part::Groups, ["Group", "Sub", "Group", "WHBF", "Ports"]) => {}
            (Part::Lfts, ["LID", "Static", "Port", "Lid", "State", "Group"]) => {}
            _ if line.text.iter().all(|&byte| byte == b'-') => {}
            (Part::Groups, [group, subgroup, weight, ports @ ..]) => {
                let ports: Vec<Port> = ports.iter().map(|port| port.parse().map(Port)).try_collect().ok()?;
                subgroup.parse::<u32>().and(weight.parse::<u32>()).ok()?;
                self.groups.entry(group.parse().ok()?).or_default().extend(ports);
            }
            (Part::Lfts, ["PLFT_NUM:", ..]) if self.rows.is_none() || self.is_whole() => {
                self.rows = Some((after(line.text, "top:", hex)?, None))
            }
            (Part::Lfts, &[lid, port, state, group]) if line.terminated => {
                let (lid, (top, last)) = (u16::from_str_radix(lid.strip_prefix("0x")?, 16).ok()?, self.rows?);
                self.rows = Some((top, Some(lid)))
                    .filter(|_| lid <= top && Some(lid) > last && Lid(lid) <= Lid::MAX_UNICAST);
                let others: &[Port] = match (state, self.rows.and(group.parse::<u32>().ok())?) {
                    ("Static", _) => &[],
                    ("Free" | "HBF", group) => self.groups.get(&group)?,
                    _ => return None,
                };
                self.ports.resize(self.ports.len().max(usize::from(lid) + 1), Vec::new());
                self.ports[usize::from(lid)].extend([Port(port.parse().ok()?)].iter().chain(others));
            }
            _ => return None,
        }
        Some(())
    }

    fn table(&self) -> AdaptiveTable {
        let (mut table, mut known) = (AdaptiveTable::default(), FxHashMap::<Vec<Port>, u16>::default());
        for ports in &self.ports {
            let set: u16 = match known.entry(ports.iter().copied().unique().collect()) {
                _ if ports.is_empty() => 0,
                Entry::Occupied(entry) => *entry.get(),
                Entry::Vacant(entry) => {
                    table.sets.push(entry.key().clone());
                    *entry.insert(table.sets.len() as u16)
                }
            };
            table.set_of.push(set);
        }
        table
    }
}
