//! Fits a routing's VLs and SLs to the site's QoS: its tables, its policy and its partitions.
//!
//! | The routing has | The site's SL2VL and arbitration |
//! |---|---|
//! | One VL | Stay. Routes without a credit loop on one VL have none under any SL2VL |
//! | Reserved lanes besides | Stay, and each lane's SL moves to a VL that is free |
//! | Queues, or several VLs against deadlock | Are a conflict, if the site has set any |

use itertools::Itertools;

use super::lane_tables::{self, ADAPTER_VLS, ADAPTERS, ALL_PORTS, LaneTables, PORT_KINDS, SWITCH_PORTS};
use super::{Deployment, Derived, Options, SiteOptions};
use crate::error::{Error, Result};
use crate::fabric::vls_of_code;
use crate::format::qos_policy::{self, DefaultLevel, Policy};
use crate::format::{ConfLine, ConfText, partitions};
use crate::routing::{Arbitration, RoutedFabric, Routing, Sl, Sl2Vl, Vl, VlMap};
use crate::site::folder::File;

/// The data VLs of today's switches.
const SWITCH_VLS: u8 = 8;
const KEEP_QOS: &str = "to keep the site's QoS, route with --vls 1 and without queues";

#[derive(Default)]
pub(super) struct Qos {
    pub options: Options,
    pub policy: Option<Derived>,
    pub partitions: Option<Derived>,
    pub notes: Vec<String>,
}

/// What the site's QoS consists of.
struct SiteQos<'a> {
    site: &'a SiteOptions,
    /// Without `qos TRUE`, OpenSM ignores the tables, the policy and the SLs of partitions.
    is_on: bool,
    policy: Option<ConfText>,
    partitions: Option<ConfText>,
    /// The options with tables of the site's own that are in effect.
    tables: Vec<String>,
}

/// An SL other than 0 that the site hands out, and where it says so.
type NamedSl<'a> = (Sl, &'a ConfText, &'a ConfLine);

/// Whether a routing's only use for further VLs is to keep lanes for some SLs.
pub(super) fn has_only_reserved_lanes(routing: &Routing) -> bool {
    routing.lanes.width == 1 && routing.lanes.queues == 1 && matches!(routing.sl2vl, Sl2Vl::Uniform(_))
}

pub(super) fn plan(deployment: Deployment, site: &SiteOptions) -> Result<Qos> {
    let routing = &deployment.routed.routing;
    let vls = deployment.routed.vls();
    if vls == 1 && routing.path_sl.is_none() {
        return Ok(Qos::default());
    }
    let is_on = site.stated.is_true("qos");
    let theirs = SiteQos {
        site,
        is_on,
        policy: site.named_file("qos_policy_file", File::QosPolicy)?,
        partitions: site.named_file("partition_config_file", File::Partitions)?,
        tables: if is_on { lane_tables::stated_by_site(&site.stated) } else { Vec::new() },
    };
    let allowed = site.stated.number("max_op_vls").map(|code| vls_of_code(code as u8));
    if let Some(allowed) = allowed.filter(|&allowed| allowed < vls) {
        let why =
            format!("it allows {allowed} VL(s), and the routing needs {vls}; route with --vls {allowed}");
        return Err(site.conflict("max_op_vls", &why));
    }
    let mut qos = Qos { options: vec![("qos".into(), "TRUE".into())], ..Qos::default() };
    if has_only_reserved_lanes(routing) && (!theirs.tables.is_empty() || !theirs.sls().is_empty()) {
        theirs.add_lanes(routing, allowed.unwrap_or(SWITCH_VLS).min(SWITCH_VLS), &mut qos)?;
    } else {
        theirs.replace_tables(deployment, &mut qos)?;
    }
    qos.policy = theirs.policy_for(deployment)?;
    qos.partitions = partitions::multicast_sl(routing).map(|sl| Derived {
        text: partitions::with_multicast_on(sl, theirs.partitions.as_ref()),
        includes: theirs.partitions.as_ref().map(|text| text.path.clone()),
    });
    for (sl, text, line) in theirs.partition_sls() {
        let why = match (is_on, qos.partitions.is_some()) {
            (false, _) => "takes effect now, because the routing turns `qos` on",
            (true, true) => "stays, so the groups of this partition are not on the multicast lane",
            (true, false) => continue,
        };
        qos.notes.push(text.error(line, format!("SL {} {why}", sl.0)).to_string());
    }
    Ok(qos)
}

