//! Routes a running subnet from a bundle: all that the OpenSM plugin does, without its C.
//!
//! Every sweep starts from the bundle and not from the last sweep's tables, so a cable that
//! returns is used again, and a standby manager computes the same tables as the master did.

mod discovery;
mod tables;
#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use itertools::Itertools;

pub use discovery::DiscoveredPort;
pub use tables::{SwitchPort, Tables};

use super::diff;
use super::route::{self, Options, Plan};
use crate::engine::{Ceiling, Preset};
use crate::error::Error;
use crate::fabric::{Fabric, Links, Node};
use crate::routing::{RoutedFabric, Sl2Vl};
use crate::site::folder;
use crate::topology;
use discovery::Discovery;

/// The lines of one kind that a sweep writes to the log. The rest are counted.
const LOGGED: usize = 50;

/// How much a line of the log matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// What was found and done.
    Info,
    /// An operator must act.
    Error,
}

/// Takes one line at a time.
pub type Log = Box<dyn Fn(Level, &str) + Send + Sync>;

/// What the subnet manager must do after a sweep.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// Install `Router::tables`. Otherwise the next routing engine takes over.
    pub routed: bool,
    /// Sweep once more, because ports get their VLs only at the end of this sweep.
    pub sweep_again: bool,
    /// Take SL2VL and VL arbitration from the tables too. Otherwise OpenSM's options set them, and
    /// those are the site's wherever the routing has no need of its own.
    pub sets_lanes: bool,
}

/// The routing engine of one subnet manager.
pub struct Router {
    path: PathBuf,
    log: Log,
    memory: Mutex<Memory>,
    /// Path queries read these from other threads.
    tables: RwLock<Option<Arc<Tables>>>,
}

#[derive(Default)]
struct Memory {
    /// The last bundle that could be read, and its checksum.
    bundle: Option<(RoutedFabric, u32)>,
    was_waiting_for_vls: bool,
}

impl Router {
    /// Reads nothing yet: every sweep reads the bundle at `path` anew.
    pub fn new(path: PathBuf, log: Log) -> Router {
        Router { path, log, memory: Mutex::default(), tables: RwLock::default() }
    }

