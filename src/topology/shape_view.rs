//! A shape's parameters, as JSON and as text.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use super::graph::near_top;
use super::{Dragonfly, DragonflyPlus, Kns, Shape, Tree};
use crate::fabric::{Fabric, Links, Peer, SwitchId};

/// The `topology` object of the JSON output; as text, one line.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(crate) enum ShapeView {
    FatTree {
        levels: usize,
        /// Leaves first.
        switches_per_level: Vec<usize>,
        hosts_per_leaf: usize,
        /// From the hosts to the narrowest level; none without uplinks.
        oversubscription: Option<f64>,
        /// Below the top: bandwidth down over bandwidth up, of the median switch.
        oversubscription_per_level: Vec<f64>,
    },
    Dragonfly {
        p: usize,
        a: usize,
        h: usize,
        groups: usize,
        cables_between_groups: usize,
        missing_cables: usize,
    },
    DragonflyPlus {
        p: usize,
        leaves: usize,
        spines: usize,
        h: usize,
        groups: usize,
        cables_between_groups: usize,
        missing_cables: usize,
    },
    Kns {
        /// None where the dimensions differ in size.
        k: Option<usize>,
        n: usize,
        s: usize,
        p: usize,
        dimensions: Vec<usize>,
        missing_cables: usize,
    },
    Hyperx {
        p: usize,
        dimensions: Vec<usize>,
        missing_cables: usize,
    },
    Irregular {
        min_degree: usize,
        max_degree: usize,
    },
}

impl Shape {
    pub fn view(&self, fabric: &Fabric, links: &Links) -> ShapeView {
        let hosts =
            fabric.hosts().map(|host| fabric[host].position.switch).sorted_unstable().dedup_with_count();
        let p = near_top(hosts.map(|(count, _)| count), 16);
        let missing_cables = self.flaws().map_or(0, |flaws| flaws.missing.len());
        let count = |groups: &[u32]| groups.iter().max().map_or(0, |&last| last as usize + 1);
        match self {
            Shape::FatTree(tree) => tree_view(fabric, tree, p),
            &Shape::Dragonfly(Dragonfly { ref groups, a, h, parallel, .. }) => ShapeView::Dragonfly {
                p,
                a,
                h,
                groups: count(groups),
                cables_between_groups: parallel,
                missing_cables,
            },
            &Shape::DragonflyPlus(DragonflyPlus { ref groups, leaves, spines, h, parallel, .. }) => {
                let (groups, cables_between_groups) = (count(groups), parallel);
                ShapeView::DragonflyPlus {
                    p,
                    leaves,
                    spines,
                    h,
                    groups,
                    cables_between_groups,
                    missing_cables,
                }
            }
            Shape::Kns(Kns { dimensions, stages, .. }) => {
                let (k, n) = (dimensions.iter().copied().all_equal_value().ok(), dimensions.len());
                ShapeView::Kns { k, n, s: *stages, p, dimensions: dimensions.clone(), missing_cables }
            }
            Shape::Hyperx(hyperx) => ShapeView::Hyperx {
                p,
                dimensions: hyperx.dimensions.iter().copied().sorted().collect(),
                missing_cables: hyperx.missing,
            },
            Shape::Irregular => {
                let degrees = fabric.switch_ids().map(|switch| links.range(switch).len());
                let (min_degree, max_degree) = degrees.minmax().into_option().unwrap_or_default();
                ShapeView::Irregular { min_degree, max_degree }
            }
        }
    }
}

fn tree_view(fabric: &Fabric, tree: &Tree, hosts_per_leaf: usize) -> ShapeView {
    let levels = tree.height();
    let on_level =
        |level: usize| fabric.switch_ids().filter(move |s| usize::from(tree.levels[s.index()]) == level);
    let assumed = fabric.assumed_rate();
    let ratio = |switch: SwitchId| {
        let (mut down, mut up) = (0.0, 0.0);
        for (_, cable) in fabric.cables_of(switch) {
            let gbps = cable.rate.unwrap_or(assumed).gbps().0;
            match cable.peer {
                Peer::Endpoint(endpoint) if fabric[endpoint].is_host() => down += gbps,
                Peer::Switch(far) if tree.levels[far.switch.index()] < tree.levels[switch.index()] => {
                    down += gbps
                }
                Peer::Switch(far) if tree.levels[far.switch.index()] > tree.levels[switch.index()] => {
                    up += gbps
                }
                _ => {}
            }
        }
        (down > 0.0 && up > 0.0).then(|| down / up)
    };
    let median = |level: usize| {
        let ratios = on_level(level).filter_map(ratio).sorted_by(f64::total_cmp).collect_vec();
        ratios.get(ratios.len() / 2).copied().unwrap_or(1.0)
    };
    let per_level = (0..levels - 1).map(median).collect_vec();
    let so_far = per_level.iter().scan(1.0, |product, ratio| {
        *product *= ratio;
        Some(*product)
    });
    let rounded = |ratio: f64| (ratio * 100.0).round() / 100.0;
    ShapeView::FatTree {
        levels,
        switches_per_level: (0..levels).map(|level| on_level(level).count()).collect(),
        hosts_per_leaf,
        oversubscription: so_far.reduce(f64::max).map(rounded),
        oversubscription_per_level: per_level.iter().copied().map(rounded).collect(),
    }
}

