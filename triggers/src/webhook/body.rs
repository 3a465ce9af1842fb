//! Reading a body within limits of size, time and shared memory.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures_util::StreamExt;
use nightdesk_core::units::Size;
use tokio::time::timeout;

use super::refusal::Refusal;

const DEADLINE: Duration = Duration::from_secs(30);
const SHARED_BYTES: usize = 192 << 20;
/// Each request has this much for itself, so that large bodies cannot crowd ordinary ones out.
/// The listener's cap on connections bounds the sum.
const OWN_BYTES: usize = 128 << 10;

/// The memory that requests under way have taken beyond what each has for itself.
#[derive(Default)]
pub struct Memory(AtomicUsize);

impl Memory {
    pub fn share(&self) -> Share<'_> {
        Share {
            memory: self,
            taken: 0,
        }
    }
}

/// One request's part of the [`Memory`], given back on drop.
pub struct Share<'a> {
    memory: &'a Memory,
    taken: usize,
}

impl Share<'_> {
    /// Makes room for the request to hold `bytes` in all.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Refusal> {
        let more = bytes.saturating_sub(OWN_BYTES + self.taken);
        let add = |used| Some(used + more).filter(|sum| *sum <= SHARED_BYTES);
        (self.memory.0)
            .try_update(Ordering::Relaxed, Ordering::Relaxed, add)
            .map_err(|_| Refusal::NoRoom)?;
        self.taken += more;
        Ok(())
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.memory.0.fetch_sub(self.taken, Ordering::Relaxed);
    }
}

/// Memory is taken as bytes arrive: announcing a large body reserves nothing.
pub async fn read(body: Body, limit: Size, share: &mut Share<'_>) -> Result<Vec<u8>, Refusal> {
    if body.size_hint().lower() > limit.0 as u64 {
        return Err(Refusal::TooLarge(limit));
    }
    let gather = async {
        let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| Refusal::Unreadable("the body broke off".to_owned()))?;
            let size = bytes.len() + chunk.len();
            if size > limit.0 {
                return Err(Refusal::TooLarge(limit));
            }
            share.grow_to(size)?;
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    };
    timeout(DEADLINE, gather)
        .await
        .unwrap_or(Err(Refusal::TooSlow))
}
