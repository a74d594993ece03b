//! Port counters, as `ibdiagnet` (`.db_csv` and `.pm`), `ibqueryerrors` and `perfquery` write them.

use std::path::Path;

use itertools::Itertools;
use nom::Parser;

use super::input::{Line, Lines, MIB};
use super::token::{after, decimal, hex, split, word};
use crate::error::{Error, Result};
use crate::fabric::{Counter, Guid, Lid, Port, PortAddress, Reading};

/// As for a dump, which may be the same file.
const LIMIT: u64 = 2048 * MIB;

/// The names of all tools, in lower case and without underscores.
const NAMES: [(Counter, &[&str]); Counter::COUNT] = [
    (Counter::SymbolErrors, &["symbolerrorcounter", "symbolerrors"]),
    (Counter::ReceiveErrors, &["portrcverrors", "rcverrors"]),
    (Counter::Recoveries, &["linkerrorrecoverycounter", "linkrecovers"]),
    (Counter::IntegrityErrors, &["locallinkintegrityerrors", "linkintegrityerrors"]),
    (Counter::Overruns, &["excessivebufferoverrunerrors", "excessivebuffererrors", "excbufoverrunerrors"]),
    (Counter::LinkDowns, &["linkdownedcounter", "linkdowncounter", "linkdowned"]),
    (Counter::TransmitWait, &["portxmitwait", "xmtwait"]),
    (Counter::TransmitData, &["portxmitdata", "xmtdata"]),
];

/// A counter, and whether it is the extended one.
type Field = (Counter, bool);

fn field(name: &[u8]) -> Option<Field> {
    let name: String = name
        .iter()
        .filter(|byte| byte.is_ascii_alphanumeric())
        .map(|byte| char::from(byte.to_ascii_lowercase()))
        .collect();
    let stem: &str = name.strip_suffix("extended").or(name.strip_suffix("ext")).unwrap_or(&name);
    NAMES.iter().find(|known| known.1.contains(&stem)).map(|known| (known.0, stem != name))
}

/// `Some(None)` where the port does not have the counter, and `None` for anything else that is no number.
fn value(text: &[u8]) -> Option<Option<u64>> {
    let text: &[u8] = text.trim_ascii();
    if [&b"NA"[..], b"N/A", b"-1", b"ERR"].contains(&text) {
        return Some(None);
    }
    let (rest, number) = if text.starts_with(b"0x") { hex(text) } else { decimal(text) }.ok()?;
    rest.is_empty().then_some(Some(number))
}

/// Whether a line belongs to the output of one of the tools, and to nothing else.
pub(super) fn is_sign(line: &Line) -> bool {
    [
        "# Port counters:",
        "# Port extended counters:",
        "Errors for ",
        "Data Counters for ",
        "## Summary:",
        "Port=",
    ]
    .iter()
    .any(|start| line.starts_with(start))
}

pub(crate) fn read(path: &Path) -> Result<Reading> {
    let (mut lines, mut reader) = (Lines::open(path, LIMIT)?, Reader::default());
    while let Some(line) = lines.next()? {
        match section_of(&line) {
            Some(is_rise) => read_section(&mut lines, is_rise, &mut reader.reading)?,
            None => reader.read(&line)?,
        }
    }
    let Reader { mut reading, lists_errors, has_summary, has_data_only, .. } = reader;
    if lists_errors && !has_summary {
        return Err(Error::in_file(
            lines.path(),
            "it lacks the summary with which `ibqueryerrors` ends, so it looks truncated",
        ));
    }
    reading.omits_zeros = lists_errors || (has_summary && !has_data_only);
    if reading.totals.is_empty() && !reading.omits_zeros {
        let forms = "a .db_csv or .pm file of ibdiagnet, or the output of `ibqueryerrors` or `perfquery`";
        return Err(Error::in_file(
            lines.path(),
            format!("it holds no counters of a single port; give {forms}"),
        ));
    }
    Ok(reading)
}

/// For the start of a database's section of counters: whether they are rises.
pub(super) fn section_of(line: &Line) -> Option<bool> {
    [&b"START_PM_INFO"[..], b"START_PM_DELTA"]
        .iter()
        .position(|&start| line.text == start)
        .map(|place| place == 1)
}

/// Reads from the line after a section's start to its end.
pub(super) fn read_section(lines: &mut Lines, is_rise: bool, reading: &mut Reading) -> Result<()> {
    let (mut fields, mut places): (Vec<Option<Field>>, Option<(usize, usize)>) = (Vec::new(), None);
    while let Some(line) = lines.next()? {
        if line.starts_with("END_") {
            return Ok(());
        }
        let cells: Vec<&[u8]> = line.text.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).collect();
        let Some((guid, port)) = places else {
            let place = |name: &str| cells.iter().position(|cell| cell.eq_ignore_ascii_case(name.as_bytes()));
            places = Some(
                place("PortGUID")
                    .zip(place("PortNumber"))
                    .ok_or_else(|| line.malformed("the columns PortGUID and PortNumber"))?,
            );
            fields = cells.iter().map(|cell| field(cell)).collect();
            continue;
        };
        let malformed = || line.malformed("a row of port counters");
        let address = || {
            Some(PortAddress::Guid(Guid(value(cells[guid])??), Port(value(cells[port])??.try_into().ok()?)))
        };
        let address: PortAddress =
            (cells.len() == fields.len()).then(address).flatten().ok_or_else(malformed)?;
        let values =
            if is_rise { &mut reading.rises } else { &mut reading.totals }.entry(address).or_default();
        for (cell, (counter, is_extended)) in
            cells.iter().zip(&fields).filter_map(|(cell, field)| Some((cell, (*field)?)))
        {
            values[counter as usize][usize::from(is_extended)] = value(cell).ok_or_else(malformed)?;
        }
    }
    Err(Error::in_file(lines.path(), "a section of port counters has no end: the file looks truncated"))
}

