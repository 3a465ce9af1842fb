//! Reads the paths that Rust source names, and finds the module that defines what each leads to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

/// Such as `["store", "key"]`. The crate's root has none.
pub type Segments = Vec<String>;

/// A comment, a literal, or else one token that matters.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let comments = r"//[^\n]*|/\*.*?\*/";
    let raw_strings = r####"\bb?r(?:###".*?"###|##".*?"##|#".*?"#|"[^"]*")"####;
    let literals = r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'"#;
    Regex::new(&format!(
        r"(?s){comments}|{raw_strings}|{literals}|(\w+|::|\S)"
    ))
    .unwrap()
});

#[derive(Default)]
pub struct Module {
    /// As written, with each `use` expanded to one path for each name.
    pub paths: BTreeSet<Segments>,
    defined: BTreeSet<String>,
    imported: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
}

#[derive(Default)]
pub struct Crate {
    pub modules: BTreeMap<Segments, Module>,
}

impl Crate {
    pub fn read(src: &Path) -> Self {
        let mut found = Self::default();
        for entry in WalkDir::new(src) {
            let path = entry.unwrap().into_path();
            if path.extension().is_some_and(|extension| extension == "rs") {
                let name = path.strip_prefix(src).unwrap().to_str().unwrap();
                found.add(name, &std::fs::read_to_string(&path).unwrap());
            }
        }
        found
    }

    pub fn of(files: &[(&str, &str)]) -> Self {
        let mut found = Self::default();
        files.iter().for_each(|(name, text)| found.add(name, text));
        found
    }

    fn add(&mut self, file: &str, text: &str) {
        let name = file.trim_end_matches(".rs").split('/');
        let name = name.filter(|part| !matches!(*part, "mod" | "lib"));
        let tokens = TOKEN.captures_iter(text).filter_map(|found| found.get(1));
        let tokens = Vec::from_iter(tokens.map(|token| token.as_str()));
        self.scan(&Vec::from_iter(name.map(str::to_owned)), &mut &tokens[..]);
    }

    /// Reads one module, up to the brace that closes it or to the end of the file.
    fn scan(&mut self, name: &[String], tokens: &mut &[&str]) {
        let (mut module, mut depth) = (Module::default(), 0);
        loop {
            match *tokens {
                [] => break,
                ["}", rest @ ..] if depth == 0 => {
                    *tokens = rest;
                    break;
                }
                ["mod", inner, "{", rest @ ..] => {
                    *tokens = rest;
                    self.scan(&[name, &[(*inner).to_owned()]].concat(), tokens);
                }
                ["use", rest @ ..] => {
                    *tokens = rest;
                    module.add_use(Vec::new(), tokens);
                }
                [
                    "struct" | "enum" | "trait" | "type" | "const" | "static" | "fn",
                    item,
                    ..,
                ] => {
                    if depth == 0 {
                        module.defined.insert((*item).to_owned());
                    }
                    *tokens = &tokens[1..];
                }
                [first, ..] if is_word(first) => {
                    module.paths.insert(take_path(tokens));
                }
                [mark, rest @ ..] => {
                    depth += i32::from(*mark == "{") - i32::from(*mark == "}");
                    *tokens = rest;
                }
            }
        }
        self.modules.insert(name.to_vec(), module);
    }

    /// The module that defines what `path` means in the module `from`, if that is in this crate.
    pub fn resolve(&self, from: &[String], path: &[String]) -> Option<Segments> {
        // Enough for any chain of re-exports, and it ends a circle of globs.
        self.follow(from, path, 16)
    }

    fn follow(&self, from: &[String], path: &[String], steps: u8) -> Option<Segments> {
        let Some((first, rest)) = path.split_first() else {
            return Some(from.to_vec());
        };
        let (module, child) = (self.modules.get(from)?, [from, &path[..1]].concat());
        match first.as_str() {
            "crate" => self.follow(&[], rest, steps),
            "self" => self.follow(from, rest, steps),
            "super" => self.follow(from.split_last()?.1, rest, steps),
            _ if self.modules.contains_key(&child) => {
                self.follow(&child, rest, steps).or(Some(child))
            }
            _ if module.defined.contains(first) => Some(from.to_vec()),
            _ => {
                let steps = steps.checked_sub(1)?;
                if let Some(import) = module.imported.get(first) {
                    return self.follow(from, &[import, rest].concat(), steps);
                }
                let mut own_globs = module
                    .globs
                    .iter()
                    .filter(|glob| self.starts_here(from, &glob[0]));
                own_globs
                    .find_map(|glob| self.follow(&self.follow(from, glob, steps)?, path, steps))
            }
        }
    }

    fn starts_here(&self, from: &[String], first: &String) -> bool {
        matches!(first.as_str(), "crate" | "self" | "super")
            || (self.modules).contains_key(&[from, std::slice::from_ref(first)].concat())
    }
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tokens: &mut &[&str]) {
        path.extend(take_path(tokens));
        path.pop_if(|last| last == "self");
        if tokens.first() == Some(&"::") {
            *tokens = &tokens[1..];
        }
        match *tokens {
            ["{", ..] => {
                while let ["{" | ",", rest @ ..] = *tokens {
                    *tokens = rest;
                    if tokens[0] != "}" {
                        self.add_use(path.clone(), tokens);
                    }
                }
                *tokens = &tokens[1..];
            }
            ["*", rest @ ..] => {
                *tokens = rest;
                self.paths.insert([&path[..], &["*".to_owned()]].concat());
                self.globs.push(path);
            }
            ["as", alias, rest @ ..] => {
                *tokens = rest;
                self.imported.insert((*alias).to_owned(), path.clone());
                self.paths.insert(path);
            }
            _ => {
                self.imported
                    .extend(path.last().map(|name| (name.clone(), path.clone())));
                self.paths.insert(path);
            }
        }
    }
}

fn is_word(token: &str) -> bool {
    token.starts_with(|first: char| first.is_alphanumeric() || first == '_')
}

fn take_path(tokens: &mut &[&str]) -> Segments {
    let mut path = Vec::new();
    loop {
        match *tokens {
            [word, rest @ ..] if path.is_empty() && is_word(word) => {
                path.push((*word).to_owned());
                *tokens = rest;
            }
            ["::", word, rest @ ..] if is_word(word) => {
                path.push((*word).to_owned());
                *tokens = rest;
            }
            _ => return path,
        }
    }
}
