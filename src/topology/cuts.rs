//! Articulation points and bridges: the switches and cables whose loss separates hosts.

use super::graph::{Graph, UNREACHED};

/// Hosts count as cut off when they are outside the piece that keeps the most.
pub(super) struct Cuts {
    /// By switch, the hosts that its loss cuts off, not counting its own.
    pub by_switch: Vec<u32>,
    /// Each cable that alone joins two parts: its link into the smaller one, and the hosts there.
    pub bridges: Vec<(usize, u32)>,
}

impl Cuts {
    /// Tarjan's low-point algorithm, without recursion. The graph must be connected. petgraph finds the
    /// same switches and cables, but does not count the hosts behind each.
    pub fn new(graph: &Graph) -> Cuts {
        let (count, total) = (graph.len(), graph.hosts.iter().sum::<u32>());
        let (mut found, mut low) = (vec![UNREACHED; count], vec![0; count]);
        let mut below = graph.hosts.clone();
        // By switch: the hosts in the subtrees that hang on it alone, and in the largest of those.
        let (mut hanging, mut largest) = (vec![0; count], vec![0; count]);
        let mut bridges = Vec::new();
        let leaving = |switch: usize| graph.links.range(crate::fabric::SwitchId::new(switch));
        let mut stack = vec![(0, None, leaving(0))];
        let mut clock = 0;
        found[0] = 0;
        while let Some((switch, entry, rest)) = stack.last_mut() {
            let (switch, entry) = (*switch, *entry);
            if let Some(link) = rest.next() {
                let next = graph.links[link].to.index();
                if found[next] == UNREACHED {
                    clock += 1;
                    (found[next], low[next]) = (clock, clock);
                    stack.push((next, Some(link), leaving(next)));
                } else if entry != Some(graph.links[link].reverse.index()) {
                    low[switch] = low[switch].min(found[next]);
                }
                continue;
            }
            stack.pop();
            let Some(entry) = entry else { break };
            let (parent, hosts) = (graph.links[entry].from.index(), below[switch]);
            low[parent] = low[parent].min(low[switch]);
            below[parent] += hosts;
            if low[switch] >= found[parent] {
                hanging[parent] += hosts;
                largest[parent] = hosts.max(largest[parent]);
            }
            if low[switch] > found[parent] {
                let back = graph.links[entry].reverse.index();
                bridges.push(if 2 * hosts <= total { (entry, hosts) } else { (back, total - hosts) });
            }
        }
        let cut_off = |switch: usize| {
            let others = total - graph.hosts[switch];
            others - largest[switch].max(others - hanging[switch])
        };
        Cuts { by_switch: (0..count).map(cut_off).collect(), bridges }
    }
}
