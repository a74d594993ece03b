//! Tori, HyperX, random regular graphs, and fabrics that are written out switch by switch.

use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use rand::RngExt;
use rand_pcg::Pcg64;
use rustc_hash::{FxHashMap, FxHashSet};

use super::spec::{Explicit, Hyperx, Random, Torus};
use super::{Draft, at_least, coordinates, product, require};
use crate::error::{Error, Result};

/// Ports in order: hosts, then plus and minus for each dimension. A ring of two is one cable.
pub(super) fn torus(draft: &mut Draft, shape: &Torus) -> Result<()> {
    let (p, sizes) = (at_least(1, "p", shape.p)?, sizes(&shape.dims)?);
    let count = add_grid(draft, &sizes, p + 2 * sizes.len(), p)?;
    for (switch, (dimension, &size)) in (0..count).cartesian_product(sizes.iter().enumerate()) {
        let stride = product(&sizes[dimension + 1..]);
        let place = switch / stride % size;
        if place + 1 < size || (size > 2 && !shape.mesh) {
            let next = switch - place * stride + (place + 1) % size * stride;
            draft.connect_ports([(switch, p + 2 * dimension + 1), (next, p + 2 * dimension + 2)], None);
        }
    }
    Ok(())
}

pub(super) fn hyperx(draft: &mut Draft, shape: &Hyperx) -> Result<()> {
    let (p, sizes) = (at_least(1, "p", shape.p)?, sizes(&shape.dims)?);
    let parallel = at_least(1, "parallel", shape.parallel)?;
    let count =
        add_grid(draft, &sizes, p + sizes.iter().map(|size| (size - 1) * parallel).sum::<usize>(), p)?;
    for ((dimension, &size), switch) in sizes.iter().enumerate().cartesian_product(0..count) {
        let stride = product(&sizes[dimension + 1..]);
        for (step, _) in (1..size - switch / stride % size).cartesian_product(0..parallel) {
            draft.connect(switch, switch + step * stride);
        }
    }
    Ok(())
}

fn sizes(dims: &[u16]) -> Result<Vec<usize>> {
    require(!dims.is_empty(), "`dims` needs at least one size")?;
    dims.iter().map(|&size| at_least(1, "dims", size)).collect()
}

fn add_grid(draft: &mut Draft, sizes: &[usize], ports: usize, hosts: usize) -> Result<usize> {
    let count = product(sizes);
    draft.check_room(count)?;
    for switch in 0..count {
        draft.add_switch(format!("switch{}", coordinates(switch, sizes)), ports, hosts)?;
    }
    Ok(count)
}

/// Starts from a regular ring lattice and trades the ends of random pairs of cables.
pub(super) fn random(draft: &mut Draft, shape: &Random, rng: &mut Pcg64) -> Result<()> {
    let (count, degree) = (usize::from(shape.switches), at_least(2, "degree", shape.degree)?);
    let p = at_least(1, "p", shape.p)?;
    require(degree < count, format!("a degree of {degree} needs more than {count} switches"))?;
    require(
        (count * degree).is_multiple_of(2),
        "`switches` times `degree` must be even: a cable has two ends",
    )?;
    for switch in 0..count {
        draft.add_switch(format!("switch{switch}"), p + degree, p)?;
    }
    let edge = |a: usize, b: usize| (a.min(b), a.max(b));
    let steps = (1..=degree / 2).chain((degree % 2 == 1).then_some(count / 2));
    let mut edges =
        steps.cartesian_product(0..count).map(|(step, a)| edge(a, (a + step) % count)).collect_vec();
    edges.sort_unstable();
    edges.dedup();
    // The only connected graph of degree 2 is the ring.
    if degree > 2 {
        mix(&mut edges, count, rng);
    }
    edges.into_iter().sorted_unstable().for_each(|(a, b)| draft.connect(a, b));
    Ok(())
}

/// Random double-edge swaps. They keep every degree, and the result is a simple connected graph.
fn mix(edges: &mut [(usize, usize)], count: usize, rng: &mut Pcg64) {
    let mut present: FxHashSet<_> = edges.iter().copied().collect();
    loop {
        for _ in 0..10 * edges.len() {
            let [i, j] = [(); 2].map(|()| rng.random_range(0..edges.len()));
            let ((a, b), (c, d)) = (edges[i], edges[j]);
            let (c, d) = if rng.random() { (c, d) } else { (d, c) };
            let new = [(a.min(c), a.max(c)), (b.min(d), b.max(d))];
            if i != j && new.iter().all(|edge| edge.0 != edge.1 && !present.contains(edge)) {
                for (index, edge) in [i, j].into_iter().zip(new) {
                    present.remove(&std::mem::replace(&mut edges[index], edge));
                    present.insert(edge);
                }
            }
        }
        let mut joined = UnionFind::new(count);
        if edges.iter().filter(|&&(a, b)| joined.union(a, b)).count() == count - 1 {
            return;
        }
    }
}

pub(super) fn explicit(draft: &mut Draft, shape: &Explicit) -> Result<()> {
    let mut by_name = FxHashMap::default();
    for (index, switch) in shape.switches.iter().enumerate() {
        let is_new = by_name.insert(switch.name.as_str(), index).is_none();
        require(is_new, format!("two switches are named {:?}", switch.name))?;
    }
    let find = |name: &String| {
        let unknown =
            || Error::Refused(format!("a cable leads to {name:?}, which is not among the switches"));
        by_name.get(name.as_str()).copied().ok_or_else(unknown)
    };
    let mut ports = shape.switches.iter().map(|switch| switch.hosts.len()).collect_vec();
    for cable in &shape.cables {
        for name in &cable.between {
            ports[find(name)?] += at_least(1, "count", cable.count)?;
        }
    }
    for (switch, ports) in shape.switches.iter().zip(ports) {
        let index = draft.add_switch(switch.name.clone(), ports, 0)?;
        switch.hosts.iter().for_each(|name| draft.add_host(index, Some(name.clone())));
    }
    for cable in &shape.cables {
        let switches = [find(&cable.between[0])?, find(&cable.between[1])?];
        for _ in 0..cable.count {
            let ends = switches.map(|switch| draft.next_port(switch));
            draft.connect_ports(ends, cable.rate);
        }
    }
    Ok(())
}
