use itertools::Itertools;

use super::{plan, refusal, routed};
use crate::fabric::{Links, Node};
use crate::routing::{Sl, Vl};
use crate::topology::Spec;
use crate::verify::separation;

#[test]
fn every_scheme_is_symmetric_safe_on_any_sl_and_uses_all_queues() {
    let on = |spec: Spec, width: u8, schemes: &'static [&str]| {
        schemes.iter().map(move |scheme| (spec.clone(), width, scheme))
    };
    let cases = on(Spec::fat_tree(8, 3), 1, &["dbbm", "vftree", "flow2sl", "auto"])
        .chain(on(Spec::kns(4, 2, 1, 1), 2, &["bbq", "iodet", "xordet", "auto"]))
        .chain(on(Spec::dragonfly(2, 4, 2), 2, &["dbbm", "bbq", "auto"]))
        .chain(on(Spec::torus(&[4, 5], 1), 1, &["auto"]));
    for (spec, width, scheme) in cases {
        let plan = plan(spec.shuffled(1).fabric(), &format!("queuing = '{scheme}'\nqueues = 4"));
        let (fabric, routing) = (plan.fabric(), &plan.routed.routing);
        assert_eq!((plan.analysis.vls, plan.verdict().any_sl), (4 * width, true), "{scheme}");
        assert_eq!(plan.needs_plugin, width == 2 || *scheme == "iodet", "{scheme}");
        assert_eq!(routing.arbitration.low.len(), usize::from(4 * width));
        for [a, b] in fabric.hosts().map(Node::Endpoint).array_combinations() {
            assert_eq!(
                routing.sl(fabric, a, fabric.lid(b)),
                routing.sl(fabric, b, fabric.lid(a)),
                "{scheme}"
            );
        }
    }
}

#[test]
fn one_way_sls_are_the_published_formulas() {
    // Hosts 5 and 27 of 32 are on leaves 1 and 6, and in quarters 0 and 3.
    for (scheme, sl) in [
        ("dbbm", 27 % 4),
        ("vftree", (6 - 1) % 4),
        ("flow2sl", 3),
        ("bbq", 3),
        ("xordet", 0b01 ^ 0b10 ^ 0b11),
    ] {
        let (fabric, routing) =
            routed(Spec::fat_tree(8, 2).fabric(), &format!("queuing = '{scheme}'\none_way_sls = true"));
        let (from, to) = (routing.structure.host_order[5], routing.structure.host_order[27]);
        assert_eq!(routing.sl(&fabric, Node::Endpoint(from), fabric[to].lid), Sl(sl), "{scheme}");
    }
}

#[test]
fn iodet_picks_the_queue_by_the_coordinate_of_each_dimension() {
    let (fabric, routing) = routed(
        Spec::kns(4, 2, 1, 1).fabric(),
        "engine = 'kns'\nqueuing = 'iodet'\nqueues = 2\none_way_sls = true",
    );
    let links = Links::new(&fabric);
    // From (0, 0) to (1, 2).
    let (from, to) = (routing.structure.host_order[0], fabric[routing.structure.host_order[9]].lid);
    let (sl, mut input) = (routing.sl(&fabric, Node::Endpoint(from), to), fabric[from].position);
    let vls = routing.path(&links, input.switch, to).map(|link| {
        let before = std::mem::replace(&mut input, links[link].far());
        routing.sl2vl.row(before.switch, before.port, links[link].port).vl(sl).0
    });
    assert_eq!(vls.collect_vec(), [1, 1, 0, 0]);
}

#[test]
fn auto_separates_within_one_percent_of_the_best_formula() {
    for spec in [Spec::fat_tree(8, 3), Spec::fat_tree(12, 3).failed(5.0)] {
        let sharing = |scheme: &str| {
            let (fabric, routing) =
                routed(spec.clone().shuffled(1).fabric(), &format!("queuing = '{scheme}'"));
            separation(&fabric, &routing, None).destinations_per_queue.mean
        };
        let best = ["dbbm", "vftree", "flow2sl"].map(sharing).into_iter().fold(f64::MAX, f64::min);
        assert!(sharing("auto") <= 1.01 * best, "{} against {best}", sharing("auto"));
    }
}

