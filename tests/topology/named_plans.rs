//! Plans of ibdm and UFM.

use super::support::{Run, Scratch, quoted, shared};
use super::{exchanged, findings};

fn text(name: &str) -> Option<String> {
    Some(
        Run::of(&mut Scratch::new().command("xz", &format!("-dcf {}", quoted(&shared(name)?))))
            .exits(0)
            .stdout,
    )
}

fn against(dump: &str, plans: &[&str]) -> Vec<String> {
    let scratch = Scratch::new();
    scratch.write("dump", dump);
    (0..).zip(plans).for_each(|(number, plan)| scratch.write(&format!("plan{number}"), plan));
    let flags: String = (0..plans.len()).map(|number| format!(" --expect plan{number}")).collect();
    findings(&scratch.lanewright(&format!("inspect dump --json{flags}")).exits(0))
}

#[test]
fn a_small_plan_finds_nothing_but_what_was_changed() {
    let Some(dump) = text("cases/tiny.topo") else { return };
    let [ibdm, ndt] = ["cases/plan.topo", "cases/plan.ndt"].map(|name| text(name).unwrap());
    assert_eq!((against(&dump, &[&ibdm]), against(&dump, &[&ndt])), (vec![], vec![]));
    for (plan, expected) in [
        (exchanged(&ibdm, "node001", "node002"), "swapped-cables: node00"),
        (exchanged(&ndt, "spine0,Port 1", "spine0,Port 2"), "swapped-cables: leaf"),
        (ibdm.replacen("-4x-50G->", "-4x-100G->", 1), "but the plan has 4xNDR"),
        (format!("{ibdm}   P5 -4x-> HCA node009 P1\n"), "host-off: node009"),
        (
            format!(
                "{ndt}leaf0,Port 5,spine2,Port 1,Data\nleaf1,Port 5,spine2,Port 2,Data\nleaf1,Port 6,spine2,Port 3,Data\n"
            ),
            "missing-switch: spine2",
        ),
        (ndt.replace("leaf", "edge"), "plan-mismatch"),
    ] {
        let found = against(&dump, &[&plan]);
        assert!(found.len() == 1 && found[0].contains(expected), "{expected}: {found:?}");
    }
}

#[test]
fn an_absent_spine_is_no_host_and_a_row_of_unknown_type_is_a_cable() {
    let Some(dump) = text("cases/tiny.topo") else { return };
    let [ibdm, ndt] = ["cases/plan.topo", "cases/plan.ndt"].map(|name| text(name).unwrap());
    let further = [
        format!("{ibdm}   P5 -4x-> MQM8700 spine2 P1\n"),
        format!("{ndt}leaf1,Port 5,spine2,Port 1,IB\nleaf1,Port 9,pdu,Port 1,Power\n"),
    ];
    for plan in further {
        let found = against(&dump, &[&plan]);
        assert!(found.len() == 1 && found[0].contains("missing-switch: spine2"), "{found:?}");
    }
}

#[test]
fn the_director_fabric_is_as_its_ndt_plans_say() {
    let Some(dump) = text("fabrics/director-putty.topo.xz") else { return };
    let [hosts, trunks] = ["host_topo1", "switch_topo2"]
        .map(|name| text(&format!("fabrics/plans/switch_to_{name}.ndt")).unwrap());
    let found = against(&dump, &[&hosts, &trunks]);
    insta::assert_snapshot!(found.iter().map(|own| format!("{own:.200}\n")).take(20).collect::<String>());
    let changed = exchanged(&trunks, "0903-01IB1-A,Blade 16_Port 2/20", "0903-01IB1-A,Blade 17_Port 2/20");
    let new: Vec<String> =
        against(&dump, &[&hosts, &changed]).into_iter().filter(|own| !found.contains(own)).collect();
    assert!(
        new.len() == 1 && new[0].contains("swapped-cables") && new[0].contains("L16/U2 port 20"),
        "{new:?}"
    );
}

#[test]
fn whole_chassis_are_as_their_ibdm_plan_says() {
    let Some(plan) = text("fabrics/plans/RhinoBased512.topo") else { return };
    let [whole, damaged] =
        ["lst", "no_sp2-3.lst"].map(|name| text(&format!("fabrics/plans/RhinoBased512.{name}.xz")).unwrap());
    let is_of_the_plan = |own: &&String| own.contains("plan") || own.starts_with("error");
    assert_eq!(against(&whole, &[&plan]).iter().find(is_of_the_plan), None);
    let found = against(&damaged, &[&plan]);
    assert!(found.iter().any(|own| own.contains("missing-switch: SL2-3 of the plan")), "{found:?}");
    let found = against(&whole, &[&exchanged(&plan, " H-3 ", " H-300 ")]);
    assert_eq!(
        found.iter().filter(is_of_the_plan).map(|own| &own[..23]).collect::<Vec<_>>(),
        ["error swapped-cables: H"]
    );
}
