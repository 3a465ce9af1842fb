//! What connecting and a session share: the byte stream, and the server's words in an error.

use std::fmt::Debug;

use async_imap::error::Error;
use nightdesk_core::text::excerpt;
use tokio::io::{AsyncRead, AsyncWrite};

pub trait Transport: AsyncRead + AsyncWrite + Unpin + Send + Debug {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Debug> Transport for T {}
pub type Stream = Box<dyn Transport>;

/// The server's own words, which async-imap wraps in a debug dump.
pub fn words(error: &Error) -> String {
    let dump = error.to_string();
    let quoted = dump.split_once("Some(\"");
    let said = quoted.and_then(|(_, rest)| rest.strip_suffix("\")"));
    excerpt(said.unwrap_or(&dump), 300)
}
