fn main() -> std::process::ExitCode {
    nightdesk_tools::helper::intercept();
    nightdesk::cli::main()
}
