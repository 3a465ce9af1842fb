//! Reads cases from files: one from YAML, and many from CSV or JSON Lines.

mod cell;
mod row;
mod table;

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nightdesk_core::json;
use nightdesk_core::text::decode;
use serde_json::Value;
use serde_json::value::RawValue;
use walkdir::WalkDir;

use super::{Case, Cases};
use row::Row;

const MOST_ERRORS: usize = 20;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Yaml,
    Csv,
    JsonLines,
}

impl Format {
    fn of(file: &Path) -> Option<Self> {
        Some(match &*file.extension()?.to_str()?.to_ascii_lowercase() {
            "yaml" | "yml" => Self::Yaml,
            "csv" | "tsv" => Self::Csv,
            "jsonl" | "ndjson" => Self::JsonLines,
            _ => return None,
        })
    }
}

/// As a file of JSON Lines has them.
pub fn lines(cases: &Cases) -> String {
    let line = |(name, case): (&String, &Case)| {
        let mut line = serde_json::json!(case);
        line["case"] = name.as_str().into();
        line.to_string() + "\n"
    };
    cases.iter().map(line).collect()
}

/// One file, or all below a folder. `trigger` is for rows that name none. It reports all mistakes.
pub fn read(path: &Path, trigger: Option<&str>) -> Result<Cases> {
    let (mut cases, mut errors) = (Cases::new(), Vec::new());
    let is_hidden = |name: &OsStr| name.as_encoded_bytes().starts_with(b".");
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name();
    for entry in walk
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.file_name()))
    {
        let entry = entry.with_context(|| format!("cannot read {}", path.display()))?;
        let (file, is_named) = (entry.path(), entry.depth() == 0);
        let format = Format::of(file).or(is_named.then_some(Format::Yaml));
        let Some(format) = format.filter(|_| !entry.file_type().is_dir()) else {
            continue;
        };
        let name = match is_named {
            true => Path::new(entry.file_name()),
            false => file.strip_prefix(path)?,
        };
        let read = read_file(file, format, is_named, trigger);
        for (suffix, case) in read.unwrap_or_else(|error| vec![(String::new(), Err(error))]) {
            let added = case.and_then(|mut case| {
                case.load_files(file.parent().unwrap_or(path))?;
                let earlier = cases.insert(format!("{}{suffix}", name.display()), case);
                ensure!(earlier.is_none(), "an earlier case has the same name");
                Ok(())
            });
            errors.extend(
                added
                    .err()
                    .map(|it| format!("{}{suffix}: {it:#}", file.display())),
            );
        }
    }
    if let more @ 1.. = errors.len().saturating_sub(MOST_ERRORS) {
        errors.splice(MOST_ERRORS.., [format!("and {more} more mistakes")]);
    }
    ensure!(errors.is_empty(), errors.join("\n"));
    ensure!(
        !cases.is_empty(),
        "there is no .yaml file, and no row of a table, in {}; `nightdesk runs export` writes one",
        path.display()
    );
    Ok(cases)
}

/// Each case with what follows the file's name in its own.
fn read_file(
    file: &Path,
    format: Format,
    is_named: bool,
    trigger: Option<&str>,
) -> Result<Vec<(String, Result<Case>)>> {
    let bytes = std::fs::read(file)?;
    let text = decode(&bytes);
    // In a folder, a table that expects nothing is some case's attachment.
    let expects = |text: &str| text.to_lowercase().contains("expect");
    if format != Format::Yaml
        && !is_named
        && !expects(text.as_deref().unwrap_or(&String::from_utf8_lossy(&bytes)))
    {
        return Ok(Vec::new());
    }
    let rows = match (format, text) {
        (Format::Csv, None) => bail!("it is not UTF-8 text; save it as \"CSV UTF-8\""),
        (_, None) => bail!("it is not UTF-8 text"),
        (Format::Yaml, Some(text)) => return Ok(vec![(String::new(), Case::parse(&text))]),
        (Format::Csv, Some(text)) => table::rows(&text)?,
        (Format::JsonLines, Some(text)) => json_rows(&text)?,
    };
    let case = |row: Row| (format!(":{}", row.name()), row.into_case(trigger));
    Ok(rows.into_iter().map(case).collect())
}

/// An object may take several lines, as `jq` prints it.
fn json_rows(text: &str) -> Result<Vec<Row>> {
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let (mut rows, mut line, mut counted) = (Vec::new(), 1, 0);
    while let Some(object) = objects.next() {
        let object = object.context("it is not JSON Lines")?.get();
        let start = objects.byte_offset() - object.len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        let at_line = || format!("line {line}");
        let Value::Object(fields) = json::parse(object).with_context(at_line)? else {
            bail!("line {line} is not an object; write one object for each case");
        };
        rows.push(Row::of_object(line, fields).with_context(at_line)?);
    }
    Ok(rows)
}
