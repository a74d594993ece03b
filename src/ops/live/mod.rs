//! Routes a running subnet from a bundle: all that the OpenSM plugin does, without its C.
//!
//! Every sweep starts from the bundle and not from the last sweep's tables, so a cable that
//! returns is used again, and a standby manager computes the same tables as the master did.

mod discovery;
mod stages;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use itertools::Itertools;

pub use discovery::DiscoveredPort;
pub use stages::Installed;
pub use tables::{SwitchPort, Tables};

use super::controller::{self, Figures, Flaps, Metrics};
use super::diff;
use super::route::Options;
use crate::engine::Preset;
use crate::fabric::{Fabric, Links, Node, Port};
use crate::routing::{Part, RoutedFabric, Sl2Vl, State};
use crate::site::folder::{self, Manifest};
use crate::site::options::PLUGIN;
use crate::topology;
use discovery::Discovery;
use stages::Stage;
use tables::Derived;

/// The lines of one kind that a sweep writes to the log. The rest are counted.
const LOGGED: usize = 50;
/// The seconds after which a stage that did not arrive is sent again.
const RETRY: u32 = 5;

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
    /// Sweep once more, for the next stage, or because ports get their VLs only at the end of this sweep.
    pub sweep_again: bool,
    /// Unless 0, sweep after so many seconds, when a flapping cable will have been stable.
    pub sweep_after: u32,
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
    /// Read at the first sweep.
    flaps: Option<Flaps>,
    /// What the last sweep gave the manager, unless that was the final tables.
    stage: Option<Stage>,
    /// The ordered pairs of adapters of which one is outside the piece that is routed.
    lost_pairs: u64,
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

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Routes what a sweep has found. `sets_sl2vl` is OpenSM's option `qos`.
    pub fn sweep(&self, ports: &[DiscoveredPort], installed: Installed, sets_sl2vl: bool) -> Outcome {
        let memory = &mut *self.memory();
        let (mut is_waiting, mut sweep_after, last_stage) = (false, 0, memory.stage.take());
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
            let pairs =
                |fabric: &Fabric| (fabric.host_count() * fabric.host_count().saturating_sub(1)) as u64;
            let (all_pairs, fabric) = (pairs(&found.fabric), self.main_piece(found)?);
            memory.lost_pairs = all_pairs - pairs(&fabric);
            let held;
            (held, sweep_after) = self.held_cables(&mut memory.flaps, bundle, &fabric);
            let old = self.tables();
            let tables = match old.clone().filter(|old| old.are_for(&fabric, *checksum, &held)) {
                Some(old) => old,
                None => Arc::new(self.repair(bundle, fabric, held, *checksum)?),
            };
            self.list(Level::Info, tables.report().iter());
            memory.stage = stages::next(last_stage, old.as_deref(), &tables, installed)
                .map_err(|error| error.to_string())?;
            memory.stage.iter().for_each(|stage| self.announce(stage));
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
        let sweep_again =
            (is_waiting && !was_waiting) || memory.stage.as_ref().is_some_and(|stage| !stage.is_stuck);
        if memory.stage.as_ref().is_some_and(|stage| stage.is_stuck) {
            sweep_after = RETRY;
        }
        let outcome = Outcome { routed: tables.is_some(), sweep_again, sweep_after, sets_lanes };
        *self.tables.write().unwrap_or_else(PoisonError::into_inner) = tables;
        outcome
    }

    /// Fills a switch's forwarding table for this sweep, which is indexed by LID. False if it declined.
    pub fn forwarding(&self, guid: u64, table: &mut [u8]) -> bool {
        let memory = self.memory();
        self.tables()
            .map(|tables| tables.forwarding(memory.stage.as_ref().map(|own| &own.lft), guid, table))
            .is_some()
    }

    /// Writes the metrics, once the switches have answered to the tables of `opensm_engine`.
    pub fn routing_done(&self, opensm_engine: &str, installed: Installed) {
        let remembered = || Manifest::read(self.folder()).ok()??.live?.metrics;
        let Some(path) = std::env::var_os("LANEWRIGHT_METRICS").map(PathBuf::from).or_else(remembered) else {
            return;
        };
        let (memory, tables) = (self.memory(), self.tables().filter(|_| opensm_engine == PLUGIN));
        let routed = tables.as_ref().map(|tables| tables.routed());
        let holds = |routed: &RoutedFabric| {
            stages::held(&routed.fabric, installed).is_ok_and(|held| held == routed.routing.lft)
        };
        let metrics = Metrics {
            source: "plugin",
            opensm_engine,
            engine: routed.map_or(opensm_engine, |routed| &routed.routing.provenance.engine),
            checksum: &memory
                .bundle
                .as_ref()
                .map(|(_, checksum)| format!("{checksum:08x}"))
                .unwrap_or_default(),
            is_installed: routed.is_some_and(holds),
            figures: tables
                .as_ref()
                .map(|own| (Figures { lost_pairs: memory.lost_pairs, ..own.figures }, &own.status)),
        };
        metrics.save(&path).unwrap_or_else(|error| self.say(Level::Error, &error.to_string()));
    }

    /// The flapping cables, and the seconds until the first of them may be used again, or 0.
    fn held_cables(
        &self,
        flaps: &mut Option<Flaps>,
        bundle: &RoutedFabric,
        fabric: &Fabric,
    ) -> (BTreeSet<Part>, u32) {
        let (path, time) = (Flaps::path(self.folder()), controller::now());
        let complain = |error: crate::error::Error| self.say(Level::Error, &error.to_string());
        let flaps = flaps.get_or_insert_with(|| Flaps::read(&path).map_err(complain).unwrap_or_default());
        if flaps.observe(bundle, fabric, time) {
            flaps.save(&path).unwrap_or_else(complain);
        }
        let wait = flaps.next_release(bundle).map(|release| release.saturating_sub(time) + 1);
        (flaps.held(), wait.map_or(0, |seconds| seconds.try_into().unwrap_or(u32::MAX)))
    }

    fn announce(&self, Stage { number, update, is_stuck, .. }: &Stage) {
        if *is_stuck {
            self.say(Level::Error, "the switches did not take the last stage");
        }
        let (stages, paused) = (update.stages, update.paused_pairs);
        let text = format!(
            "loading stage {} of {stages} before these tables; {paused} pairs of hosts pause",
            number + 1
        );
        self.say(Level::Info, &text);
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

    fn repair(
        &self,
        bundle: &RoutedFabric,
        fabric: Fabric,
        held: BTreeSet<Part>,
        checksum: u32,
    ) -> Result<Tables, String> {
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
        let derived = repaired(bundle, fabric, held)?;
        self.list(Level::Info, derived.plan.notes.iter());
        let flapping = derived.plan.state.iter().flat_map(|status| &status.flapping_cables);
        self.list(
            Level::Info,
            flapping.map(|cable| format!("held out until it is stable: {cable}")).collect_vec().iter(),
        );
        Ok(Tables::new(derived, checksum))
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
fn repaired(bundle: &RoutedFabric, found: Fabric, held: BTreeSet<Part>) -> Result<Derived, String> {
    let mut preset =
        Preset::from_toml(&bundle.routing.provenance.preset).map_err(|error| error.to_string())?;
    preset.lmc = Some(found.lmc()).filter(|_| !found.endpoints().is_empty());
    let options =
        Options { is_live: true, uses_plugin: true, keeps_absent_rows: false, ..Options::new(&preset) };
    let state = State { held: held.clone(), ..bundle.state() };
    let derived =
        controller::derive(bundle.baseline(), found.clone(), state, &options).and_then(|mut plan| {
            let fabric = topology::without_parts(&found, &plan.unused)?;
            let (routing, before) = (plan.routed.routing_on(&fabric)?, bundle.baseline().lft_on(&fabric)?);
            let lids = fabric.nodes().flat_map(|node| fabric.lids(node));
            let columns =
                lids.map(|lid| (before.column(lid), routing.lft.column(lid))).filter(|(old, new)| old != new);
            let entries = columns.flat_map(|(old, new)| old.iter().zip(new));
            let changed = entries.filter(|&(&old, &new)| old != new && old != Port::NO_ROUTE.0).count();
            plan.routed = RoutedFabric { fabric, routing };
            Ok(Derived { plan, found, changed, held })
        });
    match derived.map_err(|error| error.to_string())? {
        derived if derived.plan.passes() => Ok(derived),
        derived => Err(format!("the repaired tables failed verification ({})", derived.plan.reason)),
    }
}

/// The tables that the plugin installs from a bundle on a fabric, and whether they are safe on any SL.
pub(crate) fn derive(bundle: &RoutedFabric, fabric: Fabric) -> Result<(RoutedFabric, bool), String> {
    let tables = Tables::new(repaired(bundle, fabric, bundle.state().held)?, 0);
    let routed = RoutedFabric {
        fabric: tables.with_unused_cables().clone(),
        routing: tables.routed().routing.clone(),
    };
    Ok((routed, tables.any_sl()))
}
