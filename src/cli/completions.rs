//! `lanewright completions`.

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::{Answer, Cli, Console};
use crate::error::Result;
use crate::ops::summary::SCHEMA;

/// Print the script that lets a shell complete these commands and their flags
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(lanewright completions bash)")]
pub(super) struct Args {
    /// The shell that will read it
    shell: Shell,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
        let text = String::from_utf8_lossy(&script);
        console.result(&json!({"schema": SCHEMA, "text": text}), || &text)?;
        Ok(Answer::Yes)
    }
}
