//! The data of a stream of server-sent events.

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt, future};
use nightdesk_core::model::ModelError;
use sse_stream::{Error, Sse, SseStream};

use crate::failure;

pub type Events<'a> = BoxStream<'a, Result<String, ModelError>>;

pub fn of(body: BoxStream<'_, Result<Bytes, ModelError>>) -> Events<'_> {
    // Some servers leave out the blank line after their last event.
    let body = body.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    SseStream::from_bytes_stream(body.map_ok(lines).try_flatten())
        .filter_map(|event| future::ready(data(event)))
        .boxed()
}

/// At a line that it does not know, the parser drops the rest of its chunk.
fn lines(chunk: Bytes) -> stream::Iter<std::vec::IntoIter<Result<Bytes, ModelError>>> {
    let lines = chunk.split_inclusive(|byte| *byte == b'\n');
    stream::iter(Vec::from_iter(lines.map(|line| Ok(chunk.slice_ref(line)))))
}

fn data(event: Result<Sse, Error>) -> Option<Result<String, ModelError>> {
    match event {
        Ok(event) => event.data.filter(|data| !data.trim().is_empty()).map(Ok),
        Err(Error::Body(error)) => Some(Err(error
            .downcast()
            .map_or_else(|_| failure::cut_short(), |error| *error))),
        Err(Error::Utf8Parse(_)) => Some(Err(failure::cut_short())),
        // The standard has a client skip such lines.
        Err(_) => None,
    }
}
