//! The `reflectrec` command.

/// A query makes many small allocations, and reads vectors at random, which huge pages speed up.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    reflectrec::run_command(std::env::args_os()).into()
}
