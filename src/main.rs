fn main() -> std::process::ExitCode {
    nightdesk::tools::helper::intercept();
    nightdesk::cli::main()
}
