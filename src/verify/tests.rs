//! The verifier against a twin that follows every pair on its own.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use petgraph::graphmap::DiGraphMap;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;
use crate::engine::tests::{random_fabric, routed};
use crate::fabric::{EndpointKind, Peer, Position, SwitchId};
use crate::routing::{Lft, MulticastGroup, PathSl, Restriction, Sl, Sl2Vl, SwitchSl2Vl, Vl, VlMap};
use crate::topology::Spec;

type Graph = DiGraphMap<(Position, Vl), ()>;

/// The channels that a packet takes, and whether it arrives.
fn walk(
    fabric: &Fabric,
    routing: &Routing,
    source: Node,
    target: Node,
    lid: Lid,
    sl: Sl,
) -> (Vec<(Position, Vl)>, bool) {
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
    deadlock_free: bool,
    any_sl: bool,
    switch_lids_deadlock_free: bool,
    undelivered: (u64, u64),
    max_hops: u32,
    loads: BTreeMap<Position, u64>,
}

fn twin(fabric: &Fabric, routing: &Routing) -> (Figures, Graph) {
    let (mut adapters, mut any, mut all) = (Graph::new(), Graph::new(), Graph::new());
    let is_host = |node| matches!(node, Node::Endpoint(e) if fabric[e].is_host());
    let mut figures = Figures::default();
    for (source, target) in fabric.nodes().cartesian_product(fabric.nodes()).filter(|(a, b)| a != b) {
        let between_adapters = matches!((source, target), (Node::Endpoint(_), Node::Endpoint(_)));
        let mut delivered = true;
        for (nth, lid) in fabric.lids(target).enumerate() {
            let forward = routing.sl(fabric, source, lid);
            let reverse =
                routing.sl(fabric, target, fabric.lids(source).nth(nth).unwrap_or(fabric.lid(source)));
            for sl in Sl::all() {
                let (channels, arrives) = walk(fabric, routing, source, target, lid, sl);
                let on_path = sl == forward || sl == reverse;
                for (graph, counts) in [
                    (&mut adapters, between_adapters && on_path),
                    (&mut any, between_adapters),
                    (&mut all, on_path),
                ] {
                    channels
                        .iter()
                        .tuple_windows()
                        .filter(|_| counts)
                        .for_each(|(&a, &b)| _ = graph.add_edge(a, b, ()));
                }
                delivered &= arrives || sl != forward;
                if arrives && sl == forward && nth == 0 && is_host(source) && is_host(target) {
                    figures.max_hops = figures.max_hops.max(channels.len() as u32);
                    channels.iter().for_each(|channel| *figures.loads.entry(channel.0).or_default() += 1);
                }
            }
        }
        match is_host(source) && between_adapters {
            true => figures.undelivered.0 += u64::from(!delivered),
            false => figures.undelivered.1 += u64::from(!delivered),
        }
    }
    let acyclic = |graph: &Graph| petgraph::algo::toposort(graph, None).is_ok();
    (figures.deadlock_free, figures.any_sl, figures.switch_lids_deadlock_free) =
        (acyclic(&adapters), acyclic(&any), acyclic(&all));
    (figures, adapters)
}

fn assert_agrees(fabric: &Fabric, routing: &Routing) -> Verdict {
    let Analysis { verdict, load, link_loads, .. } = analyse(fabric, routing, None, SILENT);
    let links = Links::new(fabric);
    let fast = Figures {
        deadlock_free: verdict.deadlock_free,
        any_sl: verdict.any_sl,
        switch_lids_deadlock_free: verdict.switch_lids_deadlock_free,
        undelivered: (verdict.undelivered_pairs, verdict.undelivered_management_pairs),
        max_hops: load.max_hops,
        loads: links
            .all()
            .iter()
            .map(|link| link.near())
            .zip(link_loads)
            .filter(|&(_, load)| load > 0)
            .collect(),
    };
    let (slow, graph) = twin(fabric, routing);
    assert_eq!(fast, slow);
    if let Some(cycle) = &verdict.cycle {
        for (a, b) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
            assert!(
                graph.contains_edge((a.position, a.vl), (b.position, b.vl)),
                "{a:?} does not wait for {b:?}"
            );
            assert_ne!(a.source, "any host");
        }
    }
    verdict
}

/// Shortest paths with ties broken at random, which often have credit loops.
fn shortest_paths(fabric: &Fabric, random: &mut Pcg64Mcg) -> Routing {
    let links = Links::new(fabric);
    let mut lft = Lft::new(fabric.switch_count(), fabric.top_lid()).unwrap();
    for node in fabric.nodes() {
        let target = fabric.position(node);
        let distance = links.distances([target.switch]);
        for (lid, switch) in fabric.lids(node).cartesian_product(fabric.switch_ids()) {
            let closer = links
                .leaving(switch)
                .iter()
                .filter(|link| distance[link.to.index()] < distance[switch.index()]);
            lft.set(switch, lid, closer.collect_vec().choose(random).map_or(target.port, |link| link.port));
        }
    }
    Routing::new(fabric, lft)
}

