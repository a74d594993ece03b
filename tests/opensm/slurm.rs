//! The prolog and epilog, under a real Slurm whose nodes all run on this host.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use crate::read_back::{assert_same, by_guid};
use crate::service::Service;
use crate::site::{Site, generated};
use crate::subnet::{Process, spawn};
use crate::support::{self, Run, project_path, quoted};

/// On three leaves, so that the baseline's routes for a butterfly share links.
const NODES: [&str; 8] =
    ["node00000", "node00001", "node00002", "node00003", "node00004", "node00008", "node00012", "node00016"];

struct Cluster {
    _daemons: Vec<Process>,
    _service: Service,
    site: Site,
}

#[track_caller]
fn until(what: &str, mut is_done: impl FnMut() -> bool) {
    assert!(
        (0..600).any(|_| is_done() || (std::thread::sleep(Duration::from_millis(100)), false).1),
        "gave up on {what}"
    );
}

impl Cluster {
    /// `None` when the test must skip.
    fn start() -> Option<Cluster> {
        ["munged", "slurmctld", "slurmd", "sbatch"]
            .into_iter()
            .try_for_each(|name| support::program(name).map(drop))?;
        let mut site = Site::new(&generated("fat-tree --radix 8 --levels 2"))?;
        site.route("");
        let service = Service::deployed(&site);
        let (dir, user) = (site.scratch.path(""), Run::of(&mut site.scratch.command("id", "-un")).stdout);
        let (dir, listeners) = (dir.display(), [(); 9].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()));
        let ports = listeners.map(|listener| listener.local_addr().unwrap().port());
        let nodes: String = NODES
            .iter()
            .zip(&ports[1..])
            .map(|(name, port)| {
                format!("NodeName={name} NodeHostname={name} NodeAddr=127.0.0.1 Port={port}\n")
            })
            .collect();
        site.scratch.write(
            "slurm.conf",
            format!(
                "ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nSlurmctldPort={}\nSlurmUser={user}SlurmdUser={user}\
                 AuthInfo=socket={dir}munge.socket\nCommunicationParameters=NoCtldInAddrAny\nStateSaveLocation={dir}\n\
                 SlurmctldPidFile={dir}slurmctld.pid\nSlurmctldLogFile={dir}slurmctld.log\nSlurmdPidFile={dir}%n.pid\nSlurmdSpoolDir={dir}%n\n\
                 SlurmdLogFile={dir}%n.log\nMailProg=/bin/true\nProctrackType=proctrack/pgid\nMpiDefault=none\nReturnToService=2\n\
                 SchedulerParameters=batch_sched_delay=0,sched_interval=1\nPrologSlurmctld={dir}prolog\nEpilogSlurmctld={dir}epilog\n{nodes}\
                 PartitionName=all Nodes=ALL Default=YES\n",
                ports[0]
            ),
        );
        site.scratch.write(
            "settings",
            format!("LANEWRIGHT_ROUTES={dir}out\nLANEWRIGHT_DEPLOY_OPTIONS=\"--live {dir}sm0/live\"\n"),
        );
        // slurmctld gives its scripts no environment, and here they need ibsim's.
        let model = site.on_host(0, "true");
        let variables = model
            .get_envs()
            .filter_map(|(name, value)| Some(format!("{}={} ", name.display(), quoted(value?.as_ref()))));
        let variables: String = variables.collect();
        for hook in ["prolog", "epilog"] {
            let script = quoted(&project_path("contrib/slurm").join(hook));
            let text = format!(
                "#!/bin/sh\ncd {dir}\nexport {variables} SLURM_CONF={dir}slurm.conf LANEWRIGHT_SETTINGS={dir}settings\nexec ibsim-run {script} 2>>hooks.log\n"
            );
            Run::of(
                site.scratch
                    .command("sh", &format!("-c 'printf %s \"$0\" > {hook}; chmod +x {hook}'"))
                    .arg(text),
            )
            .exits(0);
        }
        site.scratch.write("munge.key", [7; 64]);
        std::fs::set_permissions(site.scratch.path("munge.key"), std::fs::Permissions::from_mode(0o600))
            .unwrap();
        let mut cluster = Cluster { _daemons: Vec::new(), _service: service, site };
        let files = ["socket", "key-file", "pid-file", "log-file", "seed-file"]
            .map(|file| format!("--{file}={dir}munge.{}", file.trim_end_matches("-file")));
        cluster.daemon("munged", &format!("munged --foreground --force {}", files.join(" ")));
        until("munged", || cluster.site.scratch.path("munge.socket").exists());
        cluster.daemon("slurmctld", "slurmctld -D -c");
        NODES.iter().for_each(|node| cluster.daemon(node, &format!("slurmd -D -N {node}")));
        until("the nodes", || cluster.run("sinfo -h -t idle -o %D").trim() == "8");
        Some(cluster)
    }

    fn command(&self, line: &str) -> std::process::Command {
        let mut command = self.site.scratch.command("setpriv", &format!("--pdeathsig KILL {line}"));
        command.env("SLURM_CONF", self.site.scratch.path("slurm.conf")).env("PATH", support::search_path());
        command
    }

    fn daemon(&mut self, name: &str, line: &str) {
        self._daemons.push(spawn(&mut self.command(line), &self.site.scratch.path(&format!("{name}.out"))));
    }

    fn run(&self, line: &str) -> String {
        Run::of(&mut self.command(line)).stdout
    }

    /// The job runs until the file `end` exists.
    fn submit(&self, name: &str, flags: &str) {
        let script =
            format!("touch {name}.started; until [ -e end ] || [ ! -e slurm.conf ]; do sleep 0.1; done");
        Run::of(self.command(&format!("sbatch {flags} --wrap")).arg(script)).exits(0);
    }

    fn await_start(&self, name: &str) {
        until(name, || self.site.scratch.path(&format!("{name}.started")).exists());
    }

    fn jobs(&self) -> String {
        self.site.scratch.lanewright("job list out").exits(0).stdout
    }

    fn end_all(&self) {
        self.site.scratch.write("end", "");
        until("the epilogs", || self.run("squeue -h").is_empty() && self.jobs().is_empty());
        std::fs::remove_file(self.site.scratch.path("end")).unwrap();
    }
}

