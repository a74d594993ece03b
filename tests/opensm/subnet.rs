//! ibsim on a socket of its own, with its console, and the programs that attach to it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// A process that ends with its owner, even if the owner is killed.
pub struct Process(Child);

impl Process {
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.0.wait().unwrap()
    }

    /// Waits until `log` satisfies `is_done`, and gives its text. The process must live that long.
    #[track_caller]
    pub fn await_log(&mut self, log: &Path, is_done: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            let is_alive = self.0.try_wait().unwrap().is_none();
            let text = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
            if is_done(&text) {
                return text;
            }
            if !is_alive || start.elapsed() > PATIENCE {
                let tail = text.lines().rev().take(30).collect::<Vec<_>>().join("\n");
                panic!(
                    "gave up on {}, status {:?}; last lines first:\n{tail}",
                    log.display(),
                    self.0.try_wait()
                );
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Subnet {
    simulator: Process,
    folder: PathBuf,
    socket: String,
    commands: usize,
}

impl Subnet {
    /// `net` is an `ibnetdiscover` dump. All files go to `folder`, whose name is unique.
    pub fn start(folder: &Path, net: &str) -> Subnet {
        fs::write(folder.join("ibsim.net"), net).unwrap();
        let socket = format!("lanewright-{}{}", std::process::id(), folder.file_name().unwrap().display());
        let sizes = |kinds: &[&str]| -> Vec<usize> {
            let records = net.lines().map(|line| line.split_whitespace().take(2).collect::<Vec<_>>());
            records
                .filter(|words| words.len() == 2 && kinds.contains(&words[0]))
                .flat_map(|w| w[1].parse())
                .collect()
        };
        let (nodes, switches) = (sizes(&["Switch", "Ca", "Rt"]), sizes(&["Switch"]).len());
        let ports = nodes.iter().sum::<usize>() + nodes.len();
        let limits = format!("-N {} -S {} -P {} -L 49152", nodes.len() + 1, switches + 1, ports + 1);
        let mut command = command(folder, &socket, &format!("ibsim -s {limits} ibsim.net"));
        let simulator = spawn(command.stdin(Stdio::piped()), &folder.join("ibsim.log"));
        let mut subnet = Subnet { simulator, folder: folder.into(), socket, commands: 0 };
        subnet.console("");
        subnet
    }

    /// Runs one console command, and fails if ibsim objects to it.
    #[track_caller]
    pub fn console(&mut self, line: &str) {
        self.commands += 1;
        let (before, after) = (format!("#before {}.", self.commands), format!("#after {}.", self.commands));
        writeln!(self.simulator.0.stdin.as_mut().unwrap(), "{before}\n{line}\n{after}").unwrap();
        let log = self.simulator.await_log(&self.folder.join("ibsim.log"), |log| log.contains(&after));
        let answer = log.rsplit(&before).next().unwrap();
        assert!(!answer.contains("# ") && !answer.contains("unknown"), "{line}: {answer}");
    }

    /// A shell command on the simulated node `at`.
    pub fn client(&self, at: &str, line: &str) -> Command {
        let mut command = command(&self.folder, &self.socket, &format!("ibsim-run env {line}"));
        command.env("SIM_HOST", at).stdin(Stdio::null());
        command
    }
}

fn command(folder: &Path, socket: &str, line: &str) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", "sh", "-c", &format!("exec {line}")]).current_dir(folder);
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
    // With a server name, clients would look for the simulator on the network.
    command.env("IBSIM_SOCKNAME", socket).env_remove("IBSIM_SERVER_NAME");
    command.env("OSM_TMP_DIR", folder).env("OSM_CACHE_DIR", folder);
    command
}

pub fn spawn(command: &mut Command, output: &Path) -> Process {
    let output = File::create(output).unwrap();
    Process(command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap())
}
