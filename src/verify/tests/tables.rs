//! Forwarding tables, SL2VL and path SLs.

use super::*;

#[test]
fn it_agrees_with_the_twin_on_random_tables() {
    let mut outcomes = HashSet::new();
    for seed in 0..300 {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let fabric = mixed_fabric(random, 9);
        let mut routing = shortest_paths(&fabric, random);
        assert_agrees(&fabric, &routing);
        scramble(&fabric, &mut routing, random);
        let verdict = assert_agrees(&fabric, &routing);
        outcomes.insert((verdict.deadlock_free, verdict.any_sl, verdict.undelivered_pairs == 0));
    }
    assert!(outcomes.len() >= 5, "the verdicts must vary: {outcomes:?}");
}

#[test]
fn every_planted_entry_is_judged_as_the_twin_judges_it() {
    let (fabric, good) = routed(Spec::fat_tree(4, 3).shuffled(3).fabric(), "");
    let random = &mut Pcg64Mcg::seed_from_u64(1);
    let mut causes = HashSet::new();
    for _ in 0..60 {
        let (switch, lid) =
            (SwitchId::new(random.random_range(0..20)), Lid(random.random_range(1..=fabric.top_lid().0)));
        let mut routing = good.clone();
        routing.lft.set(switch, lid, Port(*[0, 1, 2, 3, 4, 9, 255].choose(random).unwrap()));
        assert_agrees(&fabric, &routing);
        for loss in analyse(&fabric, &routing, None, SILENT).losses {
            assert_eq!(loss.lids, [lid]);
            assert!(loss.switch == switch || loss.cause == Cause::ForwardingLoop);
            causes.insert(loss.cause);
        }
    }
    assert_eq!(
        causes,
        HashSet::from([Cause::NoRoute, Cause::DeadPort, Cause::WrongEndpoint, Cause::ForwardingLoop])
    );
}

#[test]
fn the_short_cuts_of_regular_trees_miss_no_changed_entry() {
    for (spec, rounds) in
        [(Spec::fat_tree(4, 3), 150), (Spec::fat_tree(8, 2), 50), (Spec::fat_tree(6, 3), 12)]
    {
        let (fabric, good) = routed(spec.shuffled(2).fabric(), "");
        let (links, random) = (Links::new(&fabric), &mut Pcg64Mcg::seed_from_u64(rounds));
        for round in 0..rounds {
            let mut routing = good.clone();
            for _ in 0..round % 4 {
                let link = links.all().choose(random).unwrap();
                let host = *good.structure.host_order.choose(random).unwrap();
                // One host's entry, or those of its whole leaf, so that the columns stay together.
                let together = random.random_bool(0.5);
                for other in fabric.hosts_of(fabric[host].position.switch).filter(|&h| together || h == host)
                {
                    routing.lft.set(link.from, fabric[other].lid, link.port);
                }
            }
            assert_agrees(&fabric, &routing);
        }
    }
}

#[test]
fn a_dragonfly_needs_its_sl2vl() {
    let (fabric, mut routing) = routed(Spec::dragonfly(2, 3, 1).fabric(), "");
    assert!(assert_agrees(&fabric, &routing).any_sl);
    routing.sl2vl = Sl2Vl::uniform(VlMap::ZERO);
    assert!(!assert_agrees(&fabric, &routing).deadlock_free);
}

#[test]
fn vl_15_and_missing_lids_lose_pairs() {
    let (mut fabric, mut routing) = routed(Spec::fat_tree(4, 2).fabric(), "");
    routing.sl2vl = Sl2Vl::uniform(VlMap::from_fn(|_| Vl::DROP));
    let analysis = analyse(&fabric, &routing, None, SILENT);
    assert_eq!(
        (analysis.verdict.undelivered_pairs, analysis.losses[0].cause, analysis.load.bisection),
        (56, Cause::Vl15, 0.0)
    );
    routing.sl2vl = Sl2Vl::uniform(VlMap::ZERO);
    fabric.set_lid(fabric.nodes().last().unwrap(), Lid::NONE);
    let analysis = analyse(&fabric, &routing, None, SILENT);
    assert_eq!((analysis.verdict.undelivered_pairs, analysis.losses[0].cause), (7, Cause::NoLid));
}