#[test]
fn a_job_gets_its_routes_for_as_long_as_it_runs() {
    let Some(cluster) = Cluster::start() else { return };
    let (site, baseline) = (&cluster.site, by_guid(&cluster.site.entries()));
    let slowdown = || {
        site.scratch.write("tables", site.ask("dump_fts"));
        let shown = site.scratch.lanewright(&format!(
            "job show fabric.topo --lfts tables --nodes {} --pattern butterfly --json",
            NODES.join(",")
        ));
        shown.exits(0).json()["jobs"][0]["slowdown"]["before"].as_f64().unwrap()
    };
    assert!(slowdown() > 1.5);
    site.scratch.lanewright("job add out slurm-99 --nodes 'node0002[0-9]'").exits(0);
    cluster.submit("wide", "-N 8 --comment 'x; $(touch injected) lanewright=butterfly'");
    cluster.await_start("wide");
    assert_eq!(
        (cluster.jobs().as_str(), slowdown()),
        ("slurm-1\n", 1.0),
        "{}",
        site.scratch.read("hooks.log")
    );
    cluster.end_all();
    assert_same(&by_guid(&site.entries()), &baseline);

    cluster.submit("first", "-N 3");
    cluster.submit("second", "-N 3 --comment lanewright=ring");
    cluster.submit("wrong", "-N 2 --comment lanewright=rnig");
    ["first", "second", "wrong"].into_iter().for_each(|name| cluster.await_start(name));
    assert_eq!(cluster.jobs().lines().count(), 2);
    cluster.end_all();

    // Another command holds the folder for longer than a job may wait.
    site.scratch.write("settings", site.scratch.read("settings") + "LANEWRIGHT_JOB_TIMEOUT=1\n");
    let lock = std::fs::File::open(site.scratch.path("out")).unwrap();
    rustix::fs::flock(&lock, rustix::fs::FlockOperation::LockExclusive).unwrap();
    cluster.submit("hurried", "-N 8");
    cluster.await_start("hurried");
    drop(lock);
    cluster.end_all();
    assert_same(&by_guid(&site.entries()), &baseline);
    assert!(
        !site.scratch.path("injected").exists()
            && site.scratch.read("hooks.log").contains("starts on the baseline")
    );
}
