use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpListener;
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::support::{Run, Scratch, program, quoted, shared};
use crate::{DRAGONFLY, HOSTILE, TREE, generated, hostile};

#[test]
fn slurm_gets_each_shape_under_one_root() {
    let shapes =
        ["fat-tree --radix 4 --levels 2", "dragonfly -p 1 -a 2 -g 1", "kns -k 2 -n 2", "torus --dims 5 -p 2"];
    let exported = shapes.map(|shape| generated(shape).lanewright("export slurm f.topo").exits(0).stdout);
    insta::assert_snapshot!(exported.join("\n"));
}

#[test]
fn a_server_is_listed_once_whatever_its_rails_and_planes() {
    let scratch = Scratch::new();
    let plane = |servers: &[&str]| {
        let rail = |rail: usize| {
            let ports = servers
                .iter()
                .zip(2..)
                .map(|(server, port)| format!("[{port}] \"{server} mlx5_{rail}\"[1]\n"));
            let adapters = servers.iter().map(|server| format!("Hca 1 \"{server} mlx5_{rail}\"\n"));
            format!(
                "Switch 8 \"rail{rail}\"\n[1] \"spine\"[{rail}]\n{}",
                ports.chain(adapters).collect::<String>()
            )
        };
        format!("Switch 8 \"spine\"\n{}{}{}", rail(1), rail(2), rail(3))
    };
    scratch.write("a", plane(&["gpu1", "gpu2", "localhost"]));
    scratch.write("b", plane(&["gpu2", "gpu3"]));
    let run = scratch
        .lanewright("export slurm a b")
        .exits(0)
        .says("localhost mlx5_1, which has no host name (and 2 more");
    let nodes: Vec<&str> = run.stdout.lines().filter_map(|line| Some(line.split_once("Nodes=")?.1)).collect();
    assert_eq!(nodes, ["gpu[1-2]", "gpu3"]);
    scratch.lanewright("export dot a b").exits(2).says("only `export slurm`");
}

struct Controller(Child);

