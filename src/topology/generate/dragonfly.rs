//! Dragonfly and Dragonfly+: groups, and global cables between every two of them.

use itertools::Itertools;

use super::draft::End;
use super::spec::{Arrangement, Dragonfly, DragonflyPlus};
use super::{Draft, at_least, require};
use crate::error::Result;

/// Ports in order: hosts, local, global.
pub(super) fn dragonfly(draft: &mut Draft, shape: &Dragonfly) -> Result<()> {
    let (p, a, h) = (at_least(1, "p", shape.p)?, at_least(1, "a", shape.a)?, at_least(1, "h", shape.h)?);
    let mut exits = Vec::new();
    for group in 0..group_count(shape.groups, a * h)? {
        let add = |s| draft.add_switch(format!("group{group}-switch{s}"), p + a - 1 + h, p);
        let members: Vec<usize> = (0..a).map(add).try_collect()?;
        for (index, &x) in members.iter().enumerate() {
            members[index + 1..].iter().for_each(|&y| draft.connect(x, y));
        }
        exits.push(global_ports(draft, &members, h));
    }
    join_groups(draft, &exits, shape.arrangement);
    Ok(())
}

pub(super) fn dragonfly_plus(draft: &mut Draft, shape: &DragonflyPlus) -> Result<()> {
    let (p, h) = (at_least(1, "p", shape.p)?, at_least(1, "h", shape.h)?);
    let (leaves, spines) = (at_least(1, "leaves", shape.leaves)?, at_least(1, "spines", shape.spines)?);
    let mut exits = Vec::new();
    for group in 0..group_count(shape.groups, spines * h)? {
        let add = |i| draft.add_switch(format!("group{group}-leaf{i}"), p + spines, p);
        let below: Vec<usize> = (0..leaves).map(add).try_collect()?;
        let add = |i| draft.add_switch(format!("group{group}-spine{i}"), leaves + h, 0);
        let above: Vec<usize> = (0..spines).map(add).try_collect()?;
        below.iter().cartesian_product(&above).for_each(|(&leaf, &spine)| draft.connect(leaf, spine));
        exits.push(global_ports(draft, &above, h));
    }
    join_groups(draft, &exits, shape.arrangement);
    Ok(())
}

fn group_count(asked: Option<u16>, ports: usize) -> Result<usize> {
    let groups = asked.map_or(Ok(ports + 1), |groups| at_least(2, "groups", groups))?;
    require(
        groups <= ports + 1,
        format!("{ports} global ports per group reach at most {} groups", ports + 1),
    )?;
    Ok(groups)
}

fn global_ports(draft: &mut Draft, switches: &[usize], h: usize) -> Vec<End> {
    (0..switches.len() * h).map(|port| draft.next_port(switches[port / h])).collect()
}

/// Repeats the arrangement while ports last, so every two groups get equally many cables.
fn join_groups(draft: &mut Draft, exits: &[Vec<End>], arrangement: Arrangement) {
    let groups = exits.len();
    for round in 0..exits[0].len() / (groups - 1) {
        let exit = |from: usize, to| exits[from][round * (groups - 1) + arrangement.port(from, to, groups)];
        for i in 0..groups {
            (i + 1..groups).for_each(|j| draft.connect_ports([exit(i, j), exit(j, i)], None));
        }
    }
}

impl Arrangement {
    /// Which of its global ports group `from` uses for group `to`.
    fn port(self, from: usize, to: usize, groups: usize) -> usize {
        let (ahead, behind) = ((to + groups - from) % groups, (from + groups - to) % groups);
        match self {
            Arrangement::Absolute => to - usize::from(to > from),
            Arrangement::Relative => ahead - 1,
            Arrangement::Palmtree => behind - 1,
            Arrangement::Circulant if ahead <= behind => 2 * (ahead - 1),
            Arrangement::Circulant => 2 * behind - 1,
        }
    }
}
