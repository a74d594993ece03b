//! Switches that may take any of several ports: adaptive routing, and tables that are being updated.

use super::super::choices::Choices;
use super::*;

/// What adapters' packets can wait for, if each switch may take any of its `ports` towards a LID.
fn explore(
    fabric: &Fabric,
    routing: &Routing,
    any_sl: bool,
    ports: impl Fn(SwitchId, Lid) -> Vec<Port>,
) -> Edges {
    let (links, mut edges, distinct) = (Links::new(fabric), Edges::new(), distinct_sls(routing));
    let adapters = || fabric.endpoint_ids().map(Node::Endpoint);
    for (source, target) in
        iproduct!(adapters().collect_vec(), adapters().collect_vec()).filter(|(a, b)| a != b)
    {
        for lid in fabric.lids(target) {
            let own = path_sls(fabric, routing, source, target, lid);
            for &sl in if any_sl { &distinct[..] } else { &own } {
                let (mut pending, mut seen) = (vec![(fabric.position(source), None)], HashSet::new());
                while let Some((input, held)) = pending.pop() {
                    for link in
                        ports(input.switch, lid).into_iter().filter_map(|port| links.at(input.switch, port))
                    {
                        let link = links[link];
                        let wanted =
                            (link.near(), routing.sl2vl.row(input.switch, input.port, link.port).vl(sl));
                        if wanted.1 != Vl::DROP {
                            edges.extend(held.map(|held| (held, wanted)));
                            pending.extend(seen.insert(wanted).then_some((link.far(), Some(wanted))));
                        }
                    }
                }
            }
        }
    }
    edges
}

fn can_circle(fabric: &Fabric, ports: impl Fn(SwitchId, Lid) -> Vec<Port>) -> bool {
    let links = Links::new(fabric);
    fabric.nodes().flat_map(|node| fabric.lids(node)).any(|lid| {
        let taken = links.all().iter().filter(|link| ports(link.from, lid).contains(&link.port));
        let steps = DiGraphMap::<SwitchId, ()>::from_edges(taken.map(|link| (link.from, link.to)));
        petgraph::algo::toposort(&steps, None).is_err()
    })
}

/// Whether an adapter's own row drops packets, on which choices do not count.
fn drops_at_source(fabric: &Fabric, routing: &Routing) -> bool {
    iproduct!(fabric.endpoint_ids(), Sl::all())
        .any(|(own, sl)| routing.sl2vl.endpoint_row(own).vl(sl) == Vl::DROP)
}

#[test]
fn two_ports_at_each_switch_give_the_twins_dependencies() {
    for seed in 0..150 {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let fabric = if seed < 2 { wide_ring(seed) } else { mixed_fabric(random, 7) };
        let [mut routing, other] = [(); 2].map(|()| shortest_paths(&fabric, random));
        if seed >= 2 && seed % 3 > 0 {
            scramble_lanes(&fabric, &mut routing, random);
        }
        let ports = |switch, lid| vec![routing.lft.get(switch, lid), other.lft.get(switch, lid)];
        let context = Context::new(&fabric, &routing);
        let (sl_classes, mut choices) = (SlClasses::new(&context, SlChoice::Path), Choices::default());
        let found = Cdg::new(&context.links, sl_classes.vls);
        for target in fabric.endpoint_ids().map(Node::Endpoint) {
            for lid in fabric.lids(target) {
                choices.fill(&context, |switch| ports(switch, lid));
                choices.add_to(&found, &context, &sl_classes, sl_classes.is_flat(&context), target, lid);
            }
        }
        assert_eq!(edges(&found, &context.links), explore(&fabric, &routing, false, ports), "seed {seed}");
    }
}

#[test]
fn port_sets_are_judged_as_the_twin_judges_them() {
    let mut outcomes = HashSet::new();
    for seed in 0..400 {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let cables = (0..5).flat_map(|s| vec![(s, (s + 1) % 5); random.random_range(1..3)]).collect_vec();
        let mut fabric =
            Spec::graph(&[2, 1, 2, random.random_range(0..2), 1], &cables).shuffled(seed).fabric();
        fabric.assign_lids(0, &[]).unwrap();
        let mut routing = shortest_paths(&fabric, random);
        scramble(&fabric, &mut routing, random);
        let sets = PortSets::new(&fabric, &routing, &Restriction::default());
        let ports = |switch, lid| {
            let port = routing.lft.get(switch, lid);
            [&[port], sets.choices(switch, lid, port)].concat()
        };
        let verdict = analyse(&fabric, &routing, Some(&sets), SILENT).verdict;
        let slow = explore(&fabric, &routing, verdict.any_sl, ports);
        assert_eq!(verdict.adaptive_deadlock_free, Some(is_acyclic(&slow)), "seed {seed}");
        verdict.adaptive_cycle.iter().for_each(|cycle| assert_is_a_cycle(cycle, &slow));
        outcomes.insert((verdict.deadlock_free, is_acyclic(&slow)));
    }
    assert_eq!(outcomes.len(), 3);
}

