fn main() -> std::process::ExitCode {
    lanewright::run_command_line()
}
