//! The `rankfold` program. All but the choice of an allocator is in the library.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// mimalloc asks for huge pages, of which one byte in use makes 2 MiB resident.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "mimalloc's crate has no such option")]
fn decline_huge_pages() {
    let [on, unused]: [libc::c_ulong; 2] = [1, 0];
    // SAFETY: the call takes only numbers. If it fails, the process merely holds more memory.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, on, unused, unused, unused) };
}

fn main() -> std::process::ExitCode {
    #[cfg(target_os = "linux")]
    decline_huge_pages();
    rankfold::run_command_line()
}
