//! The engine decides nothing, and the core does no I/O.

use super::source::Crate;
use crate::support::repository;

/// `*` stands for any one name.
const DECISIONS: [&str; 2] = ["Op::*", "Record::*"];
const INPUT_AND_OUTPUT: [&str; 7] = [
    "std::fs",
    "std::net",
    "std::process",
    "Timestamp::now",
    "Zoned::now",
    "Instant",
    "SystemTime",
];

/// Each path in the source that has one of the patterns in it.
fn mentions(source: &Crate, patterns: &[&str]) -> Vec<String> {
    let has = |path: &[String], pattern: &str| {
        let wanted = Vec::from_iter(pattern.split("::"));
        let mut parts = path.windows(wanted.len());
        parts.any(|part| {
            part.iter()
                .zip(&wanted)
                .all(|(name, wanted)| name == wanted || *wanted == "*")
        })
    };
    let mut found = Vec::new();
    for (name, module) in &source.modules {
        for path in &module.paths {
            if patterns.iter().any(|pattern| has(path, pattern)) {
                found.push(format!("{} in {}", path.join("::"), name.join("::")));
            }
        }
    }
    found
}

#[test]
fn the_engine_builds_no_record_and_no_store_operation() {
    let engine = Crate::read(&repository().join("crates/engine/src"));
    assert_eq!(mentions(&engine, &DECISIONS), [""; 0]);
}

#[test]
fn the_core_names_no_file_socket_process_or_clock() {
    let core = Crate::read(&repository().join("crates/core/src"));
    assert_eq!(mentions(&core, &INPUT_AND_OUTPUT), [""; 0]);
}

#[test]
fn a_name_is_found_in_code_and_not_in_prose() {
    let patterns = [&DECISIONS[..], &INPUT_AND_OUTPUT].concat();
    for (code, count) in [
        ("use std::{fmt, fs::File};", 1),
        ("fn f() { jiff::Timestamp::now(); }", 1),
        ("struct S(Instant);", 1),
        ("fn f() { [Op::Release, run::Record::Began {}] }", 2),
        ("use store::Op::*;", 1),
        (
            "fn f(_: Vec<Op>, _: NoOp::Kind) { \"std::fs\" } // Instant",
            0,
        ),
    ] {
        let source = Crate::of(&[("lib.rs", code)]);
        assert_eq!(mentions(&source, &patterns).len(), count, "{code}");
    }
}
