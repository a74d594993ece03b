//! `lanewright schedule`.

use std::path::{Path, PathBuf};

use super::{Answer, Console};
use crate::error::Result;
use crate::job::{scenario, schedule};
use crate::report::simulation::ScheduleView;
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
        let done = schedule::schedule(
            &self.dir,
            &self.messages,
            self.ranks.as_deref(),
            self.sync,
            &console.progress(),
        )?;
        done.differences.iter().for_each(|difference| console.warn(difference));
        match &self.output {
            Some(path) if path == Path::new("-") => console.stream(|out| out.write_all(&done.csv()))?,
            output => {
                output.iter().try_for_each(|path| scenario::write_file(path, &done.csv()))?;
                console.result(&done.schedule, || ScheduleView(&done.schedule))?;
            }
        }
        Ok(Answer::from(done.differences.is_empty()))
    }
}
