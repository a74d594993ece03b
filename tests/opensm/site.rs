//! A site as an operator runs it: a subnet, an output folder, and OpenSM started as `route` says.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::read_back::{field, hex_after};
use crate::subnet::{Process, Subnet, spawn};
use crate::support::{self, Run, Scratch};

pub const DRAGONFLY: &str = "dragonfly -p 2 -a 4 -g 2 --shuffle";

/// The flag of `route` that makes OpenSM load a tree with this engine.
pub fn emit_for(engine: &str) -> &'static str {
    if engine == "file" { "" } else { "--emit all,plugin" }
}

pub struct Site {
    pub subnet: Subnet,
    pub scratch: Scratch,
    /// ibsim's names of the adapters that can run programs, in the order of the dump.
    pub hosts: Vec<String>,
    /// What `route` said would load its folder.
    command: String,
    managers: usize,
}

pub struct Manager {
    pub process: Process,
    log: PathBuf,
    /// The length of the log that has been handed out.
    read: usize,
    /// The same length when it began to run with options that lanewright wrote.
    pub ours_from: Option<usize>,
}

pub fn generated(arguments: &str) -> String {
    Scratch::new().lanewright(&format!("generate {arguments}")).exits(0).stdout
}

/// A real tree with aggregation nodes; `None` when the test must skip. ibsim knows no NDR.
pub fn production() -> Option<String> {
    Some(fs::read_to_string(support::shared("fabrics/topograph-ndr.topo")?).unwrap().replace("xNDR", "xHDR"))
}

impl Site {
    /// `engine` is `file` or `lanewright`.
    pub fn for_engine(net: &str, engine: &str) -> Option<Site> {
        if engine == "file" { Site::new(net) } else { Site::with_plugin(net) }
    }

    /// `None` when the test must skip.
    pub fn new(net: &str) -> Option<Site> {
        for name in ["opensm", "ibsim", "ibsim-run", "dump_fts", "ibdmchk", "setpriv"] {
            support::program(name)?;
        }
        let scratch = Scratch::new();
        let subnet = Subnet::start(scratch.path("").as_path(), net);
        let lines: Vec<&str> = net.lines().collect();
        let is_host = |pair: &&[&str]| {
            pair[0].starts_with("Ca") && !pair[0].contains("Aggregation") && pair[1].starts_with("[1]")
        };
        let hosts = lines.windows(2).filter(is_host).map(|pair| pair[0].split('"').nth(1).unwrap().into());
        Some(Site { subnet, scratch, hosts: hosts.collect(), command: String::new(), managers: 0 })
    }

    pub fn with_plugin(net: &str) -> Option<Site> {
        let header = Path::new("/usr/include/infiniband/opensm/osm_version.h");
        support::needed(header.exists().then_some(()), "libopensm-dev")?;
        support::program("make")?;
        let site = Site::new(net)?;
        fs::create_dir(site.scratch.path("lib")).unwrap();
        std::os::unix::fs::symlink(plugin(), site.scratch.path("lib/liblanewright.so")).unwrap();
        Some(site)
    }

    /// Runs a diagnostic program on the third host. The first two are for subnet managers.
    #[track_caller]
    pub fn ask(&self, line: &str) -> String {
        Run::of(&mut self.subnet.client(&self.hosts[2], line)).exits(0).stdout
    }

    /// Dumps the fabric to `fabric.topo`, and routes it into `out`.
    #[track_caller]
    pub fn route(&mut self, options: &str) {
        self.scratch.write("fabric.topo", self.ask("ibnetdiscover"));
        let names_options = options.contains("--opensm-conf") || options.contains("--from");
        let site = if names_options { "" } else { "--opensm-conf none" };
        let run = self.scratch.lanewright(&format!("route fabric.topo -o out {site} {options}")).exits(0);
        let printed = run.stdout.lines().find(|line| line.contains(" opensm -F "));
        self.command = printed.unwrap_or_else(|| panic!("no command in\n{}", run.stdout)).trim().into();
    }

    /// Adds to `opensm.conf`.
    pub fn configure(&self, options: &str) {
        self.scratch.write("out/opensm.conf", self.scratch.read("out/opensm.conf") + options + "\n");
    }

    /// From here on OpenSM sweeps only when signalled, so that a test sees the work of one sweep.
    pub fn sweep_on_demand(&self) {
        self.configure("sweep_on_trap FALSE\nsweep_interval 0");
    }

    /// Starts OpenSM by the printed command, on `hosts[host]`.
    pub fn launch(&mut self, host: usize, options: &str) -> Manager {
        self.managers += 1;
        let log = self.scratch.path(&format!("opensm-{}.log", self.managers));
        let line = format!("{} -f {} -d 2 -D 0x43 {options}", self.command, support::quoted(&log));
        let mut command = self.subnet.client(&self.hosts[host], &line);
        command.env("LD_LIBRARY_PATH", self.scratch.path("lib"));
        let mut manager = Manager::spawn(&mut command, log);
        manager.ours_from = Some(0);
        manager
    }

    /// Starts OpenSM, and waits until `engine` has routed the subnet.
    #[track_caller]
    pub fn deploy(&mut self, engine: &str) -> (Manager, String) {
        let mut manager = self.launch(0, "");
        let log = manager.routed_by(engine);
        (manager, log)
    }

