//! Multicast together with unicast.

use super::*;

/// What a packet from each adapter waits for as it is copied along the group's ports.
fn flood(fabric: &Fabric, routing: &Routing, group: &MulticastGroup) -> Edges {
    let (links, mut edges) = (Links::new(fabric), Edges::new());
    for sl in Sl::all().filter(|&sl| group.sl.unwrap_or(sl) == sl) {
        let mut pending = fabric.endpoints().iter().map(|adapter| (adapter.position, None)).collect_vec();
        let mut seen = HashSet::new();
        while let Some((input, held)) = pending.pop() {
            let copies = links.leaving(input.switch).iter();
            for link in copies.filter(|link| link.port != input.port && group.ports.contains(&link.near())) {
                let wanted = (link.near(), routing.sl2vl.row(input.switch, input.port, link.port).vl(sl));
                if wanted.1 != Vl::DROP {
                    edges.extend(held.map(|held| (held, wanted)));
                    pending.extend(seen.insert(wanted).then_some((link.far(), Some(wanted))));
                }
            }
        }
    }
    edges
}

#[test]
fn random_groups_are_judged_as_their_floods_are() {
    let mut verdicts = HashSet::new();
    for seed in 0..300 {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        // With an adapter on every switch, each listed port carries packets.
        let cables = (0..5).map(|s| (s, (s + 1) % 5)).chain([(0, 2), (0, 1)]).collect_vec();
        let mut fabric = Spec::graph(&[1; 5], &cables).shuffled(seed).fabric();
        fabric.assign_lids(0, &[]).unwrap();
        let (links, mut routing) = (Links::new(&fabric), shortest_paths(&fabric, random));
        scramble_lanes(&fabric, &mut routing, random);
        let group = |mlid| {
            let ports =
                links.all().iter().map(|link| link.near()).filter(|_| random.random_bool(0.5)).collect();
            MulticastGroup {
                mlid: Lid(mlid),
                sl: random.random_bool(0.7).then(|| Sl(random.random_range(0..3))),
                ports,
            }
        };
        routing.multicast = [0xC000, 0xC001].map(group).into();
        let (context, mut all) = (Context::new(&fabric, &routing), twin(&fabric, &routing).adapters);
        for group in &routing.multicast {
            let (flooded, mut found) = (flood(&fabric, &routing, group), Edges::new());
            super::super::multicast::dependencies(&context, group, |held, wanted, _| {
                found.insert(((links[held.link].near(), held.vl), (links[wanted.link].near(), wanted.vl)));
            });
            // The verifier does not count on a packet's being dropped on the way.
            let drops = routing.sl2vl.rows().any(|row| Sl::all().any(|sl| row.vl(sl) == Vl::DROP));
            assert!(found == flooded || drops && found.is_superset(&flooded), "seed {seed}");
            all.extend(found);
        }
        let verdict = analyse(&fabric, &routing, None, SILENT).verdict;
        assert_eq!(verdict.multicast_deadlock_free, Some(is_acyclic(&all)), "seed {seed}");
        verdict.multicast_cycle.iter().for_each(|cycle| assert_is_a_cycle(cycle, &all));
        verdicts.insert(is_acyclic(&all));
    }
    assert_eq!(verdicts.len(), 2);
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
        // Unicast is on SL 0, so the tree is safe on the SLs that get another VL.
        let apart = Routing { sl2vl: Sl2Vl::uniform(VlMap::from_fn(|sl| Vl(sl.0 % 2))), ..routing.clone() };
        let loops = multicast_loops_by_sl(&fabric, &apart, Lid(0xC000), routing.multicast[0].ports.clone());
        let expected = Sl::all().map(|sl| sl.0 % 2 == 0 && verdict.multicast_cycle.is_some());
        assert!(loops.iter().map(Option::is_some).eq(expected));
    }
    assert!(verdicts.contains(&Some(false)), "some tree must take the turn that unicast avoids");
    routing.sl2vl = Sl2Vl::uniform(VlMap::from_fn(|sl| Vl(u8::from(sl == Sl(1)))));
    routing.multicast[0].sl = Some(Sl(1));
    assert_eq!(analyse(&fabric, &routing, None, SILENT).verdict.multicast_deadlock_free, Some(true));
}
