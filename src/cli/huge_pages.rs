//! mimalloc asks for huge pages, of which one byte in use makes 2 MiB resident. Most commands hold
//! a fifth less without them. One that fills large buffers needs a tenth more CPU time without.

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "mimalloc's crate has no such option")]
pub fn decline() {
    let [on, unused]: [libc::c_ulong; 2] = [1, 0];
    // SAFETY: the call takes only numbers. If it fails, the process merely holds more memory.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, on, unused, unused, unused) };
}

#[cfg(not(target_os = "linux"))]
pub fn decline() {}
