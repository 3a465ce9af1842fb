//! Real mail from other projects' test suites. `--nocapture` shows the figures.

use std::fs;
use std::path::Path;

use nightdesk_triggers::mail::message::{Content, Head, automatic};

use super::quotes::trim;
use crate::support::corpus;
use nightdesk_triggers::mail::message::route::{Relays, Route};

/// These lie among the ordinary mail, but have `Auto-Submitted` and an empty `Return-Path`.
const STRAY_BOUNCES: [&str; 2] = [
    "not/rb-issue-368-bug.eml",
    "mime_emails/raw_email_with_mimepart_without_content_type.eml",
];

/// Each file's path within `folder`, and its bytes.
fn files(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name();
    (entries.into_iter().map(Result::unwrap))
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| {
            let name = entry.path().strip_prefix(folder).unwrap().display();
            (name.to_string(), fs::read(entry.path()).unwrap())
        })
        .filter(|(name, _)| !name.contains("LICENSE"))
        .collect()
}

fn parse<'a>(name: &str, raw: &'a [u8]) -> (Head<'a>, Content) {
    let head = Head::parse(raw).unwrap_or_else(|| panic!("{name} has no head"));
    let content = Content::of(&head).unwrap_or_else(|why| panic!("{name}: {why}"));
    (head, content)
}

#[test]
#[ignore = "needs the corpus"]
fn every_mail_parses_and_only_automatic_mail_counts_as_such() {
    let (bounces, mixed) = (corpus("sisimai-bounces"), corpus("mikel-mail"));
    let (mut automatic, mut ordinary) = (Vec::new(), Vec::new());
    for (name, raw) in files(&bounces).into_iter().chain(files(&mixed)) {
        let head = parse(&name, &raw).0;
        let sign = automatic::sign(&head, &Route::of(&head, &Relays::default()));
        match name.starts_with("bsd/")
            || name.starts_with("multipart_report")
            || STRAY_BOUNCES.contains(&name.as_str())
        {
            true => automatic.push((name, sign)),
            false => ordinary.push((name, sign)),
        }
    }
    let missed: Vec<_> = automatic
        .iter()
        .filter(|(_, sign)| sign.is_none())
        .collect();
    let mistaken: Vec<_> = ordinary.iter().filter(|(_, sign)| sign.is_some()).collect();
    println!(
        "{} of {} automatic mails missed: {missed:?}",
        missed.len(),
        automatic.len()
    );
    println!(
        "{} of {} ordinary mails mistaken",
        mistaken.len(),
        ordinary.len()
    );
    assert!(missed.len() * 100 < automatic.len() * 3);
    assert!(mistaken.is_empty(), "{mistaken:?}");
}

#[test]
#[ignore = "needs the corpus"]
fn legacy_charsets_decode() {
    let folder = corpus("mikel-mail/multi_charset");
    for (name, raw) in files(&folder) {
        let (head, content) = parse(&name, &raw);
        let names: String = content
            .attachments
            .iter()
            .map(|file| file.name.as_str())
            .collect();
        let all = [head.subject, content.text, names].concat();
        let is_east_asian = |c| matches!(c, '\u{3040}'..='\u{30ff}' | '\u{ac00}'..='\u{d7a3}');
        assert!(
            all.contains(is_east_asian) && !all.contains('\u{fffd}'),
            "{name}: {all}"
        );
    }
}

#[test]
#[ignore = "needs the corpus"]
fn trimming_drops_nothing_that_the_reference_keeps() {
    let folder = corpus("email_reply_trimmer");
    let lines = |text: &str| -> Vec<String> {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        lines.map(str::to_owned).collect()
    };
    let (bodies, mut longer, mut lost) = (files(&folder.join("emails")), Vec::new(), Vec::new());
    for (name, raw) in &bodies {
        let ours = lines(&trim(&String::from_utf8_lossy(raw)));
        let theirs = lines(&fs::read_to_string(folder.join("trimmed").join(name)).unwrap());
        if let Some(line) = theirs.iter().find(|line| !ours.contains(line)) {
            lost.push((name, line.clone()));
        } else if ours != theirs {
            longer.push(name);
        }
    }
    let matching = bodies.len() - longer.len() - lost.len();
    println!(
        "{matching} of {} bodies match; these keep more: {longer:?}",
        bodies.len()
    );
    assert!(lost.is_empty(), "{lost:#?}");
    assert!(matching >= 40);
}
