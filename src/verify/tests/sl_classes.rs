//! Which SLs are followed, and which VLs count as used.

use super::*;
use crate::verify::sl_classes::{may_drop, vls_in_use};

/// A ring whose SL2VL has these rows, each repeated up to 16 SLs.
fn ring_with<const N: usize>(rows: &[[u8; N]]) -> (Fabric, Routing) {
    let (fabric, mut routing) = routed(ring(4), "");
    let row = |nth: usize| VlMap::from_fn(|sl| Vl(rows[nth % rows.len()][usize::from(sl.0) % N]));
    let table =
        |(nth, switch): (usize, &crate::fabric::Switch)| SwitchSl2Vl::from_fn(switch.ports, |_, _| row(nth));
    let switches = fabric.switches().iter().enumerate().map(table).collect();
    routing.sl2vl = Sl2Vl::PerPort { switches, endpoints: vec![row(0); 4] };
    routing.path_sl = None;
    (fabric, routing)
}

#[test]
fn an_sl_class_is_left_out_only_if_it_copies_another_on_vls_of_its_own() {
    for (rows, count, trivial, flat) in [
        (&[[0, 0]][..], 1, true, true),
        (&[[1, 1]], 1, true, false),
        (&[[0, 0], [15, 15]], 1, true, false),
        (&[[0, 1]], 1, false, true),
        (&[[0, 2], [1, 3]], 1, false, false),
        (&[[0, 1], [15, 15]], 1, false, false),
        (&[[0, 2], [1, 2]], 2, false, false),
        (&[[0, 1], [1, 0]], 2, false, false),
        (&[[0, 1], [2, 2]], 2, false, false),
        (&[[0, 1], [0, 2], [2, 1], [2, 2]], 2, false, false),
        (&[[0, 2], [15, 3]], 2, false, false),
    ] {
        let (fabric, routing) = ring_with(rows);
        let context = Context::new(&fabric, &routing);
        let sl_classes = SlClasses::new(&context, SlChoice::Any);
        let found = (sl_classes.classes.len(), sl_classes.is_trivial(), sl_classes.is_flat(&context));
        assert_eq!(found, (count, trivial, flat), "{rows:?}");
    }
    let (fabric, routing) = ring_with(&[[0, 1, 2], [0, 1, 3], [1, 0, 4]]);
    assert_eq!(SlClasses::new(&Context::new(&fabric, &routing), SlChoice::Any).classes.len(), 3);
}

#[test]
fn only_the_vls_of_path_sls_are_in_use() {
    let rows = [[0, 4], [2, 4], [2, 15], [1, 15]];
    for (sl, vls, drops) in [(0, 3, false), (1, 5, true), (2, 3, false)] {
        let (fabric, mut routing) = ring_with(&rows);
        routing.path_sl = Some(PathSl::by_class(&fabric, |_| 0, 1, vec![Sl(sl)]));
        let context = Context::new(&fabric, &routing);
        assert_eq!((vls_in_use(&context), may_drop(&context)), (vls, drops), "SL {sl}");
    }
}

#[test]
fn a_port_without_a_lid_sends_on_its_own_path_sl_alone() {
    let (mut fabric, mut routing) = routed(ring(3), "");
    let [source, target] = [0, 1].map(|nth| Node::Endpoint(fabric.hosts().nth(nth).unwrap()));
    // The SL is 1 from `source`, and 2 from all others.
    routing.path_sl =
        Some(PathSl::by_class(&fabric, |node| (node == source).into(), 2, [2, 1, 2, 1].map(Sl).into()));
    let sls = |fabric: &Fabric| senders::connection_sls(fabric, &routing, source, target, fabric.lid(target));
    assert_eq!(sls(&fabric), [Sl(1), Sl(2)]);
    fabric.set_lid(source, Lid::NONE);
    assert_eq!(sls(&fabric), [Sl(1), Sl(1)]);
}
