//! Seeded events on a running subnet. `SOAK_EVENTS` gives their number, and `SOAK_SEED` other ones.

use std::process::Stdio;
use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::read_back::{assert_same, by_guid};
use crate::service::Service;
use crate::site::{Cable, Site, cables, emit_for, generated};
use crate::support::Run;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct Soak {
    site: Site,
    engine: &'static str,
    services: [Service; 2],
    /// The host whose manager is master.
    master: usize,
    cables: Vec<Cable>,
    pulled: Vec<Cable>,
    is_drained: bool,
    random: Pcg64,
}

impl Soak {
    /// OpenSM sweeps as it does on a trap. By files, the timer runs next.
    fn settle(&mut self) {
        self.services[self.master].sweep(&self.site, self.engine);
        if self.engine == "file" {
            self.deploy("--timer");
        }
        let verdict = &self.site.audit("").exits(0).json()["verdict"];
        assert_eq!(verdict["undelivered_management_pairs"], 0, "{verdict}");
    }

    fn deploy(&self, options: &str) {
        self.site.run_deploy(self.master, &format!("out {options}")).exits(0);
    }

    fn pull(&mut self, is_wanted: impl Fn(&Cable) -> bool) {
        let is_in = |cable: &&Cable| {
            !self.pulled.iter().any(|own| (&own.switch, own.port) == (&cable.switch, cable.port))
        };
        let choice: Vec<&Cable> = self.cables.iter().filter(is_in).filter(|cable| is_wanted(cable)).collect();
        let cable = (*choice.choose(&mut self.random).unwrap()).clone();
        cable.pull(&mut self.site);
        self.pulled.push(cable);
    }

    fn plug_all(&mut self) {
        std::mem::take(&mut self.pulled).iter().for_each(|cable| cable.plug(&mut self.site));
    }

    fn pull_a_trunk(&mut self) {
        // Each switch has three ways up, so two faults cannot part the fabric.
        if self.pulled.len() >= 2 {
            self.plug_all();
        }
        self.pull(Cable::joins_switches);
    }

    /// A switch that none of the hosts which run programs hangs on.
    fn a_switch(&mut self) -> String {
        let is_needed = |switch: &str| {
            self.cables.iter().any(|own| own.switch == switch && self.site.hosts[..3].contains(&own.peer))
        };
        let switches: Vec<&Cable> = self.cables.iter().filter(|cable| !is_needed(&cable.switch)).collect();
        switches.choose(&mut self.random).unwrap().switch.clone()
    }

    /// Its cables come back one half after the other.
    fn reboot(&mut self) {
        self.plug_all();
        let switch = self.a_switch();
        let own = self.cables.iter().filter(|cable| cable.switch == switch || cable.peer == switch);
        let mut own: Vec<Cable> = own.cloned().collect();
        own.sort_by_key(|cable| !cable.joins_switches());
        own.iter().for_each(|cable| cable.pull(&mut self.site));
        self.settle();
        self.pulled = own.split_off(own.len() / 2);
        own.iter().for_each(|cable| cable.plug(&mut self.site));
        self.settle();
        self.plug_all();
    }

    fn drain(&mut self) {
        self.is_drained ^= true;
        let verb = if self.is_drained { "drain" } else { "undrain" };
        self.site.scratch.lanewright(&format!("{verb} out leaf7:5 core2")).exits(0);
        self.deploy("");
    }

    /// The dump lacks a switch that OpenSM still has.
    fn time_out(&mut self) {
        self.deploy("--timer");
        let (switch, tables) = (self.a_switch(), self.site.entries());
        self.site.subnet.console(&format!("Error \"{switch}\" 100"));
        self.deploy("--timer");
        self.site.subnet.console(&format!("Error \"{switch}\" 0"));
        assert_same(&self.site.entries(), &tables);
    }

    /// By files it dies once a stage is in the live folder, and otherwise at any time.
    fn kill_deploy(&mut self) {
        self.pull_a_trunk();
        let line = format!("lanewright deploy out --live sm{}/live", self.master);
        let mut run = self
            .site
            .on_host(self.master, &line)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let stage = self.site.scratch.path(&format!("sm{}/live/stage.bundle", self.master));
        let patience = if self.engine == "file" { u32::MAX } else { self.random.random_range(0..200) };
        for _ in 0..patience {
            if stage.exists() || run.try_wait().unwrap().is_some() {
                break;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        run.kill().unwrap();
        run.wait().unwrap();
    }

    /// The other host's manager starts from what `deploy` gave it, on switches that hold older tables.
    fn take_over(&mut self) {
        let (old, new) = (self.master, 1 - self.master);
        self.site.run_deploy(new, "out --standby-only").exits(0);
        Run::of(&mut self.site.on_host(old, "systemctl stop -- opensm.service")).exits(0);
        self.pull_a_trunk();
        self.services[new].manager.skip_log();
        Run::of(&mut self.site.on_host(new, "systemctl start -- opensm.service")).exits(0);
        self.services[new].manager.await_line("SUBNET UP");
        self.master = new;
    }
}

fn soak(engine: &'static str) {
    let net = generated("fat-tree --radix 6 --levels 3");
    let Some(mut site) = Site::for_engine(&net, engine) else { return };
    site.route(&format!("--hold-down 0 {}", emit_for(engine)));
    site.sweep_on_demand();
    let mut services = [Service::deployed(&site), Service::stopped(&site, 1, "")];
    services[1].use_live_folder(&site);
    let baseline = by_guid(&site.entries());
    let is_once = |cable: &Cable| !cable.joins_switches() || cable.switch < cable.peer;
    let (cables, random) =
        (cables(&net).into_iter().filter(is_once).collect(), Pcg64::seed_from_u64(setting("SOAK_SEED", 1)));
    let mut soak =
        Soak { site, engine, services, master: 0, cables, pulled: Vec::new(), is_drained: false, random };
    for number in 0..setting("SOAK_EVENTS", 20) {
        // The first events are one of each kind.
        let kind = if number < 8 { number } else { soak.random.random_range(0..10) };
        println!("event {number} is of kind {kind}");
        let others = soak.site.hosts[3..].to_vec();
        match kind {
            0 => soak.drain(),
            1 => soak.pull(|cable| others.contains(&cable.peer)),
            2 => soak.kill_deploy(),
            3 => soak.time_out(),
            4 => soak.take_over(),
            5 => soak.reboot(),
            6 => soak.plug_all(),
            _ => soak.pull_a_trunk(),
        }
        soak.settle();
    }
    soak.plug_all();
    if soak.is_drained {
        soak.drain();
    }
    soak.settle();
    assert_same(&by_guid(&soak.site.entries()), &baseline);
    soak.site.assert_sound();
}

#[test]
fn by_files_the_tables_are_sound_after_every_event_and_the_baselines_at_the_end() {
    soak("file");
}

#[test]
fn under_the_plugin_they_are_too() {
    soak("lanewright");
}
