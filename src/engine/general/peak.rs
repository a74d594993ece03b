//! Takes load off the busiest links, once the routes are balanced as a whole.
//!
//! Each destination that crosses such a link is routed again, with a steep price on all links near
//! the peak. The new routes are kept only if they lower the sum of the links' costs.

use super::router::Router;
use crate::engine::Problem;
use crate::engine::columns::Target;
use crate::engine::tuning::general::{NEAR_PEAK, PEAK_EFFORT, PEAK_PASSES};
use crate::fabric::SwitchId;

pub(super) fn reduce(
    problem: &Problem,
    router: &mut Router,
    route: &dyn Fn(&mut Router, SwitchId),
    targets: &mut [Target],
) {
    let mut searches_left = PEAK_EFFORT / problem.links.len().max(1);
    for pass in 0..PEAK_PASSES {
        (problem.progress)("relieving the busiest links", pass, PEAK_PASSES);
        let (limit, mut has_gained) = (NEAR_PEAK * router.price_the_peak(), false);
        for target in targets.iter_mut() {
            for column in &mut target.hosts {
                let Some(sent) = column.host.map(|host| problem.traffic.towards(host)) else { continue };
                if searches_left == 0 {
                    return;
                }
                if !router.crosses_above(column.entries, target.switch, sent, limit) {
                    continue;
                }
                searches_left -= 1;
                let (before, mut entries) = (router.total_cost, column.entries.to_vec());
                router.rip_up(&entries, target.switch, sent);
                let routed = router.tree.hops().count();
                route(router, target.switch);
                router.commit(&mut entries, sent);
                if router.total_cost < before - 1e-9 && router.tree.hops().count() >= routed {
                    column.entries.copy_from_slice(&entries);
                    has_gained = true;
                } else {
                    router.rip_up(&entries, target.switch, sent);
                    router.restore(column.entries, target.switch, sent);
                }
            }
        }
        if !has_gained {
            return;
        }
    }
}