fn scramble(fabric: &Fabric, routing: &mut Routing, random: &mut Pcg64Mcg) {
    for _ in 0..random.random_range(0..6) / 3 * 3 {
        let switch = SwitchId::new(random.random_range(0..fabric.switch_count()));
        let port = *[random.random_range(0..=fabric[switch].ports + 1), 1, 255].choose(random).unwrap();
        routing.lft.set(switch, Lid(random.random_range(1..=fabric.top_lid().0)), Port(port));
    }
    let vls: &[u8] =
        [&[0][..], &[0, 1], &[0, 1, 2, 3], &[0, 0, 0, 0, 1, 1, 1, 1, 1, 15]].choose(random).unwrap();
    let period = random.random_range(1..4);
    let row = |random: &mut Pcg64Mcg| {
        let own = (0..period).map(|_| Vl(*vls.choose(random).unwrap())).collect_vec();
        VlMap::from_fn(|sl| own[usize::from(sl.0) % period])
    };
    routing.sl2vl = match random.random_bool(0.5) {
        true => Sl2Vl::uniform(row(random)),
        false => Sl2Vl::PerPort {
            switches: fabric
                .switches()
                .iter()
                .map(|s| SwitchSl2Vl::from_fn(s.ports, |_, _| row(random)))
                .collect(),
            endpoints: fabric.endpoints().iter().map(|_| row(random)).collect(),
        },
    };
    if random.random_bool(0.5) {
        let sls = (0..9).map(|_| Sl(random.random_range(0..3))).collect();
        routing.path_sl = Some(PathSl::by_class(fabric, |node| fabric.node_index(node) as u16 % 3, 3, sls));
    }
}

