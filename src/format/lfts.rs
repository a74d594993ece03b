//! Unicast forwarding tables as text: OpenSM's `opensm-lfts.dump`, which is also what it loads,
//! the output of `dump_fts` and `ibroute`, and the `.fdbs` files of OpenSM and ibdiagnet.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::Itertools;
use nom::Parser;
use nom::combinator::{opt, value};
use nom::sequence::preceded;
use rayon::prelude::*;

use super::input::{Line, Lines, PREAMBLE_LIMIT};
use super::quoted_name;
use super::token::{after, decimal, fixed, hex, split, word};
use crate::error::Result;
use crate::fabric::{Fabric, Guid, Lid, Node, Port, Switch, SwitchId};
use crate::progress::Progress;
use crate::routing::Lft;

/// The length of a row. Rows hold no node description, which halves the file and keeps a description from
/// being read as a `portguid`.
const ROW: usize = "0x0000 000 # portguid 0x0000000000000000\n".len();
const PORT_GUID: &str = "portguid 0x";
const PORT_COLUMN: usize = "0x0000 ".len();
/// The switches whose entries for one LID share a cache line.
const BATCH: usize = 64;

/// What the first column of a row holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Addressing {
    /// The LID, as people and tools expect.
    ByLid,
    /// Only the offset within the port's block of LIDs, which is 0 without an LMC.
    ///
    /// OpenSM adds the LID that the row's `portguid` has now. For a port that is absent it keeps the
    /// number and does not check it, so a real LID can lie past its table and crash it, or overwrite
    /// the route of the port that has that LID now. An offset lands on a LID that no adapter holds.
    ByGuid,
}

/// The rows of every table, in order: each one's LID, and their text with port 0.
fn template(fabric: &Fabric, addressing: Addressing) -> (Vec<Lid>, String) {
    let mut rows: Vec<(u16, Lid, Guid)> = Vec::new();
    for (lid, owner) in (0..).map(Lid).zip(fabric.lid_owners()) {
        let Some(node) = owner else { continue };
        let guid = fabric.port_guid(node);
        match (addressing, node) {
            (Addressing::ByLid, _) => rows.push((lid.0, lid, guid)),
            (Addressing::ByGuid, Node::Endpoint(_)) => rows.push((lid.0 - fabric.lid(node).0, lid, guid)),
            // With `lmc_esp0` a switch has a block of LIDs too. Without it, these rows all name one LID.
            (Addressing::ByGuid, Node::Switch(_)) => {
                rows.extend((0..1 << fabric.lmc()).map(|n| (n, lid, guid)))
            }
        }
    }
    if addressing == Addressing::ByGuid {
        // Switches may hold the LIDs on which absent ports land, so the rows of offset 0 come last.
        rows.sort_by_key(|row| std::cmp::Reverse(row.0));
    }
    let text =
        rows.iter().map(|(number, _, guid)| format!("{number:#06x} 000 # portguid {guid}\n")).collect();
    (rows.into_iter().map(|row| row.1).collect(), text)
}

fn table_header(fabric: &Fabric, top: Lid, switch: SwitchId) -> String {
    let (Switch { lid, guid, .. }, name) = (&fabric[switch], quoted_name(&fabric[switch].name));
    format!("Unicast lids [0-{top}] of switch Lid {lid} guid {guid} ('{name}'):\n")
}

/// The first switch whose table in `file` is not, byte for byte, what `write` gives.
pub(crate) fn first_difference(
    fabric: &Fabric,
    lft: &Lft,
    addressing: Addressing,
    mut file: impl BufRead,
) -> io::Result<Option<SwitchId>> {
    let ((lids, template), top) = (template(fabric, addressing), fabric.top_lid());
    let mut found = Vec::new();
    for switch in fabric.switch_ids() {
        let mut text = table_header(fabric, top, switch).into_bytes();
        append_rows(template.as_bytes(), lids.iter().map(|&lid| &lft.column(lid)[switch.index()]), &mut text);
        text.extend(format!("{top} lids dumped\n").bytes());
        found.clear();
        file.by_ref().take(text.len() as u64).read_to_end(&mut found)?;
        if found != text {
            return Ok(Some(switch));
        }
    }
    let has_more = !file.fill_buf()?.is_empty();
    Ok(fabric.switch_ids().next_back().filter(|_| has_more))
}