#[test]
fn high_port_numbers_are_followed() {
    let mut verdicts = HashSet::new();
    for seed in 0..12 {
        let (fabric, random) = (wide_ring(seed), &mut Pcg64Mcg::seed_from_u64(seed));
        let mut routing = shortest_paths(&fabric, random);
        if seed % 3 > 0 {
            // One cable of each hundred, one way round.
            let (links, start) = (Links::new(&fabric), SwitchId(0));
            let mut link = *links.leaving(start).choose(random).unwrap();
            for _ in 0..4 {
                for node in fabric.nodes().filter(|&node| fabric.position(node).switch != link.from) {
                    routing.lft.set(link.from, fabric.lid(node), link.port);
                }
                link = **links
                    .leaving(link.to)
                    .iter()
                    .filter(|next| next.to != link.from)
                    .collect_vec()
                    .choose(random)
                    .unwrap();
            }
        }
        if seed % 3 == 2 {
            routing.sl2vl = Sl2Vl::uniform(VlMap::from_fn(|_| Vl(1)));
        }
        verdicts.insert(assert_agrees(&fabric, &routing).deadlock_free);
    }
    assert_eq!(verdicts.len(), 2);
}

#[test]
fn wide_leaves_take_several_batches_and_threads() {
    // Each leaf has more hosts than a batch has columns, and its uplinks lie on high ports.
    let cables = iproduct!(0..4, 4..7).collect_vec();
    let (fabric, good) = routed(graph(&[70, 70, 70, 70, 0, 0, 0], &cables), "");
    let (links, random) = (Links::new(&fabric), &mut Pcg64Mcg::seed_from_u64(1));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    for changes in [0, 1, 40] {
        let mut routing = good.clone();
        for _ in 0..changes {
            let link = links.all().choose(random).unwrap();
            let port = if random.random_bool(0.3) { Port::NO_ROUTE } else { link.port };
            routing.lft.set(link.from, Lid(random.random_range(1..=fabric.top_lid().0)), port);
        }
        pool.install(|| assert_agrees(&fabric, &routing));
    }
}

#[test]
fn lids_above_the_tables_are_lost() {
    let (fabric, mut routing) = routed(ring(3), "");
    let mut short = Lft::new(3, Lid(fabric.top_lid().0 - 1)).unwrap();
    (0..=short.top().0)
        .map(Lid)
        .for_each(|lid| short.column_mut(lid).copy_from_slice(routing.lft.column(lid)));
    routing.lft = short;
    let verdict = assert_agrees(&fabric, &routing);
    assert_eq!(verdict.undelivered_pairs + verdict.undelivered_management_pairs, 5);
}

#[test]
fn the_load_between_some_hosts_is_that_of_their_routes() {
    let random = &mut Pcg64Mcg::seed_from_u64(4);
    let fabric = mixed_fabric(random, 9);
    let (routing, links, hosts) =
        (shortest_paths(&fabric, random), Links::new(&fabric), fabric.hosts().collect_vec());
    let (sources, destinations) = hosts.split_at(hosts.len() / 2);
    let mut loads = vec![0; links.len()];
    for (&from, &to) in iproduct!(sources, destinations) {
        routing
            .path(&links, fabric[from].position.switch, fabric[to].lid)
            .for_each(|link| loads[link.index()] += 1);
    }
    assert!(loads.iter().any(|&load| load > 1));
    assert_eq!(loads_between(&fabric, &routing, sources, destinations), loads);
}

#[test]
fn a_port_just_past_the_masks_makes_no_dependency() {
    let (fabric, good) = routed(ring(5), "");
    for (switch, host, port) in iproduct!(fabric.switch_ids().collect_vec(), fabric.endpoints(), 64..68) {
        let mut routing = good.clone();
        routing.sl2vl = Sl2Vl::uniform(VlMap::ZERO);
        routing.lft.set(switch, host.lid, Port(port));
        assert!(!assert_agrees(&fabric, &routing).passes());
    }
}

#[test]
fn the_tallies_of_two_threads_add_up_to_that_of_one() {
    let (fabric, mut routing) = routed(Spec::fat_tree(4, 3).fabric(), "");
    let leaf = fabric.endpoints()[0].position.switch;
    (1..=fabric.top_lid().0).for_each(|lid| routing.lft.set(leaf, Lid(lid), Port::NO_ROUTE));
    let context = Context::new(&fabric, &routing);
    let (sl_classes, all) = (SlClasses::new(&context, SlChoice::Any), context.destinations());
    let totals = |nodes: &[Node]| sweep::run_on(&context, &sl_classes, nodes, SILENT).1;
    let [even, odd] = [0, 1].map(|first| all.iter().copied().skip(first).step_by(2).collect_vec());
    let [merged, whole] = [totals(&even).merge(totals(&odd)), totals(&all)].map(|totals| {
        let counts = (totals.delivered, totals.max_hops, totals.lost.pairs, totals.lost.management_pairs);
        (counts, totals.loads, totals.lost.into_losses())
    });
    assert_eq!(merged, whole);
    // Two hosts reach none of 15 others, and 14 hosts miss those two.
    assert_eq!(whole.0.2, 2 * 15 + 14 * 2);
}
