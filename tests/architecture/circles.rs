//! No two sibling modules import each other, directly or round a circle.

use std::collections::{BTreeMap, BTreeSet};

use super::crates::workspace;
use super::source::{Crate, Segments};

/// For each module, the siblings that it or a module inside it uses, each with one name as evidence.
type Imports = BTreeMap<Segments, BTreeMap<Segments, String>>;

fn imports(source: &Crate) -> Imports {
    let mut imports = Imports::new();
    // A unit test may drive any part of its crate.
    let modules = source.modules.iter();
    for (name, module) in modules.filter(|(name, _)| !name.iter().any(|part| part == "tests")) {
        // A lone word in lower case is a variable, or else it has come with a `use`.
        let is_item = |path: &&Segments| {
            path.len() > 1 || path.iter().any(|word| word.starts_with(char::is_uppercase))
        };
        for path in module.paths.iter().filter(is_item) {
            let target = source.resolve(name, path).unwrap_or_default();
            if let Some(fork) = name.iter().zip(&target).position(|(a, b)| a != b) {
                let used = imports.entry(name[..=fork].to_vec()).or_default();
                used.insert(target[..=fork].to_vec(), path.join("::"));
            }
        }
    }
    imports
}

fn reaches(imports: &Imports, from: &Segments, goal: &Segments) -> bool {
    let (mut seen, mut open) = (BTreeSet::new(), vec![from]);
    while let Some(module) = open.pop() {
        if seen.insert(module) {
            open.extend(imports.get(module).into_iter().flat_map(BTreeMap::keys));
        }
    }
    seen.contains(goal)
}

/// Each import that is a part of a circle.
fn circles(source: &Crate) -> Vec<String> {
    let (imports, mut found) = (imports(source), Vec::new());
    for (from, used) in &imports {
        for (to, path) in used.iter().filter(|(to, _)| reaches(&imports, to, from)) {
            found.push(format!("{} -> {} ({path})", from.join("::"), to.join("::")));
        }
    }
    found
}

#[test]
fn no_modules_import_each_other() {
    let mut found = Vec::new();
    for package in workspace() {
        // The benchmark is no part of the daemon.
        if package.name == "nightdesk-bench" {
            continue;
        }
        let source = Crate::read(&package.src());
        assert!(
            !imports(&source).is_empty(),
            "{} was not understood",
            package.name
        );
        found.extend(
            circles(&source)
                .iter()
                .map(|import| format!("{}: {import}", package.name)),
        );
    }
    assert!(
        found.is_empty(),
        "these imports form circles:\n{}",
        found.join("\n")
    );
}

#[test]
fn a_circle_is_found_however_it_is_written() {
    let with = |b: &str| {
        circles(&Crate::of(&[
            ("lib.rs", "mod top;"),
            (
                "top/mod.rs",
                "pub use a::{A as Renamed}; pub use c::*; pub struct Own;",
            ),
            ("top/a/mod.rs", "mod inner; pub use inner::A;"),
            ("top/a/inner.rs", "pub struct A(crate::top::b::B);"),
            ("top/b.rs", &format!("pub struct B; {b}")),
            ("top/c.rs", "pub struct C(super::a::A);"),
        ]))
    };
    assert_eq!(
        with("use super::a::A;"),
        [
            "top::a -> top::b (crate::top::b::B)",
            "top::b -> top::a (super::a::A)"
        ]
    );
    for (b, length) in [
        ("use crate::top::{Own, a::{self}};", 2),
        ("use super::Renamed;", 2),
        ("use super::*; fn f(_: Renamed) {}", 2),
        ("use crate::top; fn f() { top::a::A::new('\"'); }", 2),
        ("mod deep { use super::super::a::A; }", 2),
        ("use super::C;", 3),
        ("use super::Own; use std::*;", 0),
        ("// super::a::A\nconst S: &str = \"super::a::A\";", 0),
        ("mod tests { use crate::top::a::A; }", 0),
    ] {
        assert_eq!(with(b).len(), length, "{b}");
    }
}
