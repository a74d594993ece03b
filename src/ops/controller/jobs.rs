//! Lays the jobs' entries over derived routes.

use super::repair::Routes;
use crate::engine;
use crate::error::{Error, Result};
use crate::ops::route;
use crate::routing::{Job, RoutedFabric};

/// Gives the routes as they were, if there are jobs. Jobs never make tables fail: where their entries
/// are not safe, they run on those routes, and a note says so.
pub(super) fn fit(routes: &mut Routes, jobs: &mut Vec<Job>) -> Result<Option<RoutedFabric>> {
    if jobs.is_empty() {
        return Ok(None);
    }
    let (before, site) = (routes.routed(), &mut routes.site);
    let mut fitted: Vec<Job> = jobs.clone();
    let why: String = match engine::fit_jobs(
        (&site.fabric, &site.links),
        &site.preset,
        &mut routes.routing,
        &mut fitted,
        site.progress,
    ) {
        Ok(()) => {
            let analysis = site.analyse(&routes.routing);
            if route::passes(&routes.routing, &site.preset, &analysis.verdict) {
                (*jobs, routes.analysis) = (fitted, Some(analysis));
                return Ok(Some(before));
            }
            "the fitted tables fail verification".into()
        }
        Err(Error::Unfit { reason, .. }) => reason,
        Err(error) => return Err(error),
    };
    routes.routing = before.routing.clone();
    site.notes.push(format!("the routing is not fitted to the jobs, because {why}"));
    Ok(Some(before))
}
