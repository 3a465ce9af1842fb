//! Packed relocations take 3 MB off the binary, and off its memory. They need glibc 2.36 to load.

use std::env::var;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if var("TARGET") == var("HOST") && glibc_version() >= Some(vec![2, 36]) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc_version() -> Option<Vec<u32>> {
    let answer = Command::new("getconf").arg("GNU_LIBC_VERSION").output();
    let answer = String::from_utf8(answer.ok()?.stdout).ok()?;
    let numbers = answer.trim().strip_prefix("glibc ")?.split('.');
    numbers.map(|number| number.parse().ok()).collect()
}
