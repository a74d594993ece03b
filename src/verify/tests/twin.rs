//! The slow, obvious way to judge forwarding tables.

use super::*;

pub type Buffer = (Position, Vl);
pub type Edges = HashSet<(Buffer, Buffer)>;

pub fn is_acyclic(edges: &Edges) -> bool {
    petgraph::algo::toposort(&DiGraphMap::<Buffer, ()>::from_edges(edges.iter().copied()), None).is_ok()
}

/// Those among the lowest four VLs.
pub fn edges(graph: &Cdg, links: &Links) -> Edges {
    let turns = links.ids().flat_map(|from| links.outgoing(links[from].to).map(move |to| (from, to)));
    let pairs = iproduct!(turns, 0..4, 0..4).map(|((from, to), held, wanted)| {
        (Channel { link: from, vl: Vl(held) }, Channel { link: to, vl: Vl(wanted) })
    });
    let buffer = |channel: Channel| (links[channel.link].near(), channel.vl);
    pairs
        .filter(|&(from, to)| graph.contains(links, from, to))
        .map(|(from, to)| (buffer(from), buffer(to)))
        .collect()
}

/// The SL of a pair's path, and that of the path back.
pub fn path_sls(fabric: &Fabric, routing: &Routing, source: Node, target: Node, lid: Lid) -> [Sl; 2] {
    let nth = fabric.lids(target).position(|own| own == lid).unwrap();
    let back = fabric.lids(source).nth(nth).unwrap_or(fabric.lid(source));
    [routing.sl(fabric, source, lid), routing.sl(fabric, target, back)]
}

/// One of each set of SLs that all tables treat alike.
pub fn distinct_sls(routing: &Routing) -> Vec<Sl> {
    Sl::all().unique_by(|&sl| routing.sl2vl.rows().map(|row| row.vl(sl)).collect_vec()).collect()
}

#[track_caller]
pub fn assert_is_a_cycle(cycle: &CreditLoop, edges: &Edges) {
    assert!(cycle.len() >= 2);
    for (a, b) in cycle.iter().circular_tuple_windows() {
        assert!(edges.contains(&((a.position, a.vl), (b.position, b.vl))), "{a:?} does not wait for {b:?}");
        assert_ne!(a.source, "any host");
    }
}

/// The channels that a packet takes, and whether it arrives.
fn walk(
    fabric: &Fabric,
    routing: &Routing,
    source: Node,
    target: Node,
    lid: Lid,
    sl: Sl,
) -> (Vec<Buffer>, bool) {
    let (mut channels, mut input) = (Vec::new(), fabric.position(source));
    if matches!(source, Node::Endpoint(e) if routing.sl2vl.endpoint_row(e).vl(sl) == Vl::DROP) {
        return (channels, false);
    }
    for _ in 0..3 * fabric.switch_count() {
        let exit = Position { port: routing.lft.get(input.switch, lid), ..input };
        let Some(cable) = fabric.cable(exit) else { return (channels, exit == fabric.position(target)) };
        let vl = routing.sl2vl.row(input.switch, input.port, exit.port).vl(sl);
        match cable.peer {
            Peer::Switch(far) if vl != Vl::DROP && far.switch != input.switch => input = far,
            _ => return (channels, vl != Vl::DROP && exit == fabric.position(target)),
        }
        channels.push((exit, vl));
    }
    (channels, false)
}

#[derive(Debug, Default, PartialEq)]
struct Figures {
    undelivered: (u64, u64),
    /// The LIDs that some pair misses, and the routes lost between a host and an adapter.
    losses: (HashSet<Lid>, u64),
    max_hops: u32,
    loads: BTreeMap<Position, u64>,
}

#[derive(Default)]
pub struct Twin {
    figures: Figures,
    delivered: u64,
    /// Between adapters on path SLs, the same on any SL, and between all nodes on path SLs.
    pub adapters: Edges,
    any: Edges,
    all: Edges,
}

