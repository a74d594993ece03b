//! Tells routers from indirect switches, and gathers those into the networks of the lines.

use itertools::Itertools;
use petgraph::unionfind::UnionFind;

use crate::topology::graph::{Graph, SparseCounts, mode, near_top, renumbered};

/// A line's network has at least 2^stages routers, and a subnet under 2^16 nodes.
const MAX_STAGES: u32 = 15;

pub(super) struct Lines {
    /// By switch; `None` for a router.
    pub line_of: Vec<Option<usize>>,
    /// By switch; 0 for a router.
    pub level: Vec<u8>,
    /// By line, the routers cabled to it.
    pub routers: Vec<Vec<usize>>,
    /// By switch, the lines of a router.
    pub through: Vec<Vec<usize>>,
}

impl Lines {
    /// Each switch on the side without hosts is a line.
    pub fn crossbars(graph: &Graph, odd: &[bool]) -> Lines {
        let is_router = odd.iter().map(|odd| !odd).collect_vec();
        Lines::new(graph, &is_router, vec![0; graph.len()], |switch| switch)
    }

    /// `None` if no line can be a tree. Routers without hosts are on the same side as the second
    /// stage of the trees, but unlike those they share no two neighbours with another switch.
    pub fn trees(graph: &Graph, odd: &[bool]) -> Option<Lines> {
        let mut shared = SparseCounts::new(graph.len());
        let mut has_twin = |switch: usize| {
            let two_away = graph.around(switch).flat_map(|s| graph.around(s)).filter(|&s| s != switch);
            shared.recount(two_away).iter().any(|(_, count)| count > 1)
        };
        let mut is_router =
            (0..graph.len()).map(|s| !odd[s] && (graph.hosts[s] > 0 || !has_twin(s))).collect_vec();
        if (0..graph.len()).all(|s| is_router[s] != odd[s]) {
            return None;
        }
        // A lost cable can make a switch of a tree look like a router. It is recognised by the gap that it
        // leaves in its line.
        let lines = Lines::around(graph, odd, is_router.clone()).ok()?;
        let mut switches = vec![0; lines.routers.len()];
        lines.line_of.iter().flatten().for_each(|&line| switches[line] += 1);
        let whole = near_top(lines.line_of.iter().flatten().map(|&line| switches[line]), 4);
        for switch in (0..graph.len()).filter(|&s| graph.hosts[s] == 0) {
            is_router[switch] &=
                lines.through[switch].iter().map(|&line| switches[line]).sum::<usize>() >= whole;
        }
        Lines::around(graph, odd, is_router).ok()
    }

    /// The lines that the other switches form.
    pub fn around(graph: &Graph, odd: &[bool], is_router: Vec<bool>) -> Result<Lines, String> {
        let (distance, _) = graph.search((0..graph.len()).filter(|&s| is_router[s]), |a, b| odd[a] != odd[b]);
        if let Some(far) = distance.iter().position(|&hops| hops > MAX_STAGES) {
            return Err(format!("{} is too far from every router to be part of a line", graph.label(far)));
        }
        let level = distance.iter().map(|hops| hops.saturating_sub(1) as u8).collect_vec();
        let tree = |switch: usize| {
            let (is_router, level) = (&is_router, &level);
            graph.around(switch).filter(move |&s| !is_router[s] && level[s] % 2 != level[switch] % 2)
        };
        // A cable on a 4-cycle lies within one line. Any other may be miswired between two lines, so it is
        // not followed yet.
        let mut joined = UnionFind::new(graph.len());
        let mut shared = SparseCounts::new(graph.len());
        let indirect = (0..graph.len()).filter(|&s| !is_router[s]);
        for switch in indirect.clone() {
            for (twin, _) in
                shared.recount(tree(switch).flat_map(tree)).iter().filter(|&(_, count)| count > 1)
            {
                joined.union(switch, twin);
            }
            for next in tree(switch).filter(|&next| tree(next).any(|s| s != switch && shared.get(s) > 1)) {
                joined.union(switch, next);
            }
        }
        let pieces = Lines::new(graph, &is_router, level.clone(), |switch| joined.find(switch));
        let k = pieces.usual_size();
        let mut size = vec![0; graph.len()];
        for switch in indirect.clone() {
            size[joined.find(switch)] = pieces.line_of[switch].map_or(0, |line| pieces.routers[line].len());
        }
        for (a, b) in indirect.flat_map(|switch| tree(switch).map(move |next| (switch, next))) {
            let (a, b) = (joined.find_mut(a), joined.find_mut(b));
            let total = size[a] + size[b];
            if (total <= k || size[a].min(size[b]) == 0) && joined.union(a, b) {
                size[joined.find(a)] = total;
            }
        }
        Ok(Lines::new(graph, &is_router, level, |switch| joined.find(switch)))
    }

    fn new(graph: &Graph, is_router: &[bool], level: Vec<u8>, network: impl Fn(usize) -> usize) -> Lines {
        let indirect = (0..graph.len()).filter(|&s| !is_router[s]);
        let numbers = renumbered(indirect.clone().map(network));
        let mut line_of = vec![None; graph.len()];
        indirect.zip(&numbers).for_each(|(switch, &line)| line_of[switch] = Some(line as usize));
        let mut routers = vec![Vec::new(); numbers.iter().max().map_or(0, |&last| last as usize + 1)];
        let mut through = vec![Vec::new(); graph.len()];
        for router in (0..graph.len()).filter(|&s| is_router[s]) {
            for line in graph.around(router).filter(|&s| level[s] == 0).filter_map(|s| line_of[s]) {
                if !through[router].contains(&line) {
                    through[router].push(line);
                    routers[line].push(router);
                }
            }
        }
        Lines { line_of, level, routers, through }
    }

    fn usual_size(&self) -> usize {
        near_top(self.routers.iter().flat_map(|routers| routers.iter().map(|_| routers.len())), 4)
    }

    pub fn all_routers(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.line_of.len()).filter(|&switch| self.line_of[switch].is_none())
    }

    /// The lines that cross `line`, once for each router at which they do.
    pub fn crossing(&self, line: usize) -> impl Iterator<Item = usize> + Clone {
        let all = self.routers[line].iter().flat_map(|&router| self.through[router].iter().copied());
        all.filter(move |&other| other != line)
    }

    /// The usual number of lines through a router, if the routers can fill such a grid.
    pub fn dimension_count(&self, graph: &Graph) -> Result<usize, String> {
        let routers = self.all_routers().collect_vec();
        let n = mode(routers.iter().map(|&router| self.through[router].len())).unwrap_or(0);
        let first = routers.iter().copied().find(|&router| self.through[router].len() == n).unwrap_or(0);
        if n == 0 || routers.len().ilog2() < n as u32 || (n == 1 && self.level.iter().any(|&level| level > 0))
        {
            return Err(format!(
                "{} would be a router in {n} dimensions, which {} routers cannot fill",
                graph.label(first),
                routers.len(),
            ));
        }
        let mut shared = SparseCounts::new(self.routers.len());
        let mut doubled = |line: usize| {
            shared
                .recount(self.crossing(line))
                .iter()
                .any(|(_, count)| count > 1 && 2 * count as usize > self.routers[line].len())
        };
        let doubled = (0..self.routers.len()).filter(|&line| doubled(line)).collect_vec();
        if 2 * doubled.len() > self.routers.len()
            && let Some(switch) = self.line_of.iter().position(|&own| own == Some(doubled[0]))
        {
            return Err(format!(
                "{} shares several routers with another switch, but two lines of a KNS cross only once",
                graph.label(switch)
            ));
        }
        Ok(n)
    }
}
