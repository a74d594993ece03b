//! The OpenSM processes on this host.
//!
//! They are found by process and not by service, because on RHEL and SUSE the service's main process
//! is a shell loop, and on Debian there is one service for each port.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};

use super::options::{self, Source};
use crate::error::{Error, Result};
use crate::fabric::Guid;
use crate::format::opensm_conf::Stated;

/// The flags that matter to a routing: the letter, the long name, and the option that each overrides.
const FLAGS: [(char, &str, &str); 8] = [
    ('F', "config", CONFIG),
    ('g', "guid", "guid"),
    ('R', "routing_engine", "routing_engine"),
    ('U', "lfts_file", "lfts_file"),
    ('l', "lmc", "lmc"),
    ('P', "Pconfig", "partition_config_file"),
    ('Y', "qos_policy_file", "qos_policy_file"),
    ('A', "ucast_cache", UCAST_CACHE),
];
const CONFIG: &str = "config";
const UCAST_CACHE: &str = "use_ucast_cache";
/// The options whose value is a file that OpenSM reads again at each heavy sweep.
const FILE_OPTIONS: [&str; 4] =
    ["lfts_file", "event_plugin_options", "qos_policy_file", "partition_config_file"];

/// One running OpenSM. Its command line is never shown, since that can hold keys.
#[derive(Clone)]
pub(crate) struct Manager {
    pub pid: i32,
    /// Its options file, with links resolved.
    pub config: Option<PathBuf>,
    /// What that file says now, with its flags on top.
    pub stated: Stated,
    /// The options that its flags override.
    pub flags: Vec<&'static str>,
    /// The files that it reads at each heavy sweep, with links resolved.
    pub files: Vec<PathBuf>,
    /// The systemd service that runs it.
    pub unit: Option<String>,
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "OpenSM (process {}{})",
            self.pid,
            self.unit.iter().map(|unit| format!(", {unit}")).join("")
        )
    }
}

pub(crate) fn running() -> Vec<Manager> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
    pids.sorted().filter_map(Manager::of).collect()
}

impl Manager {
    fn of(pid: i32) -> Option<Manager> {
        let process = PathBuf::from(format!("/proc/{pid}"));
        let read =
            |name: &str| Some(String::from_utf8_lossy(&fs::read(process.join(name)).ok()?).into_owned());
        // A process that has ended keeps its name, and loses its command line.
        let line = read("comm").filter(|name| name == "opensm\n").and_then(|_| read("cmdline"));
        let flags = flags(&line.filter(|line| !line.is_empty())?.split('\0').skip(1).collect_vec());
        let resolved = |path: &str| super::folder::resolve(&process.join("cwd").join(path)).ok();
        let config = match flags.iter().rfind(|flag| flag.0 == CONFIG) {
            Some((_, path)) => resolved(path),
            None => Source::Usual.file().and_then(|path| path.canonicalize().ok()),
        };
        let mut stated = config.as_deref().map(options::stated_by).unwrap_or_default();
        flags.iter().filter(|flag| flag.0 != CONFIG).for_each(|(name, value)| stated.set(name, value));
        let named = FILE_OPTIONS.iter().filter_map(|name| resolved(stated.get(name)?));
        let files = named.chain(config.clone()).collect();
        let unit = read("cgroup").and_then(|groups| unit_in(&groups));
        Some(Manager { pid, config, stated, flags: flags.iter().map(|flag| flag.0).collect(), files, unit })
    }

    /// Whether it loads anything from this folder, whose links are resolved.
    pub fn reads(&self, dir: &Path) -> bool {
        self.files.iter().any(|file| file.parent() == Some(dir))
    }

    /// The port that it was told to serve; without one it takes the first that is up.
    pub fn port(&self) -> Option<Guid> {
        // The flag takes hexadecimal digits with or without their prefix.
        let digits = self.stated.get("guid")?.trim_start_matches("0x");
        u64::from_str_radix(digits, 16).ok().filter(|&guid| guid != 0).map(Guid)
    }