/// Each thread writes whole tables, at offsets that are known beforehand.
pub(crate) fn write(
    fabric: &Fabric,
    lft: &Lft,
    addressing: Addressing,
    file: &File,
    progress: Progress,
) -> io::Result<()> {
    let (owned, template) = template(fabric, addressing);
    let top = fabric.top_lid();
    let trailer = format!("{top} lids dumped\n");
    let mut rows = vec![0u32; fabric.switch_count()];
    for &lid in &owned {
        rows.iter_mut()
            .zip(lft.column(lid))
            .for_each(|(rows, &port)| *rows += u32::from(port != Port::NO_ROUTE.0));
    }
    let mut end = 0;
    let headers = fabric.switch_ids().zip(rows).map(|(switch, rows)| {
        let header = table_header(fabric, top, switch);
        let start = end;
        end += (header.len() + rows as usize * ROW + trailer.len()) as u64;
        (start, header)
    });
    let headers = headers.collect_vec();
    let done = AtomicUsize::new(0);
    headers.par_chunks(BATCH).enumerate().try_for_each(|(batch, headers)| {
        let mut entries = Vec::with_capacity(owned.len() * headers.len());
        for &lid in &owned {
            entries.extend_from_slice(&lft.column(lid)[batch * BATCH..][..headers.len()]);
        }
        let mut text = Vec::new();
        for (switch, (start, header)) in headers.iter().enumerate() {
            text.clear();
            text.extend_from_slice(header.as_bytes());
            append_rows(template.as_bytes(), entries[switch..].iter().step_by(headers.len()), &mut text);
            text.extend_from_slice(trailer.as_bytes());
            file.write_all_at(&text, *start)?;
            progress("writing tables", done.fetch_add(1, Ordering::Relaxed), fabric.switch_count());
        }
        Ok(())
    })
}

/// OpenSM rejects the whole file for a row with port 255, so those are left out.
fn append_rows<'a>(template: &[u8], ports: impl Iterator<Item = &'a u8>, text: &mut Vec<u8>) {
    for (row, &port) in template.as_chunks::<ROW>().0.iter().zip(ports) {
        if port != Port::NO_ROUTE.0 {
            let digits = text.len() + PORT_COLUMN;
            text.extend_from_slice(row);
            text[digits..][..3]
                .copy_from_slice(&[port / 100, port / 10 % 10, port % 10].map(|digit| b'0' + digit));
        }
    }
}

/// One switch's table, as a file has it.
#[derive(Default)]
pub(crate) struct Table {
    pub switch: Guid,
    /// The line of its header.
    pub line: usize,
    /// By LID, up to the last that has a row.
    pub rows: Vec<Option<Row>>,
    /// The highest LID, by the header.
    pub top: Option<Lid>,
    /// It is in the layout of `dump_fts` and `ibroute`.
    from_diags: bool,
    trailer: Option<Trailer>,
    repeated: Option<(Lid, usize)>,
    row_count: usize,
    last_line_cut: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub port: Port,
    /// The port that holds the LID, if the row names it.
    pub holder: Option<Guid>,
}

#[derive(Clone, Copy)]
struct Trailer {
    /// OpenSM's own trailer gives the top LID instead.
    rows: Option<usize>,
}

impl Table {
    /// The LID that `dump_fts` and `ibroute` leave out when it is the top and a multiple of 64.
    pub fn unlisted(&self) -> Option<Lid> {
        self.top
            .filter(|top| self.from_diags && top.0 > 0 && top.0 % 64 == 0 && self.rows.len() <= top.index())
    }

    pub fn is_closed(&self) -> bool {
        self.trailer.is_some() && !self.last_line_cut
    }

    /// How the table shows that rows were lost, if it does. `longest` is the length of the longest
    /// table, for the layouts whose headers give no top LID.
    pub fn cut_off(&self, longest: usize) -> Option<String> {
        let expected = self.top.map_or(longest, |top| top.index() + usize::from(self.unlisted().is_none()));
        match self.trailer {
            Some(Trailer { rows: Some(stated) }) if stated > self.row_count => {
                Some(format!("has {} rows, but its last line counts {stated}", self.row_count))
            }
            None if self.rows.len() < expected.max(1) => Some(format!(
                "stops at LID {} of {}",
                self.rows.len().saturating_sub(1),
                expected.saturating_sub(1)
            )),
            _ => None,
        }
    }

    /// A LID that has several rows, and the line of the second.
    pub fn repeated(&self) -> Option<(Lid, usize)> {
        self.repeated
    }

    #[inline]
    fn add(&mut self, lid: Lid, row: Row, line: usize) {
        if self.rows.len() <= lid.index() {
            self.rows.resize(lid.index() + 1, None);
        }
        if self.rows[lid.index()].replace(row).is_some() {
            self.repeated.get_or_insert((lid, line));
        }
        self.row_count += 1;
    }
}

pub(crate) fn is_header(line: &Line) -> bool {
    line.starts_with("Unicast lids")
}

pub(crate) fn is_fdbs_header(line: &Line) -> bool {
    line.contains("dump_ucast_routes:")
}