#[test]
fn updates_are_judged_as_the_twin_judges_them() {
    let (mut outcomes, mut ordered) = (HashSet::new(), 0);
    for seed in 0..400 {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let fabric = mixed_fabric(random, 6);
        let (links, mut new) = (Links::new(&fabric), shortest_paths(&fabric, random));
        // The old routes avoided a cable, if the fabric could spare it.
        let Ok(cut) = crate::topology::without(&fabric, &[], &[links.all().choose(random).unwrap().near()])
        else {
            continue;
        };
        let mut old = shortest_paths(&cut, random).lft;
        if seed % 2 == 0 {
            std::mem::swap(&mut old, &mut new.lft);
            scramble_lanes(&fabric, &mut new, random);
        }
        for lid in (1..=fabric.top_lid().0).map(Lid).filter(|_| random.random_bool(0.4)) {
            old.column_mut(lid).copy_from_slice(new.lft.column(lid));
        }
        if drops_at_source(&fabric, &new) {
            continue;
        }
        let any_sl = random.random_bool(0.5);
        let loops = |done: &[SwitchId], changing: &[SwitchId]| {
            let ports = |switch, lid| match (old.get(switch, lid), new.lft.get(switch, lid)) {
                (old, new) if changing.contains(&switch) => vec![old, new],
                (old, new) => vec![if done.contains(&switch) { new } else { old }],
            };
            (can_circle(&fabric, ports), !is_acyclic(&explore(&fabric, &new, any_sl, ports)))
        };
        let (found, switches) = (transition(&fabric, &old, &new, any_sl), fabric.switch_ids().collect_vec());
        let at_once = loops(&[], &switches);
        // A loop in a column that stays is the verdict's business.
        if can_circle(&fabric, |switch, lid| vec![new.lft.get(switch, lid)]) {
            continue;
        }
        assert_eq!((found.forwarding_loop, found.credit_loop), at_once, "seed {seed}");
        outcomes.insert(at_once);
        let mut done = Vec::new();
        for stage in found.stages.iter().flatten() {
            assert_eq!(loops(&done, stage), (false, false), "seed {seed}");
            done.extend(stage);
        }
        if found.stages.is_some() {
            let changes =
                |&s: &SwitchId| (1..=fabric.top_lid().0).map(Lid).any(|l| old.get(s, l) != new.lft.get(s, l));
            assert!(
                at_once != (false, false)
                    && done.into_iter().sorted().eq(switches.into_iter().filter(changes))
            );
            ordered += 1;
        }
    }
    assert!(outcomes.len() == 4 && ordered >= 20, "{outcomes:?}, {ordered}");
}

#[test]
fn a_choice_of_ports_can_close_a_loop_that_the_tables_avoid() {
    let cables = (0..5).flat_map(|s| [(s, (s + 1) % 5); 2]).collect_vec();
    let (fabric, mut routing) = routed(graph(&[1; 5], &cables), "");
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
    let (fabric, mut new) = routed(graph(&[1, 0, 0], &[(0, 1), (1, 2), (2, 0)]), "");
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

#[test]
fn hosts_with_the_same_routes_can_differ_in_their_sls() {
    let cables = (0..5).map(|s| (s, (s + 1) % 5)).collect_vec();
    let (fabric, _) = routed(graph(&[2; 5], &cables), "");
    let mut routing = shortest_paths(&fabric, &mut Pcg64Mcg::seed_from_u64(0));
    routing.sl2vl = Sl2Vl::uniform(VlMap::from_fn(|sl| if sl == Sl(1) { Vl(0) } else { Vl::DROP }));
    // Only the packets between the nth hosts of the switches get anywhere.
    for nth in 0..2 {
        let is_nth =
            |node| fabric.hosts_of(fabric.position(node).switch).nth(nth).map(Node::Endpoint) == Some(node);
        routing.path_sl =
            Some(PathSl::by_class(&fabric, |node| is_nth(node).into(), 2, [0, 0, 0, 1].map(Sl).into()));
        let sets = PortSets::new(&fabric, &routing, &Restriction::default());
        assert_eq!(
            analyse(&fabric, &routing, Some(&sets), SILENT).verdict.adaptive_deadlock_free,
            Some(false)
        );
    }
}
