//! The layout of an `opensm.conf` that lanewright writes, and telling its lines from a site's edits.
//!
//! The file ends with a checksum of each line that was generated. Any other line was added or
//! changed by hand, and moves on to the next file. The checksums stand in the file itself because
//! that of a line with a key is as secret as the key.

use std::path::Path;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{Options, SiteOptions};
use crate::error::Result;
use crate::format::{ConfLine, ConfText, one_line, opensm_conf};
use crate::site::folder::File;

const HEADER: &str = "# Written by lanewright. Lines that you add or change here are kept.";
const INHERITED: &str = "# Added by the site to the folder that was deployed";
const CHECKSUMS: &str = "# generated:";
/// OpenSM would take the rest of a long comment for an option.
const CHECKSUMS_PER_LINE: usize = 10;

/// Folders of format version 1 have this first line, and no checksums.
const VERSION_1_HEADER: &str = "# The options that this routing needs, written by lanewright.";
const VERSION_1_QOS: [&str; 6] =
    ["qos", "max_op_vls", "qos_sl2vl", "qos_high_limit", "qos_vlarb_high", "qos_vlarb_low"];

/// The routing's options come last, because in OpenSM the last line for an option counts.
pub(super) fn render(site: &SiteOptions, ours: &Options) -> Vec<u8> {
    let mut file = Rendering::default();
    file.generated(HEADER.as_bytes());
    let is_ours = |name: &str| ours.iter().any(|option| option.0 == name);
    let is_kept = |line: &&ConfLine| opensm_conf::option(line).is_some_and(|option| !is_ours(&option.0));
    for text in site.copied.iter().filter(|text| !text.lines.is_empty()) {
        let origin: String = one_line(&text.path.to_string_lossy()).chars().take(200).collect();
        file.heading(&format!("# The site's options, from {origin}"));
        text.lines.iter().filter(is_kept).for_each(|line| file.generated(&line.text));
    }
    let inherited = site.inherited.iter().flat_map(|text| &text.lines).filter(is_kept).collect_vec();
    if !inherited.is_empty() {
        file.heading(INHERITED);
        inherited.iter().for_each(|line| file.generated(&line.text));
    }
    if site.edits.iter().any(|text| !text.lines.is_empty()) {
        file.heading("# Added by the site");
        site.edits.iter().for_each(|text| file.text.extend(text.to_bytes()));
    }
    file.heading("# The options that this routing needs");
    ours.iter().for_each(|(name, value)| file.generated(format!("{name} {value}").as_bytes()));
    file.text.push(b'\n');
    for checksums in file.checksums.chunks(CHECKSUMS_PER_LINE) {
        file.text.extend(format!("{CHECKSUMS} {:08x}\n", checksums.iter().format(" ")).bytes());
    }
    file.text
}

#[derive(Default)]
struct Rendering {
    text: Vec<u8>,
    checksums: Vec<u32>,
}

impl Rendering {
    fn generated(&mut self, line: &[u8]) {
        self.checksums.push(crc32fast::hash(line.trim_ascii()));
        self.text.extend(line.iter().chain(b"\n"));
    }

    fn heading(&mut self, line: &str) {
        self.text.push(b'\n');
        self.generated(line.as_bytes());
    }
}

pub(super) fn is_generated(text: &ConfText) -> bool {
    text.lines.iter().any(|line| line.text == HEADER.as_bytes())
}

/// The lines of a folder's `opensm.conf` that lanewright did not write; `None` without that file.
pub(crate) fn edits_in(dir: &Path) -> Result<Option<ConfText>> {
    let path = dir.join(File::Conf.name());
    if !path.exists() {
        return Ok(None);
    }
    let mut text = ConfText::read(&path)?;
    let is_checksums = |line: &ConfLine| line.text.starts_with(CHECKSUMS.as_bytes());
    let listed = text.lines.iter().filter(|line| is_checksums(line));
    let words = listed.flat_map(|line| line.text[CHECKSUMS.len()..].split(|&byte| byte == b' '));
    let checksums: FxHashSet<u32> =
        words.filter_map(|word| u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()).collect();
    text.lines.retain(|line| {
        !is_checksums(line)
            && line.text != HEADER.as_bytes()
            && !checksums.contains(&crc32fast::hash(&line.text))
    });
    if let Some(start) = text.lines.iter().position(|line| line.text == VERSION_1_HEADER.as_bytes()) {
        let length = version_1_length(&text.lines[start + 1..]);
        text.lines.drain(start..=start + length);
    }
    Ok(Some(text))
}

/// The lines that a live folder's `opensm.conf` has from the edits of a deployed folder.
pub(super) fn inherited_in(dir: &Path) -> Result<Option<ConfText>> {
    let Some(edits) = edits_in(dir)? else { return Ok(None) };
    let mut text = ConfText::read(&edits.path)?;
    let block = text.lines.into_iter().skip_while(|line| line.text != INHERITED.as_bytes()).skip(1);
    let generated = block.filter(|line| edits.lines.iter().all(|edit| edit.text != line.text));
    text.lines = generated.take_while(|line| !line.text.starts_with(b"#")).collect();
    Ok(Some(text))
}

/// Version 1 wrote the engine's options up to `honor_guid2lid_file`, then `lmc` and a block of
/// QoS options if the routing needed them.
fn version_1_length(lines: &[ConfLine]) -> usize {
    let names = lines.iter().map(|line| opensm_conf::option(line).unwrap_or_default().0).collect_vec();
    let mut length = names.iter().position(|name| name == "honor_guid2lid_file").map_or(0, |last| last + 1);
    length += usize::from(names.get(length).is_some_and(|name| name == "lmc"));
    let has_qos = names[length..].iter().take(VERSION_1_QOS.len()).eq(VERSION_1_QOS);
    length + if has_qos { VERSION_1_QOS.len() } else { 0 }
}
