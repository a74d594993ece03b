//! Asks the live fabric, through the programs of infiniband-diags.

use std::io::{Cursor, Read};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::fabric::{Fabric, Guid, Lid, Port, Position};
use crate::format::{self, Dump, GuidIndex, Lines, TABLE_LIMIT, lfts, one_line, sl2vl};
use crate::routing::{Lft, VlMap};

/// The programs, set to ask through one port of this host.
pub(crate) struct Diags {
    /// The GUID of the port, where it is known.
    pub port: Option<Guid>,
    /// The site's shell command in place of `ibnetdiscover -f`.
    pub discovery: Option<String>,
    arguments: Vec<String>,
}

/// The forwarding tables that the switches hold.
pub(crate) struct ReadBack {
    pub lft: Lft,
    /// By switch: whether it answered.
    pub has_table: Vec<bool>,
    /// The LID that `dump_fts` leaves out when it is the highest and a multiple of 64.
    pub unlisted: Option<Lid>,
}

impl Diags {
    /// Through a port of this host that is cabled to `fabric`, and best one of `preferred`. A host
    /// may have ports on several subnets.
    pub fn towards(fabric: &Fabric, preferred: &[Guid]) -> Result<Diags> {
        let listing = output_of(&mut command("ibstat"))?.stdout;
        let ports = linked_ports(&String::from_utf8_lossy(&listing));
        let best = ports.into_iter().min_by_key(|diags| {
            let guid = diags.port.unwrap_or_default();
            (fabric.by_port_guid(guid).is_none(), !preferred.contains(&guid))
        });
        best.ok_or_else(|| Error::Refused("no InfiniBand port of this host has a link".into()))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = command(program);
        command.args(&self.arguments);
        command
    }

    pub fn discover(&self) -> Result<Dump> {
        // It reports time-outs only on standard error, and exits 0 after them.
        let Output { stdout, stderr, .. } = match &self.discovery {
            Some(line) => output_of(&mut shell(line))?,
            None => output_of(self.command("ibnetdiscover").arg("-f"))?,
        };
        format::parse_fabric(lines("ibnetdiscover", Cursor::new(stderr).chain(Cursor::new(stdout))))
    }

    /// By the LIDs that `fabric` has. A switch that does not answer has no routes.
    pub fn forwarding_tables(&self, fabric: &Fabric) -> Result<ReadBack> {
        let io = || Error::io(Path::new("dump_fts"));
        let mut command = self.command("dump_fts");
        let mut child =
            command.arg("-n").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().map_err(io())?;
        let lft = Lft::new(fabric.switch_count(), fabric.top_lid())?;
        let mut found = ReadBack { lft, has_table: vec![false; fabric.switch_count()], unlisted: None };
        let (guids, top) = (GuidIndex::new(fabric), fabric.top_lid());
        let read = child.stdout.take().map(|stdout| {
            lfts::read(&mut lines("dump_fts", stdout), |table, _| {
                let Some(switch) = guids.switch(table.switch) else { return };
                found.has_table[switch.index()] = true;
                found.unlisted = found.unlisted.or(table.unlisted());
                for (lid, row) in (0..=top.0).map(Lid).zip(&table.rows) {
                    found.lft.set(switch, lid, row.map_or(Port::NO_ROUTE, |row| row.port));
                }
            })
        });
        let status = child.wait().map_err(io())?;
        read.transpose()?;
        match status.success() {
            true => Ok(found),
            false => Err(Error::Refused(format!("dump_fts could not read the switches ({status})"))),
        }
    }

    /// For each of some output ports, its SL2VL rows by input port.
    pub fn sl2vl_rows(&self, fabric: &Fabric, ports: &[Position]) -> Result<FxHashMap<Position, Vec<VlMap>>> {
        let mut answers = Vec::new();
        for at in ports {
            let place = [fabric[at.switch].lid.to_string(), at.port.to_string()];
            answers.extend(output_of(self.command("smpquery").arg("sl2vl").args(place))?.stdout);
        }
        let tables = sl2vl::read(fabric, &mut lines("smpquery", Cursor::new(answers)))?.sl2vl;
        let rows = |at: Position| {
            (0..=fabric[at.switch].ports).map(|n| tables.row(at.switch, Port(n), at.port)).collect()
        };
        Ok(ports.iter().map(|&at| (at, rows(at))).collect())
    }