impl Drop for Controller {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

/// Starts slurmctld on `topology.conf`. Returns, by level, the nodes under each switch.
fn as_slurm_sees_it(
    scratch: &Scratch,
    servers: &BTreeSet<String>,
) -> Option<BTreeMap<u32, Vec<BTreeSet<String>>>> {
    let (slurmctld, scontrol) = (program("slurmctld")?, program("scontrol")?);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (dir, user) = (scratch.path(""), Run::of(&mut scratch.command("id", "-un")).stdout);
    let nodes: String =
        servers.iter().map(|name| format!("NodeName={name} NodeAddr=127.0.0.1 State=FUTURE\n")).collect();
    let settings = format!(
        "ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nSlurmctldPort={port}\nSlurmUser={user}AuthType=auth/none\n\
         CredType=cred/none\nCommunicationParameters=NoCtldInAddrAny\nStateSaveLocation={0}\nSlurmctldPidFile={0}/pid\n\
         SlurmctldLogFile={0}/log\nMailProg=/bin/true\nTopologyPlugin=topology/tree\n{nodes}PartitionName=all Nodes=ALL\n",
        dir.display()
    );
    scratch.write("slurm.conf", settings);
    let command = |program, arguments: &str| {
        let mut command = scratch.command(program, arguments);
        command.env("SLURM_CONF", scratch.path("slurm.conf"));
        command
    };
    let mut controller = Controller(command(&slurmctld, "-D -c").stderr(Stdio::null()).spawn().unwrap());
    let is_up = |_: &u32| {
        std::thread::sleep(Duration::from_millis(50));
        assert!(controller.0.try_wait().unwrap().is_none(), "{}", scratch.read("log"));
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    };
    (0..1200).find(is_up).expect("slurmctld to listen");
    let shown = Run::of(&mut command(&scontrol, "show topology")).exits(0).stdout;
    let log = scratch.read("log");
    assert!(!log.contains("TOPOLOGY: warning") && !log.contains("WARNING"), "{log}");
    let mut lists = BTreeMap::new();
    let mut levels: BTreeMap<u32, Vec<BTreeSet<String>>> = BTreeMap::new();
    for line in shown.lines() {
        let field = |key: &str| line.split(' ').find_map(|field| field.strip_prefix(key)).unwrap();
        let expand = || Run::of(command(&scontrol, "show hostnames").arg(field("Nodes="))).stdout;
        let nodes = lists.entry(field("Nodes=")).or_insert_with(expand).lines().map(String::from).collect();
        levels.entry(field("Level=").parse().unwrap()).or_default().push(nodes);
    }
    Some(levels)
}

#[test]
fn slurmctld_accepts_the_topology() {
    let mut cases = vec![(hostile(), 3), (generated(DRAGONFLY), 3)];
    for (dump, height) in
        [("hosts-on-spine.topo", 2), ("topograph-ndr.topo", 2), ("selene-compute.topo.xz", 3)]
    {
        let Some(dump) = shared(&format!("fabrics/{dump}")) else { break };
        cases.push((Scratch::new(), height));
        std::os::unix::fs::symlink(dump, cases.last().unwrap().0.path("f.topo")).unwrap();
    }
    for (scratch, height) in cases {
        scratch
            .lanewright(&format!("export slurm f.topo -o {}", quoted(&scratch.path("topology.conf"))))
            .exits(0);
        scratch.lanewright("route f.topo -o out --emit host-order").exits(0);
        let order = scratch.read("out/host-order.txt");
        let named = order.lines().filter(|line| !line.starts_with("0x"));
        let servers: BTreeSet<String> = named.map(|line| line.split(' ').next().unwrap().into()).collect();
        let Some(levels) = as_slurm_sees_it(&scratch, &servers) else { return };
        assert_eq!(levels[&0].iter().map(BTreeSet::len).sum::<usize>(), servers.len());
        assert!(levels.values().flatten().any(|nodes| *nodes == servers));
        assert!(levels.len() >= height, "{}", levels.len());
    }
}

#[test]
fn graphviz_draws_every_cable_and_shows_names_as_text() {
    let scratch = hostile();
    scratch.lanewright("export dot f.topo -o f.dot").exits(0);
    let Some(dot) = program("dot") else { return };
    let drawn = Run::of(&mut scratch.command(dot, "-Tjson f.dot")).exits(0);
    assert_eq!(drawn.stderr, "");
    let drawn = drawn.json();
    assert_eq!(drawn["edges"].as_array().unwrap().len(), 48);
    let operations =
        drawn["objects"].as_array().unwrap().iter().filter_map(|node| node["_ldraw_"].as_array());
    let texts: Vec<&str> = operations.flatten().filter_map(|operation| operation["text"].as_str()).collect();
    for name in HOSTILE {
        assert_eq!(texts.iter().filter(|text| **text == name).count(), 2, "{name} in {texts:?}");
    }
}

#[test]
fn names_stay_text_in_csv_and_json() {
    let scratch = hostile();
    let sheet = scratch.lanewright("export csv f.topo").exits(0).stdout;
    let rows: Vec<_> =
        csv::Reader::from_reader(sheet.as_bytes()).into_records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 48);
    for name in [HOSTILE[0], "'=cmd()", HOSTILE[2]] {
        assert!(rows.iter().any(|row| &row[3] == name), "{name}");
    }
    let fabric = scratch.lanewright("export json f.topo --json").json();
    assert_eq!(
        (&fabric["endpoints"][2]["name"], &fabric["topology"]["kind"]),
        (&HOSTILE[2].into(), &"fat-tree".into())
    );
    let wrapped = generated(TREE).lanewright("export slurm f.topo --json").json();
    assert!(wrapped["text"].as_str().unwrap().contains("SwitchName="));
}
