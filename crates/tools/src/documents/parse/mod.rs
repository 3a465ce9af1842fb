//! The parsers, and the confined process that runs them.

mod markdown;
mod office;
mod pdf;
mod picture;
mod sheets;

use std::io::{self, Read};
use std::panic;

use anyhow::{Result, anyhow};
use nightdesk_core::text::excerpt;
use nightdesk_host::html;

use super::kind::Format;
use super::limits;
use super::reply::Reply;
use super::unreadable::Unreadable;
use crate::sandbox::confine;

/// Takes a file on stdin and answers on stdout.
pub fn serve(format: &str) -> Result<i32> {
    confine::confine_parser(limits::MEMORY)?;
    let (format, mut content) = (format.parse()?, Vec::new());
    io::stdin().read_to_end(&mut content)?;
    let parsed = panic::catch_unwind(|| parse(format, &content));
    let parsed = parsed.unwrap_or_else(|_| Err(anyhow!("its parser gave up on it")));
    let reply = parsed.unwrap_or_else(|error| Reply::Unreadable(explain(error)));
    reply.write(&mut io::stdout())?;
    Ok(0)
}

fn parse(format: Format, content: &[u8]) -> Result<Reply> {
    let reply = match format {
        Format::Pdf => pdf::read(content)?,
        Format::Html => Reply::Text(web_page(content)?.into()),
        Format::Zip => Reply::Text(office::read_zip(content)?),
        Format::Compound => Reply::Text(office::read_compound(content)?),
        Format::Jpeg => picture::jpeg(content)?,
        Format::Png => picture::png(content)?,
        Format::Webp => picture::webp(content)?,
        Format::Gif => picture::gif(content)?,
    };
    Unreadable::past_bytes(limits::TEXT, "of text", reply.payload().len())?;
    Ok(reply)
}

fn web_page(content: &[u8]) -> Result<String> {
    let page = html::to_markdown(str::from_utf8(content)?);
    Ok(page.map_err(|why| Unreadable::PastLimit(format!("what a web page may hold: {why}")))?)
}

/// An error that is not our own is a parser's complaint about the file.
fn explain(error: anyhow::Error) -> Unreadable {
    error
        .downcast()
        .unwrap_or_else(|error| Unreadable::Damaged(excerpt(&error.to_string(), 200)))
}