    /// `None` if its memory map is not ours to read.
    pub fn has_plugin(&self) -> Option<bool> {
        let maps = fs::read(format!("/proc/{}/maps", self.pid)).ok()?;
        Some(String::from_utf8_lossy(&maps).contains("liblanewright"))
    }

    /// Fails if `sweep` would.
    pub fn check_signal(&self) -> Result<()> {
        self.signal(test_kill_process)
    }

    /// Makes it sweep the fabric, and read its options and tables again.
    pub fn sweep(&self) -> Result<()> {
        self.signal(|pid| kill_process(pid, Signal::HUP))
    }

    fn signal(&self, send: impl FnOnce(Pid) -> rustix::io::Result<()>) -> Result<()> {
        let sent = Pid::from_raw(self.pid).ok_or(rustix::io::Errno::SRCH).and_then(send);
        sent.map_err(|errno| Error::Refused(format!("{self} cannot be signalled: {errno}")))
    }
}

/// Runs `systemctl stop` or `start`.
pub(crate) fn systemctl(verb: &str, unit: &str) -> Result<()> {
    super::diags::output_of(Command::new("systemctl").args([verb, "--", unit])).map(drop)
}

/// OpenSM takes `-F x`, `-Fx`, `--config x`, `--config=x` and `-config x`.
fn flags(arguments: &[&str]) -> Vec<(&'static str, String)> {
    let mut found = Vec::new();
    for (index, argument) in arguments.iter().enumerate() {
        let Some(word) = argument.strip_prefix('-') else { continue };
        let (name, attached) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let by_name =
            FLAGS.iter().find(|flag| flag.1 == name.trim_start_matches('-')).map(|flag| (flag, attached));
        let by_letter = FLAGS.iter().find_map(|flag| {
            let rest = word.strip_prefix(flag.0)?;
            // `-log_file` is a long flag, and `-l2` a short one with its value.
            let is_long = flag.0.is_lowercase() && rest.starts_with(|c: char| !c.is_ascii_digit());
            (!is_long).then_some((flag, Some(rest).filter(|rest| !rest.is_empty())))
        });
        match by_name.or(by_letter) {
            Some((&(.., UCAST_CACHE), _)) => found.push((UCAST_CACHE, "TRUE".into())),
            Some((flag, value)) => {
                found.extend(
                    value.or(arguments.get(index + 1).copied()).map(|value| (flag.2, value.to_owned())),
                );
            }
            None => {}
        }
    }
    found
}

/// Only a service named after OpenSM counts: one started by hand belongs to a login's, such as sshd.
fn unit_in(control_groups: &str) -> Option<String> {
    let mut names = control_groups.split(['/', '\n']);
    names.rfind(|name| name.starts_with("opensm") && name.ends_with(".service")).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_flag_is_read() {
        for line in ["-F a.conf", "-Fa.conf", "--config a.conf", "--config=a.conf", "-config a.conf"] {
            let line = format!("-B -log_file x {line} -p 5");
            assert_eq!(flags(&line.split(' ').collect_vec()), [(CONFIG, "a.conf".to_owned())], "{line}");
        }
        let found = flags(&["-A", "-l2", "--guid", "0x11", "-Pconfig", "p", "-Rftree"]);
        assert_eq!(
            found.iter().map(|(name, value)| format!("{name} {value}")).join("; "),
            "use_ucast_cache TRUE; lmc 2; guid 0x11; partition_config_file p; routing_engine ftree"
        );
    }

    #[test]
    fn the_service_is_found_on_debian_and_rhel() {
        let debian = "0::/system.slice/system-opensm.slice/opensm@0x0002c90300a1.service\n";
        assert_eq!(unit_in(debian).unwrap(), "opensm@0x0002c90300a1.service");
        let rhel = "2:cpu:/\n1:name=systemd:/system.slice/opensm.service\n";
        assert_eq!(unit_in(rhel).unwrap(), "opensm.service");
        assert_eq!(unit_in("0::/system.slice/sshd.service\n"), None);
    }
}