impl SiteQos<'_> {
    fn partition_sls(&self) -> Vec<NamedSl<'_>> {
        let named = |text| partitions::named_sls(text).into_iter().map(move |(sl, line)| (sl, text, line));
        self.partitions.iter().flat_map(named).collect()
    }

    /// Those that are in effect today.
    fn sls(&self) -> Vec<NamedSl<'_>> {
        let named = |text| qos_policy::named_sls(text).into_iter().map(move |(sl, line)| (sl, text, line));
        self.policy.iter().flat_map(named).chain(self.partition_sls()).filter(|_| self.is_on).collect()
    }

    fn replace_tables(&self, deployment: Deployment, qos: &mut Qos) -> Result<()> {
        let RoutedFabric { fabric, routing } = deployment.routed;
        let (ours, vls) = (LaneTables::of(routing), deployment.routed.vls());
        let mut options = ours.options(ALL_PORTS);
        let adapter_vls = fabric.fewest_host_vls().unwrap_or(ADAPTER_VLS);
        if vls > adapter_vls {
            options.extend(ours.folded(adapter_vls).options(ADAPTERS));
            qos.notes.push(format!(
                "hosts' links have {adapter_vls} VL(s), so of the routing's {vls}, VL v travels there on VL v \
                 mod {adapter_vls}"
            ));
        }
        let agrees = |name: &str| {
            let is_same =
                |(own, value): &(String, String)| own == name && self.site.stated.get(name) == Some(value);
            options.iter().any(is_same)
        };
        if let Some(name) = self.tables.iter().find(|name| !agrees(name)) {
            let why = format!("the routing needs its own SL2VL and arbitration, on {vls} VLs; {KEEP_QOS}");
            return Err(self.site.conflict(name, &why));
        }
        for named in self.sls().into_iter().unique_by(|named| named.0) {
            let (sl, text, line) = named;
            if deployment.needs_path_sls {
                return Err(conflict(
                    named,
                    &format!("the routes are safe only on their own SLs; {KEEP_QOS}"),
                ));
            }
            if routing.lanes.reserved.iter().all(|lane| lane.sl != sl) {
                let why =
                    format!("SL {} stays, but shares its VL; a reserved lane would keep it apart", sl.0);
                qos.notes.push(text.error(line, why).to_string());
            }
        }
        options.extend(lane_tables::without_overrides(&self.site.stated, &options));
        qos.options.extend(options);
        Ok(())
    }

    /// Adds the routing's reserved lanes to the site's tables, on VLs below `limit`.
    fn add_lanes(&self, routing: &Routing, limit: u8, qos: &mut Qos) -> Result<()> {
        let before: Vec<LaneTables> = PORT_KINDS.iter().map(|kind| self.tables_of(kind)).try_collect()?;
        let mut after = before.clone();
        let between_switches = PORT_KINDS.iter().position(|&kind| kind == SWITCH_PORTS).unwrap_or(0);
        for lane in &routing.lanes.reserved {
            let (name, present) = (&lane.name, &after[between_switches]);
            let is_isolated = present.isolates(lane.sl);
            if let Some(named) = self.sls().into_iter().find(|named| named.0 == lane.sl)
                && (!is_isolated || partitions::multicast_sl(routing) == Some(lane.sl))
            {
                return Err(conflict(
                    named,
                    &format!("the lane {name:?} would take it over; give that another SL"),
                ));
            }
            if is_isolated && !self.tables.is_empty() {
                qos.notes
                    .push(format!("the site's tables give the lane {name:?} a VL already, and they stay"));
                continue;
            }
            // On a host's link, the VL four above the SL's present one falls back on that very VL.
            let former = present.row.vl(lane.sl);
            let is_free =
                |&vl: &u8| vl < limit && after.iter().flat_map(LaneTables::vls).all(|used| used.0 != vl);
            let free =
                (0..ADAPTER_VLS).chain([former.0 % ADAPTER_VLS + ADAPTER_VLS]).chain(0..limit).find(is_free);
            let Some(vl) = is_isolated.then_some(former).or(free.map(Vl)) else {
                return Err(self
                    .site
                    .conflict("qos_sl2vl", &format!("it leaves no VL for the lane {name:?}")));
            };
            if !after.iter_mut().all(|tables| tables.add_lane(lane, vl, routing)) {
                let table = if lane.priority { "qos_vlarb_high" } else { "qos_vlarb_low" };
                return Err(self.site.conflict(table, &format!("it leaves no entry for the lane {name:?}")));
            }
            let shared = format!(", which on a host's link of four VLs is VL {}", vl.0 % ADAPTER_VLS);
            let shared = if vl.0 < ADAPTER_VLS { "" } else { &shared };
            qos.notes.push(format!("beside the site's QoS, the lane {name:?} is on VL {}{shared}", vl.0));
        }
        let general = after[0].options(ALL_PORTS);
        for ((kind, before), after) in PORT_KINDS.iter().zip(&before).zip(&after) {
            let changes = after.options(kind).into_iter().zip(before.options(kind)).zip(&general);
            qos.options.extend(changes.filter_map(|((new, old), general)| {
                let is_stated = self.tables.contains(&new.0);
                let is_needed = if is_stated { new != old } else { *kind == ALL_PORTS || new.1 != general.1 };
                is_needed.then_some(new)
            }));
        }
        Ok(())
    }

    /// The site's tables for one kind of port. OpenSM's default puts SL n on VL n, which leaves no VL
    /// free, so in its place only the SLs that the site hands out keep a VL of their own.
    fn tables_of(&self, kind: &str) -> Result<LaneTables> {
        let unreadable = |name: String| self.site.conflict(&name, "it cannot be read as a list of numbers");
        let mut tables = LaneTables::in_effect(&self.site.stated, kind).map_err(unreadable)?;
        if !self.tables.iter().any(|name| name.ends_with("sl2vl")) {
            let named = self.sls();
            let own = |sl: Sl| named.iter().any(|named| named.0 == sl).then_some(Vl(sl.0 % SWITCH_VLS));
            tables.row = VlMap::from_fn(|sl| own(sl).unwrap_or(Vl(0)));
        }
        if !self.tables.iter().any(|name| name.contains("vlarb")) {
            let low = tables.vls().sorted().dedup().map(|vl| (vl, Arbitration::PACKET_WEIGHT)).collect();
            tables.arbitration = Arbitration { high: Vec::new(), low, high_limit: 0 };
        }
        Ok(tables)
    }

    /// `None` when OpenSM can go on reading the site's policy, or none.
    fn policy_for(&self, deployment: Deployment) -> Result<Option<Derived>> {
        let Deployment { routed: RoutedFabric { fabric, routing }, uses_plugin, needs_path_sls, .. } =
            deployment;
        let paths = routing.path_sl.is_some() && !uses_plugin;
        let active = self.policy.as_ref().filter(|_| self.is_on);
        let by_plugin =
            "by files, path SLs need the QoS policy to themselves; with --emit all,plugin both hold";
        if paths && active.is_some() {
            return Err(self.site.conflict("qos_policy_file", by_plugin));
        }
        // By files, a policy refuses queries that name an SL, so reserved lanes bring none to a site.
        let has_lane_rules = !routing.lanes.reserved.is_empty() && (uses_plugin || active.is_some());
        // Turning `qos` on must not wake a policy that the site has left lying.
        let is_dormant = self.policy.is_some() && !self.is_on;
        if !paths && !has_lane_rules && !is_dormant {
            return Ok(None);
        }
        let (default, mut text) = match (active, self.partition_sls().first()) {
            (Some(policy), _) => (DefaultLevel::Sites, policy.to_bytes()),
            _ if uses_plugin => (DefaultLevel::AnySl, Vec::new()),
            (_, Some(&named)) if !needs_path_sls => {
                let sls = partitions::sls_by_pkey(named.1);
                let sls =
                    sls.ok_or_else(|| conflict(named, "give each partition that has an SL a P_Key too"))?;
                (DefaultLevel::Sl0, qos_policy::keeping_partitions(&sls).into_bytes())
            }
            _ => (DefaultLevel::Sl0, Vec::new()),
        };
        qos_policy::write(fabric, routing, Policy { paths, default }, &mut text)
            .map_err(Error::io(File::QosPolicy.name().as_ref()))?;
        Ok(Some(Derived { text, includes: active.map(|text| text.path.clone()) }))
    }
}

fn conflict((sl, text, line): NamedSl, why: &str) -> Error {
    text.error(line, format!("the site's use of SL {} conflicts with this routing: {why}", sl.0))
}
