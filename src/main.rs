fn main() -> std::process::ExitCode {
    nightdesk_tools::helper::intercept(nightdesk_parsers::parse);
    nightdesk_host::memory::map_large_blocks();
    nightdesk_core::slow::set_runner(nightdesk_host::cpu::run_aside);
    nightdesk_cli::main(|config, files, secrets| {
        Box::pin(nightdesk::daemon::serve(config, files, secrets))
    })
}
