//! The traffic that routes are balanced for.

use itertools::Itertools;

use super::Preset;
use crate::error::{Error, Result};
use crate::fabric::{EndpointId, Fabric, PerSwitch, Selector};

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
        if !preset.roles.is_empty() {
            let selector = Selector::of_hosts(fabric, fabric.hosts());
            for (index, role) in preset.roles.iter().enumerate().rev() {
                let hosts = role.hosts.iter().flat_map(|text| selector.present(text).0);
                hosts.for_each(|host| role_of[host.index()] = index);
            }
        }
        Ok(Roles { role_of })
    }

    pub fn members(&self, role: usize) -> Vec<EndpointId> {
        self.role_of.iter().positions(|&own| own == role).map(EndpointId::new).collect()
    }
}

/// How much each switch's hosts send to each host. All hosts of a role are alike, so it is held by role.
pub(super) struct TrafficMatrix {
    roles: Roles,
    /// By the destination's role.
    sent: Vec<PerSwitch<i64>>,
    totals: Vec<i64>,
}

impl TrafficMatrix {
    /// Without `[[traffic]]` in the preset, every host sends 1 to every other.
    pub fn new(fabric: &Fabric, preset: &Preset) -> Result<TrafficMatrix> {
        let roles = Roles::new(fabric, preset)?;
        let sent_to = |weights: Vec<i64>| {
            let from =
                |switch| fabric.hosts_of(switch).map(|host| weights[roles.role_of[host.index()]]).sum();
            fabric.switch_ids().map(from).collect()
        };
        let sent: Vec<PerSwitch<i64>> = weights(preset)?.into_iter().map(sent_to).collect();
        let totals = sent.iter().map(|sent| sent.iter().sum()).collect();
        Ok(TrafficMatrix { roles, sent, totals })
    }

    /// What the hosts of each switch together send to `host`.
    pub fn towards(&self, host: EndpointId) -> &PerSwitch<i64> {
        &self.sent[self.roles.role_of[host.index()]]
    }

    pub fn total_towards(&self, host: EndpointId) -> i64 {
        self.totals[self.roles.role_of[host.index()]]
    }

    /// Whether every host is sent the same traffic.
    pub fn is_uniform(&self) -> bool {
        self.sent.iter().all_equal()
    }
}

/// What one host sends to another, by the destination's role and then the source's.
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
    // No weight is zero, or the routes of idle pairs would all pile onto one link.
    let whole = |weight: &f64| ((weight * scale).round() as i64).max(1);
    Ok(weights.iter().map(|row| row.iter().map(whole).collect()).collect())
}
