//! Cabling plans that name devices: ibdm's `.topo`, and UFM's `.ndt`.

use std::path::Path;

use itertools::Itertools;

use super::input::{Line, Lines, MIB};
use super::simulation::rows;
use crate::error::{Error, Result};
use crate::fabric::{NamedCable, NamedEnd, Speed};

const LIMIT: u64 = 64 * MIB;
/// A plan shows its kind within this many lines, comments included.
const LOOKAHEAD: usize = 200;
/// Parts of the link types that are no cables of the fabric. A row of any other type is taken for one.
const OTHER_CABLES: [&str; 6] = ["power", "manage", "mgmt", "eth", "console", "serial"];
const NDT_COLUMNS: [&str; 4] = ["startdevice", "startport", "enddevice", "endport"];

/// `None` if the file is of neither kind.
pub(crate) fn read(path: &Path) -> Result<Option<Vec<NamedCable>>> {
    let mut lines = Lines::open(path, super::TABLE_LIMIT)?;
    for _ in 0..LOOKAHEAD {
        let Some(line) = lines.next()? else { break };
        let cables: Vec<NamedCable> = match () {
            _ if line.text.to_ascii_lowercase().windows(11).any(|word| word == b"startdevice") => {
                read_ndt(path)?
            }
            _ if ibdm_cable(&String::from_utf8_lossy(line.text), "").is_some() => {
                read_ibdm(&mut Lines::open(path, LIMIT)?)?
            }
            _ => continue,
        };
        return if cables.is_empty() {
            Err(Error::in_file(path, "this plan has no cable"))
        } else {
            Ok(Some(cables))
        };
    }
    Ok(None)
}

fn read_ibdm(lines: &mut Lines) -> Result<Vec<NamedCable>> {
    let (mut cables, mut system): (Vec<NamedCable>, Option<String>) = (Vec::new(), None);
    while let Some(line) = lines.next()? {
        let text = String::from_utf8_lossy(line.text);
        let text: &str = text.split('#').next().unwrap_or_default();
        match text.split_whitespace().collect_vec()[..] {
            [] => {}
            [_, name] | [_, name, "CFG:", ..]
                if !text.contains("->") && !name.starts_with('-') && line.terminated =>
            {
                system = Some(name.into())
            }
            _ => cables.push(read_ibdm_cable(&line, text, system.as_deref())?),
        }
    }
    Ok(cables)
}

fn read_ibdm_cable(line: &Line, text: &str, system: Option<&str>) -> Result<NamedCable> {
    let system: &str =
        system.ok_or_else(|| line.error("a cable comes before any `TYPE NAME` of a system"))?;
    ibdm_cable(text, system).ok_or_else(|| line.malformed("`TYPE NAME`, or a cable: `P1 -4x-> TYPE NAME P1`"))
}

/// `L1/P2 -4x-10G-> TYPE NAME P1`.
fn ibdm_cable(text: &str, system: &str) -> Option<NamedCable> {
    let end = |device: &str, port: &str| {
        let (part, port) = port.rsplit_once('/').unwrap_or(("", port));
        Some(NamedEnd {
            device: device.into(),
            part: part.into(),
            port: Some(port.strip_prefix('P')?.parse().ok()?),
        })
    };
    let (port, arrow, _, device, far_port) = text.split_whitespace().collect_tuple()?;
    let mut cable =
        NamedCable { ends: [end(system, port)?, end(device, far_port)?], width: None, speed: None };
    for item in arrow.strip_suffix("->")?.split('-').filter(|item| !item.is_empty()) {
        match item.strip_suffix(['x', 'X']) {
            Some(width) => cable.width = Some(width.parse().ok()?),
            None => cable.speed = Some(Speed::of_lane(item.trim_end_matches(['G', 'g']))?),
        }
    }
    Some(cable)
}

fn read_ndt(path: &Path) -> Result<Vec<NamedCable>> {
    let text: String = super::read_text(path)?;
    let mut cables: Vec<NamedCable> = Vec::new();
    let mut columns: Option<([usize; 4], Option<usize>)> = None;
    for row in rows(path, &text, NDT_COLUMNS.len()) {
        let (line, row) = row?;
        let place = |name: &str| {
            row.iter().position(|title| title.trim_start_matches('#').eq_ignore_ascii_case(name))
        };
        if place(NDT_COLUMNS[0]).is_some() {
            let places = NDT_COLUMNS.iter().filter_map(|name| place(name)).collect_array();
            let missing = || {
                Error::at_line(path, line, "the header needs StartDevice, StartPort, EndDevice and EndPort")
            };
            columns = Some((places.ok_or_else(missing)?, place("linktype")));
            continue;
        }
        let Some((places, kind)) = columns else { continue };
        if kind
            .and_then(|kind| row.get(kind))
            .is_some_and(|kind| OTHER_CABLES.iter().any(|other| kind.to_lowercase().contains(other)))
        {
            continue;
        }
        let [device, port, far_device, far_port] = places.map(|place| row.get(place).unwrap_or_default());
        let ends: Option<(NamedEnd, NamedEnd)> = ndt_end(device, port).zip(ndt_end(far_device, far_port));
        let forms =
            "each end needs a device, and `Port 1`, `Blade 1_Port 2/3` or the description of its adapter";
        cables.push(NamedCable {
            ends: ends.ok_or_else(|| Error::at_line(path, line, forms))?.into(),
            width: None,
            speed: None,
        });
    }
    Ok(cables)
}

fn ndt_end(device: &str, port: &str) -> Option<NamedEnd> {
    let lower: String = port.to_lowercase();
    let number = |text: &str| text.trim().parse::<u8>().ok();
    let (part, port): (String, Option<u8>) = if let Some(rest) = lower.strip_prefix("blade") {
        let (blade, rest) = rest.split_once("_port")?;
        let (chip, port) = rest.split_once('/')?;
        (format!("L{}/U{}", number(blade)?, number(chip)?), Some(number(port)?))
    } else if let Some(adapter) = lower.strip_prefix(&format!("{} ", device.to_lowercase())) {
        (adapter.trim().into(), None)
    } else {
        (String::new(), Some(number(lower.strip_prefix("port").unwrap_or(&lower))?))
    };
    (!device.is_empty()).then(|| NamedEnd { device: device.into(), part, port })
}
