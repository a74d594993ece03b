//! Rows for the switches that are absent, and for their hosts.
//!
//! OpenSM loads them as soon as such a switch boots, before anyone has derived new tables. So they
//! are proved together with the present switches' routes, which they must leave as they are.

use itertools::Itertools;

use super::repair;
use crate::error::Result;
use crate::fabric::{Links, Position};
use crate::ops::route::{self, Options};
use crate::routing::RoutedFabric;
use crate::topology;
use crate::verify;

/// `core` has the routes of the present switches, for all their hosts.
pub(super) fn rows(
    baseline: &RoutedFabric,
    core: RoutedFabric,
    any_sl: bool,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<RoutedFabric> {
    let built = &baseline.fabric;
    if built.switch_count() == core.fabric.switch_count() {
        return Ok(core);
    }
    let in_core = |at: Position| core.fabric.same_position(built, at);
    let links = Links::new(built);
    let out_of_use = links.all().iter().filter(|link| {
        in_core(link.near())
            .zip(in_core(link.far()))
            .is_some_and(|(near, _)| core.fabric.cable(near).is_none())
    });
    let out_of_use = out_of_use.map(|link| link.near()).collect_vec();
    let returned = topology::without(built, &[], &out_of_use)?;
    // The baseline's rows balance best. Those grown from the present routes fit them more often.
    for (model, fits) in [(baseline, out_of_use.is_empty()), (&core, false)] {
        let routing = match fits {
            true => Ok(model.routing.clone()),
            false => repair::prepare(returned.clone(), options)
                .and_then(|site| Ok(repair::repair(model, site, 0)?.routing)),
        };
        let Ok(routing) = routing else { continue };
        let mut whole = RoutedFabric { fabric: returned.clone(), routing };
        whole.routing.lft.copy_by_guid(&returned, &core.routing.lft, &core.fabric);
        let has_same_lanes = whole.sl2vl_on(&core.fabric) == core.sl2vl_on(&core.fabric)
            && whole.path_sl_on(&core.fabric) == core.path_sl_on(&core.fabric);
        let verdict = verify::prove(&returned, &whole.routing, None);
        if has_same_lanes
            && route::passes(&whole.routing, options.preset, &verdict)
            && verdict.any_sl >= any_sl
        {
            return Ok(whole);
        }
    }
    notes.push("no rows for the absent switches are safe beside these routes, so one that boots is routed at the next `deploy`".into());
    Ok(core)
}