/// Hands over one table at a time, with the bytes read so far. Returns how many there were.
pub(crate) fn read(lines: &mut Lines, mut visit: impl FnMut(&Table, u64)) -> Result<usize> {
    let mut table = Table::default();
    // Rows of multicast tables and of further private tables are passed over.
    let (mut tables, mut is_open, mut is_other) = (0, false, false);
    while tables > 0 || lines.bytes_read() < PREAMBLE_LIMIT {
        let bytes_read = lines.bytes_read();
        let Some(line) = lines.next()? else { break };
        if line.starts_with("0x") && is_open {
            match usual_row(&line) {
                Some((lid, row)) => table.add(lid, row, line.number),
                None => read_row(&line, &mut table)?,
            }
        } else if is_header(&line) || is_fdbs_header(&line) {
            let Some(next) = header(&line)? else { break };
            if tables > 0 {
                visit(&table, bytes_read);
            }
            table.rows.clear();
            table = Table { rows: table.rows, ..next };
            (tables, is_open) = (tables + 1, true);
        } else if line.starts_with("Multicast mlids")
            || after(line.text, "PLFT_NUM:", decimal::<u8>) > Some(0)
        {
            (is_open, is_other) = (false, true);
        } else if let Some(trailer) = trailer(&line, table.from_diags).filter(|_| is_open) {
            (table.trailer, table.last_line_cut) = (Some(trailer), !line.terminated);
        } else if !is_other && line.starts_with("0x") && line.contains("portguid") {
            return Err(
                line.error("a row comes before any switch's header: the start of the file is cut off")
            );
        }
    }
    if tables > 0 {
        visit(&table, lines.bytes_read());
    }
    Ok(tables)
}

/// The fast path for `0x0080 001 … portguid 0x0000000000100001…`. A file has millions of these rows, so
/// they are read by fixed columns.
#[inline]
fn usual_row(line: &Line) -> Option<(Lid, Row)> {
    let (&[_, _, a, b, c, d, b' ', e, f, g, b' '], rest) = line.text.split_first_chunk()? else {
        return None;
    };
    let (lid, port) = (Lid(fixed(&[a, b, c, d], 16)? as u16), Port(fixed(&[e, f, g], 10)?.try_into().ok()?));
    let (before, digits) = rest.split_at(memchr::memchr(b'x', rest)? + 1);
    let (guid, after) = digits.split_first_chunk::<16>()?;
    let is_whole = after.first().map_or(line.terminated, |&next| next == b':');
    let holder = Some(Guid(fixed(guid, 16)?)).filter(|guid| guid.0 != 0);
    (is_whole && before.ends_with(PORT_GUID.as_bytes()) && lid <= Lid::MAX_UNICAST)
        .then_some((lid, Row { port, holder }))
}

fn read_row(line: &Line, table: &mut Table) -> Result<()> {
    let port = decimal.or(value(Port::NO_ROUTE.0, word("UNREACHABLE")));
    let parsed = (hex::<u16>, preceded(opt(word(":")), port)).parse(line.text).ok();
    match parsed.filter(|(rest, _)| rest.first().is_none_or(u8::is_ascii_whitespace)) {
        // A number that the end of the file has cut short would still parse, so it must not be trusted.
        Some(([], _)) | None if !line.terminated => table.last_line_cut = true,
        Some((rest, (lid, port))) if Lid(lid) <= Lid::MAX_UNICAST => {
            let digits = split(rest, PORT_GUID).map(|(_, digits)| digits);
            let holder =
                digits.filter(|digits| line.terminated || digits.len() > 16).and_then(|d| hex(d).ok());
            let holder = holder.map(|(_, guid)| Guid(guid)).filter(|guid| guid.0 != 0);
            table.add(Lid(lid), Row { port: Port(port), holder }, line.number);
        }
        _ => return Err(line.malformed("a unicast LID and a port up to 255, such as `0x0080 001`")),
    }
    Ok(())
}

/// `None` for a header in which the file ends.
fn header(line: &Line) -> Result<Option<Table>> {
    if !line.terminated {
        return Ok(None);
    }
    let mark = if is_header(line) { " guid " } else { "Switch " };
    let switch =
        after(line.text, mark, hex).ok_or_else(|| line.malformed("a table's header, with a GUID"))?;
    let in_hex = after(line.text, "lids [0x", preceded((hex::<u16>, word("-")), hex));
    let top = in_hex.or_else(|| after(line.text, "lids [", preceded((decimal::<u16>, word("-")), decimal)));
    let (top, from_diags) = (top.map(Lid), in_hex.is_some());
    Ok(Some(Table { switch: Guid(switch), line: line.number, top, from_diags, ..Table::default() }))
}

fn trailer(line: &Line, from_diags: bool) -> Option<Trailer> {
    let (_, (rows, ..)) = (decimal, opt(word("valid")), word("lids dumped")).parse(line.text).ok()?;
    Some(Trailer { rows: from_diags.then_some(rows) })
}
