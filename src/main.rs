/// tokio aligns each task and socket to 128 bytes. glibc's allocator pads such blocks, which adds a
/// third to an idle connection, and has no fast path for them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    hrw_proxy::cli::main()
}