/// `2025-03-31 23:43:18 UTC +0000`, with which ibdiagnet stamps its files.
pub(super) fn time(line: &Line) -> Option<i64> {
    let text: &[u8] = split(line.text, "# Running timestamp :")?.1;
    let (date, clock, _, offset) = str::from_utf8(text).ok()?.split_whitespace().next_tuple()?;
    Some(
        jiff::Timestamp::strptime("%Y-%m-%d %H:%M:%S %z", format!("{date} {clock} {offset}"))
            .ok()?
            .as_second(),
    )
}

#[derive(Default)]
struct Reader {
    reading: Reading,
    /// The port whose counters follow, one to a line, and whether they are all extended ones.
    /// The inner `None` is for the sum of a switch's ports.
    port: Option<(Option<PortAddress>, bool)>,
    lists_errors: bool,
    has_data_only: bool,
    has_summary: bool,
}

impl Reader {
    fn read(&mut self, line: &Line) -> Result<()> {
        let single = |port: u8| Some(Port(port)).filter(|_| port != u8::MAX);
        if let Some(time) = time(line) {
            self.reading.time = Some(time);
        } else if line.starts_with("Port=") {
            let address = after(line.text, "Port=", decimal)
                .zip(after(line.text, " GUID=", hex))
                .filter(|_| line.terminated);
            let (port, guid) = address.ok_or_else(|| line.malformed("`Port=1 Lid=0x1 GUID=0x…`"))?;
            self.port = Some((single(port).map(|port| PortAddress::Guid(Guid(guid), port)), false));
        } else if line.starts_with("# Port counters:") || line.starts_with("# Port extended counters:") {
            let address = after(line.text, ":", (word("Lid"), decimal, word("port"), decimal));
            let (_, lid, _, port) =
                address.ok_or_else(|| line.malformed("`Lid N port N`; query ports by their LIDs"))?;
            self.port =
                Some((single(port).map(|port| PortAddress::Lid(Lid(lid), port)), line.contains("extended")));
        } else if line.starts_with("GUID 0x") {
            self.read_errors(line)?;
        } else if line.starts_with("#")
            || line.starts_with("Errors for ")
            || line.starts_with("Data Counters for ")
        {
            self.port = None;
            self.lists_errors |= line.starts_with("Errors for ");
            self.has_data_only |= line.starts_with("Data Counters for ");
            self.has_summary |= line.starts_with("## Summary:");
        } else if let Some(at) = line.text.iter().position(|byte| b"=:".contains(byte))
            && let Some((counter, is_extended)) = field(&line.text[..at])
        {
            let (address, are_extended) = self.port.ok_or_else(|| {
                line.error("a counter comes before any port: the start of the file is missing")
            })?;
            let digits: &[u8] = line.text[at + 1..].rsplit(|&byte| byte == b'.').next().unwrap_or_default();
            let has_dots_only: bool =
                line.text[at + 1..line.text.len() - digits.len()].iter().all(|&byte| byte == b'.');
            let number = value(digits)
                .filter(|_| has_dots_only && line.terminated)
                .ok_or_else(|| line.malformed("a counter and its value"))?;
            address.zip(number).map_or(Ok(()), |(address, number)| {
                self.set(line, address, (counter, is_extended || are_extended), number)
            })?;
        }
        Ok(())
    }

    /// `GUID 0x… port 1: [SymbolErrorCounter == 5] [PortXmitData == 1440 (5.625KB)]`.
    fn read_errors(&mut self, line: &Line) -> Result<()> {
        if line.contains(" port ALL:") {
            return Ok(());
        }
        let malformed = || line.malformed("`GUID 0x… port 1: [Counter == 5]`");
        let (rest, (_, guid, _, port, _)) = (word("GUID"), hex, word("port"), decimal, word(":"))
            .parse(line.text)
            .map_err(|_| malformed())?;
        for item in rest.split_inclusive(|&byte| byte == b']') {
            let (name, number) = split(item, "==").filter(|_| item.ends_with(b"]")).ok_or_else(malformed)?;
            if let Some(field) = field(name) {
                self.set(
                    line,
                    PortAddress::Guid(Guid(guid), Port(port)),
                    field,
                    decimal(number).map_err(|_| malformed())?.1,
                )?;
            }
        }
        Ok(())
    }

    fn set(
        &mut self,
        line: &Line,
        address: PortAddress,
        (counter, is_extended): Field,
        number: u64,
    ) -> Result<()> {
        match self.reading.totals.entry(address).or_default()[counter as usize][usize::from(is_extended)]
            .replace(number)
        {
            Some(other) if other != number => {
                Err(line.error("this port has been read before; give each reading as a file of its own"))
            }
            _ => Ok(()),
        }
    }
}
