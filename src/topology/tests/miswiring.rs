//! Plants miswirings, and checks that the findings name them.

use std::collections::BTreeSet;

use itertools::{Itertools, iproduct};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::shape;
use crate::fabric::{Builder, Fabric, LinkRate, Links, Position};
use crate::topology::spec::Arrangement::{Circulant, Palmtree};
use crate::topology::{CablingPlan, Finding, FindingKind, Spec, examine, without};

struct Planted {
    kind: FindingKind,
    /// The ports of the cables at fault; for a missing one, where it was.
    ports: BTreeSet<Position>,
    /// The fabric with this fault alone.
    alone: Fabric,
}

use crate::topology::Knowledge;

fn found(fabric: &Fabric, plan: Option<&Fabric>) -> Vec<Finding> {
    let plan = plan.map(|fabric| CablingPlan { fabric: fabric.clone(), has_rates: true, is_preset: false });
    examine(
        fabric,
        &Links::new(fabric),
        &shape(fabric),
        Knowledge { plan: plan.as_ref(), ..Knowledge::default() },
    )
    .0
}

/// One to three faults, each on cables of its own: swapped, moved to a free port, pulled, or added.
fn plant(fabric: &Fabric, rng: &mut Pcg64) -> (Fabric, Vec<Planted>) {
    let mut clean = fabric.to_builder();
    clean.switches.iter_mut().for_each(|switch| switch.ports += 1);
    clean.cables.shuffle(rng);
    let spare = |switch| Position { switch, port: crate::fabric::Port(fabric[switch].ports + 1) };
    let mut free = fabric.switch_ids().map(spare).collect_vec();
    free.shuffle(rng);
    let (mut all, mut planted) = (clean.clone(), Vec::new());
    for fault in 0..rng.random_range(1..=3) {
        let (i, j, x, y) = (2 * fault, 2 * fault + 1, free[2 * fault], free[2 * fault + 1]);
        let mut ends = |(a, b, _): (Position, Position, _)| if rng.random() { (a, b) } else { (b, a) };
        let ((a, b), (c, d)) = (ends(clean.cables[i]), ends(clean.cables[j]));
        let (kind, gone, new, ports) = match rng.random_range(0..5) {
            0 | 1 => (FindingKind::SwappedCables, vec![a, c], vec![(a, d), (c, b)], vec![a, b, c, d]),
            2 => (FindingKind::MisplacedCable, vec![a], vec![(a, x)], vec![a, x]),
            3 => (FindingKind::MissingCable, vec![a], vec![], vec![a, b]),
            _ => (FindingKind::ExtraCable, vec![], vec![(x, y)], vec![x, y]),
        };
        let apply = |builder: &mut Builder| {
            builder.cables.retain(|(a, b, _)| !gone.contains(a) && !gone.contains(b));
            builder.cables.extend(new.iter().map(|&(a, b)| (a, b, Some(LinkRate::EDR))));
        };
        let mut alone = clean.clone();
        apply(&mut alone);
        apply(&mut all);
        planted.push(Planted { kind, ports: ports.into_iter().collect(), alone: alone.build().unwrap() });
    }
    (all.build().unwrap(), planted)
}

fn broad(kind: FindingKind) -> FindingKind {
    match kind {
        FindingKind::MissingUplink => FindingKind::MissingCable,
        FindingKind::LeafToLeaf | FindingKind::SpineToSpine | FindingKind::Loopback => {
            FindingKind::ExtraCable
        }
        kind => kind,
    }
}

