//! The traffic that routes are balanced for, and what each link can carry.

use itertools::Itertools;
use wildmatch::WildMatch;

use super::Preset;
use crate::error::{Error, Result};
use crate::fabric::{Endpoint, EndpointId, Fabric, Links};

/// Weights are whole numbers so that loads add up exactly; the heaviest becomes this.
const HEAVIEST: f64 = 1000.0;

/// Which hosts each role of a preset holds.
pub(crate) struct Roles {
    /// By endpoint: its role's index, or the number of roles when it has none.
    role_of: Vec<usize>,
}

impl Roles {
    /// A host that several roles name belongs to the first.
    pub fn new(fabric: &Fabric, preset: &Preset) -> Result<Roles> {
        let mut role_of = vec![preset.roles.len(); fabric.endpoints().len()];
        if let Some(twice) = preset.roles.iter().map(|role| &role.name).duplicates().next() {
            return Err(Error::Refused(format!("two roles are called {twice:?}")));
        }
        for (index, role) in preset.roles.iter().enumerate().rev() {
            let (guids, patterns): (Vec<u64>, Vec<WildMatch>) = role
                .hosts
                .iter()
                .map(|text| {
                    let guid = text.strip_prefix("0x").and_then(|hex| u64::from_str_radix(hex, 16).ok());
                    guid.ok_or_else(|| WildMatch::new(text))
                })
                .partition_result();
            let guids = guids.into_iter().sorted_unstable().collect_vec();
            let is_named = |host: &Endpoint| {
                [host.port_guid, host.node_guid].iter().any(|guid| guids.binary_search(&guid.0).is_ok())
                    || patterns.iter().any(|pattern| pattern.matches(&host.name))
            };
            fabric
                .hosts()
                .filter(|&host| is_named(&fabric[host]))
                .for_each(|host| role_of[host.index()] = index);
        }
        Ok(Roles { role_of })
    }

    pub fn members(&self, role: usize) -> Vec<EndpointId> {
        self.role_of.iter().positions(|&own| own == role).map(EndpointId::new).collect()
    }
}

pub(super) struct Demand {
    roles: Roles,
    /// By the destination's role, then switch: the weight that its hosts send.
    sent: Vec<Vec<i64>>,
    totals: Vec<i64>,
    /// By link: the time that a unit of load takes, the fastest link's being 1.
    pub slowness: Vec<f32>,
}

impl Demand {
    pub fn new(fabric: &Fabric, links: &Links, preset: &Preset) -> Result<Demand> {
        let roles = Roles::new(fabric, preset)?;
        let sent_to = |weights: Vec<i64>| {
            let from =
                |switch| fabric.hosts_of(switch).map(|host| weights[roles.role_of[host.index()]]).sum();
            fabric.switch_ids().map(from).collect()
        };
        let sent: Vec<Vec<i64>> = weights(preset)?.into_iter().map(sent_to).collect();
        let totals = sent.iter().map(|sent| sent.iter().sum()).collect();
        let slowness = if preset.ignore_rates { vec![1.0; links.len()] } else { slowness(fabric, links) };
        Ok(Demand { roles, sent, totals, slowness })
    }

    /// By switch, the weight sent to a host.
    pub fn towards(&self, host: EndpointId) -> &[i64] {
        &self.sent[self.roles.role_of[host.index()]]
    }

    pub fn total(&self, host: EndpointId) -> i64 {
        self.totals[self.roles.role_of[host.index()]]
    }

    /// Whether all pairs and all links are alike.
    pub fn is_even(&self) -> bool {
        self.sent.iter().all_equal() && self.slowness.iter().all_equal()
    }
}

/// By the destination's role, then the source's.
fn weights(preset: &Preset) -> Result<Vec<Vec<i64>>> {
    let mut weights = vec![vec![1.0; preset.roles.len() + 1]; preset.roles.len() + 1];
    let role = |name: &str| {
        let index = preset.roles.iter().position(|role| role.name == name);
        index.ok_or_else(|| {
            Error::Refused(format!("[[traffic]] names the role {name:?}, which no [[roles]] entry defines"))
        })
    };
    for traffic in &preset.traffic {
        if !(0.0..=1e6).contains(&traffic.weight) {
            return Err(Error::Refused(format!(
                "a traffic weight is between 0 and 1000000, not {}",
                traffic.weight
            )));
        }
        weights[role(&traffic.to)?][role(&traffic.from)?] = traffic.weight;
    }
    let scale = match preset.traffic.is_empty() {
        true => 1.0,
        false => HEAVIEST / weights.iter().flatten().copied().fold(1.0, f64::max),
    };
    // Never zero, or the routes of idle pairs would all pile onto one link.
    let whole = |weight: &f64| ((weight * scale).round() as i64).max(1);
    Ok(weights.iter().map(|row| row.iter().map(whole).collect()).collect())
}

/// A link of unknown rate counts as one of the commonest.
fn slowness(fabric: &Fabric, links: &Links) -> Vec<f32> {
    let rates =
        links.all().iter().map(|link| fabric.cable(link.near()).and_then(|cable| cable.rate)).collect_vec();
    let counts = rates.iter().flatten().sorted_unstable().dedup_with_count().collect_vec();
    let Some(&(_, &usual)) = counts.iter().max() else { return vec![1.0; links.len()] };
    let fastest = counts.iter().map(|(_, rate)| rate.gbps().0).fold(0.0, f64::max);
    rates.iter().map(|rate| (fastest / rate.unwrap_or(usual).gbps().0) as f32).collect()
}
