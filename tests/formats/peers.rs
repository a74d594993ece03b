//! `verify` against `ibdmchk`, on the tables of OpenSM's own engines.

use serde_json::{Value, json};

use crate::support::{Run, Scratch, program, quoted, shared};
use crate::{TREE, generated};

const RING: &str = "torus --dims 6 -p 1";

/// Runs on the simulated fabric: starts OpenSM, then saves what an operator can see of it.
const SURVEY: &str = r#"
mkdir dumps
opensm -R "$1" -Q --nue_max_num_vls "$2" -D 0x43 -f dumps/log --dump_files_dir dumps -d 2 >/dev/null &
trap "kill -9 $!" EXIT
until grep -qs 'SUBNET UP' dumps/log && test -s dumps/opensm-sl2vl.dump; do sleep 0.1; done
dump_fts > fts.txt
dump_fts -n > bare.txt
ibnetdiscover -g > grouped.topo
while read -r guid from to; do
  sl=$(saquery -p --src-to-dst "$from:$to" | sed -n 's/^[[:space:]]*sl\.\.*//p')
  printf '%s %s %d\n' "$guid" "$to" "$sl"
done < pairs > path-sl
"#;

/// `None` when a tool is missing.
fn run_opensm(shape: &str, engine: &str, with_sls: bool) -> Option<Scratch> {
    ["opensm", "ibsim", "ibdmchk", "saquery"].into_iter().try_for_each(|name| program(name).map(drop))?;
    let (tool, scratch) = (shared("tools/opensm-route")?, generated(shape));
    let fabric = scratch.lanewright("export json f.topo").json();
    let hosts = fabric["endpoints"].as_array().unwrap();
    let pairs = hosts.iter().flat_map(|from| {
        hosts
            .iter()
            .map(move |to| format!("{} {} {}\n", from["node_guid"].as_str().unwrap(), from["lid"], to["lid"]))
    });
    scratch.write("pairs", pairs.filter(|_| with_sls).collect::<String>());
    scratch.write("survey", SURVEY);
    let arguments = format!("{} f.topo first --timeout 120 --then 'sh survey {engine} 4'", quoted(&tool));
    Run::of(&mut scratch.command("python3", &arguments)).exits(0);
    assert!(scratch.read("dumps/log").contains(&format!("{engine} tables configured on all switches")));
    Some(scratch)
}

fn ibdmchk_finds_loop(scratch: &Scratch, flags: &str) -> bool {
    let arguments = format!("-s dumps/opensm-subnet.lst -f dumps/opensm.fdbs -m dumps/opensm.mcfdbs {flags}");
    let said = Run::of(&mut scratch.command("stdbuf", &format!("-oL ibdmchk {arguments}"))).stdout;
    let (free, looped) =
        (said.contains("-I- no credit loops found"), said.contains("credit loops in routing"));
    assert!(free != looped && !said.contains("missing paths"), "{said}");
    looped
}

/// `loops` is what both must find on one VL.
fn agrees(shape: &str, engine: &str, loops: bool, with_sls: bool) {
    let Some(scratch) = run_opensm(shape, engine, with_sls) else { return };
    let verify = |arguments: &str, loops: bool| {
        let audit = scratch.lanewright(&format!("verify {arguments} --json")).exits(i32::from(loops)).json();
        let verdict = &audit["verdict"];
        assert_eq!(
            (&verdict["deadlock_free"], &verdict["undelivered_pairs"]),
            (&json!(!loops), &json!(0)),
            "{arguments}"
        );
        assert_eq!(audit["flaws"], json!([]), "{arguments}");
        audit["load"].clone()
    };
    assert_eq!(ibdmchk_finds_loop(&scratch, ""), loops);
    let load = verify("dumps", loops);
    for tables in ["dumps/opensm.fdbs", "dumps/opensm-lfts.dump", "fts.txt", "bare.txt"] {
        assert_eq!(verify(&format!("grouped.topo --lfts {tables}"), loops), load);
    }
    if with_sls {
        assert!(!ibdmchk_finds_loop(&scratch, "-c path-sl -d dumps/opensm-sl2vl.dump"));
        agrees_on_path_sls(&scratch);
    }
    scratch.lanewright("diff dumps fts.txt --fabric f.topo").exits(0);
}

/// dfsssp gives the two directions of a pair different SLs, other ones in each run, while a
/// connection uses one SL both ways. ibdmchk must see any loop that this makes once it is told.
fn agrees_on_path_sls(scratch: &Scratch) {
    let audit = scratch.lanewright("verify dumps --path-sl path-sl --json").json();
    assert_eq!((&audit["verdict"]["undelivered_pairs"], &audit["flaws"]), (&json!(0), &json!([])));
    let Some(cycle) = audit["verdict"]["cycle"].as_array() else { return };
    let (fabric, stated) = (scratch.lanewright("export json f.topo").json(), scratch.read("path-sl"));
    let host =
        |name: &Value| fabric["endpoints"].as_array().unwrap().iter().find(|host| host["name"] == *name);
    let mut used = stated.clone();
    for hop in cycle {
        let [a, b] = [host(&hop["source"]).unwrap(), host(&hop["destination"]).unwrap()];
        let [there, back] = [(a, b), (b, a)].map(|(from, to)| {
            format!("{} {} {}\n", from["node_guid"].as_str().unwrap(), to["lid"], hop["sl"])
        });
        assert!(stated.contains(&there) || stated.contains(&back), "{hop}");
        used += &there;
    }
    scratch.write("used", used);
    assert!(ibdmchk_finds_loop(scratch, "-c used -d dumps/opensm-sl2vl.dump"));
    assert!(audit["caveats"].to_string().contains("one SL both ways"));
}

#[test]
fn minhop() {
    agrees(TREE, "minhop", false, false);
    agrees(RING, "minhop", true, false);
}

#[test]
fn updn() {
    agrees("fat-tree --radix 6 --levels 2", "updn", false, false);
}

#[test]
fn ftree() {
    agrees(TREE, "ftree", false, false);
}

#[test]
fn dfsssp() {
    agrees(RING, "dfsssp", true, true);
}

#[test]
fn lash() {
    agrees(RING, "lash", true, true);
}

#[test]
fn nue() {
    agrees(RING, "nue", true, true);
}
