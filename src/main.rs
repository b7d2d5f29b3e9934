//! The `rankfold` program. All but the choice of an allocator is in the library.

// The Python module brings the same one.
#[cfg(not(feature = "python"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    rankfold::run_command_line()
}
