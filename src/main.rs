use std::process::ExitCode;

fn main() -> ExitCode {
    return_large_blocks();
    destination_s3::run(std::env::args_os())
}

/// Once glibc has seen a large block, it keeps blocks of that size in each thread's heap after they
/// are freed. With records of 10 MB that doubled the peak memory, so the size is pinned.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn return_large_blocks() {
    // SAFETY: `mallopt` takes plain numbers, and no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn return_large_blocks() {}