#[test]
fn reserved_lanes_get_their_sl_and_their_share() {
    let preset = "queuing = 'dbbm'\nqueues = 2\nlanes = [{name = 'a', sl = 1, priority = true}, {name = 'b', sl = 9, weight = 2}]";
    let (fabric, routing) = routed(Spec::fat_tree(4, 2).fabric(), preset);
    let row = routing.sl2vl.endpoint_row(fabric.hosts().next().unwrap());
    assert_eq!([0, 2, 1, 9].map(|sl| row.vl(Sl(sl)).0), [0, 1, 2, 3]);
    assert!(!routing.path_sl.unwrap().sls.contains(&Sl(1)));
    assert_eq!(routing.arbitration.high, [(Vl(2), 64)]);
    assert_eq!(routing.arbitration.low, [(Vl(0), 64), (Vl(1), 64), (Vl(3), 128)]);
}

#[test]
fn no_queue_meets_a_reserved_lane_on_an_adapter_with_four_vls() {
    let specs = [(Spec::fat_tree(4, 2), 1), (Spec::dragonfly(1, 4, 2), 2)];
    for ((spec, width), queues, reserved) in itertools::iproduct!(specs, 1..8, 1..6) {
        if (queues + reserved) * width > 8 {
            continue;
        }
        let lanes = (1..=reserved).map(|sl| format!("{{name = 'l{sl}', sl = {sl}}}")).join(", ");
        let preset = format!("queuing = 'dbbm'\nqueues = {queues}\nlanes = [{lanes}]");
        let plan = plan(spec.fabric(), &preset);
        let routing = &plan.routed.routing;
        let row = routing.sl2vl.endpoint_row(plan.fabric().hosts().next().unwrap());
        let (kept, plain): (Vec<Sl>, Vec<Sl>) = Sl::all().partition(|sl| (1..=reserved).contains(&sl.0));
        let folded = |sl: &Sl| row.vl(*sl).0 % 4;
        assert!(plain.iter().all(|sl| !kept.iter().map(folded).contains(&folded(sl))), "{preset}");
        assert!(kept.iter().map(|&sl| row.vl(sl)).all_unique() && routing.sl2vl.vls() <= 8, "{preset}");
        assert!(Sl::all().all(|sl| routing.arbitration.low.iter().any(|&(vl, _)| vl == row.vl(sl))));
        let own = plain.iter().map(|&sl| row.vl(sl)).unique().count();
        assert_eq!(own < usize::from(queues), plan.reason.contains("queues share"), "{preset}");
    }
}

#[test]
fn what_does_not_fit_is_refused_with_the_numbers() {
    let cases = [
        (Spec::fat_tree(4, 2), "queuing = 'dbbm'\nqueues = 4\nvls = 2", "need 4 VLs, but the budget is 2"),
        (Spec::dragonfly(2, 4, 2), "queuing = 'dbbm'\nqueues = 8", "need 16 VLs, but the budget is 8"),
        (Spec::kns(3, 3, 1, 1), "queuing = 'iodet'\nqueues = 3", "needs 27 SLs, but 16 are free"),
        (Spec::fat_tree(4, 2), "queuing = 'iodet'", "this fabric is none"),
        (Spec::fat_tree(4, 2), "queuing = 'xordet'\nqueues = 3", "power of two"),
        (Spec::fat_tree(4, 2), "queues = 2", "add --queuing"),
        (Spec::fat_tree(4, 2), "vls = 0", "1 to 15"),
        (Spec::fat_tree(4, 2), "lanes = [{name = 'a', sl = 16}]", "from 1 to 15"),
        (Spec::fat_tree(12, 3), "lmc = 7", "432 endpoints and 180 switches need 55476 LIDs"),
    ];
    for (spec, preset, expected) in cases {
        let message = refusal(spec.fabric(), preset);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn auto_gathers_slow_hosts_in_few_of_a_fast_hosts_queues() {
    let mut builder = Spec::fat_tree(8, 3).fabric().to_builder();
    let is_slow = |index: usize| index.is_multiple_of(4);
    for (_, rate) in builder.endpoints.iter_mut().step_by(4) {
        *rate = "4xQDR".parse().ok();
    }
    let fabric = builder.build().unwrap();
    let queues_to_slow_hosts = |preset: &str| {
        let (fabric, routing) = routed(fabric.clone(), preset);
        let (slow, fast): (Vec<_>, Vec<_>) = fabric.hosts().partition(|host| is_slow(host.index()));
        let queues = |&from| {
            slow.iter().map(|&to| routing.sl(&fabric, Node::Endpoint(from), fabric[to].lid)).unique().count()
        };
        fast.iter().map(queues).max().unwrap()
    };
    assert_eq!(queues_to_slow_hosts("queuing = 'auto'\nignore_rates = true"), 4);
    assert!(queues_to_slow_hosts("queuing = 'auto'") <= 2);
}
