use crate::support::{self, BINARY, Run, Scratch, quoted};
use crate::{names, number, routed_tree};

#[test]
fn a_folder_gives_the_fields_of_the_contract() {
    let json = routed_tree().lanewright("simulate tree --traffic uniform --load 0.5 --json").exits(0).json();
    assert_eq!(number(&json, "/schema"), 1.0);
    assert!((number(&json, "/offered") - 0.5).abs() < 0.005);
    assert!((number(&json, "/throughput") - 0.5).abs() < 0.01);
    let [injected, delivered, in_flight, dropped] = ["injected", "delivered", "in_flight", "dropped"]
        .map(|fate| number(&json, &format!("/packets/{fate}")));
    assert_eq!(injected, delivered + in_flight + dropped);
    assert!((3.5..4.0).contains(&(number(&json, "/packet_hops") / delivered)));
    assert!(number(&json, "/latency_ns/p50") < number(&json, "/latency_ns/p99"));
    assert!(json["deadlock"].is_null() && json.get("deadlock").is_some());
}

#[test]
fn shifts_follow_the_host_order_and_adversaries_the_tables() {
    let scratch = routed_tree();
    for (pattern, least, most) in
        [("shift:5", 0.999, 1.001), ("next-group", 0.8, 1.0), ("adversarial", 0.24, 0.4)]
    {
        let json =
            scratch.lanewright(&format!("simulate tree --traffic {pattern} --load 1 --json")).exits(0).json();
        assert!((least..most).contains(&number(&json, "/throughput")), "{pattern}: {}", json["throughput"]);
    }
}

#[test]
fn a_hot_spot_is_shared_and_explained() {
    let scratch = routed_tree();
    let command = "simulate tree --traffic hotspot:0.25 --load 1";
    let json = scratch.lanewright(&format!("{command} --json")).exits(0).json();
    assert!((number(&json, "/classes/hot/throughput") - 1.0 / 8.0).abs() < 0.002);
    assert!(number(&json, "/classes/background/throughput") < 0.95);
    scratch.lanewright(command).says("congestion at ").says("contributors: ").says("victims: ");
}

#[test]
fn tables_from_elsewhere_run_as_the_folder_does() {
    let scratch = routed_tree();
    let run = |input: &str| {
        scratch.lanewright(&format!("simulate {input} --traffic shift:4 --load 1 --json")).exits(0).json()
    };
    assert_eq!(run("tree")["latency_ns"], run("tree.topo --lfts tree/lfts.dump")["latency_ns"]);
    scratch.lanewright("simulate tree.topo").exits(2).says("give --lfts FILE");
}

#[test]
fn an_edited_folder_is_run_as_edited_and_exits_1() {
    let scratch = routed_tree();
    let tables = scratch.read("tree/lfts.dump");
    scratch.write("tree/lfts.dump", tables.replace(" 006 ", " 005 "));
    assert_ne!(scratch.read("tree/lfts.dump"), tables);
    let run =
        scratch.lanewright("simulate tree --traffic shift:4 --load 1 --json").exits(1).says("lfts.dump");
    assert!(number(&run.json(), "/throughput") < 0.9);
}

#[test]
fn the_bytes_depend_on_the_seed_and_not_on_the_threads() {
    let scratch = routed_tree();
    let run = |threads: &str, seed: u32| {
        let arguments =
            format!("simulate tree --traffic hotspot:0.1 --duration 100us --seeds 3 --seed {seed} --json");
        Run::of(scratch.command(BINARY, &arguments).env("RAYON_NUM_THREADS", threads)).exits(0).stdout
    };
    assert_eq!(run("1", 1), run("3", 1));
    assert_ne!(run("1", 1), run("1", 2));
}

