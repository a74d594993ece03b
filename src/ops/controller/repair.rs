//! Carries a routing over to another fabric, or routes that anew where it cannot be kept.

use crate::engine::{self, Lineage, Preset};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::ops::route::{self, Options, Prepared};
use crate::routing::{Provenance, RoutedFabric, Routing};
use crate::verify::Analysis;

pub(super) struct Routes<'a> {
    pub site: Prepared<'a>,
    pub routing: Routing,
    /// `None` for a baseline's own routes, which have not been looked at.
    pub analysis: Option<Analysis>,
    /// Why and how the fabric was routed anew, if it was.
    pub anew: Option<String>,
    /// The entries that were changed for balance alone.
    pub rebalanced: usize,
}

impl Routes<'_> {
    pub fn routed(&self) -> RoutedFabric {
        RoutedFabric { fabric: self.site.fabric.clone(), routing: self.routing.clone() }
    }
}

/// For a fabric that has its LIDs. What is left of one may not have the shape that its preset names.
pub(super) fn prepare<'a>(fabric: Fabric, options: &Options<'a>) -> Result<Prepared<'a>> {
    Prepared::as_it_is(fabric.clone(), options).or_else(|error| {
        let preset = Preset { shape: Default::default(), ..options.preset.clone() };
        let site = Prepared::as_it_is(fabric, &Options { preset: &preset, ..*options })?;
        let Prepared { fabric, links, shape, preset, .. } = site;
        Ok(Prepared {
            fabric,
            links,
            shape,
            preset,
            progress: options.progress,
            notes: vec![error.to_string()],
        })
    })
}

/// Up to `change_budget` entries that work may change for balance.
pub(super) fn repair<'a>(old: &RoutedFabric, site: Prepared<'a>, change_budget: usize) -> Result<Routes<'a>> {
    let repaired = engine::repair(
        (&old.fabric, &old.routing),
        (&site.fabric, &site.links, &site.shape),
        &Lineage::new(&old.fabric, &site.fabric),
        &site.preset,
        change_budget,
        site.progress,
    )?;
    let mut routing = match repaired.routing {
        Ok(routing) => routing,
        Err(why) => return anew(old, site, &why),
    };
    let analysis = site.analyse(&routing);
    if !route::passes(&routing, &site.preset, &analysis.verdict) {
        return anew(old, site, "the old routes are not safe on this fabric");
    }
    routing.provenance = old.routing.provenance.clone();
    Ok(Routes { site, routing, analysis: Some(analysis), anew: None, rebalanced: repaired.rebalanced })
}

/// With the default settings where those of `old` no longer fit the fabric.
pub(super) fn anew<'a>(old: &RoutedFabric, mut site: Prepared<'a>, why: &str) -> Result<Routes<'a>> {
    let (mut routing, how) = site.route().or_else(|error| {
        site.notes.push(format!("routed with the default settings, since {error}"));
        site.preset =
            Preset { lanes: site.preset.lanes.clone(), ceiling: site.preset.ceiling, ..Preset::default() };
        site.route()
    })?;
    routing.provenance = Provenance { engine: routing.provenance.engine, ..old.routing.provenance.clone() };
    let (analysis, anew) = (Some(site.analyse(&routing)), Some(format!("routed anew ({why}); {how}")));
    Ok(Routes { site, routing, analysis, anew, rebalanced: 0 })
}
