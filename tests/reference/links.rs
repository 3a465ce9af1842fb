//! What the manual points to is there: pages, headings, commands and tests.

use std::fs;
use std::path::Path;

use clap::CommandFactory;
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};
use regex::Regex;

use super::pages::{files, pages};
use crate::support::repository;

fn links(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let targets = Parser::new_ext(&text, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link {
            link_type: LinkType::Email,
            ..
        }) => None,
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url),
        _ => None,
    });
    let local = targets.filter(|target| !target.contains("://"));
    local.map(|target| target.to_string()).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let (mut found, mut heading) = (Vec::new(), String::new());
    for event in Parser::new(&text) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(words) | Event::Code(words) => heading += &words,
            Event::End(TagEnd::Heading(_)) => {
                heading.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                found.push(heading.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    found
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        _ => page.parent().unwrap().join(file),
    };
    target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let readme = repository().join("README.md");
    assert!(leads_somewhere(&readme, "docs/tools.md#effects"));
    assert!(!leads_somewhere(&readme, "docs/tools.md#affects"));
    assert!(!leads_somewhere(&readme, "docs/tool.md"));

    let mut broken = Vec::new();
    for page in pages() {
        let dead = links(&page).into_iter();
        let dead = dead.filter(|link| !leads_somewhere(&page, link));
        broken.extend(dead.map(|link| format!("{}: {link}", page.display())));
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn the_readme_lists_every_page() {
    let listed = links(&repository().join("README.md"));
    let mut unlisted = files("docs", |name| name.ends_with(".md"));
    unlisted.retain(|page| !listed.iter().any(|link| page.ends_with(link)));
    assert!(unlisted.is_empty(), "{unlisted:?}");
}

#[test]
fn the_page_on_the_command_line_has_every_command() {
    let page = fs::read_to_string(repository().join("docs/cli.md")).unwrap();
    let program = nightdesk_cli::Arguments::command();
    let mut names = Vec::new();
    for command in program.get_subcommands().filter(|it| !it.is_hide_set()) {
        let name = command.get_name();
        names.push(name.to_owned());
        let nested = command.get_subcommands();
        names.extend(nested.map(|nested| format!("{name} {}", nested.get_name())));
    }
    assert!(names.len() > 30);
    let has = |name: &str| [' ', '`'].map(|end| page.contains(&format!("`{name}{end}")));
    names.retain(|name| !has(name).contains(&true));
    assert_eq!(names, [""; 0]);
}

#[test]
fn the_tests_that_the_promises_name_exist() {
    let page = fs::read_to_string(repository().join("docs/reliability.md")).unwrap();
    let sources = ["tests", "crates"].map(|folder| files(folder, |name| name.ends_with(".rs")));
    let sources = sources.iter().flatten();
    let code = String::from_iter(sources.map(|file| fs::read_to_string(file).unwrap()));
    let name = Regex::new("`([a-z0-9]+(?:_[a-z0-9]+){2,})`").unwrap();
    let mut names = Vec::from_iter(name.captures_iter(&page).map(|found| found[1].to_owned()));
    assert!(names.len() > 20);
    names.retain(|name| !code.contains(&format!("fn {name}(")));
    assert_eq!(names, [""; 0]);
}
