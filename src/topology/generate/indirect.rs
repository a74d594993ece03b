//! Fat-trees, and the KNS, whose lines are fat-trees.

use itertools::Itertools;

use super::spec::{FatTree, Kns};
use super::{Draft, at_least, coordinates, product, require};
use crate::error::{Error, Result};

const MAX_LEVELS: usize = 15;

/// A parallel-ports generalised fat-tree. `up` and `parallel` are one shorter than `down`.
struct Pgft {
    down: Vec<usize>,
    up: Vec<usize>,
    parallel: Vec<usize>,
}

pub(super) fn fat_tree(draft: &mut Draft, shape: &FatTree) -> Result<()> {
    let tree = Pgft::of(shape)?;
    let top = tree.down.len() - 1;
    let name = |level: usize, subtree: usize, plane: usize| match level {
        0 => format!("leaf{subtree}"),
        1 if top == 1 => format!("spine{plane}"),
        1 => format!("pod{subtree}-spine{plane}"),
        _ if level == top => format!("core{plane}"),
        _ => format!("block{subtree}-level{level}-{plane}"),
    };
    let leaves = tree.add(draft, tree.down[0], shape.radix.map_or(0, usize::from), name)?.len();
    if let Some(rails) = shape.rails {
        let rails = at_least(1, "rails", rails)?;
        require(leaves % rails == 0, format!("{leaves} leaves cannot be shared evenly among {rails} rails"))?;
        draft.share_servers(rails, tree.down[0]);
    }
    Ok(())
}

impl Pgft {
    fn of(shape: &FatTree) -> Result<Pgft> {
        let sizes = |name: &str, values: &[u16]| -> Result<Vec<usize>> {
            values.iter().map(|&value| at_least(1, name, value)).collect()
        };
        let (mut down, mut up) = match (shape.radix, shape.k, shape.levels, shape.down.is_empty()) {
            (Some(radix), None, Some(levels), true) if shape.up.is_empty() => {
                Pgft::from_radix(shape, at_least(2, "radix", radix)?, at_least(1, "levels", levels)?)?
            }
            (None, Some(k), Some(n), true) if shape.up.is_empty() => {
                let (k, n) = (at_least(1, "k", k)?, at_least(1, "levels", n)?);
                (vec![k; n], vec![k; n - 1])
            }
            (None, None, None, false) => (sizes("down", &shape.down)?, sizes("up", &shape.up)?),
            _ => {
                let ways = "`radix` and `levels`, or `k` and `n`, or `down` and `up`";
                return Err(Error::Refused(format!("size a fat-tree in one way: {ways}")));
            }
        };
        let gaps = down.len() - 1;
        require(gaps < MAX_LEVELS, format!("a fat-tree has at most {MAX_LEVELS} levels"))?;
        if let Some(hosts) = shape.hosts_per_leaf {
            down[0] = at_least(1, "hosts_per_leaf", hosts)?;
        }
        if let Some(pods) = shape.pods {
            require(gaps > 0, "a tree of one level has no `pods`")?;
            down[gaps] = at_least(1, "pods", pods)?;
        }
        let mut parallel = sizes("parallel", &shape.parallel)?;
        if parallel.is_empty() {
            parallel = vec![1; gaps];
        }
        for (name, list) in [("up", &mut up), ("parallel", &mut parallel)] {
            // Papers start these lists with the one cable of each host, so that form is accepted too.
            if list.len() == down.len() && list[0] == 1 {
                list.remove(0);
            }
            require(
                list.len() == gaps,
                format!("`{name}` needs one number for each of the {gaps} lower levels"),
            )?;
        }
        if shape.radix.is_some() {
            for level in 0..gaps {
                let cables = parallel[level];
                let uneven = format!("{cables} parallel cables do not divide the ports of level {level}");
                let by_ports = shape.pods.is_none() || level + 1 < gaps;
                require(up[level] % cables == 0 && (!by_ports || down[level + 1] % cables == 0), uneven)?;
                up[level] /= cables;
                down[level + 1] /= if by_ports { cables } else { 1 };
            }
        }
        Ok(Pgft { down, up, parallel })
    }

