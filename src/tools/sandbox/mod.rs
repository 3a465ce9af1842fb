//! Runs commands under the kernel's confinement.
