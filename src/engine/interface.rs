//! What an engine is given, what it returns, and what it promises.

use super::traffic_matrix::TrafficMatrix;
use super::{Ceiling, Preset, link_loads, queuing};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Links, PerLink};
use crate::progress::Progress;
use crate::routing::{Lft, Routing};
use crate::topology::Shape;

/// A routing algorithm. `registry` lists them all.
pub(super) trait Engine: Sync {
    /// Its name in presets, in `--engine` and in reports.
    fn name(&self) -> &'static str;

    /// Whether `auto` should try it on a fabric that was recognised as `shape`.
    fn suits(&self, shape: &Shape) -> bool;

    /// What holds for every routing that it makes under `preset`.
    fn guarantees(&self, _preset: &Preset) -> Guarantees {
        Guarantees::FULL
    }

    /// Fills the tables for every LID, on at most `vls` VLs. Queues and reserved lanes are added
    /// afterwards, as copies of those VLs.
    ///
    /// A user may name an engine that does not suit `shape`. It then tries to recognise its own
    /// shape in the fabric. After `Error::Unfit`, `auto` goes on to the general engine.
    fn route(&self, problem: &Problem, shape: &Shape, vls: u8) -> Result<Routed>;

    /// The error that says why this engine cannot route a fabric.
    fn unfit(&self, reason: String) -> Error {
        Error::Unfit { engine: self.name().into(), reason }
    }

    /// Tables without any route, to be filled in.
    fn blank_routing(&self, problem: &Problem) -> Result<Routing> {
        let Problem { fabric, preset, .. } = problem;
        let mut blank = Routing::new(fabric, Lft::new(fabric.switch_count(), fabric.top_lid())?);
        (blank.provenance.engine, blank.structure.restriction) =
            (self.name().into(), preset.multipath.clone());
        Ok(blank)
    }
}

/// The freedom from credit loops that an engine promises, and that repairs must keep.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Guarantees {
    pub scope: Scope,
    /// Whether it holds whichever SL each pair picks, and not only on the path SLs.
    pub any_sl: bool,
}

impl Guarantees {
    pub const FULL: Guarantees = Guarantees { scope: Scope::AllLids, any_sl: true };
}

/// The traffic that is kept free of credit loops.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scope {
    /// Only the traffic between adapters.
    Adapters,
    /// The traffic to and from switch LIDs too.
    AllLids,
}

pub(super) struct Routed {
    pub routing: Routing,
    /// For the user: why this engine ran, and how it routed.
    pub reason: String,
}

/// A connected fabric, and the traffic to route it for.
pub(super) struct Problem<'a> {
    pub fabric: &'a Fabric,
    pub links: &'a Links,
    pub traffic: TrafficMatrix,
    /// The time that a unit of load takes on each link, where the fastest link takes 1.
    pub inverse_rate: PerLink<f32>,
    pub preset: &'a Preset,
    pub progress: Progress<'a>,
}

impl<'a> Problem<'a> {
    pub fn new(
        fabric: &'a Fabric,
        links: &'a Links,
        preset: &'a Preset,
        progress: Progress<'a>,
    ) -> Result<Problem<'a>> {
        let inverse_rate =
            if preset.ignore_rates { links.per_link(1.0) } else { link_loads::inverse_rates(fabric, links) };
        let traffic = TrafficMatrix::new(fabric, preset)?;
        Ok(Problem { fabric, links, traffic, inverse_rate, preset, progress })
    }

    /// Whether all pairs send alike and all links are equally fast, as formulas such as D-mod-K assume.
    pub fn is_uniform(&self) -> bool {
        self.traffic.is_uniform() && self.inverse_rate.windows(2).all(|pair| pair[0] == pair[1])
    }

    /// Why `method` cannot have a second VL with per-port SL2VL, when a lane may have `vls`.
    pub fn obstacle_to_second_vl(&self, method: &str, vls: u8) -> Option<String> {
        let lanes = queuing::lane_count(self.preset);
        let obstacle = match self.preset.ceiling {
            Some(Ceiling { per_port: false, .. }) => {
                " through the plugin, and the deployment loads files".into()
            }
            _ if vls >= 2 => return None,
            Some(Ceiling { vls, .. }) if usize::from(vls) < 2 * lanes => {
                format!(" for each lane, and the deployment carries {vls} in all")
            }
            _ if lanes > 1 => " for each lane, which is beyond the budget".into(),
            _ => ", and the budget is 1".into(),
        };
        Some(format!("{method} needs 2 VLs{obstacle}"))
    }
}