    /// Ends the master, and gives the standby that has routed the subnet in its place.
    #[track_caller]
    pub fn fail_over(&mut self, mut master: Manager, engine: &str) -> Manager {
        // Under ibsim a standby now and then stalls in discovery, before any engine runs.
        for _ in 0..4 {
            let mut standby = self.launch(1, "--priority 1");
            standby.await_line("Entering STANDBY state");
            drop(master);
            let is_master = |_| {
                std::thread::sleep(std::time::Duration::from_millis(100));
                standby.log().contains("Entering MASTER state")
            };
            if (0..100).any(is_master) {
                standby.routed_by(engine);
                return standby;
            }
            drop(standby);
            master = self.deploy(engine).0;
        }
        panic!("no standby became master");
    }

    /// The LID that a host has now.
    pub fn lid_of(&self, host: &str) -> u16 {
        let info = Run::of(&mut self.subnet.client(host, "smpquery -D portinfo 0")).exits(0).stdout;
        field(&info, "Lid").parse().unwrap()
    }

    /// The SL with which the subnet manager answers a path query, if it answers with a path.
    pub fn path_sl(&self, query: &str) -> Option<u64> {
        let record = Run::of(&mut self.subnet.client(&self.hosts[0], &format!("saquery -p {query}"))).stdout;
        record.lines().find(|line| line.trim().starts_with("sl.")).map(|line| hex_after(line, "0x"))
    }

    pub fn unlink(&mut self, node: &str) {
        self.subnet.console(&format!("Unlink \"{node}\""));
    }
}

impl Manager {
    pub fn spawn(command: &mut Command, log: PathBuf) -> Manager {
        Manager { process: spawn(command, &log.with_extension("out")), log, read: 0, ours_from: None }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Passes over all that is in the log now, and gives its length.
    pub fn skip_log(&mut self) -> usize {
        self.read = self.log().len();
        self.read
    }

    /// The log from where it was last read, once it holds `text`.
    #[track_caller]
    pub fn await_line(&mut self, text: &str) -> String {
        let start = self.read;
        let log = self.process.await_log(&self.log, |log| log[start..].contains(text));
        self.read = start + log[start..].find(text).unwrap() + text.len();
        log[start..self.read].into()
    }

    /// Waits for the end of a sweep that loads no stage. `engine` must have routed in it.
    #[track_caller]
    pub fn routed_by(&mut self, engine: &str) -> String {
        let log = self.await_line("SUBNET UP");
        holds(&log, &format!(" {engine} tables configured on all switches"));
        if log.contains("loading stage") { log + &self.routed_by(engine) } else { log }
    }

    #[track_caller]
    pub fn sweep(&mut self, engine: &str) -> String {
        self.signal("HUP");
        self.routed_by(engine)
    }

    pub fn signal(&self, name: &str) {
        Run::of(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.process.id())])).exits(0);
    }
}

/// Whatever a test has done to the fabric or the folder, minhop must not have routed, and OpenSM
/// must not have dropped a policy, which it does whole and goes on.
impl Drop for Manager {
    fn drop(&mut self) {
        if let Some(start) = self.ours_from.filter(|_| !std::thread::panicking()) {
            let log = self.log();
            for sign in ["minhop tables configured", "QoS policy file (/", "Syntax error"] {
                let is_fault = |line: &&str| line.contains(sign) && !line.contains("Loading");
                assert_eq!(log[start..].lines().find(is_fault), None);
            }
        }
    }
}

#[track_caller]
pub fn holds(log: &str, text: &str) {
    assert!(log.contains(text), "no {text:?} in\n{log}");
}

/// Built once, by the project's Makefile.
pub fn plugin() -> &'static Path {
    static PLUGIN: OnceLock<PathBuf> = OnceLock::new();
    PLUGIN.get_or_init(|| {
        let temporary = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let plugin = temporary.join("liblanewright.so");
        let mut make = Command::new("make");
        make.arg("-C").arg(support::project_path("opensm-plugin")).arg("PROFILE=dev");
        make.arg(format!("PLUGIN={}", plugin.display())).env("CARGO_TARGET_DIR", temporary.parent().unwrap());
        // With the features of this test, cargo need not compile the library a second time.
        let features = if cfg!(feature = "plugin") { "lanewright/plugin," } else { "" };
        make.arg(format!(
            "CARGO_FLAGS=--package lanewright --lib --test opensm --no-default-features --features {features}lanewright/default"
        ));
        Run::of(&mut make).exits(0);
        plugin
    })
}

/// A port line of a switch in a dump.
#[derive(Clone)]
pub struct Cable {
    pub switch: String,
    pub port: u8,
    pub peer: String,
    pub peer_port: u8,
}

pub fn cables(dump: &str) -> Vec<Cable> {
    let number = |text: &str| text.split(['[', ']']).nth(1).unwrap().parse().unwrap();
    let (mut node, mut cables) = ("", Vec::new());
    for parts in dump.lines().map(|line| line.split('"').collect::<Vec<_>>()).filter(|parts| parts.len() > 2)
    {
        if !parts[0].starts_with('[') {
            node = parts[1];
        } else if node.starts_with("S-") {
            let (port, peer_port) = (number(parts[0]), number(parts[2]));
            cables.push(Cable { switch: node.into(), port, peer: parts[1].into(), peer_port });
        }
    }
    cables
}

impl Cable {
    pub fn joins_switches(&self) -> bool {
        self.peer.starts_with("S-")
    }

    pub fn pull(&self, site: &mut Site) {
        site.subnet.console(&format!("Unlink \"{}\"[{}]", self.switch, self.port));
    }

    pub fn plug(&self, site: &mut Site) {
        let Cable { switch, port, peer, peer_port } = self;
        site.subnet.console(&format!("Link \"{switch}\"[{port}] \"{peer}\"[{peer_port}]"));
    }
}
