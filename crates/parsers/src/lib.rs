//! The parsers of documents and pictures. They run only in a confined process, so no other library
//! of nightdesk depends on this one.

mod markdown;
mod office;
mod pdf;
mod picture;
mod sheets;

use anyhow::Result;
use nightdesk_host::html;
use nightdesk_tools::documents::{Format, Reply, Unreadable, limits};

pub fn parse(format: Format, content: &[u8]) -> Result<Reply> {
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