#[test]
fn it_agrees_with_the_twin_on_random_tables() {
    let mut outcomes = HashSet::new();
    for seed in 0..300 {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let mut builder = random_fabric(random, 9).to_builder();
        builder
            .endpoints
            .iter_mut()
            .skip(2)
            .step_by(4)
            .for_each(|(endpoint, _)| endpoint.kind = EndpointKind::Aggregation);
        let mut fabric = builder.build().unwrap();
        fabric.assign_lids(u8::from(seed % 4 == 0), &[]).unwrap();
        let mut routing = shortest_paths(&fabric, random);
        assert_agrees(&fabric, &routing);
        assert_same_dependencies(&fabric, &routing);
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

/// On one VL the fast paths apply. They must find exactly the twin's dependencies, not just its verdict.
fn assert_same_dependencies(fabric: &Fabric, routing: &Routing) {
    let subject = Subject::new(fabric, routing);
    let graphs = survey::run(&subject, &Planes::new(&subject, SlChoice::Any), SILENT).0;
    let (mut adapters, mut all) = (HashSet::new(), HashSet::new());
    for (source, target) in fabric.nodes().cartesian_product(fabric.nodes()).filter(|(a, b)| a != b) {
        for lid in fabric.lids(target) {
            let channels = walk(fabric, routing, source, target, lid, Sl(0)).0;
            let turns = channels.iter().map(|channel| channel.0).tuple_windows::<(_, _)>();
            if matches!((source, target), (Node::Endpoint(_), Node::Endpoint(_))) {
                adapters.extend(turns.clone());
            }
            all.extend(turns);
        }
    }
    let (links, both) = (&subject.links, graphs.management.union(&graphs.adapters));
    for (from, to) in (0..links.len()).flat_map(|from| links.range(links[from].to).map(move |to| (from, to)))
    {
        let turn = (links[from].near(), links[to].near());
        let [from, to] = [from, to].map(|link| Channel { link, vl: Vl(0) });
        assert_eq!(graphs.adapters.contains(links, from, to), adapters.contains(&turn), "{turn:?}");
        assert_eq!(both.contains(links, from, to), all.contains(&turn), "{turn:?}");
    }
}

#[test]
fn the_short_cuts_of_regular_trees_miss_no_changed_entry() {
    for (spec, rounds) in [(Spec::fat_tree(4, 3), 150), (Spec::fat_tree(8, 2), 50), (Spec::fat_tree(6, 3), 8)]
    {
        let (fabric, good) = routed(spec.shuffled(2).fabric(), "");
        let (links, random) = (Links::new(&fabric), &mut Pcg64Mcg::seed_from_u64(rounds));
        for round in 0..rounds {
            let mut routing = good.clone();
            for _ in 0..round % 4 {
                let link = links.all().choose(random).unwrap();
                let host = *good.host_order.choose(random).unwrap();
                // One host's entry, or those of its whole leaf, so that the lanes stay together.
                let together = random.random_bool(0.5);
                for other in fabric.hosts_of(fabric[host].position.switch).filter(|&h| together || h == host)
                {
                    routing.lft.set(link.from, fabric[other].lid, link.port);
                }
            }
            assert_agrees(&fabric, &routing);
            assert_same_dependencies(&fabric, &routing);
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

fn ring(switches: usize) -> Fabric {
    let cables = (0..switches).map(|s| (s, (s + 1) % switches)).collect_vec();
    crate::engine::tests::graph(&vec![1; switches], &cables)
}

#[test]
fn multicast_is_judged_together_with_unicast() {
    let (fabric, mut routing) = routed(ring(6), "");
    let links = Links::new(&fabric);
    let mut verdicts = HashSet::new();
    for cut in links.all() {
        let kept =
            links.all().iter().map(|link| link.near()).filter(|&at| at != cut.near() && at != cut.far());
        routing.multicast =
            vec![MulticastGroup { mlid: Lid(0xC000), sl: Some(Sl(0)), ports: kept.collect() }];
        let verdict = analyse(&fabric, &routing, None, SILENT).verdict;
        assert!(verdict.deadlock_free);
        assert!(
            verdict
                .multicast_cycle
                .iter()
                .all(|cycle| cycle.iter().any(|hop| hop.destination.contains("multicast")))
        );
        verdicts.insert(verdict.multicast_deadlock_free);
    }
    assert!(verdicts.contains(&Some(false)), "some tree must take the turn that unicast avoids");
    routing.sl2vl = Sl2Vl::uniform(VlMap::from_fn(|sl| Vl(u8::from(sl == Sl(1)))));
    routing.multicast[0].sl = Some(Sl(1));
    assert_eq!(analyse(&fabric, &routing, None, SILENT).verdict.multicast_deadlock_free, Some(true));
}

#[test]
fn a_choice_of_ports_can_close_a_loop_that_the_tables_avoid() {
    let cables = (0..5).flat_map(|s| [(s, (s + 1) % 5); 2]).collect_vec();
    let (fabric, mut routing) = routed(crate::engine::tests::graph(&[1; 5], &cables), "");
    let links = Links::new(&fabric);
    // Everything goes one way round, and changes to the second cable for good at switch 0.
    for (node, switch) in fabric.nodes().cartesian_product(fabric.switch_ids()) {
        let home = fabric.position(node).switch;
        let onward =
            links.leaving(switch).iter().filter(|link| link.to.0 == (switch.0 + 1) % 5).collect_vec();
        if home != switch {
            routing.lft.set(switch, fabric.lid(node), onward[usize::from(switch < home)].port);
        }
    }
    let sets = PortSets::new(&fabric, &routing, &Restriction::default());
    let verdict = analyse(&fabric, &routing, Some(&sets), SILENT).verdict;
    assert_eq!((verdict.passes(), verdict.adaptive_deadlock_free), (true, Some(false)));
}

#[test]
fn links_touched_follow_the_formula() {
    let k = 4;
    let (fabric, routing) = routed(Spec::fat_tree(8, 3).shuffled(5).fabric(), "");
    for (stages, delta, m1, m2) in
        [(vec![], 4, 1, 1), (vec![], 1, 4, 4), (vec![1], 1, 4, 1), (vec![2], 2, 1, 2), (vec![], 2, 2, 2)]
    {
        let sets = PortSets::new(&fabric, &routing, &Restriction { stages, delta });
        let touched = separation(&fabric, &routing, Some(&sets)).links_per_destination;
        assert_eq!((touched.mean, touched.max), (f64::from(touched.max), 2 * k * k * m1 + 2 * k * m1 * m2));
        assert_eq!(
            analyse(&fabric, &routing, Some(&sets), SILENT).verdict.adaptive_deadlock_free,
            Some(true)
        );
    }
}

#[test]
fn tables_that_swap_direction_get_a_safe_order() {
    let (fabric, mut new) = routed(crate::engine::tests::graph(&[1, 0, 0], &[(0, 1), (1, 2), (2, 0)]), "");
    let links = Links::new(&fabric);
    let host = fabric.endpoint_ids().next().unwrap();
    let (lid, home) = (fabric[host].lid, fabric[host].position.switch);
    let [a, b] = fabric.switch_ids().filter(|&switch| switch != home).collect_array().unwrap();
    let port = |from, to| links.leaving(from).iter().find(|link| link.to == to).unwrap().port;
    let mut old = new.lft.clone();
    [(a, b), (b, home)].into_iter().for_each(|(from, to)| old.set(from, lid, port(from, to)));
    [(b, a), (a, home)].into_iter().for_each(|(from, to)| new.lft.set(from, lid, port(from, to)));
    let expected =
        Transition { forwarding_loop: true, credit_loop: false, stages: Some(vec![vec![a], vec![b]]) };
    assert_eq!(transition(&fabric, &old, &new, true), expected);
    assert_eq!(
        transition(&fabric, &new.lft, &new, true),
        Transition { forwarding_loop: false, credit_loop: false, stages: None }
    );
}

#[test]
fn two_safe_routings_can_deadlock_when_mixed() {
    let (fabric, mut new) = routed(ring(6), "");
    let links = Links::new(&fabric);
    // Each avoids one cable, and so is a line.
    let [old, lft] = [0, 6].map(|cut| {
        let line = crate::topology::without(&fabric, &[], &[links[cut].near()]).unwrap();
        shortest_paths(&line, &mut Pcg64Mcg::seed_from_u64(0)).lft
    });
    new.lft = lft;
    assert!(analyse(&fabric, &new, None, SILENT).verdict.passes());
    assert!(transition(&fabric, &old, &new, true).credit_loop);
}
