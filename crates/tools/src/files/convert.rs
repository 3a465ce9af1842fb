//! Turns a stranger's document into text, in a confined process: a parser that crashes, hangs or
//! eats memory costs one call and not the daemon.

use std::fmt::Write as _;
use std::io::{self, Cursor, Read, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use calamine::{Data, Reader};
use nightdesk_core::text::excerpt;
use nightdesk_core::tool::Extent;
use nightdesk_host::html;
use nightdesk_host::process::{self, Limits};
use pdf_extract::{Document, ObjectId, PlainTextOutput, output_doc_page};
use strum::{EnumString, IntoStaticStr};
use tokio::sync::Semaphore;

use crate::job::Job;
use crate::sandbox::confine;

const LIMITS: Limits = Limits {
    time: Duration::from_secs(30),
    output: 16 << 20,
};
const MEMORY: u64 = 1 << 30;
static SLOTS: Semaphore = Semaphore::const_new(4);

#[derive(Clone, Copy, Debug, PartialEq, EnumString, IntoStaticStr)]
pub enum Format {
    Pdf,
    Spreadsheet,
    /// In UTF-8.
    Html,
}

/// The text, and whether it is all that the document shows.
pub async fn to_text(format: Format, document: &[u8]) -> Result<(String, Extent)> {
    let _slot = SLOTS.acquire().await?;
    let mut command = Job::Convert.command();
    command.arg(<&str>::from(format));
    let finished = process::run(command, document, LIMITS).await?;
    if !finished.status.success() {
        bail!(
            "it is damaged, encrypted or too complex ({})",
            finished.complaint()
        );
    }
    let output = finished.stdout.text();
    let (missing, text) = output.split_once('\n').unwrap_or_default();
    let extent = match missing {
        _ if finished.stdout.dropped > 0 => Extent::Partial(format!(
            "only the first {} MiB of its text were read",
            LIMITS.output >> 20
        )),
        "" => Extent::Whole,
        missing => Extent::Partial(missing.to_owned()),
    };
    Ok((text.to_owned(), extent))
}

/// The other process's side of [`to_text`]. Its first line says what the text lacks, if anything.
pub fn serve(format: &str) -> Result<i32> {
    confine::shut_in(MEMORY)?;
    let mut document = Vec::new();
    io::stdin().read_to_end(&mut document)?;
    let mut missing = String::new();
    let text = match format.parse()? {
        Format::Pdf => pdf(&document, &mut missing)?,
        Format::Spreadsheet => spreadsheet(&document)?,
        Format::Html => html::to_markdown(&String::from_utf8_lossy(&document))?,
    };
    let mut out = io::stdout();
    write!(out, "{missing}\n{text}")?;
    out.flush()?;
    Ok(0)
}

/// Empty if no page has any text.
fn pdf(document: &[u8], missing: &mut String) -> Result<String> {
    let mut document = Document::load_mem(document)?;
    if document.is_encrypted() {
        document.decrypt("")?;
    }
    let (mut text, mut unread, mut has_text) = (String::new(), Vec::new(), false);
    for (number, id) in document.get_pages() {
        let mut page = String::new();
        let read = output_doc_page(&document, &mut PlainTextOutput::new(&mut page), number);
        has_text |= !page.trim().is_empty();
        let page = match (read, page.trim()) {
            (Ok(()), "") if !is_drawn_on(&document, id) => "[This page has no text: it is blank.]",
            (Err(_), _) | (_, "") => {
                unread.push(number.to_string());
                "[This page has no text that can be read. It may be a scan.]"
            }
            (Ok(()), page) => page,
        };
        writeln!(text, "## Page {number}\n{page}")?;
    }
    if !unread.is_empty() {
        *missing = format!(
            "no text could be read on page {}",
            excerpt(&unread.join(", "), 200)
        );
    }
    Ok(if has_text { text } else { String::new() })
}

/// Whether a page has a picture or a drawing.
fn is_drawn_on(document: &Document, page: ObjectId) -> bool {
    const PAINTING: [&str; 11] = ["Do", "BI", "sh", "f", "f*", "F", "S", "s", "B", "Tj", "TJ"];
    let content = document.get_and_decode_page_content(page);
    content.map_or(true, |content| {
        let mut operations = content.operations.iter();
        operations.any(|operation| PAINTING.contains(&&*operation.operator))
    })
}

/// Each sheet under a heading, with tabs between cells.
fn spreadsheet(document: &[u8]) -> Result<String> {
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(document))?;
    let mut text = String::new();
    for name in workbook.sheet_names() {
        writeln!(text, "## Sheet {name}")?;
        for row in workbook.worksheet_range(&name)?.rows() {
            let cells: Vec<String> = row.iter().map(cell).collect();
            writeln!(text, "{}", cells.join("\t").trim_end())?;
        }
    }
    Ok(text)
}

fn cell(data: &Data) -> String {
    match data {
        Data::DateTime(time) if time.is_datetime() => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            let date = format!("{year}-{month:02}-{day:02}");
            match (hour, minute, second) {
                (0, 0, 0) => date,
                _ => format!("{date} {hour:02}:{minute:02}:{second:02}"),
            }
        }
        other => other.to_string().replace(['\t', '\r', '\n'], " "),
    }
}
