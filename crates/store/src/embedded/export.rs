//! Reads the whole store as it was at one instant, a page at a time, between other work.

use std::ops::Range;
use std::sync::PoisonError;

use nightdesk_core::store::Key;
use nightdesk_host::store::{Item, SavedRun};
use tokio::sync::mpsc;

use super::keys::{self, BLOB, DELIVERY, DOCUMENT, HOLD, MESSAGE, RECORD, RUN};
use super::view::{View, successor};
use super::writer::Writer;
use crate::stored::Result;

pub async fn export(writer: &Writer, items: mpsc::Sender<Item>) -> Result<()> {
    let snapshot = writer.read(|state| Ok(state.disk.snapshot())).await?;
    for table in [DOCUMENT, RECORD, MESSAGE, BLOB, RUN, HOLD, DELIVERY] {
        let mut rest = Some(keys::under(&[table]));
        while let Some(range) = rest {
            let snapshot = snapshot.clone();
            let page;
            (page, rest) = writer
                .read(move |state| {
                    let kept = snapshot.lock().unwrap_or_else(PoisonError::into_inner);
                    read_page(state.disk.view_through(&kept), range)
                })
                .await?;
            for item in page {
                if items.send(item).await.is_err() {
                    return Ok(());
                }
            }
        }
    }
    Ok(())
}

type Page = (Vec<Item>, Option<Range<Vec<u8>>>);

fn read_page(view: View, range: Range<Vec<u8>>) -> Result<Page> {
    let size = match range.start[0] {
        BLOB => 1,
        RECORD => 8,
        _ => 64,
    };
    let (keys, mut items) = (view.first(range.clone(), size)?, Vec::new());
    for key in &keys {
        if key[0] == RECORD {
            let run = keys::first_run(key);
            let records = view.pack(key)?.into_iter();
            items.extend(records.map(|(index, value)| Item::Record { run, index, value }));
        } else {
            items.extend(read_item(view, key)?);
        }
    }
    Ok((items, keys.last().map(|last| successor(last)..range.end)))
}

fn read_item(view: View, key: &[u8]) -> Result<Option<Item>> {
    Ok(match key[0] {
        RUN => view.parsed(key)?.map(SavedRun::exported),
        DELIVERY => view.parsed(key)?.map(Item::Delivery),
        MESSAGE => view.parsed(key)?.map(|value| Item::Message {
            run: keys::first_run(key),
            index: keys::last_index(key),
            value,
        }),
        BLOB => view.blob(key)?.map(|(name, content)| Item::Blob {
            run: keys::first_run(key),
            name,
            content,
        }),
        HOLD => Some(Item::Hold {
            owner: keys::first_run(key),
            by: keys::holder_in_hold(key),
        }),
        _ => {
            let key = Key::from_stored(keys::text(&key[1..]));
            view.document(&key)?.map(|document| document.exported(key))
        }
    })
}
