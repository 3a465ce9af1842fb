//! The manual's pages, and their fenced blocks.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::support::repository;

pub struct Block {
    /// The page and the line.
    pub place: String,
    pub language: String,
    pub code: String,
}

pub fn files(folder: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(repository().join(folder)).into_iter();
    all.map(Result::unwrap)
        .filter(|entry| is_wanted(&entry.file_name().to_string_lossy()))
        .map(walkdir::DirEntry::into_path)
        .collect()
}

pub fn pages() -> Vec<PathBuf> {
    let mut pages = files("docs", |name| name.ends_with(".md"));
    pages.extend(["README.md", "CHANGELOG.md"].map(|name| repository().join(name)));
    pages
}

pub fn blocks(page: &Path) -> Vec<Block> {
    let text = fs::read_to_string(page).unwrap();
    let mut events = Parser::new(&text).into_offset_iter();
    let mut found = Vec::new();
    while let Some((event, span)) = events.next() {
        if let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event {
            let code = events.by_ref().map_while(|(event, _)| match event {
                Event::Text(text) => Some(text.to_string()),
                _ => None,
            });
            let line = 1 + text[..span.start].matches('\n').count();
            found.push(Block {
                place: format!("{}:{line}", page.display()),
                language: language.to_string(),
                code: code.collect(),
            });
        }
    }
    found
}
