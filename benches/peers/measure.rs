//! Runs lanewright and its peers, and takes their time and memory.

use std::fmt;
use std::time::Instant;

use serde_json::Value;

use crate::subnet::Subnet;
use crate::support::{self, BINARY, Run, Scratch};

/// A command of ours is repeated this often, or until it has had `BUDGET` seconds.
const RUNS: usize = 5;
const BUDGET: f64 = 4.0;

#[derive(Clone, Default)]
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_bytes: f64,
    pub stdout: String,
}

impl Cost {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Switches times LIDs, from the JSON of `route`.
    pub fn entries(&self) -> f64 {
        let count = |name: &str| self.json()["fabric"][name].as_f64().unwrap();
        count("switches") * (count("switches") + count("hosts"))
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = if self.seconds < 1.0 { 3 } else { 2 };
        write!(f, "{:.digits$} s, {:.0} MB", self.seconds, self.peak_bytes / 1e6)
    }
}

/// A folder with one generated fabric, `fabric.topo`.
pub struct Bench(pub Scratch);

impl Bench {
    pub fn new(fabric: &str) -> Bench {
        let scratch = Scratch::new();
        scratch.lanewright(&format!("generate {fabric} -o fabric.topo")).exits(0);
        Bench(scratch)
    }

    /// One between two switches, as `--fail` takes it.
    pub fn a_cable(&self) -> String {
        let dump = self.0.read("fabric.topo");
        let cable = dump.lines().find(|line| line.starts_with('[') && line.contains("\"S-")).unwrap();
        let (guid, port) = cable.split_once("\"S-").unwrap().1.split_once("\"[").unwrap();
        format!("0x{guid}:{}", port.split(']').next().unwrap())
    }

    /// The `max_load` of an engine of OpenSM, from its dump of the tables.
    pub fn opensm_load(&self, engine: &str) -> u64 {
        self.sweep(&format!("-R {engine} -Q -D 0x43 --dump_files_dir ."));
        let judged = self.0.lanewright("verify fabric.topo --lfts opensm-lfts.dump --json").json();
        judged["load"]["max_load"].as_u64().unwrap()
    }

    pub fn once(&self, program: &str, arguments: &str) -> (Cost, Run) {
        let mut command = self.0.command("time", &format!("-o cost -f '%U %S %M' {program} {arguments}"));
        let start = Instant::now();
        let run = Run::of(&mut command);
        let seconds = start.elapsed().as_secs_f64();
        let [user, system, peak] = last_numbers(&self.0.read("cost"));
        (
            Cost {
                seconds,
                cpu_seconds: user + system,
                peak_bytes: peak * 1024.0,
                stdout: run.stdout.clone(),
            },
            run,
        )
    }

    /// The run of median wall time.
    pub fn ours(&self, arguments: &str) -> Cost {
        let mut costs: Vec<Cost> = Vec::new();
        while costs.len() < RUNS && costs.iter().map(|cost| cost.seconds).sum::<f64>() < BUDGET {
            let (cost, run) = self.once(&support::quoted(BINARY.as_ref()), arguments);
            run.exits(0);
            costs.push(cost);
        }
        costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        costs.swap_remove(costs.len() / 2)
    }

    /// Read, route, verify, and write the bundle to `out`.
    pub fn route(&self, options: &str) -> Cost {
        self.ours(&format!("route fabric.topo -o out --emit bundle --json {options}"))
    }

    /// Runs OpenSM for one sweep, and gives what it prints.
    fn sweep(&self, options: &str) -> String {
        let net = self.0.read("fabric.topo");
        let subnet = Subnet::start(&self.0.path(""), &net);
        let host = net.lines().find(|line| line.starts_with("Ca")).unwrap().split('"').nth(1).unwrap();
        let mut opensm = subnet.client(host, &format!("opensm {options} --once -f opensm.log"));
        Run::of(opensm.env("LD_LIBRARY_PATH", self.0.path(""))).exits(0).stdout
    }

    fn build_stopwatch(&self) {
        let source = support::project("benches/peers/stopwatch.c");
        let flags = format!("-isystem /usr/include/infiniband -fPIC -shared -o libstopwatch.so {source}");
        Run::of(&mut self.0.command("cc", &flags)).exits(0);
    }

    /// The routing phase of the sweep after a cable between switches is pulled. `conf` has OpenSM's options.
    pub fn opensm_after_a_pull(&self, conf: &str) -> Cost {
        self.build_stopwatch();
        let (net, [log, printed, pulled]) = (
            self.0.read("fabric.topo"),
            ["opensm.log", "opensm.out", "pulled"].map(|name| self.0.path(name)),
        );
        [&log, &pulled].iter().for_each(|path| drop(std::fs::remove_file(path)));
        self.0.write("peer.conf", format!("{conf}\nsweep_interval 1\n"));
        let mut subnet = Subnet::start(&self.0.path(""), &net);
        let host = net.lines().find(|line| line.starts_with("Ca")).unwrap().split('"').nth(1).unwrap();
        let mut command = subnet.client(host, "opensm -F peer.conf -d 2 -f opensm.log");
        command.env("LD_LIBRARY_PATH", self.0.path("")).env("STOPWATCH_AFTER", &pulled);
        let mut opensm = crate::subnet::spawn(&mut command, &printed);
        opensm.await_log(&log, |text| text.contains("SUBNET UP"));
        self.0.write("pulled", "");
        subnet.console(&format!("Unlink \"S-{}]", self.a_cable()[2..].replace(':', "\"[")));
        let [status, seconds, peak] =
            last_numbers(&opensm.await_log(&printed, |text| text.contains("routed ")));
        assert!(status == 0.0, "{}", self.0.read("opensm.log"));
        Cost { seconds, peak_bytes: peak * 1024.0, ..Cost::default() }
    }

    /// The routing phase alone. The memory is that of all OpenSM up to its end.
    pub fn opensm(&self, engine: &str) -> Cost {
        self.build_stopwatch();
        self.0
            .write("peer.conf", format!("routing_engine {engine}\nqos TRUE\nevent_plugin_name stopwatch\n"));
        let printed = self.sweep("-F peer.conf");
        let [status, seconds, peak] = last_numbers(&printed);
        assert!(status == 0.0, "{engine} did not route:\n{printed}{}", self.0.read("opensm.log"));
        Cost { seconds, peak_bytes: peak * 1024.0, ..Cost::default() }
    }

    /// On our own tables, once OpenSM has loaded and dumped them.
    pub fn ibdmchk(&self) -> Cost {
        self.0.lanewright("route fabric.topo -o text --emit lfts").exits(0);
        self.sweep("-R file -U text/lfts.dump -D 0x43 --dump_files_dir .");
        let (cost, run) = self.once("ibdmchk", "-s opensm-subnet.lst -f opensm.fdbs -m opensm.mcfdbs");
        run.says("-I- no credit loops found");
        cost
    }
}

fn last_numbers(text: &str) -> [f64; 3] {
    let numbers: Vec<f64> = text.lines().last().unwrap_or_default().split(' ').flat_map(str::parse).collect();
    numbers.try_into().unwrap_or_else(|_| panic!("no measurement at the end of\n{text}"))
}
