//! What `deploy` found and did, as text.

use std::fmt::{self, Display, Formatter};

use super::verify::{row, rows};
use crate::ops::controller::Difference;
use crate::ops::deploy::{Deploy, Outcome};
use crate::site::folder;

impl Display for Deploy {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let way = if self.uses_plugin { "through the plugin" } else { "by files" };
        row(f, "Routing", format_args!("checksum {}, {way}", self.checksum))?;
        row(f, "Live", self.live.display())?;
        rows(f, "Manager", &self.managers)?;
        self.state.iter().try_for_each(|status| status.fmt(f))?;
        self.changes.iter().try_for_each(|difference| changes(f, difference))?;
        rows(
            f,
            "Options",
            (!self.changed_options.is_empty()).then(|| self.changed_options.join(", ") + " change"),
        )?;
        if self.outcome != Outcome::Unfit && !self.needs_restart {
            row(f, "Restart", "not needed")?;
        }
        rows(f, "Restart", self.restart_reasons.iter().map(|reason| format!("needed: {reason}")))?;
        rows(f, "Faults", &self.faults)?;
        let standbys = self.standbys.iter();
        rows(
            f,
            "Standbys",
            standbys.map(|s| format!("{}: {}", s.host, s.error.as_deref().unwrap_or("installed"))),
        )?;
        let result = match self.outcome {
            Outcome::Unfit => "refused; nothing was changed",
            Outcome::Checked => "the routing fits the fabric; nothing was changed",
            Outcome::NeedsRestart => "nothing was changed",
            Outcome::NotLoaded => "installed, but not loaded",
            Outcome::Installed => "installed; this manager loads it when it takes over",
            Outcome::Deployed => "deployed; the switches were read back, and hold the routing",
            Outcome::RolledBack => "rolled back; the switches hold the previous routing again",
            Outcome::Differs => "the switches do not hold the routing; see OpenSM's log",
        };
        row(f, "Result", result)?;
        if self.outcome == Outcome::NotLoaded { self.how_to_start(f) } else { Ok(()) }
    }
}

impl Deploy {
    fn how_to_start(&self, f: &mut Formatter) -> fmt::Result {
        let port = self.port.map_or("GUID".into(), |port| port.to_string());
        writeln!(
            f,
            "\nRestart OpenSM from the live folder, with the other flags and the environment that it has today:"
        )?;
        writeln!(f, "  {}", folder::opensm_command(&self.live))?;
        writeln!(
            f,
            "On Debian, the drop-in in /etc/systemd/system/opensm@{port}.service.d does that; on RHEL, a link"
        )?;
        writeln!(f, "to that file at /etc/rdma/opensm.conf.0. Then deploy again, to read the tables back.")
    }
}

fn changes(f: &mut Formatter, difference: &Difference) -> fmt::Result {
    let Difference { entries, switches, safe_to_mix, update, .. } = difference;
    if *entries == 0 {
        return row(f, "Changes", "none in the forwarding tables");
    }
    row(f, "Changes", format_args!("{entries} entries of {switches} switches"))?;
    match *safe_to_mix || update.stages > 0 {
        true => update.fmt(f),
        false => {
            row(f, "Update", "LIDs move with the LMC, so no stage is safe; deploy while the fabric is quiet")
        }
    }
}
