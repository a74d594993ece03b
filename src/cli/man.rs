//! `lanewright man`.

use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use itertools::Itertools;
use serde_json::json;

use super::{Answer, Cli, Console};
use crate::error::{Error, Result};
use crate::format;
use crate::ops::summary::SCHEMA;

/// Print the man page, or write one for every command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  lanewright man -o ~/.local/share/man/man1")]
pub(super) struct Args {
    /// Write lanewright.1, lanewright-route.1 and the others into this folder
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        let mut command = Cli::command().disable_help_subcommand(true);
        command.build();
        match &self.output {
            Some(folder) => {
                std::fs::create_dir_all(folder).map_err(Error::io(folder))?;
                let files = write_all(&command, folder)?;
                let text = || format!("wrote {} pages in {}\n", files.len(), folder.display());
                console.result(&json!({"schema": SCHEMA, "files": files}), text)?;
            }
            None => {
                let mut roff = Vec::new();
                page(&command).render(&mut roff).map_err(Error::io(Path::new("stdout")))?;
                let text = String::from_utf8_lossy(&roff);
                console.result(&json!({"schema": SCHEMA, "text": text}), || &text)?;
            }
        }
        Ok(Answer::Yes)
    }
}

fn page(command: &Command) -> Man {
    Man::new(command.clone()).source(concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION")))
}

/// The pages of a command and of all below it, by name.
fn write_all(command: &Command, folder: &Path) -> Result<Vec<String>> {
    let page = page(command);
    format::save(&folder.join(page.get_filename()), |out| page.render(out))?;
    let below = command.get_subcommands().map(|command| write_all(command, folder)).flatten_ok();
    [Ok(page.get_filename())].into_iter().chain(below).collect()
}
