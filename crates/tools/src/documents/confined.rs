//! The confined process in which a parser runs.

use std::io::{self, Read};
use std::panic;

use anyhow::{Result, anyhow};
use nightdesk_core::text::excerpt;

use super::kind::Format;
use super::limits;
use super::reply::Reply;
use super::unreadable::Unreadable;
use crate::sandbox::confine;

pub type Parser = fn(Format, &[u8]) -> Result<Reply>;

/// Takes a file on stdin and answers on stdout.
pub fn serve(parse: Parser, format: &str) -> Result<i32> {
    confine::confine_parser(limits::MEMORY)?;
    let (format, mut content) = (format.parse()?, Vec::new());
    io::stdin().read_to_end(&mut content)?;
    let parsed = panic::catch_unwind(|| parse(format, &content));
    let parsed = parsed.unwrap_or_else(|_| Err(anyhow!("its parser gave up on it")));
    let reply = parsed.unwrap_or_else(|error| Reply::Unreadable(explain(error)));
    reply.write(&mut io::stdout())?;
    Ok(0)
}

/// An error that is not our own is a parser's complaint about the file.
fn explain(error: anyhow::Error) -> Unreadable {
    error
        .downcast()
        .unwrap_or_else(|error| Unreadable::Damaged(excerpt(&error.to_string(), 200)))
}
