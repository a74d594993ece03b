//! What to generate. This is also the format of a fabric preset.

use serde::{Deserialize, Serialize};

use crate::fabric::LinkRate;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Spec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Of all cables; 4xEDR if not given.
    pub rate: Option<LinkRate>,
    /// Of the hosts' cables, where it differs.
    pub host_rate: Option<LinkRate>,
    /// Adds a SHARP aggregation node to each switch.
    #[serde(default)]
    pub aggregation_nodes: bool,
    /// The percentage of cables between switches to remove. The fabric stays in one piece.
    #[serde(default)]
    pub fail: f64,
    /// Random ports, GUIDs and LIDs, and names that give nothing away.
    #[serde(default)]
    pub shuffle: bool,
    #[serde(default = "one")]
    pub seed: u64,
    pub shape: Layout,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Layout {
    FatTree(FatTree),
    Dragonfly(Dragonfly),
    DragonflyPlus(DragonflyPlus),
    Kns(Kns),
    Torus(Torus),
    Hyperx(Hyperx),
    SlimFly(SlimFly),
    Random(Random),
    Explicit(Explicit),
}

/// Sized in one of three ways: `radix` and `levels`, `k` and `n`, or `down` and `up`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FatTree {
    pub radix: Option<u16>,
    pub k: Option<u16>,
    #[serde(alias = "n")]
    pub levels: Option<u16>,
    /// With `radix`, the leaf's other ports lead up.
    pub hosts_per_leaf: Option<u16>,
    /// The children of a top switch, where there are fewer than it has ports for.
    pub pods: Option<u16>,
    /// By level, the children of a switch; a leaf's are hosts.
    pub down: Vec<u16>,
    /// By level below the top, the parents of a switch.
    pub up: Vec<u16>,
    /// By level below the top, the cables to each parent.
    pub parallel: Vec<u16>,
    /// Adapters per server. Each goes to its own leaf in a run of this many leaves.
    pub rails: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Dragonfly {
    /// Hosts per switch.
    pub p: u16,
    /// Switches per group.
    pub a: u16,
    /// Global ports per switch.
    pub h: u16,
    pub groups: Option<u16>,
    #[serde(default)]
    pub arrangement: Arrangement,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DragonflyPlus {
    /// Hosts per leaf.
    pub p: u16,
    /// Per group.
    pub leaves: u16,
    pub spines: u16,
    /// Global ports per spine.
    pub h: u16,
    pub groups: Option<u16>,
    #[serde(default)]
    pub arrangement: Arrangement,
}

/// Which group each global port of a group leads to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Arrangement {
    #[default]
    Absolute,
    Relative,
    Palmtree,
    Circulant,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Kns {
    /// Routers per line.
    pub k: u16,
    /// Dimensions.
    pub n: u16,
    /// Stages of each line's network.
    #[serde(default = "one")]
    pub s: u16,
    /// Hosts per router.
    #[serde(default = "one")]
    pub p: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Torus {
    pub dims: Vec<u16>,
    #[serde(default = "one")]
    pub p: u16,
    /// Leaves out the cables that close the rings.
    #[serde(default)]
    pub mesh: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hyperx {
    pub dims: Vec<u16>,
    #[serde(default = "one")]
    pub p: u16,
    #[serde(default = "one")]
    pub parallel: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SlimFly {
    pub q: u16,
    /// By default half a switch's cables to others, rounded up.
    pub p: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Random {
    pub switches: u16,
    pub degree: u16,
    #[serde(default = "one")]
    pub p: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Explicit {
    pub switches: Vec<ExplicitSwitch>,
    #[serde(default)]
    pub cables: Vec<ExplicitCable>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExplicitSwitch {
    pub name: String,
    #[serde(default)]
    pub hosts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExplicitCable {
    pub between: [String; 2],
    #[serde(default = "one")]
    pub count: u16,
    pub rate: Option<LinkRate>,
}

fn one<T: From<u8>>() -> T {
    1.into()
}

impl From<Layout> for Spec {
    fn from(shape: Layout) -> Spec {
        Spec {
            version: None,
            description: String::new(),
            rate: None,
            host_rate: None,
            aggregation_nodes: false,
            fail: 0.0,
            shuffle: false,
            seed: 1,
            shape,
        }
    }
}

/// Shorthands: `Spec::fat_tree(8, 3).failed(5.0).shuffled(7).fabric()`.
#[cfg(test)]
impl Spec {
    pub fn fat_tree(radix: u16, levels: u16) -> Spec {
        Layout::FatTree(FatTree { radix: Some(radix), levels: Some(levels), ..FatTree::default() }).into()
    }

    pub fn pgft(down: &[u16], up: &[u16], parallel: &[u16]) -> Spec {
        let (down, up, parallel) = (down.to_vec(), up.to_vec(), parallel.to_vec());
        Layout::FatTree(FatTree { down, up, parallel, ..FatTree::default() }).into()
    }

    pub fn dragonfly(p: u16, a: u16, h: u16) -> Spec {
        Layout::Dragonfly(Dragonfly { p, a, h, groups: None, arrangement: Arrangement::Absolute }).into()
    }

    pub fn dragonfly_plus(p: u16, leaves: u16, spines: u16, h: u16) -> Spec {
        let arrangement = Arrangement::Absolute;
        Layout::DragonflyPlus(DragonflyPlus { p, leaves, spines, h, groups: None, arrangement }).into()
    }

    pub fn kns(k: u16, n: u16, s: u16, p: u16) -> Spec {
        Layout::Kns(Kns { k, n, s, p }).into()
    }

    pub fn torus(dims: &[u16], p: u16) -> Spec {
        Layout::Torus(Torus { dims: dims.to_vec(), p, mesh: false }).into()
    }

    pub fn hyperx(dims: &[u16], p: u16) -> Spec {
        Layout::Hyperx(Hyperx { dims: dims.to_vec(), p, parallel: 1 }).into()
    }

    pub fn random(switches: u16, degree: u16, p: u16) -> Spec {
        Layout::Random(Random { switches, degree, p }).into()
    }

    /// Any multigraph. Switch `i` is `SwitchId(i)`, is named `s{i}` and has `hosts[i]` hosts.
    pub fn graph(hosts: &[usize], cables: &[(usize, usize)]) -> Spec {
        let name = |switch: usize| format!("s{switch}");
        let switch = |(i, &count): (usize, &usize)| ExplicitSwitch {
            name: name(i),
            hosts: (0..count).map(|host| format!("h{i}-{host}")).collect(),
        };
        let cable =
            |&(a, b): &(usize, usize)| ExplicitCable { between: [a, b].map(name), count: 1, rate: None };
        let switches = hosts.iter().enumerate().map(switch).collect();
        Layout::Explicit(Explicit { switches, cables: cables.iter().map(cable).collect() }).into()
    }

    /// For both kinds of dragonfly.
    pub fn grouped(mut self, count: Option<u16>, order: Arrangement) -> Spec {
        if let Layout::Dragonfly(Dragonfly { groups, arrangement, .. })
        | Layout::DragonflyPlus(DragonflyPlus { groups, arrangement, .. }) = &mut self.shape
        {
            (*groups, *arrangement) = (count, order);
        }
        self
    }

    pub fn failed(self, percent: f64) -> Spec {
        Spec { fail: percent, ..self }
    }

    pub fn shuffled(self, seed: u64) -> Spec {
        Spec { shuffle: true, seed, ..self }
    }

    pub fn fabric(&self) -> crate::fabric::Fabric {
        super::generate(self).unwrap()
    }
}
