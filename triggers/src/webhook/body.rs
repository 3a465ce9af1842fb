//! Reading a body within limits of size, time and shared memory.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use futures_util::StreamExt;
use nightdesk_core::units::{Period, Size};
use nightdesk_host::memory;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::refusal::Refusal;

const DEADLINE: Duration = Duration::from_secs(30);
const SHARED_BYTES: usize = 192 << 20;
/// Each request has this much for itself, so that large bodies cannot crowd ordinary ones out.
/// The listener's cap on connections bounds the sum.
const OWN_BYTES: usize = 128 << 10;
/// The same two for bodies that are being parsed and stored, which takes many times their size.
const SHARED_WEIGHT: usize = 128 << 20;
const OWN_WEIGHT: usize = 512 << 10;
/// From here on it pays to have the allocator give back what a request has freed.
const HEAVY: usize = 16 << 20;

/// The memory that requests under way have taken beyond what each has for itself.
pub struct Memory {
    received: AtomicUsize,
    parsed: Semaphore,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            received: AtomicUsize::new(0),
            parsed: Semaphore::new(SHARED_WEIGHT),
        }
    }
}

impl Memory {
    /// Waits for room to parse and store a body. One that is too heavy to share goes alone.
    pub async fn turn(&self, weight: usize) -> Turn<'_> {
        let room = match weight.saturating_sub(OWN_WEIGHT).min(SHARED_WEIGHT) {
            0 => None,
            wanted => self.parsed.acquire_many(wanted as u32).await.ok(),
        };
        Turn {
            _room: room,
            weight,
        }
    }

    pub fn share(&self) -> Share<'_> {
        Share {
            memory: self,
            taken: 0,
        }
    }
}

/// To be dropped after the parsed body.
pub struct Turn<'a> {
    _room: Option<SemaphorePermit<'a>>,
    weight: usize,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.weight >= HEAVY {
            memory::release_freed();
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
    fn grow_to(&mut self, bytes: usize) -> Result<(), Refusal> {
        let more = bytes.saturating_sub(OWN_BYTES + self.taken);
        let add = |used| Some(used + more).filter(|sum| *sum <= SHARED_BYTES);
        (self.memory.received)
            .try_update(Ordering::Relaxed, Ordering::Relaxed, add)
            .map_err(|_| Refusal::NoRoom(Size(SHARED_BYTES)))?;
        self.taken += more;
        Ok(())
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.memory
            .received
            .fetch_sub(self.taken, Ordering::Relaxed);
    }
}

/// Memory is taken as bytes arrive: announcing a large body reserves nothing.
pub async fn read(body: Body, limit: Size, share: &mut Share<'_>) -> Result<Bytes, Refusal> {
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
        Ok(bytes.into())
    };
    timeout(DEADLINE, gather)
        .await
        .unwrap_or(Err(Refusal::TooSlow(Period(DEADLINE))))
}
