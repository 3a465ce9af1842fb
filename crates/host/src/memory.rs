//! Has glibc's allocator give back what a large event has used. Others do so unasked.

/// By itself glibc raises this threshold up to 32 MiB, and each thread then keeps its freed blocks.
pub fn map_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set the allocator's parameters.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// For after many small values were freed, whose pages no other thread could use.
pub fn release_freed() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only returns pages that are not in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
