//! `lanewright schedule`.

use std::path::PathBuf;

use super::{Answer, Console, destination};
use crate::error::Result;
use crate::format;
use crate::report::simulation::ScheduleView;
use crate::study::schedule;
use crate::traffic::Picos;

/// Split a batch of messages into injection groups that contend little on the real routes
///
/// Inject the groups one after another, with a barrier between them. Where that would not pay,
/// there is one group. With -o or --json you get the group of every message.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A folder of `route`
    dir: PathBuf,
    /// Rows of source,destination,bytes; sources and destinations are ranks or host names
    #[arg(value_name = "MESSAGES.csv")]
    messages: PathBuf,
    /// The host of each rank: an MPI host file, or rows of rank,host [default: DIR's host order]
    #[arg(long, value_name = "FILE", visible_alias = "hostfile")]
    ranks: Option<PathBuf>,
    /// What a barrier costs [default: 1us for each doubling of the ranks]
    #[arg(long, value_name = "TIME")]
    sync: Option<Picos>,
    /// Write the messages as CSV, with a column for the group; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        let inputs = [&self.dir, &self.messages].into_iter().chain(&self.ranks).map(PathBuf::as_path);
        let file = destination::file(self.output.as_deref(), inputs, console)?;
        let prints_csv = self.output.is_some() && file.is_none();
        if prints_csv {
            console.reserve_stdout()?;
        }
        let done = schedule::schedule(
            &self.dir,
            &self.messages,
            self.ranks.as_deref(),
            self.sync,
            &console.progress(),
        )?;
        done.differences.iter().for_each(|difference| console.warn(difference));
        if prints_csv {
            console.stream(|out| out.write_all(&done.csv()))?;
        } else {
            file.map(|path| format::save_bytes(path, &done.csv())).transpose()?;
            console.result(&done.schedule, || ScheduleView(&done.schedule))?;
        }
        Ok(Answer::from(done.differences.is_empty()))
    }
}
