use std::collections::BTreeSet;

use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::{Update, derive};
use crate::engine::Preset;
use crate::fabric::{Fabric, Guid, Lid, Links, Node, Port, Position};
use crate::format::bundle;
use crate::ops::route::{Options, Plan};
use crate::routing::{Lft, Part, RoutedFabric, Routing, State, arrivals};
use crate::topology::{self, Spec};
use crate::verify;

fn routed(fabric: Fabric, preset: &str) -> Plan {
    Plan::new(fabric, &Preset::from_toml(preset).unwrap()).unwrap()
}

#[track_caller]
fn derived(old: &RoutedFabric, fabric: Fabric, state: State) -> Plan {
    let preset = Preset::from_toml(&old.routing.provenance.preset).unwrap();
    let plan = derive(old.baseline(), fabric, state, &Options::new(&preset)).unwrap();
    assert!(plan.passes(), "{}: {:?}", plan.reason, plan.verdict());
    plan.compared_with(old).unwrap()
}

fn bytes(routed: &RoutedFabric) -> Vec<u8> {
    let mut bytes = Vec::new();
    bundle::write(&routed.fabric, &routed.routing, &mut bytes).unwrap();
    bytes
}

fn cables(fabric: &Fabric) -> Vec<Position> {
    Links::new(fabric).all().iter().filter(|link| link.from < link.to).map(|link| link.near()).collect()
}

fn switches(fabric: &Fabric) -> Vec<Position> {
    fabric.switch_ids().map(|switch| fabric.position(Node::Switch(switch))).collect()
}

/// `None` if the rest is in pieces.
fn damaged(whole: &Fabric, gone: &[Position], slow: &[Position]) -> Option<Fabric> {
    let mut builder = whole.to_builder();
    for cable in builder.cables.iter_mut().filter(|cable| slow.contains(&cable.0)) {
        cable.2 = Some(if cable.0.port.0 % 2 == 0 { "1xSDR" } else { "4xFDR" }.parse().unwrap());
    }
    let rest = topology::without_parts(&builder.build().unwrap(), gone).unwrap();
    topology::pieces(&rest, &Links::new(&rest)).is_whole().then_some(rest)
}

