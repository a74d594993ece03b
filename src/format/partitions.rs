//! OpenSM's partitions, which also set the SL of the multicast groups.

use itertools::Itertools;

use super::conf_text::c_number;
use super::{ConfLine, ConfText};
use crate::routing::{Routing, Sl};

/// What OpenSM does when it finds no partitions file.
const DEFAULT: &str = "Default=0x7fff, ipoib : ALL=full, SELF=full;";

/// The SL of the lane that is reserved under the name `multicast`.
pub(crate) fn multicast_sl(routing: &Routing) -> Option<Sl> {
    routing.lanes.reserved.iter().find(|lane| lane.name == "multicast").map(|lane| lane.sl)
}

/// The SLs other than 0 that partitions and groups name, each with its line.
pub(crate) fn named_sls(text: &ConfText) -> Vec<(Sl, &ConfLine)> {
    let on_line = |line| sls_in(&ConfLine::code(line)).map(|sl| (sl, line)).collect_vec();
    text.lines.iter().flat_map(on_line).collect()
}

/// The P_Key and the SL of each partition that names an SL other than 0. `None` if one of them leaves
/// its P_Key to OpenSM.
pub(crate) fn sls_by_pkey(text: &ConfText) -> Option<Vec<(u16, Sl)>> {
    let code = text.lines.iter().map(ConfLine::code).join("\n");
    let named = headers(&code).filter_map(|header| Some((header, sls_in(header).next()?)));
    let pkey = |header: &str| c_number(header.split(',').next()?.split_once('=')?.1);
    named.map(|(header, sl)| Some((pkey(header)? as u16 & 0x7fff, sl))).collect()
}

/// Of each definition, the part before its members: name, P_Key and flags.
fn headers(code: &str) -> impl Iterator<Item = &str> {
    code.split(';').filter_map(|definition| Some(definition.split_once(':')?.0.trim()))
}

fn sls_in(code: &str) -> impl Iterator<Item = Sl> {
    let flags = code.split([',', ':', ';']).filter_map(|flag| flag.split_once('='));
    let numbers = flags.filter(|(name, _)| name.trim() == "sl").filter_map(|(_, value)| c_number(value));
    numbers.filter(|number| (1..Sl::COUNT as u64).contains(number)).map(|number| Sl(number as u8))
}

/// The site's partitions, or else OpenSM's default one, with their IPoIB groups on `sl`.
///
/// A partition's `sl=` is also the SL of its unicast paths, which must stay off the multicast lane.
/// So each partition is first defined with that SL and no members, which creates its broadcast
/// group. The site's own definition follows: it sets the partition's SL back and leaves the group
/// as it is. A partition that names an SL of its own keeps it.
pub(crate) fn with_multicast_on(sl: Sl, site: Option<&ConfText>) -> Vec<u8> {
    let code = site.map_or(DEFAULT.into(), |site| site.lines.iter().map(ConfLine::code).join("\n"));
    let has_group = |header: &&str| header.split(',').skip(1).any(|flag| flag.trim() == "ipoib");
    let groups = headers(&code).filter(has_group).filter(|header| sls_in(header).next().is_none());
    let mut text =
        b"# Written by lanewright. These lines put the IPoIB groups on the multicast lane.\n".to_vec();
    text.extend(groups.flat_map(|header| format!("{header}, sl={} : ;\n", sl.0).into_bytes()));
    text.extend(b"\n# The partitions.\n");
    text.extend(site.map_or(format!("{DEFAULT}\n").into_bytes(), ConfText::to_bytes));
    text
}

/// Whether the file defines nothing but the default partition, as in a folder of format version 1.
pub(crate) fn has_only_default(text: &ConfText) -> bool {
    let is_default = |code: &str| {
        Sl::all().any(|sl| code == format!("Default=0x7fff, ipoib, sl={} : ALL=full, SELF=full;", sl.0))
    };
    text.lines.iter().map(ConfLine::code).all(|code| code.is_empty() || is_default(&code))
}