    /// The port of the master subnet manager, if one answers.
    pub fn master(&self) -> Option<Guid> {
        let answer = output_of(&mut self.command("sminfo")).ok()?.stdout;
        guid_after(&String::from_utf8_lossy(&answer), "sm guid ")
    }

    /// The ports of all subnet managers that the master knows; none if it does not say.
    pub fn managers(&self) -> Vec<Guid> {
        let answer =
            output_of(self.command("saquery").arg("SMIR")).map(|output| output.stdout).unwrap_or_default();
        String::from_utf8_lossy(&answer).lines().filter_map(|line| guid_after(line, "GUID.")).collect()
    }
}

fn lines(program: &str, output: impl Read + 'static) -> Lines {
    Lines::new(Path::new(program), Box::new(output), TABLE_LIMIT)
}

/// Distributions put these programs in `sbin`, which is not on every user's path.
fn command(program: &str) -> Command {
    let mut path = std::env::var_os("PATH").unwrap_or_default();
    path.push(":/usr/sbin:/sbin");
    let mut command = Command::new(program);
    command.env("PATH", path).stdin(Stdio::null());
    command
}

pub(crate) fn shell(line: &str) -> Command {
    let mut shell = command("sh");
    shell.args(["-c", line]);
    shell
}

/// The output of a program that has succeeded.
pub(crate) fn output_of(command: &mut Command) -> Result<Output> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| {
        Error::Refused(format!("{program} cannot be run ({error}); `deploy` needs it on the manager's host"))
    })?;
    if output.status.success() {
        return Ok(output);
    }
    let said =
        String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let last = said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    Err(Error::Refused(format!("{program} failed ({}): {}", output.status, one_line(last))))
}

fn guid_after(text: &str, mark: &str) -> Option<Guid> {
    let digits = text.split_once(mark)?.1.trim_start_matches(['.', ' ']).strip_prefix("0x")?;
    u64::from_str_radix(digits.split(|c: char| !c.is_ascii_hexdigit()).next()?, 16).ok().map(Guid)
}

/// The InfiniBand ports with a link in the output of `ibstat`.
fn linked_ports(listing: &str) -> Vec<Diags> {
    let mut ports = Vec::new();
    for adapter in listing.split("CA '").skip(1) {
        let name = adapter.split('\'').next().unwrap_or_default();
        for port in adapter.split("\n\tPort ").skip(1) {
            let number = port.split(':').next().unwrap_or_default();
            if port.contains("LinkUp") && !port.contains("Ethernet") {
                let arguments = ["-C", name, "-P", number].into_iter().map(str::to_owned).collect_vec();
                ports.push(Diags { port: guid_after(port, "Port GUID:"), discovery: None, arguments });
            }
        }
    }
    ports
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_infiniband_ports_with_a_link_are_used() {
        let port = |number, state, guid, layer| {
            format!(
                "\n\tPort {number}:\n\t\tPhysical state: {state}\n\t\tPort GUID: {guid:#018x}\n\t\tLink layer: {layer}"
            )
        };
        let listing = format!(
            "CA 'mlx5_0'\n\tNumber of ports: 2{}{}\nCA 'mlx5_1'{}\n",
            port(1, "Polling", 0xa1, "InfiniBand"),
            port(2, "LinkUp", 0xa2, "InfiniBand"),
            port(1, "LinkUp", 0xb1, "Ethernet"),
        );
        let found = linked_ports(&listing).into_iter().map(|diags| (diags.port, diags.arguments.join(" ")));
        assert_eq!(found.collect_vec(), [(Some(Guid(0xa2)), "-C mlx5_0 -P 2".to_owned())]);
    }
}