    /// The ports that lead down and up, by level.
    fn from_radix(shape: &FatTree, radix: usize, levels: usize) -> Result<(Vec<usize>, Vec<usize>)> {
        require(radix.is_multiple_of(2), format!("`radix` must be even, not {radix}"))?;
        let (mut down, mut up) = (vec![radix / 2; levels], vec![radix / 2; levels - 1]);
        down[levels - 1] = radix;
        if let (Some(hosts), Some(uplinks)) = (shape.hosts_per_leaf, up.first_mut()) {
            *uplinks = radix.saturating_sub(hosts.into());
            require(*uplinks > 0, format!("{hosts} hosts leave none of a leaf's {radix} ports for uplinks"))?;
        }
        Ok((down, up))
    }

    /// Adds the switches and the cables between them, and returns the leaves. Ports lead down
    /// first, then up; a `radix` other than 0 is the port count of every switch.
    fn add(
        &self,
        draft: &mut Draft,
        hosts: usize,
        radix: usize,
        name: impl Fn(usize, usize, usize) -> String,
    ) -> Result<Vec<usize>> {
        let cables = |level: usize| level.checked_sub(1).map_or(1, |below| self.parallel[below]);
        let down_ports = |level: usize| self.down[level] * cables(level);
        let planes = |level: usize| product(&self.up[..level]);
        let mut levels: Vec<Vec<usize>> = Vec::new();
        for level in 0..self.down.len() {
            let count = product(&self.down[level + 1..]).saturating_mul(planes(level));
            draft.check_room(count)?;
            let ports = down_ports(level) + self.up.get(level).map_or(0, |up| up * self.parallel[level]);
            let short = format!("level {level} needs {ports} ports, more than the radix, {radix}");
            require(radix == 0 || ports <= radix, short)?;
            let hosts = if level == 0 { hosts } else { 0 };
            let mut add = |i: usize| {
                draft.add_switch(name(level, i / planes(level), i % planes(level)), ports.max(radix), hosts)
            };
            levels.push((0..count).map(&mut add).try_collect()?);
        }
        for (level, (children, parents)) in levels.iter().tuple_windows().enumerate() {
            let (fan_in, fan_out, cables) = (self.down[level + 1], self.up[level], self.parallel[level]);
            for (index, &child) in children.iter().enumerate() {
                let (subtree, plane) = (index / planes(level), index % planes(level));
                let first_parent = subtree / fan_in * planes(level + 1) + plane * fan_out;
                for uplink in 0..fan_out * cables {
                    let parent = parents[first_parent + uplink / cables];
                    let below = (child, down_ports(level) + uplink + 1);
                    let above = (parent, subtree % fan_in * cables + uplink % cables + 1);
                    draft.connect_ports([below, above], None);
                }
            }
        }
        Ok(levels.swap_remove(0))
    }
}

pub(super) fn kns(draft: &mut Draft, shape: &Kns) -> Result<()> {
    let (k, n) = (at_least(2, "k", shape.k)?, at_least(1, "n", shape.n)?);
    let (s, p) = (at_least(1, "s", shape.s)?, at_least(1, "p", shape.p)?);
    require(s <= k.ilog2() as usize, format!("lines of {k} routers have room for {} stages", k.ilog2()))?;
    let sizes = vec![k; n];
    let count = product(&sizes);
    draft.check_room(count)?;
    for router in 0..count {
        draft.add_switch(format!("router{}", coordinates(router, &sizes)), p + n, p)?;
    }
    let down = stages(k, s);
    let tree = Pgft { up: down[..s - 1].to_vec(), parallel: vec![1; s - 1], down };
    for (dimension, line) in (0..n).cartesian_product(0..count / k) {
        let rest = coordinates(line, &sizes[1..]);
        let bottom = tree.add(draft, 0, 0, |level, subtree, plane| match s {
            1 => format!("dim{dimension}-crossbar{rest}"),
            _ => format!("dim{dimension}-line{rest}-stage{level}-{subtree}-{plane}"),
        })?;
        let stride = product(&sizes[dimension + 1..]);
        for place in 0..k {
            let router = (line / stride * k + place) * stride + line % stride;
            draft.connect(router, bottom[place * bottom.len() / k]);
        }
    }
    Ok(())
}

/// The arities, as even as they can be, of an `s`-stage tree with at least `k` ports at the bottom.
fn stages(k: usize, s: usize) -> Vec<usize> {
    let mut arities = vec![2; s];
    for stage in (0..s).cycle() {
        if product(&arities) >= k {
            break;
        }
        arities[stage] += 1;
    }
    arities
}
