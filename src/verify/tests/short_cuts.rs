//! Batches and invariant leaves must change nothing but the speed, and must be used where they can be.

use super::super::cdg::TurnSets;
use super::super::column_batch::{BatchColumn, ColumnBatch};
use super::super::route_tree::RouteTree;
use super::*;

/// Layers of switches with most cables between neighbouring layers, and a few anywhere.
fn ragged_tree(random: &mut Pcg64Mcg) -> Fabric {
    let (leaves, hosts) = (random.random_range(4..8), random.random_range(2..5));
    let [middle, size] = [3, 3 + random.random_range(0..3)].map(|more| leaves + more);
    let mut cables = iproduct!(0..leaves, leaves..middle).collect_vec();
    cables.retain(|&(_, up)| up == leaves || random.random_bool(0.85));
    cables.extend(iproduct!(leaves..middle, middle..size));
    for _ in 0..random.random_range(0..4) {
        cables.push((0..size).collect_vec().sample(random, 2).copied().collect_tuple().unwrap());
    }
    let hosts = (0..size).map(|s| if s < leaves && (s < 3 || random.random_bool(0.85)) { hosts } else { 0 });
    let mut builder =
        Spec::graph(&hosts.collect_vec(), &cables).shuffled(random.random()).fabric().to_builder();
    for (endpoint, _) in builder.endpoints.iter_mut().skip(2).filter(|_| random.random_ratio(1, 20)) {
        endpoint.kind = EndpointKind::Aggregation;
    }
    let mut fabric = builder.build().unwrap();
    fabric.assign_lids(0, &[]).unwrap();
    fabric
}

/// As under D-mod-K, some switches spread the endpoints of each switch over their ports by rank.
fn spread_by_rank(fabric: &Fabric, random: &mut Pcg64Mcg) -> Routing {
    let (links, mut routing) = (Links::new(fabric), shortest_paths(fabric, random));
    for switch in fabric.switch_ids() {
        let spreads = random.random_bool(if fabric.endpoints_of(switch).count() > 0 { 0.9 } else { 0.3 });
        let is_blind = random.random_bool(0.2);
        for home in fabric.switch_ids().filter(|&home| home != switch) {
            let distance = links.distances([home]);
            let mut ports = links.leaving(switch).to_vec();
            ports.retain(|link| is_blind || distance[link.to.index()] < distance[switch.index()]);
            for (rank, endpoint) in fabric.endpoints_of(home).enumerate() {
                let link = ports[usize::from(spreads) * rank % ports.len()];
                routing.lft.set(switch, fabric[endpoint].lid, link.port);
            }
        }
    }
    routing
}

/// Path SLs allow no short cut, and the twin vouches for that sweep.
#[test]
fn they_find_what_a_visit_to_each_destination_finds() {
    for seed in 0..2000 {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let fabric = ragged_tree(random);
        let (links, mut routing) = (Links::new(&fabric), spread_by_rank(&fabric, random));
        for _ in 0..seed % 3 {
            let (link, home) = (
                links.all().choose(random).unwrap(),
                fabric.endpoints().choose(random).unwrap().position.switch,
            );
            let port = if random.random_bool(0.3) { Port::NO_ROUTE } else { link.port };
            let some =
                fabric.endpoints_of(home).skip(random.random_range(0..3)).take(random.random_range(1..4));
            some.for_each(|endpoint| routing.lft.set(link.from, fabric[endpoint].lid, port));
        }
        let context = Context::new(&fabric, &routing);
        let [fast, plain] = [SlChoice::Any, SlChoice::Path].map(|choice| {
            let (graphs, totals) = sweep::run(&context, &SlClasses::new(&context, choice), SILENT);
            let graphs = [graphs.management.union(&graphs.adapters), graphs.adapters];
            (graphs.map(|graph| edges(&graph, &links)), totals.loads, totals.delivered, totals.max_hops)
        });
        assert_eq!(fast, plain, "seed {seed}");
    }
}

/// The hosts of a leaf as one batch, and the routes to the first of them.
fn columns_of<'a>(context: &'a Context, leaf: SwitchId) -> (Vec<BatchColumn<'a>>, RouteTree) {
    let hosts = context.fabric.hosts_of(leaf).map(|host| &context.fabric[host]).collect_vec();
    let mut tree = RouteTree::new(context.fabric.switch_count());
    tree.build(&context.exits, context.column(hosts[0].lid), hosts[0].position);
    (hosts.iter().map(|host| BatchColumn { ports: context.column(host.lid), measured: true }).collect(), tree)
}

#[test]
fn a_regular_tree_is_taken_in_batches_whose_invariant_leaves_are_its_other_leaves() {
    let (fabric, routing) = routed(Spec::fat_tree(8, 2).fabric(), "");
    let context = Context::new(&fabric, &routing);
    let leaves = fabric.switch_ids().filter(|&switch| fabric.hosts_of(switch).count() > 0).collect_vec();
    let (targets, others) = leaves.split_at(2);
    let mut batch = ColumnBatch::default();
    batch.targets = targets.iter().map(|home| home.index()).collect();
    let (mut turns, mut loads) = (TurnSets::like(&Cdg::new(&context.links, 1)), vec![0; context.links.len()]);
    for &home in targets {
        let (columns, tree) = columns_of(&context, home);
        assert!(batch.push(&context, &tree, (0, &columns), &mut turns, &mut loads));
    }
    let uplinks = || others.iter().flat_map(|&leaf| context.links.range(leaf));
    assert!(uplinks().all(|link| loads[link] == 0), "invariant leaves add their load once, at the end");
    batch.flush(&context, &mut turns, &mut loads);
    assert!(uplinks().all(|link| loads[link] == 2 * 4));
}
