fn main() -> std::process::ExitCode {
    hrw_proxy::cli::main()
}
