//! The load between each pair of roles.

use std::fmt;

use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;

use crate::engine::{Preset, Roles};
use crate::error::{Error, Result};
use crate::fabric::{EndpointId, Fabric, Guid, Links, Selector, is_pattern};
use crate::routing::RoutedFabric;
use crate::topology::counted;
use crate::verify;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct RoleLoad {
    pub from: String,
    pub to: String,
    /// The most pairs of these two roles on one link between switches.
    pub max_load: u32,
    /// What no routing can stay under, whatever the link rates.
    pub lower_bound: u32,
}

impl fmt::Display for RoleLoad {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let RoleLoad { from, to, max_load, lower_bound } = self;
        write!(f, "{from:?} to {to:?}: at most {max_load} pairs on a link (lower bound {lower_bound})")
    }
}

/// Notes on what the roles name and the fabric lacks. With `is_strict`, a name or a host list that
/// matches nothing is an error. A GUID or a pattern never is, nor is anything in a repair, since hosts
/// come and go.
pub(super) fn check_names(fabric: &Fabric, preset: &Preset, is_strict: bool) -> Result<Vec<String>> {
    let (selector, mut notes) = (Selector::of_hosts(fabric, fabric.hosts()), Vec::new());
    for role in &preset.roles {
        let mut absent: Vec<String> = Vec::new();
        for text in &role.hosts {
            let (found, missing) = selector.present(text);
            if is_strict && found.is_empty() && !is_pattern(text) && Guid::parse(text).is_none() {
                selector.all(text).map_err(|why| Error::Unmatched {
                    message: format!("the role {:?}: {why}", role.name),
                })?;
            }
            absent.extend(missing.into_iter().filter(|name| !is_pattern(name)));
        }
        notes.extend(absent.first().map(|first| {
            format!(
                "the fabric lacks {} of the role {:?}, such as {first:?}",
                counted(absent.len(), "host"),
                role.name
            )
        }));
    }
    Ok(notes)
}

/// For the roles that have hosts.
pub(crate) fn role_loads(routed: &RoutedFabric, preset: &Preset) -> Result<Vec<RoleLoad>> {
    if preset.roles.is_empty() {
        return Ok(Vec::new());
    }
    let RoutedFabric { fabric, routing } = routed;
    let (roles, links) = (Roles::new(fabric, preset)?, Links::new(fabric));
    let named = preset.roles.iter().enumerate().map(|(index, role)| (&role.name, roles.members(index)));
    let groups = named.filter(|(_, hosts)| !hosts.is_empty()).collect_vec();
    let pairs = groups.iter().cartesian_product(&groups).collect_vec();
    let loads = pairs.into_par_iter().map(|((from, sources), (to, destinations))| RoleLoad {
        from: from.to_string(),
        to: to.to_string(),
        max_load: verify::loads_between(fabric, routing, sources, destinations)
            .into_iter()
            .max()
            .unwrap_or(0),
        lower_bound: lower_bound(fabric, &links, sources, destinations),
    });
    Ok(loads.collect())
}

/// All pairs that start or end on a switch must share its cables; and as a switch has one entry
/// for a destination, its sources leave for that destination together.
fn lower_bound(fabric: &Fabric, links: &Links, sources: &[EndpointId], destinations: &[EndpointId]) -> u32 {
    let on = |hosts: &[EndpointId]| hosts.iter().counts_by(|&host| fabric[host].position.switch);
    let (sending, receiving) = (on(sources), on(destinations));
    let bound = |switch| {
        let (senders, receivers) =
            (*sending.get(&switch).unwrap_or(&0), *receiving.get(&switch).unwrap_or(&0));
        let cables = links.leaving(switch).len().max(1);
        let outwards = senders * (destinations.len() - receivers).div_ceil(cables);
        outwards.max((receivers * (sources.len() - senders)).div_ceil(cables)) as u32
    };
    fabric.switch_ids().map(bound).max().unwrap_or(0)
}
