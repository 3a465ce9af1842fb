//! Turns a stranger's document into text, in a confined process: a parser that crashes, hangs or
//! eats memory costs one call and not the daemon.

use std::fmt::Write as _;
use std::io::{self, Cursor, Read, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use calamine::{Data, Reader};
use htmd::HtmlToMarkdown;
use nightdesk_triggers::support::process::{self, Limits};
use strum::{EnumString, IntoStaticStr};
use tokio::sync::Semaphore;

use crate::tools::helper::Job;
use crate::tools::sandbox::confine;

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

pub async fn to_text(format: Format, document: &[u8]) -> Result<String> {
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
    Ok(finished.stdout.text())
}

/// The other process's side of [`to_text`].
pub fn serve(format: &str) -> Result<i32> {
    confine::shut_in(MEMORY)?;
    let mut document = Vec::new();
    io::stdin().read_to_end(&mut document)?;
    let text = match format.parse()? {
        Format::Pdf => pdf(&document)?,
        Format::Spreadsheet => spreadsheet(&document)?,
        Format::Html => HtmlToMarkdown::builder()
            .skip_tags(vec!["script", "style", "noscript", "template", "svg"])
            .build()
            .convert(&*String::from_utf8_lossy(&document))?,
    };
    let mut out = io::stdout();
    out.write_all(text.as_bytes())?;
    out.flush()?;
    Ok(0)
}

fn pdf(document: &[u8]) -> Result<String> {
    let mut text = String::new();
    for (page, number) in pdf_extract::extract_text_from_mem_by_pages(document)?
        .iter()
        .zip(1..)
    {
        if !page.trim().is_empty() {
            writeln!(text, "## Page {number}\n{}", page.trim())?;
        }
    }
    Ok(text)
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
