//! Reads a fabric from any supported kind of dump. The content decides which kind it is.

use std::path::{Path, PathBuf};

use nom::Parser;
use nom::bytes::complete::tag;
use nom::multi::separated_list1;

use super::input::{Line, Lines, MIB, PREAMBLE_LIMIT};
use super::raw_fabric::{Origin, RawFabric};
use super::token::{after, decimal, hex, quoted, split};
use super::{db_csv, iblinkinfo, ibnetdiscover, net_dump, node_name_map, port_list, subnet_lst};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Guid, Reading};

/// A full subnet takes about 30 MiB as a dump, and some hundreds as ibdiagnet's database.
const LIMIT: u64 = 2048 * MIB;
const MAX_TIMEOUTS: usize = 100_000;
/// Where OpenSM and ibdiagnet keep the fabric in their output folders.
const IN_FOLDER: [&str; 6] = [
    "opensm-subnet.lst",
    "ibdiagnet2.db_csv",
    "ibdiagnet2.lst",
    "ibdiagnet.lst",
    "subnet.lst",
    "ibdiagnet2.net_dump",
];
/// The files that an ibsim net file may include, directly or not.
const MAX_INCLUDES: usize = 64;
const ADVICE: &str = "save the fabric with `ibnetdiscover > FILE`";

/// A fabric as it was found.
#[derive(Debug)]
pub(crate) struct Dump {
    /// With the LIDs of the file, valid or not.
    pub fabric: Fabric,
    /// What was skipped or unknown.
    pub notes: Vec<String>,
    /// The port counters in the same file.
    pub counters: Option<Reading>,
}

impl Fabric {
    /// Reads the output of `ibnetdiscover` or `iblinkinfo -l`, an ibsim net file, or the `.lst`,
    /// `.db_csv` or `.net_dump` file of OpenSM or ibdiagnet. It may be compressed with gzip or xz; `-` is standard input.
    pub fn read(path: impl AsRef<Path>) -> std::result::Result<Fabric, Error> {
        Ok(read_fabric(path.as_ref(), None)?.fabric)
    }
}

pub(crate) fn read_fabric(path: &Path, node_name_map: Option<&Path>) -> Result<Dump> {
    let file = match path.is_dir() {
        true => IN_FOLDER.iter().map(|name| path.join(name)).find(|file| file.exists()).ok_or_else(|| {
            Error::in_file(path, format!("this is a folder, and holds none of {}", IN_FOLDER.join(", ")))
        })?,
        false => path.to_owned(),
    };
    let mut dump = parse(Lines::open(&file, LIMIT)?)?;
    if let Some(map) = node_name_map {
        node_name_map::apply(map, &mut dump.fabric, &mut dump.notes)?;
    }
    Ok(dump)
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Records,
    Ports,
    Links,
    Database,
    LinkInfo,
    NetDump,
}

impl Form {
    fn of(line: &Line) -> Option<Form> {
        let forms = [
            (Form::Records, ibnetdiscover::Reader::starts_record(line)),
            (Form::Ports, port_list::starts_record(line)),
            (Form::Links, subnet_lst::starts_record(line)),
            (Form::Database, db_csv::starts_record(line)),
            (Form::LinkInfo, iblinkinfo::starts_record(line) && line.contains("] ==(")),
            (Form::NetDump, net_dump::Reader::starts_record(line)),
        ];
        forms.into_iter().find_map(|(form, starts)| starts.then_some(form))
    }
}

/// The readers of all forms. The first line that one of them knows decides which is used.
struct Readers {
    form: Option<Form>,
    raw: RawFabric,
    records: ibnetdiscover::Reader,
    link_info: Vec<iblinkinfo::Row>,
    net_dump: net_dump::Reader,
    skipped: Skipped,
    includes: usize,
    /// When ibdiagnet ran.
    time: Option<i64>,
}

impl Readers {
    /// Stops at the start of a database, which is read by sections.
    fn read(&mut self, lines: &mut Lines) -> Result<()> {
        let folder: PathBuf = lines.path().parent().unwrap_or(Path::new("")).into();
        while (self.form.is_some() || lines.bytes_read() < PREAMBLE_LIMIT)
            && let Some(line) = lines.next()?
        {
            self.form = self.form.or_else(|| Form::of(&line));
            if line.starts_with("#") {
                self.net_dump.note_comment(&line);
                self.time = self.time.or_else(|| super::counters::time(&line));
            }
            match self.form {
                Some(Form::Database) => break,
                Some(Form::Ports) if port_list::starts_record(&line) => {
                    port_list::read(&line, &mut self.raw)?
                }
                Some(Form::Links) if line.starts_with("{") => subnet_lst::read(&line, &mut self.raw)?,
                Some(Form::LinkInfo) if line.starts_with("0x") => {
                    self.link_info.push(iblinkinfo::read(&line)?)
                }
                Some(Form::NetDump) if self.net_dump.read(&line)? => {}
                None | Some(Form::Records) if self.records.read(&line, &mut self.raw)? => {}
                None | Some(Form::Records) if line.starts_with("include") && line.contains("\"") => {
                    self.include(&line, &folder)?
                }
                _ if line.starts_with("#") || read_directed_route(&line, &mut self.raw) => {}
                _ => self.skipped.add(&line)?,
            }
        }
        Ok(())
    }

