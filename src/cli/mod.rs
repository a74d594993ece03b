//! The command line: flags in, a job, a view out. Nothing else prints or exits.

mod built_in;
mod completions;
mod console;
mod deploy;
mod destination;
mod diff;
mod drain;
mod export;
mod fabric_args;
mod generate;
mod inspect;
mod interrupt;
mod job;
mod man;
mod report;
mod route;
mod schedule;
mod simulate;
mod sweep;
mod table_args;
mod trace;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use console::Console;

/// Deadlock-free InfiniBand routing: compute it, prove it, deploy it with OpenSM, simulate it.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 yes; 1 the answer is no (a credit loop, lost pairs, a difference); 2 could not run."
)]
struct Cli {
    /// Print one JSON object instead of text
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Inspect(inspect::Args),
    Route(route::Args),
    Deploy(deploy::Args),
    Drain(drain::DrainArgs),
    Undrain(drain::UndrainArgs),
    Job(job::Args),
    Trace(trace::Args),
    Verify(verify::Args),
    Generate(generate::Args),
    Diff(diff::Args),
    Export(export::Args),
    Schedule(schedule::Args),
    Simulate(simulate::Args),
    Sweep(sweep::Args),
    Report(report::Args),
    Completions(completions::Args),
    Man(man::Args),
}

/// What a command that could run found out.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Yes,
    No,
}

impl From<bool> for Answer {
    fn from(yes: bool) -> Answer {
        if yes { Answer::Yes } else { Answer::No }
    }
}

/// Runs the command that the process's arguments name, and gives its exit status.
pub fn run_command_line() -> ExitCode {
    let cli = Cli::parse();
    interrupt::watch();
    let console = Console::new(cli.json);
    let answer = match cli.command {
        Command::Inspect(args) => args.run(&console),
        Command::Route(args) => args.run(&console),
        Command::Deploy(args) => args.run(&console),
        Command::Drain(args) => args.run(&console),
        Command::Undrain(args) => args.run(&console),
        Command::Job(args) => args.run(&console),
        Command::Trace(args) => args.run(&console),
        Command::Verify(args) => args.run(&console),
        Command::Generate(args) => args.run(&console),
        Command::Diff(args) => args.run(&console),
        Command::Export(args) => args.run(&console),
        Command::Schedule(args) => args.run(&console),
        Command::Simulate(args) => args.run(&console),
        Command::Sweep(args) => args.run(&console),
        Command::Report(args) => args.run(&console),
        Command::Completions(args) => args.run(&console),
        Command::Man(args) => args.run(&console),
    };
    match answer {
        Ok(Answer::Yes) => ExitCode::SUCCESS,
        Ok(Answer::No) => ExitCode::from(1),
        Err(error) => {
            console.error(error);
            ExitCode::from(2)
        }
    }
}