impl ShapeView {
    /// Whether the two are one design, whatever is lost or switched off.
    pub fn is_built_like(&self, other: &ShapeView) -> bool {
        let design = |view: &ShapeView| match *view {
            ShapeView::FatTree { ref switches_per_level, .. } => {
                Some(("fat-tree", switches_per_level.clone()))
            }
            ShapeView::Dragonfly { a, groups, cables_between_groups, .. } => {
                Some(("dragonfly", vec![a, groups, cables_between_groups]))
            }
            ShapeView::DragonflyPlus { leaves, spines, groups, cables_between_groups, .. } => {
                Some(("dragonfly-plus", vec![leaves, spines, groups, cables_between_groups]))
            }
            ShapeView::Kns { ref dimensions, s, .. } => {
                Some(("kns", dimensions.iter().copied().sorted().chain([s]).collect()))
            }
            ShapeView::Hyperx { ref dimensions, .. } => Some(("hyperx", dimensions.clone())),
            ShapeView::Irregular { .. } => None,
        };
        design(self).is_some() && design(self) == design(other)
    }
}

impl fmt::Display for ShapeView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |cables: usize| format!("{} between every two", counted(cables, "cable"));
        let missing = match self {
            ShapeView::FatTree { levels: 1, .. } => return write!(f, "fat-tree of one switch"),
            ShapeView::FatTree { levels, switches_per_level, oversubscription, .. } => {
                write!(
                    f,
                    "fat-tree of {levels} levels ({} switches)",
                    switches_per_level.iter().join(" + ")
                )?;
                return oversubscription.map_or(Ok(()), |ratio| write!(f, ", oversubscription {ratio}:1"));
            }
            ShapeView::Irregular { min_degree, max_degree } => {
                let degrees = [min_degree, max_degree].into_iter().dedup().join(" to ");
                return write!(f, "irregular, each switch with {degrees} cables to others");
            }
            ShapeView::Dragonfly { p, a, h, groups, cables_between_groups, missing_cables } => {
                write!(
                    f,
                    "dragonfly (p {p}, a {a}, h {h}) of {groups} groups, {}",
                    joined(*cables_between_groups)
                )?;
                missing_cables
            }
            ShapeView::DragonflyPlus {
                p,
                leaves,
                spines,
                h,
                groups,
                cables_between_groups,
                missing_cables,
            } => {
                write!(
                    f,
                    "Dragonfly+ (p {p}, leaves {leaves}, spines {spines}, h {h}) of {groups} groups, "
                )?;
                write!(f, "{}", joined(*cables_between_groups))?;
                missing_cables
            }
            ShapeView::Hyperx { p, dimensions, missing_cables } => {
                write!(f, "HyperX (p {p}) of {} switches", dimensions.iter().join(" x "))?;
                missing_cables
            }
            ShapeView::Kns { k, n, s, p, dimensions, missing_cables } => {
                let k = k.map(|k| format!("k {k}, ")).unwrap_or_default();
                write!(f, "KNS ({k}n {n}, s {s}, p {p}) of {} routers", dimensions.iter().join(" x "))?;
                missing_cables
            }
        };
        if *missing > 0 { write!(f, ", {} missing", counted(*missing, "cable")) } else { Ok(()) }
    }
}

/// `1 cable`, `2 cables`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    match count {
        1 => format!("1 {noun}"),
        _ if noun.ends_with("ch") => format!("{count} {noun}es"),
        _ => format!("{count} {noun}s"),
    }
}
