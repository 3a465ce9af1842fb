//! Reads a file of any kind.

use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use nightdesk_host::task;

use super::cache::{Cache, Key};
use super::charset::plain_text;
use super::convert::convert;
use super::kind::{Format, Kind};
use super::limits;
use super::reply::Reply;
use super::slot::Slot;
use super::source::Source;
use super::text::Text;
use super::unreadable::Unreadable;

static PARSED: Cache<Result<Reading, Unreadable>> = Cache::new();

#[derive(Clone, Debug)]
pub enum Reading {
    Text(Arc<Text>),
    Picture(Picture),
    /// A PDF that has no text on any page.
    Scan,
}

/// Upright, and of a type and size that models take.
#[derive(Clone, Debug)]
pub struct Picture {
    pub media_type: &'static str,
    pub content: Bytes,
}

pub async fn read(source: &Source) -> Result<Reading, Unreadable> {
    read_with(source, &mut Slot::in_turn()).await
}

pub async fn read_with(source: &Source, slot: &mut Slot) -> Result<Reading, Unreadable> {
    Unreadable::past_bytes(limits::FILE, "for one file", source.content.len())?;
    match Kind::of(source) {
        Kind::Text => Ok(Reading::Text(Arc::new(aside(source, plain_text).await?))),
        Kind::Other(why) => Err(why),
        Kind::Document(format) | Kind::Picture(format) => {
            let entry = PARSED.entry(aside(source, key).await?);
            let parsed = entry.get_or_try_init(|| parse(format, source, slot)).await;
            PARSED.trim();
            parsed?.0.clone()
        }
    }
}

/// With its size. The inner error is one that the same file would always meet.
async fn parse(
    format: Format,
    source: &Source,
    slot: &mut Slot,
) -> Result<(Result<Reading, Unreadable>, usize), Unreadable> {
    let mut decoded = Text::default();
    let reply = match format {
        Format::Html => {
            decoded = aside(source, plain_text).await?;
            convert(format, decoded.body.as_bytes(), slot).await?
        }
        _ => convert(format, &source.content, slot).await?,
    };
    let picture = |format: Format, content: Bytes| {
        let (media_type, bytes) = (format.media_type(), content.len());
        (
            Ok(Reading::Picture(Picture {
                media_type,
                content,
            })),
            bytes,
        )
    };
    Ok(match reply {
        Reply::Text(mut text) => {
            text.also_lacks(decoded);
            let bytes = text.body.len();
            (Ok(Reading::Text(Arc::new(text))), bytes)
        }
        Reply::Scan => (Ok(Reading::Scan), 0),
        Reply::FitPicture => picture(format, source.content.clone()),
        Reply::Jpeg(jpeg) => picture(Format::Jpeg, jpeg.into()),
        Reply::Unreadable(why) => (Err(why), 0),
    })
}

/// Of all that decides how a file reads.
fn key(source: &Source) -> Key {
    let mut digest = Context::new(&SHA256);
    digest.update(source.declared_charset().unwrap_or_default().as_bytes());
    digest.update(b"\n");
    digest.update(&source.content);
    digest.finish().as_ref().to_vec()
}

/// Keeps work on a whole file off the threads that serve other runs.
async fn aside<T: Send + 'static>(
    source: &Source,
    work: fn(&Source) -> T,
) -> Result<T, Unreadable> {
    let source = source.clone();
    let done = task::spawn_blocking(move || work(&source)).await;
    done.map_err(|error| Unreadable::NoReader(error.to_string()))
}