pub fn twin(fabric: &Fabric, routing: &Routing) -> Twin {
    let is_host = |node| matches!(node, Node::Endpoint(e) if fabric[e].is_host());
    let (mut twin, distinct) = (Twin::default(), distinct_sls(routing));
    for (source, target) in fabric.nodes().cartesian_product(fabric.nodes()).filter(|(a, b)| a != b) {
        let between_adapters = matches!((source, target), (Node::Endpoint(_), Node::Endpoint(_)));
        let (mut delivered, figures) = (true, &mut twin.figures);
        for (nth, lid) in fabric.lids(target).enumerate() {
            let walk = |sl| walk(fabric, routing, source, target, lid, sl);
            let turns = |&sl: &Sl| walk(sl).0.into_iter().tuple_windows::<(_, _)>();
            let own = path_sls(fabric, routing, source, target, lid);
            twin.all.extend(own.iter().dedup().flat_map(turns));
            if between_adapters {
                twin.adapters.extend(own.iter().dedup().flat_map(turns));
                twin.any.extend(distinct.iter().flat_map(turns));
            }
            let (channels, arrives) = walk(own[0]);
            if !arrives {
                delivered = false;
                figures.losses.0.insert(lid);
                figures.losses.1 += u64::from(is_host(source) && between_adapters);
            } else if nth == 0 && is_host(source) && is_host(target) {
                twin.delivered += 1;
                figures.max_hops = figures.max_hops.max(channels.len() as u32);
                channels.iter().for_each(|channel| *figures.loads.entry(channel.0).or_default() += 1);
            }
        }
        match is_host(source) && between_adapters {
            true => figures.undelivered.0 += u64::from(!delivered),
            false => figures.undelivered.1 += u64::from(!delivered),
        }
    }
    twin
}

/// The verifier must find exactly the twin's dependencies, and not just its verdict.
pub fn assert_agrees(fabric: &Fabric, routing: &Routing) -> Verdict {
    let Analysis { verdict, load, link_loads, losses, vls } = analyse(fabric, routing, None, SILENT);
    assert_eq!(prove(fabric, routing, None), verdict);
    let (slow, context) = (twin(fabric, routing), Context::new(fabric, routing));
    let loads = context.links.all().iter().map(|link| link.near()).zip(link_loads);
    let fast = Figures {
        undelivered: (verdict.undelivered_pairs(), verdict.undelivered_management_pairs),
        losses: (
            losses.iter().flat_map(|loss| loss.lids.clone()).collect(),
            losses.iter().map(|loss| loss.pairs).sum(),
        ),
        max_hops: load.max_hops,
        loads: loads.filter(|&(_, load)| load > 0).collect(),
    };
    assert_eq!(fast, slow.figures);
    let hops = fast.loads.values().sum::<u64>() as f64 / slow.delivered.max(1) as f64;
    assert!(
        (load.mean_hops - hops).abs() < 1e-4
            && load.max_load() == fast.loads.into_values().max().unwrap_or(0)
    );
    assert_eq!(
        [verdict.deadlock_free(), verdict.any_sl(), verdict.switch_lids_deadlock_free],
        [&slow.adapters, &slow.any, &slow.all].map(is_acyclic)
    );
    assert_eq!(verdict.passes(), is_acyclic(&slow.adapters) && slow.figures.undelivered.0 == 0);
    assert!(slow.all.iter().all(|(_, (_, vl))| vl.0 < vls) && vls <= routing.sl2vl.vls());
    verdict.cycle.iter().for_each(|cycle| assert_is_a_cycle(cycle, &slow.adapters));
    verdict.switch_lids_cycle.iter().for_each(|cycle| assert_is_a_cycle(cycle, &slow.all));
    if context.links.len() < 300 {
        assert_eq!(edges(&dependencies(fabric, routing), &context.links), slow.adapters);
        // With one class, the short cuts of any SL apply.
        let choice = if distinct_sls(routing).len() == 1 { SlChoice::Any } else { SlChoice::Path };
        let graphs = sweep::run(&context, &SlClasses::new(&context, choice), SILENT).0;
        assert_eq!(edges(&graphs.adapters, &context.links), slow.adapters);
        assert_eq!(edges(&graphs.management.union(&graphs.adapters), &context.links), slow.all);
    }
    verdict
}