    /// Runs `work`, and turns a panic into a line of the log, so that the manager lives on.
    pub fn contain<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let report = |panic: Box<dyn std::any::Any + Send>| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            self.say(Level::Error, &format!("internal error, please report it: {text}"));
        };
        catch_unwind(AssertUnwindSafe(work)).map_err(report).ok()
    }

    /// The tables of the last sweep; `None` if it declined.
    pub fn tables(&self) -> Option<Arc<Tables>> {
        self.tables.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Routes what a sweep has found. `sets_sl2vl` is OpenSM's option `qos`.
    pub fn sweep(&self, ports: &[DiscoveredPort], sets_sl2vl: bool) -> Outcome {
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        let mut is_waiting = false;
        let attempt = self.contain(|| {
            let (bundle, checksum) = self.reload(&mut memory.bundle)?;
            let needs_vls = bundle.routing.lanes.width > 1;
            if needs_vls && !sets_sl2vl {
                return Err(format!(
                    "the routing uses {} VLs, but OpenSM sets no SL2VL without `qos TRUE`",
                    bundle.vls()
                ));
            }
            let found = Discovery::new(ports, bundle.vls(), needs_vls)?;
            is_waiting = found.is_waiting_for_vls;
            let fabric = self.main_piece(found)?;
            let tables = match self.tables().filter(|last| last.are_for(&fabric, *checksum)) {
                Some(last) => last,
                None => Arc::new(self.repair(bundle, fabric, *checksum)?),
            };
            self.list(Level::Info, tables.report().iter());
            Ok(tables)
        });
        let attempt: Result<_, String> = attempt.unwrap_or_else(|| Err("an internal error".into()));
        let tables = attempt
            .map_err(|why| self.say(Level::Error, &format!("declining, so the next engine routes: {why}")))
            .ok();
        // A port that never takes its VLs must not keep the manager sweeping.
        let was_waiting = std::mem::replace(&mut memory.was_waiting_for_vls, is_waiting);
        let sets_lanes = tables
            .as_ref()
            .map(|tables| &tables.routed().routing)
            .is_some_and(|routing| routing.lanes.width > 1 || matches!(routing.sl2vl, Sl2Vl::PerPort { .. }));
        let outcome =
            Outcome { routed: tables.is_some(), sweep_again: is_waiting && !was_waiting, sets_lanes };
        *self.tables.write().unwrap_or_else(PoisonError::into_inner) = tables;
        outcome
    }

    /// The switch ports of a multicast group's tree, given the port GUIDs of its members.
    pub fn multicast(&self, mlid: u16, sl: u8, members: &[u64]) -> Vec<SwitchPort> {
        let Some(tables) = self.tables() else { return Vec::new() };
        let (ports, flaws) = tables.multicast(sl, members);
        self.list(Level::Error, flaws.iter().map(|flaw| format!("multicast group {mlid:#06x}: {flaw}")));
        ports
    }

    fn reload<'a>(
        &self,
        last: &'a mut Option<(RoutedFabric, u32)>,
    ) -> Result<&'a (RoutedFabric, u32), String> {
        match (folder::read_bundle_and_checksum(&self.path), last) {
            (Ok(read), last) => {
                self.say(Level::Info, &format!("loaded {}, checksum {:08x}", self.path.display(), read.1));
                Ok(last.insert(read))
            }
            (Err(error), Some(last)) => {
                self.say(Level::Error, &format!("{error}; keeping the bundle with checksum {:08x}", last.1));
                Ok(last)
            }
            (Err(error), None) => Err(error.to_string()),
        }
    }

    fn repair(&self, bundle: &RoutedFabric, fabric: Fabric, checksum: u32) -> Result<Tables, String> {
        let differences = diff::of_fabrics(&bundle.fabric, &fabric);
        for (kind, &count) in &differences.counts {
            let name = serde_json::to_value(kind).unwrap_or_default();
            let name = name.as_str().unwrap_or_default();
            let changes = differences.changes.iter().filter(|change| change.kind == *kind).take(LOGGED);
            let more = (count > LOGGED as u64).then(|| format!("and {} more", count - LOGGED as u64));
            for message in changes.map(|change| &change.message).chain(&more) {
                self.say(Level::Info, &format!("differs from the bundle: {name}: {message}"));
            }
        }
        let plan = repaired(bundle, fabric)?;
        self.list(Level::Info, plan.notes.iter());
        Ok(Tables::new(plan, checksum))
    }

    /// The piece with the most hosts. The next engine could not join the pieces either, unless it is
    /// the VLs that part them: it needs only one, so it takes over if most hosts would be lost for that.
    fn main_piece(&self, found: Discovery) -> Result<Fabric, String> {
        let Discovery { fabric, notes, shortages, lacks_vls, .. } = found;
        self.list(Level::Info, notes.iter());
        self.list(Level::Error, shortages.iter().map(|text| format!("left out a cable: {text}")));
        let pieces = topology::pieces(&fabric, &Links::new(&fabric));
        if pieces.is_whole() {
            return Ok(fabric);
        }
        if lacks_vls && pieces.hosts.len() * 2 >= fabric.host_count().max(1) {
            return Err(
                "most hosts are behind ports with too few VLs; check max_op_vls and their VLCap".into()
            );
        }
        let lost = fabric.labels(pieces.hosts.iter().copied().map(Node::Endpoint));
        self.list(
            Level::Error,
            lost.iter().map(|host| format!("{host} gets no routes: no usable cable leads to it")),
        );
        pieces.main(&fabric).map_err(|error| error.to_string())
    }

    fn list(&self, level: Level, lines: impl ExactSizeIterator<Item = impl AsRef<str>>) {
        let more = lines.len().saturating_sub(LOGGED);
        lines.take(LOGGED).for_each(|line| self.say(level, line.as_ref()));
        if more > 0 {
            self.say(level, &format!("and {more} more"));
        }
    }

    fn say(&self, level: Level, text: &str) {
        (self.log)(level, &text.split(char::is_control).join(" "));
    }
}

/// The bundle's routing, repaired for a fabric in one piece and verified.
fn repaired(bundle: &RoutedFabric, fabric: Fabric) -> Result<Plan, String> {
    let attempt = |preset: &Preset, fabric| {
        route::reroute(
            bundle,
            fabric,
            &Options { is_live: true, uses_plugin: true, ..Options::new(preset) },
            0.0,
        )
    };
    let preset = Preset::from_toml(&bundle.routing.provenance.preset).map_err(|error| error.to_string())?;
    let plan = attempt(&preset, fabric.clone()).or_else(|error: Error| {
        // What is left of a fabric, or has come up so far, may not have the shape that its preset names.
        let ceiling = Some(Ceiling { vls: bundle.vls(), per_port: true });
        let mut plan = attempt(&Preset { lanes: preset.lanes, ceiling, ..Preset::default() }, fabric)?;
        plan.notes.push(format!("routed with the default settings, since {error}"));
        Ok::<Plan, Error>(plan)
    });
    match plan.map_err(|error| error.to_string())? {
        plan if plan.passes() => Ok(plan),
        plan => Err(format!("the repaired tables failed verification ({})", plan.reason)),
    }
}

/// The tables that the plugin installs from a bundle on a fabric, whether they are safe on any SL,
/// and a note if they are not the bundle's.
pub(crate) fn derive(
    bundle: &RoutedFabric,
    fabric: Fabric,
) -> Result<(RoutedFabric, bool, Vec<String>), String> {
    let plan = repaired(bundle, fabric)?;
    let (any_sl, entries) = (plan.verdict().any_sl(), plan.changed_entries().unwrap_or(0));
    let note = (entries > 0)
        .then(|| format!("the fabric differs from the folder's; the plugin repairs {entries} entries"));
    Ok((Tables::new(plan, 0).routed().clone(), any_sl, note.into_iter().collect()))
}