fn specs() -> [(&'static str, Spec); 12] {
    [
        ("tree small", Spec::fat_tree(8, 2)),
        ("tree 2 levels", Spec::fat_tree(12, 2)),
        ("tree 3 levels", Spec::fat_tree(8, 3)),
        ("tree parallel", Spec::pgft(&[8, 12], &[4], &[2])),
        ("dragonfly 72", Spec::dragonfly(2, 4, 2)),
        ("dragonfly 342", Spec::dragonfly(3, 6, 3).grouped(None, Palmtree)),
        ("dragonfly parallel", Spec::dragonfly(2, 8, 2).grouped(Some(9), Circulant)),
        ("dragonfly+", Spec::dragonfly_plus(4, 4, 4, 2)),
        ("kns 4x4", Spec::kns(4, 2, 1, 1)),
        ("kns 8x8", Spec::kns(8, 2, 1, 1)),
        ("kns 4x4x4", Spec::kns(4, 3, 1, 1)),
        ("kns trees", Spec::kns(16, 2, 2, 1)),
    ]
}

#[test]
fn with_a_plan_every_miswiring_is_named_exactly() {
    for ((name, spec), seed) in iproduct!(specs(), 0..30) {
        let plan = if seed % 2 == 0 { spec } else { spec.shuffled(seed) }.fabric();
        let (mut fabric, planted) = plant(&plan, &mut Pcg64::seed_from_u64(seed));
        // A preset's names and GUIDs are not those of the real fabric.
        if seed % 3 == 0 {
            let mut builder = fabric.to_builder();
            for switch in &mut builder.switches {
                (switch.guid.0, switch.port_guid.0) = (switch.guid.0 << 4, switch.guid.0 << 4);
                switch.name = format!("ib-{}", switch.guid);
            }
            fabric = builder.build().unwrap();
        }
        let findings = found(&fabric, Some(&plan));
        let named = findings.iter().filter(|f| f.kind != FindingKind::SinglePointOfFailure).map(|f| {
            let blamed = if f.kind == FindingKind::MisplacedCable { &f.positions[..2] } else { &f.positions };
            (broad(f.kind), blamed.iter().copied().collect::<BTreeSet<_>>())
        });
        let wanted = planted.into_iter().map(|fault| (fault.kind, fault.ports));
        assert_eq!(
            named.sorted().collect_vec(),
            wanted.sorted().collect_vec(),
            "{name}, seed {seed}: {findings:#?}"
        );
    }
}

/// Whether a finding names a cable of the fault by both its ends, among its first `blamed` ports.
fn names(finding: &Finding, fault: &Planted, first_choice: bool) -> bool {
    if fault.kind == FindingKind::MissingCable {
        let switches = finding.positions.iter().map(|at| at.switch).collect_vec();
        return fault.ports.iter().all(|at| switches.contains(&at.switch))
            && (!first_choice || switches.len() == 2);
    }
    let blamed = match finding.kind {
        _ if !first_choice => usize::MAX,
        FindingKind::SwappedCables => 4,
        _ => 2,
    };
    let ports = finding.positions.iter().take(blamed).filter(|at| fault.ports.contains(at)).unique().count();
    ports >= if first_choice { fault.ports.len() } else { 2 }
}

#[test]
fn without_a_plan_nearly_every_change_of_shape_is_named() {
    let mut table = Vec::new();
    let mut totals = [[0; 3]; 2];
    for ((name, spec), shuffled) in iproduct!(specs(), [false, true]) {
        let [mut changing, mut named, mut exact] = [0; 3];
        for seed in 0..60 {
            let clean = if shuffled { spec.clone().shuffled(seed) } else { spec.clone() }.fabric();
            let (fabric, planted) = plant(&clean, &mut Pcg64::seed_from_u64(seed));
            let findings = found(&fabric, None);
            for fault in planted.iter().filter(|fault| changes_shape(&clean, &fault.alone)) {
                changing += 1;
                named += usize::from(findings.iter().any(|finding| names(finding, fault, false)));
                exact += usize::from(findings.iter().any(|finding| names(finding, fault, true)));
            }
        }
        table.push(format!(
            "{name:20} shuffled {shuffled:5}: {changing} change the shape, {named} named, {exact} exactly"
        ));
        let total = &mut totals[usize::from(shuffled)];
        *total = [total[0] + changing, total[1] + named, total[2] + exact];
    }
    println!("{}\nin order {:?}, shuffled {:?}", table.join("\n"), totals[0], totals[1]);
    assert!(totals.iter().all(|&[changing, named, _]| 100 * named >= 95 * changing));
    assert!(100 * totals[0][2] >= 95 * totals[0][0]);
}

/// Judged by petgraph where the same switches are no longer joined, and not by the code under test.
fn changes_shape(clean: &Fabric, changed: &Fabric) -> bool {
    let pairs = |fabric: &Fabric| {
        Links::new(fabric).all().iter().map(|link| (link.from, link.to)).sorted().collect_vec()
    };
    pairs(clean) != pairs(changed) && fingerprint(clean) != fingerprint(changed)
}

/// Equal for isomorphic graphs: for each switch, the walks of up to four hops to every other.
fn fingerprint(fabric: &Fabric) -> Vec<u64> {
    let links = Links::new(fabric);
    let of = |origin: usize| {
        let mut walks = vec![0u64; fabric.switch_count()];
        walks[origin] = 1;
        for _ in 0..4 {
            let mut next = walks.iter().map(|count| count.wrapping_mul(1009)).collect_vec();
            links.all().iter().for_each(|link| next[link.to.index()] += walks[link.from.index()]);
            walks = next;
        }
        walks.into_iter().fold(0u64, |sum, count| sum.wrapping_add(count.wrapping_pow(3)))
    };
    (0..fabric.switch_count()).map(of).sorted().collect()
}

#[test]
fn a_healthy_fabric_has_no_findings() {
    let more = [
        Spec::fat_tree(4, 2),
        Spec::fat_tree(4, 3),
        Spec::fat_tree(8, 1),
        Spec::pgft(&[2, 2, 2, 2], &[2, 2, 2], &[]),
        Spec::pgft(&[6, 3, 2], &[2, 3], &[3, 2]),
        Spec::dragonfly(1, 2, 1),
        Spec::dragonfly(1, 3, 2),
        Spec::dragonfly(2, 4, 2).grouped(Some(6), Palmtree),
        Spec::kns(2, 2, 1, 1),
        Spec::kns(5, 2, 2, 1),
        Spec::torus(&[5], 1),
        Spec::torus(&[3, 4], 1),
        Spec::torus(&[4, 4, 4], 1),
        Spec::hyperx(&[3, 5], 1),
        Spec::hyperx(&[2, 3, 4], 1),
    ];
    // Nine or seven uplinks for four spines, with the odd one rotating.
    let remainders = [[3, 2], [1, 2]].map(|[odd, usual]| {
        let cables = iproduct!(0..8, 0..4)
            .flat_map(|(leaf, spine)| vec![(leaf, 8 + spine); if leaf % 4 == spine { odd } else { usual }]);
        Spec::graph(&[[4; 8].as_slice(), &[0; 4]].concat(), &cables.collect_vec())
    });
    let random =
        iproduct!(6..40, 3..8).filter(|(n, d)| d < n && n * d % 2 == 0).map(|(n, d)| Spec::random(n, d, 2));
    let mut noisy =
        specs().into_iter().map(|(_, spec)| spec).chain(more).chain(remainders).chain(random).filter_map(
            |spec| {
                let fabric = Spec { aggregation_nodes: true, ..spec.clone().shuffled(2) }.fabric();
                let mut findings = found(&fabric, None).into_iter().chain(found(&fabric, Some(&fabric)));
                findings
                    .find(|f| f.kind != FindingKind::SinglePointOfFailure)
                    .map(|_| format!("{:?}: {}", spec.shape, super::described(&fabric)))
            },
        );
    assert_eq!(noisy.join("\n"), "");
}

#[test]
fn wrecked_fabrics_get_sound_findings() {
    let small = [
        Spec::fat_tree(4, 3),
        Spec::dragonfly(1, 2, 2),
        Spec::dragonfly(1, 3, 2),
        Spec::dragonfly_plus(1, 2, 2, 1),
    ];
    let more = [
        Spec::kns(2, 2, 1, 1),
        Spec::kns(3, 2, 1, 1),
        Spec::kns(2, 3, 1, 1),
        Spec::kns(4, 2, 2, 1),
        Spec::torus(&[3], 1),
    ];
    for (spec, seed) in iproduct!(small.into_iter().chain(more), 0..250) {
        let (clean, rng) = (spec.fabric(), &mut Pcg64::seed_from_u64(seed));
        let mut builder = clean.to_builder();
        let count = builder.cables.len();
        for _ in 0..rng.random_range(0..6) {
            let (i, j) = (rng.random_range(0..count), rng.random_range(0..count));
            if i != j {
                let (a, b) = (builder.cables[i].1, builder.cables[j].0);
                (builder.cables[i].1, builder.cables[j].0) = (b, a);
            }
        }
        let (lost, off) = (rng.random_range(0.0..0.3), rng.random_range(0.0..1.0f64).powi(3));
        builder.cables.retain(|_| !rng.random_bool(lost));
        builder.endpoints.retain(|_| !rng.random_bool(off));
        let dead = clean.switch_ids().skip(1).filter(|_| rng.random_bool(lost / 3.0)).collect_vec();
        let fabric = without(&builder.build().unwrap(), &dead, &[]).unwrap();
        super::described(&fabric);
        for (fabric, plan) in [(&fabric, None), (&fabric, Some(&clean)), (&clean, Some(&fabric))] {
            for finding in found(fabric, plan) {
                let named = finding.positions.iter().map(|at| (fabric[at.switch].guid, at.port));
                assert!(named.eq(finding.ports.iter().map(|port| (port.guid, port.port))), "{finding:?}");
            }
        }
    }
}