fn shapes() -> [(Spec, &'static str); 7] {
    [
        (Spec::fat_tree(4, 3), ""),
        (Spec::fat_tree(6, 2), "lmc = 1\nqueuing = 'auto'\nqueues = 2"),
        (Spec::dragonfly(2, 3, 2), ""),
        (Spec::kns(4, 2, 1, 1), ""),
        (Spec::kns(4, 2, 2, 1), "engine = 'kns'"),
        (Spec::random(14, 4, 2), ""),
        (Spec::random(20, 3, 1), "vls = 4"),
    ]
}

/// Random mixes of successive stages have no loop, and lose only the pairs that were announced.
#[track_caller]
fn assert_stages_safe(old: &RoutedFabric, plan: &Plan, random: &mut Pcg64Mcg) {
    let (RoutedFabric { fabric, routing }, update) = (&plan.routed, &plan.changes.as_ref().unwrap().update);
    let (first, links) = (old.with_absent().lft_on(fabric).unwrap(), Links::new(fabric));
    let delivered = |lft: &Lft| {
        let sources = |host| {
            let columns = fabric
                .lids(Node::Endpoint(host))
                .map(|lid| arrivals(&links, lft.column(lid), fabric[host].position))
                .collect_vec();
            fabric
                .hosts()
                .filter(move |&own| {
                    own != host && columns.iter().all(|column| column[fabric[own].position.switch.index()])
                })
                .map(move |own| (own, host))
        };
        fabric.hosts().flat_map(sources).collect::<BTreeSet<_>>()
    };
    let (before, mut lost) = (delivered(&first), BTreeSet::new());
    let is_first_safe = !super::lanes_differ(old, &plan.routed, plan.verdict().any_sl());
    let tables = [first].into_iter().chain(update.tables()).chain([routing.lft.clone()]).collect_vec();
    for (from, to) in tables.iter().tuple_windows().skip(usize::from(!is_first_safe)) {
        for share in [0.2, 0.5, 0.8, 1.0] {
            let mut mix = Routing { lft: from.clone(), ..routing.clone() };
            for (switch, lid) in fabric.switch_ids().cartesian_product((0..=to.top().0).map(Lid)) {
                if random.random_bool(share) {
                    mix.lft.set(switch, lid, to.get(switch, lid));
                }
            }
            let analysis = verify::analyse(fabric, &mix, None, crate::progress::SILENT);
            assert!(analysis.verdict.deadlock_free, "{:?}", analysis.verdict);
            assert!(analysis.verdict.switch_lids_deadlock_free || !plan.verdict().switch_lids_deadlock_free);
            assert!(analysis.losses.iter().all(|loss| loss.cause != verify::Cause::ForwardingLoop));
            lost.extend(&before - &delivered(&mix.lft));
        }
    }
    assert!(lost.len() as u64 <= update.paused_pairs, "{} lost, {update:?}", lost.len());
    assert_eq!(lost.is_empty() && is_first_safe, update.paused_pairs == 0 && is_first_safe);
}

#[test]
fn tables_depend_on_the_state_and_not_on_the_way_there() {
    for (seed, (spec, preset)) in (0..).zip(shapes()) {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let baseline = routed(spec.shuffled(seed).fabric(), preset).routed;
        let whole = &baseline.fabric;
        let hosts = whole.hosts().map(|host| whole[host].position).collect_vec();
        let (cables, switches) = (cables(whole), switches(whole));
        // What is gone, slow and drained.
        let (mut marked, mut last): ([Vec<Position>; 3], _) = (Default::default(), baseline.clone());
        for step in 0..24 {
            let mut next = marked.clone();
            let (list, parts) =
                *[(0, &cables), (0, &switches), (0, &hosts), (1, &cables), (2, &cables), (2, &switches)]
                    .choose(random)
                    .unwrap();
            match next[list].len() {
                count @ 1.. if random.random_bool(0.45) => {
                    _ = next[list].remove(random.random_range(0..count))
                }
                _ => next[list].push(*parts.choose(random).unwrap()),
            }
            let Some(fabric) = damaged(whole, &next[0], &next[1]) else { continue };
            let state = State {
                drained: next[2].iter().map(|&at| Part::at(whole, at)).collect(),
                ..State::default()
            };
            let plan = derived(&last, fabric.clone(), state.clone());
            assert!(
                bytes(&plan.routed) == bytes(&derived(&baseline, fabric, state).routed),
                "seed {seed}, step {step}"
            );
            let links = Links::new(plan.fabric());
            assert!(
                plan.unused
                    .iter()
                    .all(|at| plan.analysis.link_loads[links.at(at.switch, at.port).unwrap().index()] == 0)
            );
            assert_stages_safe(&last, &plan, random);
            (marked, last) = (next, plan.routed);
        }
        let back = derived(&last, whole.clone(), State::default());
        assert_stages_safe(&last, &back, random);
        assert!(bytes(&back.routed) == bytes(&baseline), "seed {seed}");
    }
}

#[test]
fn a_drain_and_its_end_pause_no_host_of_a_tree() {
    let random = &mut Pcg64Mcg::seed_from_u64(1);
    let baseline = routed(Spec::fat_tree(4, 3).shuffled(1).fabric(), "").routed;
    let whole = &baseline.fabric;
    let spines = switches(whole).into_iter().filter(|at| whole.hosts_of(at.switch).next().is_none());
    for at in cables(whole).into_iter().chain(spines) {
        let plan = derived(
            &baseline,
            whole.clone(),
            State { drained: [Part::at(whole, at)].into(), ..State::default() },
        );
        let links = Links::new(whole);
        let crossing = links.ids().filter(|&link| {
            links[link].near() == at
                || links[link].far() == at
                || (at.port == Port::MANAGEMENT && links[link].to == at.switch)
        });
        assert!(crossing.map(|link| plan.analysis.link_loads[link.index()]).all(|load| load == 0));
        let back = derived(&plan.routed, whole.clone(), State::default());
        for (old, new) in [(&baseline, &plan), (&plan.routed, &back)] {
            assert_eq!(new.changes.as_ref().unwrap().update.paused_pairs, 0, "{at:?}");
            assert_stages_safe(old, new, random);
        }
    }
}

#[test]
fn routings_that_cannot_mix_pause_the_pairs_that_they_name() {
    let random = &mut Pcg64Mcg::seed_from_u64(1);
    let fabric = Spec::random(24, 3, 1).shuffled(1).fabric();
    let [old, new] = [1, 2].map(|cable| {
        let line = topology::without(&fabric, &[], &cables(&fabric)[cable * 5..][..2]).unwrap();
        let plan = routed(line, "vls = 1");
        RoutedFabric { routing: plan.routed.routing_on(&fabric).unwrap(), fabric: fabric.clone() }
    });
    let plan = derived(&new, fabric, State::default()).compared_with(&old).unwrap();
    assert!(plan.changes.as_ref().unwrap().credit_loop);
    assert_stages_safe(&old, &plan, random);
    let forced = Update::new(old.routing.lft.clone(), &new, true, true);
    let chosen = &plan.changes.as_ref().unwrap().update;
    assert!(forced.stages == 1 && chosen.paused_pairs < forced.paused_pairs, "{chosen:?}");
    assert_eq!(
        forced.paused.iter().map(|pause| pause.sources.len() as u64).sum::<u64>(),
        forced.paused_pairs
    );
}

#[test]
fn an_absent_switch_and_its_hosts_keep_rows_that_are_safe_when_it_boots() {
    for (spec, preset) in shapes() {
        let baseline = routed(spec.shuffled(1).fabric(), preset).routed;
        let whole = &baseline.fabric;
        let mut kept = Vec::new();
        for at in switches(whole).into_iter().step_by(3) {
            let Some(fabric) = damaged(whole, &[at], &[]) else { continue };
            let plan = derived(&baseline, fabric, State::default());
            let rows = plan.routed.with_absent();
            assert!(rows.lft_on(plan.fabric()).unwrap() == plan.routed.routing.lft);
            kept.push(rows.fabric.switch_count() == whole.switch_count());
            assert!(verify::prove(&rows.fabric, &rows.routing, None).passes());
            assert_eq!(kept.last() == Some(&false), plan.notes.iter().any(|note| note.contains("no rows")));
        }
        // Routes that depend on path SLs are made anew, with other SLs than the absent switch's rows need.
        let most_are_kept = kept.iter().filter(|&&kept| kept).count() * 4 >= kept.len() * 3;
        assert!(most_are_kept || preset == "vls = 4", "{preset}: {kept:?}");
    }
}

#[test]
fn a_drain_follows_a_replaced_switch_and_yields_to_the_last_way() {
    let baseline = routed(Spec::fat_tree(4, 2).fabric(), "").routed;
    let whole = &baseline.fabric;
    let leaf = whole[whole.hosts().next().unwrap()].position.switch;
    let [first, second] = whole.neighbours(leaf).map(|(_, far)| far).collect_array().unwrap();
    let state = State { drained: [Part::at(whole, first)].into(), ..State::default() };
    let mut builder = whole.to_builder();
    for (switch, guid) in [(leaf, Guid(u64::MAX - 1)), (first.switch, Guid(7))] {
        (builder.switches[switch.index()].guid, builder.switches[switch.index()].port_guid) = (guid, guid);
    }
    let replaced = derived(&baseline, builder.build().unwrap(), state.clone());
    assert_eq!(
        replaced.unused.iter().map(|at| (replaced.fabric()[at.switch].guid, at.port)).collect_vec(),
        [(Guid(7), first.port)]
    );

    let last = derived(&baseline, damaged(whole, &[second], &[]).unwrap(), state.clone());
    assert!(last.unused.is_empty() && last.notes[0].contains("no other way"), "{:?}", last.notes);
    assert_eq!(derived(&last.routed, whole.clone(), last.routed.state()).unused.len(), 1);
}

#[test]
fn a_baseline_taken_while_parts_were_missing_grows_to_the_balance_of_a_fresh_routing() {
    for (seed, (spec, preset)) in (0..).zip(shapes()) {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let fresh = routed(spec.shuffled(seed).fabric(), preset);
        let whole = fresh.fabric();
        let hosts = whole.hosts().map(|host| whole[host].position).collect_vec();
        let mut gone =
            [cables(whole), switches(whole), hosts].map(|parts| *parts.choose(random).unwrap()).to_vec();
        let mut last = routed(damaged(whole, &gone, &[]).unwrap(), preset);
        // A repair stays within the VLs of the first routing.
        if last.routed.vls() < fresh.routed.vls() {
            continue;
        }
        while gone.pop().is_some() {
            last = derived(&last.routed, damaged(whole, &gone, &[]).unwrap(), State::default());
        }
        assert!(last.load().max_load() <= fresh.load().max_load(), "seed {seed}: {:?}", last.load());
        assert!(last.routed.routing.provenance.derivation.is_none());
    }
}

#[test]
fn a_slow_cable_is_no_busier_than_the_busiest_without_it() {
    let baseline = routed(Spec::fat_tree(12, 2).fabric(), "").routed;
    let (whole, links) = (&baseline.fabric, Links::new(&baseline.fabric));
    let leaf = whole[whole.hosts().next().unwrap()].position.switch;
    let uplinks = links.leaving(leaf).iter().map(|link| link.near().min(link.far())).collect_vec();
    let slowed = |cables: &[Position], rate: &str| {
        let mut builder = whole.to_builder();
        builder
            .cables
            .iter_mut()
            .filter(|own| cables.contains(&own.0))
            .for_each(|own| own.2 = rate.parse().ok());
        let plan = derived(&baseline, builder.build().unwrap(), State::default());
        assert_eq!(plan.state.as_ref().unwrap().slow_cables.len(), cables.len());
        uplinks
            .iter()
            .map(|at| plan.analysis.link_loads[links.at(at.switch, at.port).unwrap().index()])
            .collect_vec()
    };
    assert_eq!(slowed(&uplinks[..1], "1xSDR")[0], 0);
    // Two fast cables cannot carry what six did, so the half-speed ones keep a smaller share.
    let loads = slowed(&uplinks[..4], "2xEDR");
    assert!(
        loads[..4].iter().all(|load| (1..66).contains(load)) && loads[4..].iter().all(|&load| load > 66),
        "{loads:?}"
    );
}