#[test]
fn a_scenario_is_compared_in_one_table_and_written_out() {
    let scratch = routed_tree();
    scratch.write(
        "s.toml",
        "fabric = 'tree'\nduration = '100us'\nseeds = 3\ngrid.traffic.load = [0.2, 1.0]\n\
         variants = [{ name = '=voq' }, { name = '<fifo>', switch.queues = 'fifo' }]\n\
         report.columns = [{ title = 'kept', field = 'throughput', relative_to = '=voq' }, { field = 'througput' }]",
    );
    let run = scratch.lanewright("simulate s.toml -o out").exits(0).says("the closest is `throughput`");
    run.says("Means over 3 seeds");
    let json: serde_json::Value = serde_json::from_str(&scratch.read("out/results.json")).unwrap();
    assert_eq!(names(&json), ["=voq, load=0.2", "=voq, load=1.0", "<fifo>, load=0.2", "<fifo>, load=1.0"]);
    assert!((0.5..0.8).contains(&number(&json, "/runs/3/columns/kept/mean")));
    assert!(number(&json, "/runs/3/ci95/throughput") > 0.0);
    assert!(scratch.read("out/runs.csv").contains("\n\"'=voq, load=0.2\",'=voq,0.2,3,0,1,0,,\n"));
    assert_eq!(scratch.read("out/seeds.csv").lines().count(), 13);
    assert!(scratch.read("out/links.csv").starts_with("run,variant,traffic.load,seed,from,to,port,"));
    assert!(scratch.read("out/throughput.svg").contains(">&lt;fifo&gt;<"));
}

#[test]
fn impossible_settings_are_refused_before_any_run() {
    let scratch = routed_tree();
    for (flags, reason) in [
        ("--set switch.buffer=1KiB", "less than one packet"),
        ("--set traffic.sources=nowhere", "no host \"nowhere\""),
        ("--set swich.buffer=1", "did you mean `switch`?"),
        ("--load 1.5", "from 0 to 1"),
        ("--load nan", "from 0 to 1"),
        ("--duration 5", "is no time"),
        ("--traffic trace:missing.csv", "missing.csv"),
        ("--cc dcqn", "did you mean `dcqcn`?"),
        ("--set traffic.every=1ps", "times the line rate"),
        ("--seeds 0", "`seeds` is a count"),
        ("--set routing.queues=2", "holds its own tables"),
    ] {
        let run = scratch.lanewright(&format!("simulate tree {flags} -o out")).exits(2).says(reason);
        assert!(run.stdout.is_empty() && !scratch.path("out/results.json").exists());
    }
}

#[test]
fn traces_and_goal_schedules_run_to_their_end() {
    let scratch = routed_tree();
    let elapsed = |flags: &str| {
        number(
            &scratch.lanewright(&format!("simulate tree {flags} --json")).exits(0).json(),
            "/classes/main/elapsed_ns",
        )
    };
    // Within a leaf, a full packet takes 330 ns on the wire and 263 ns on the way.
    scratch.write("t.csv", "time_us,source,destination,bytes\n7,0,1,4096\n0,2,2,1\n");
    assert!((elapsed("--traffic trace:t.csv") - 7593.0).abs() < 1.0);
    let ping = "num_ranks 2\nrank 0 {\na: send 4096b to 1 tag 1\nb: recv 4096b from 1 tag 2\nc: calc 100\nc requires b\n}\n";
    let pong = "rank 1 {\na: recv 4096b from -1 tag 1\nb: calc 1000\nc: send 4096b to 0 tag 2\nb requires a\nc requires b\n}\n";
    scratch.write("p.goal", format!("{ping}{pong}"));
    assert!((elapsed("--traffic goal:p.goal") - 2285.5).abs() < 1.0);
    // Endless traffic beside it does not keep the run going.
    assert!(
        (elapsed(
            "--traffic goal:p.goal --set classes.other.sources=8-31 --set classes.other.destinations=8-31"
        ) - 2285.5)
            .abs()
            < 1.0
    );
    scratch.write("p.goal", format!("{ping}{}", pong.replace("tag 2", "tag 3")));
    scratch.lanewright("simulate tree --traffic goal:p.goal").exits(2).says("receive of rank 0 on line 4");
}