    /// `include "FILE"` of an ibsim net file.
    fn include(&mut self, line: &Line, folder: &Path) -> Result<()> {
        let (_, (_, name)) =
            (tag("include"), quoted).parse(line.text).map_err(|_| line.malformed("`include \"FILE\"`"))?;
        self.includes += 1;
        if self.includes > MAX_INCLUDES {
            return Err(line.error(format!(
                "more than {MAX_INCLUDES} files are included, the limit; does one include itself?"
            )));
        }
        let path: PathBuf = folder.join(&*String::from_utf8_lossy(name));
        if !path.is_file() {
            return Err(line.error(format!(
                "it includes {}, which is no file",
                super::one_line(&path.to_string_lossy())
            )));
        }
        self.read(&mut Lines::open(&path, LIMIT)?)
    }
}

pub(crate) fn parse(mut lines: Lines) -> Result<Dump> {
    let mut readers = Readers {
        form: None,
        raw: RawFabric::new(lines.path()),
        records: ibnetdiscover::Reader::new(),
        link_info: Vec::new(),
        net_dump: net_dump::Reader::default(),
        skipped: Skipped::default(),
        includes: 0,
        time: None,
    };
    readers.read(&mut lines)?;
    let Readers { form, mut raw, records, link_info, net_dump, skipped, time, .. } = readers;
    let two_sided = match form {
        None => return Err(Error::in_file(lines.path(), format!("{}; {ADVICE}", skipped.guess()))),
        Some(Form::Database) => {
            db_csv::read(&mut lines, &mut raw)?;
            raw.counters.iter_mut().for_each(|counters| counters.time = time);
            return raw.finish(false);
        }
        Some(Form::Records) => !records.has_names,
        Some(Form::Ports) => true,
        Some(Form::Links) => raw.has_two_sided_cable(),
        Some(Form::LinkInfo) => iblinkinfo::finish(&link_info, lines.path(), &mut raw).map(|()| true)?,
        Some(Form::NetDump) => net_dump.finish(lines.path(), &mut raw).map(|()| true)?,
    };
    if let Some((line, text)) = skipped.first {
        let count = skipped.count;
        let note = format!("skipped {count} line(s) that are no part of a dump, from line {line}: `{text}`");
        raw.notes.push(note);
    }
    raw.finish(two_sided)
}

/// The progress lines of `-s`, and the complaints about nodes that did not answer.
fn read_directed_route(line: &Line, raw: &mut RawFabric) -> bool {
    let Some((_, address)) = split(line.text, "DR path ") else { return false };
    let route = split(address, "dlid").map_or(address, |(_, rest)| split(rest, ";").unwrap_or_default().1);
    let Ok((rest, route)) = separated_list1(tag(","), decimal::<u8>).parse(route) else { return false };
    if rest.starts_with(b" -> ") {
        // The first switch serves as the origin, because `-p` does not give an adapter's node GUID.
        if let (None, Some(switch)) = (raw.origin, after(rest, "new Switch {", hex)) {
            raw.origin = Some(Origin { node: Guid(switch), hops: route.len() - 1 });
        }
        return true;
    }
    let is_timeout = line.contains("timed out") || line.contains("failed");
    if is_timeout && raw.timeouts.len() < MAX_TIMEOUTS {
        raw.timeouts.push((line.number, route[1..].to_vec()));
    }
    is_timeout
}

/// The lines that no reader knew: banners and prompts, or a file of another kind.
#[derive(Default)]
struct Skipped {
    count: usize,
    first: Option<(usize, String)>,
    looks_like: Option<&'static str>,
}

impl Skipped {
    fn add(&mut self, line: &Line) -> Result<()> {
        if let [b'<' | b'>', b' ' | b'\t', rest @ ..] = line.text
            && ["[", "vendid=", "Switch", "Ca"].iter().any(|start| rest.starts_with(start.as_bytes()))
        {
            return Err(line.error(format!("this looks like the output of `ibnetdiscover --diff`; {ADVICE}")));
        }
        self.count += 1;
        self.first.get_or_insert_with(|| (line.number, line.excerpt()));
        // A file shows its kind early, and a large one should not be searched to its end.
        if self.looks_like.is_none() && self.count < 100 {
            self.looks_like = kind_of(line);
        }
        Ok(())
    }

    fn guess(&self) -> String {
        match (self.looks_like, self.count) {
            (Some(kind), _) => format!("this looks like {kind}"),
            (None, 0) => "it is empty: there is no node in it".into(),
            (None, _) => "this is no fabric dump: it has no Switch or Ca record".into(),
        }
    }
}

fn kind_of(line: &Line) -> Option<&'static str> {
    Some(if line.text.contains(&0) {
        "a binary file"
    } else if line.contains(" ports ") && line.contains(" devid ") {
        "the output of `ibnetdiscover -l`, which lists nodes but no cables"
    } else if line.contains("]==(") || line.contains("] ==(") {
        "the output of `iblinkinfo`, which has the GUIDs of the far ends only with -l"
    } else if line.starts_with("Unicast lids") || line.contains("dump_ucast_routes") {
        "forwarding tables, which `verify FABRIC --lfts` takes"
    } else if line.contains("StartDevice") || (line.contains("-> ") && line.contains(" P")) {
        "a cabling plan, which `inspect FABRIC --expect` takes"
    } else if super::counters::is_sign(line) {
        "port counters, which `inspect FABRIC --counters` takes"
    } else if line.starts_with("START_") {
        "an ibdiagnet database that was truncated before its nodes"
    } else {
        return None;
    })
}
