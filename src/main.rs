fn main() -> std::process::ExitCode {
    lanewright::cli::main()
}