#[test]
fn a_file_lies_beside_the_scenario_only_if_the_scenario_names_it() {
    let scratch = routed_tree();
    std::fs::create_dir(scratch.path("study")).unwrap();
    scratch.write("study/s.toml", "fabric = 'tree'\ntraffic.pattern = 'trace:t.csv'");
    scratch.write("study/t.csv", "0,1,64\n");
    scratch.write("t.csv", "0,1,64\n1,2,64\n");
    for (flags, messages) in [("", 1.0), ("--traffic trace:t.csv", 2.0)] {
        let json = scratch.lanewright(&format!("simulate study/s.toml {flags} --json")).exits(0).json();
        assert_eq!(number(&json, "/runs/0/messages"), messages);
    }
}

#[test]
fn a_collective_that_is_cut_short_says_so() {
    let scratch = routed_tree();
    let command = "simulate tree --traffic ring-allreduce";
    scratch.lanewright(&format!("{command} --duration 5us")).exits(0).says("class `main` had not finished");
    assert_eq!(scratch.lanewright(command).exits(0).stderr, "");
}

#[test]
fn times_of_no_message_are_not_taken_for_fast_ones() {
    let run = routed_tree().lanewright("simulate tree --size 10MB --duration 20us");
    run.exits(0).says("class `main` completed no message");
}

#[test]
fn the_plots_of_an_earlier_run_go() {
    let scratch = routed_tree();
    scratch.lanewright("sweep tree --duration 10us --loads 0.1,0.2 -o out").exits(0);
    std::fs::copy(scratch.path("out/throughput.svg"), scratch.path("out/mine.svg")).unwrap();
    scratch.lanewright("simulate tree --duration 10us -o out").exits(0);
    let kept = ["throughput", "throughput-over-time", "mine"]
        .map(|name| scratch.path(&format!("out/{name}.svg")).exists());
    assert_eq!(kept, [false, true, true]);
}

#[test]
fn public_flow_sizes_offer_their_load() {
    let Some(sizes) = support::shared("flow-sizes") else { return };
    let scratch = routed_tree();
    for name in
        ["GoogleRPC2008.txt", "AliStorage2019.txt", "FbHdp_distribution.txt", "WebSearch_distribution.txt"]
    {
        let size = quoted(format!("cdf:{}", sizes.join(name).display()).as_ref());
        let json = scratch
            .lanewright(&format!("simulate tree --size {size} --load 0.3 --duration 4ms --json"))
            .exits(0)
            .json();
        assert!((0.2..0.36).contains(&number(&json, "/throughput")), "{name}: {}", json["throughput"]);
    }
}

#[test]
fn a_production_fabric_simulates() {
    let Some(dump) = support::shared("fabrics/selene-compute.topo.xz") else { return };
    let scratch = Scratch::new();
    scratch.write("s.toml", format!("fabric = {dump:?}\nduration = '20us'\ntraffic.load = 0.2"));
    let json = scratch.lanewright("simulate s.toml --json").exits(0).json();
    assert!((number(&json, "/runs/0/throughput") - 0.2).abs() < 0.01);
}

#[test]
fn nested_variants_each_keep_their_label() {
    let scratch = routed_tree();
    let inner = "variants = [{ name = 'voq' }, { name = 'fifo', switch.queues = 'fifo' }]";
    scratch
        .write("s.toml", format!("fabric = 'tree'\nduration = '5us'\n[[variants]]\nname = 'light'\n{inner}"));
    let json = scratch.lanewright("simulate s.toml -o out --json").exits(0).json();
    assert_eq!(json["runs"][1]["labels"], serde_json::json!({ "variant": "light", "variant2": "fifo" }));
    assert!(scratch.read("out/runs.csv").contains("light,fifo,"));
    assert!(scratch.read("out/throughput.svg").contains(">fifo<"));
}
