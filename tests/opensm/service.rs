//! A subnet manager's host: OpenSM under a service, and `deploy` beside it.
//!
//! As on RHEL, the service's main process is a shell loop. `systemctl` and `ssh` are scripts of the
//! test. All hosts share one file system, so each has its own folder, `sm0` or `sm1`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::site::{Manager, Site};
use crate::support::{self, Run};

const LOOP: &str = r#"cd "$HOST"
while :; do
    if [ -e on ]; then
        setpriv --pdeathsig KILL opensm -F "$(cat options-file)" -f "$HOST/log" -d 2 -D 0x43 --dump_files_dir .. &
        echo $! > pid; wait; rm pid
    fi
    sleep 0.02
done
"#;

const SYSTEMCTL: &str = r#"#!/bin/sh
cd "$HOST" && [ "$3" = opensm.service ] || exit 5
case $1 in
    start) touch on ;;
    stop) rm -f on; [ ! -e pid ] || kill -KILL "$(cat pid)"; while [ -e pid ]; do sleep 0.02; done ;;
esac
"#;

const SSH: &str = r#"#!/bin/sh
[ "$4" = sm1 ] || { echo "ssh: Could not resolve hostname $4" >&2; exit 255; }
export HOST="${HOST%0}1" SIM_HOST="$STANDBY"
exec sh -c "$(printf %s "$5" | sed 's|/sm0/|/sm1/|')"
"#;

pub struct Service {
    pub manager: Manager,
    host: usize,
}

impl Site {
    /// A shell command on the host of a subnet manager.
    pub fn on_host(&self, host: usize, line: &str) -> Command {
        let folder = self.scratch.path(&format!("sm{host}"));
        if !folder.exists() {
            fs::create_dir(&folder).unwrap();
            for (name, script) in [("systemctl", SYSTEMCTL), ("ssh", SSH)] {
                // A child writes it, since a file that another thread's fork holds open cannot be run.
                let mut write =
                    self.scratch.command("sh", &format!("-c 'printf %s \"$0\" > sm{host}/{name}'"));
                Run::of(write.arg(script)).exits(0);
                fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755)).unwrap();
            }
        }
        let mut command = self.subnet.client(&self.hosts[host], line);
        command.env("PATH", format!("{}:{}", folder.display(), support::search_path()));
        command.env("HOST", &folder).env("OSM_CACHE_DIR", &folder).env("STANDBY", &self.hosts[1]);
        command.env("LD_LIBRARY_PATH", self.scratch.path("lib"));
        command
    }

    /// `lanewright deploy` on the host of a subnet manager.
    pub fn run_deploy(&self, host: usize, arguments: &str) -> Run {
        Run::of(&mut self.on_host(host, &format!("lanewright deploy --live sm{host}/live {arguments}")))
    }
}

impl Service {
    /// Starts OpenSM with an options file of the site's own, and waits for a line of its log.
    pub fn start(site: &Site, host: usize, options_file: &str, awaited: &str) -> Service {
        let mut service = Service::stopped(site, host, options_file);
        site.scratch.write(&format!("sm{host}/on"), "");
        service.manager.await_line(awaited);
        service
    }

    /// Deploys `out` for the first time, on a host where no OpenSM runs yet.
    #[track_caller]
    pub fn deployed(site: &Site) -> Service {
        let mut service = Service::stopped(site, 0, "");
        service.use_live_folder(site);
        site.run_deploy(0, "out --restart=opensm.service").exits(0).says("hold the routing");
        service.manager.await_line("SUBNET UP");
        service
    }

    pub fn stopped(site: &Site, host: usize, options_file: &str) -> Service {
        let mut command = site.on_host(host, &format!("sh -c {}", shlex::try_quote(LOOP).unwrap()));
        site.scratch
            .write(&format!("sm{host}/options-file"), site.scratch.path(options_file).to_str().unwrap());
        Service { manager: Manager::spawn(&mut command, site.scratch.path(&format!("sm{host}/log"))), host }
    }

    /// What the drop-in does: the next start is from the live folder.
    pub fn use_live_folder(&mut self, site: &Site) {
        let conf = site.scratch.path(&format!("sm{}/live/opensm.conf", self.host));
        site.scratch.write(&format!("sm{}/options-file", self.host), conf.to_str().unwrap());
        self.manager.ours_from = Some(self.manager.skip_log());
    }

    pub fn pid(&self, site: &Site) -> String {
        site.scratch.read(&format!("sm{}/pid", self.host)).trim().into()
    }

    pub fn signal(&self, site: &Site, name: &str) {
        Run::of(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.pid(site))])).exits(0);
    }

    /// Waits for a whole sweep that starts from now on.
    #[track_caller]
    pub fn sweep(&mut self, site: &Site, engine: &str) {
        self.manager.skip_log();
        self.signal(site, "HUP");
        let configured = format!(" {engine} tables configured on all switches");
        while self.manager.await_line(&configured).contains("loading stage") {}
        self.manager.await_line("SUBNET UP");
    }
}
