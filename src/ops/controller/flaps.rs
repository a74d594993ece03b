//! Holds a flapping cable out of use until it has been stable.
//!
//! The history is a file beside the folder that OpenSM runs from, since the folder itself is replaced.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::fabric::{Fabric, Links, Peer, Position};
use crate::format;
use crate::routing::{Part, RoutedFabric};
use crate::site::folder;

/// A cable flaps once it has failed this often within the hold-down time.
const FAILURES: usize = 3;
/// The default hold-down time, in seconds.
const HOLD_DOWN: u32 = 600;

/// The cables that are down, or have been lately. Times are seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Flaps {
    cables: BTreeMap<Part, History>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct History {
    failures: Vec<u64>,
    up_since: Option<u64>,
    is_flapping: bool,
}

pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

impl Flaps {
    pub fn path(dir: &Path) -> PathBuf {
        folder::beside(dir, "flaps.json")
    }

    pub fn read(path: &Path) -> Result<Flaps> {
        let parse = |text: String| {
            serde_json::from_str(&text).map_err(|error| Error::at_line(path, error.line(), error.to_string()))
        };
        if path.exists() { parse(format::read_text(path)?) } else { Ok(Flaps::default()) }
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        format::save_bytes(path, (serde_json::to_string_pretty(self).unwrap_or_default() + "\n").as_bytes())
    }

    /// Takes in what the fabric looks like at `time`, and says whether that was news. The cables of an
    /// absent switch do not count, so a reboot holds none out.
    pub fn observe(&mut self, routed: &RoutedFabric, fabric: &Fabric, time: u64) -> bool {
        let (built, before, hold_down) = (&routed.baseline().fabric, self.clone(), hold_down(routed));
        let here = |at: Position| fabric.same_position(built, at);
        for link in Links::new(built).all().iter().filter(|link| link.from < link.to) {
            let Some((near, far)) = here(link.near()).zip(here(link.far())) else { continue };
            let part = Part::at(built, link.near());
            if fabric.cable(near).is_some_and(|cable| cable.peer == Peer::Switch(far)) {
                self.cables.entry(part).and_modify(|cable| cable.up_since = cable.up_since.or(Some(time)));
                continue;
            }
            let cable = self.cables.entry(part).or_default();
            if cable.up_since.take().is_some() || cable.failures.is_empty() {
                cable.failures.retain(|&failure| failure + hold_down > time);
                cable.failures.push(time);
                cable.is_flapping |= cable.failures.len() >= FAILURES;
            }
        }
        self.cables.retain(|part, cable| {
            part.position(built).is_some_and(|at| built.cable(at).is_some())
                && cable.up_since.is_none_or(|since| since + hold_down > time)
        });
        *self != before
    }

    pub fn held(&self) -> BTreeSet<Part> {
        self.cables.iter().filter(|(_, cable)| cable.is_flapping).map(|(&part, _)| part).collect()
    }

    /// The time at which the first held cable will have been stable for long enough.
    pub fn next_release(&self, routed: &RoutedFabric) -> Option<u64> {
        let returns =
            self.cables.values().filter(|cable| cable.is_flapping).filter_map(|cable| cable.up_since);
        returns.min().map(|since| since + hold_down(routed))
    }
}

fn hold_down(routed: &RoutedFabric) -> u64 {
    routed.state().hold_down.unwrap_or(HOLD_DOWN).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Preset;
    use crate::fabric::SwitchId;
    use crate::ops::route::Plan;
    use crate::topology::{self, Spec};

    /// The number of held cables after each look at the fabric, which is whole or not.
    fn held(damage: fn(&Fabric) -> Fabric, looks: &[(u64, bool)]) -> Vec<usize> {
        let routed = Plan::new(Spec::dragonfly(2, 4, 2).fabric(), &Preset::default()).unwrap().routed;
        let (fabrics, mut flaps) = ([damage(&routed.fabric), routed.fabric.clone()], Flaps::default());
        let look = |&(time, is_whole): &(u64, bool)| {
            flaps.observe(&routed, &fabrics[usize::from(is_whole)], time);
            flaps = serde_json::from_str(&serde_json::to_string(&flaps).unwrap()).unwrap();
            flaps.held().len()
        };
        looks.iter().map(look).collect()
    }

    fn without_a_cable(fabric: &Fabric) -> Fabric {
        topology::without(fabric, &[], &[Links::new(fabric).all()[0].near()]).unwrap()
    }

    const THRICE: [(u64, bool); 6] =
        [(0, false), (9, true), (20, false), (30, true), (40, false), (50, true)];

    #[test]
    fn the_third_failure_holds_a_cable_out_until_it_has_been_stable() {
        let looks =
            [&THRICE[..], &[(640, false), (645, true), (1244, true), (1245, true), (1250, false)]].concat();
        assert_eq!(held(without_a_cable, &looks), [0, 0, 0, 0, 1, 1, 1, 1, 1, 0, 0]);
    }

    #[test]
    fn rare_failures_one_long_failure_and_reboots_hold_nothing_out() {
        assert_eq!(held(without_a_cable, &THRICE.map(|(time, is_whole)| (time * 20, is_whole))), [0; 6]);
        assert_eq!(held(without_a_cable, &THRICE.map(|(time, _)| (time, false))), [0; 6]);
        assert_eq!(
            held(|fabric| topology::without(fabric, &[SwitchId::new(0)], &[]).unwrap(), &THRICE),
            [0; 6]
        );
    }
}
