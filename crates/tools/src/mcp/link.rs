//! A session that is in use, and whether it still works.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use nightdesk_host::task;
use rmcp::model::ClientRequest;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::connection::Session;
use super::failure;

/// How long a server that has left a call unanswered gets to show that it is alive.
const PING_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Link {
    pub session: Session,
    /// It speaks one of the revisions before the stateless one.
    pub shook_hands: bool,
    is_remote: bool,
    has_unanswered_call: AtomicBool,
    subscription: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl Link {
    pub fn new(session: Session, is_remote: bool) -> Self {
        let peer = session.peer_info();
        Self {
            shook_hands: peer.is_some_and(|peer| peer.protocol_version.has_initialize()),
            has_unanswered_call: AtomicBool::new(false),
            subscription: Mutex::default(),
            session,
            is_remote,
        }
    }

    pub async fn is_alive(&self) -> bool {
        if self.session.is_transport_closed() {
            return false;
        }
        // A remote server loses its sessions when it restarts, and some then leave a call
        // unanswered. A ping before each call finds that out while no outcome is at stake.
        let request = if self.shook_hands && self.is_remote {
            ClientRequest::PingRequest(Default::default())
        } else if self.has_unanswered_call.swap(false, Ordering::Relaxed) {
            // The stateless revision has no ping.
            ClientRequest::ListToolsRequest(Default::default())
        } else {
            return true;
        };
        match timeout(PING_TIMEOUT, self.session.send_request(request)).await {
            Ok(Ok(_)) => true,
            Ok(Err(error)) => failure::shows_life(&error),
            Err(_) => false,
        }
    }

    /// Asks a stateless server to tell of changes to its tools, unless it is doing so.
    pub fn subscribe(&self) {
        let peer = self.session.peer_info();
        let tells = peer.and_then(|peer| peer.capabilities.tools.as_ref()?.list_changed);
        let mut task = self
            .subscription
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if tells == Some(true)
            && !self.shook_hands
            && task.as_ref().is_none_or(AbortOnDropHandle::is_finished)
        {
            let changes = self.session.service().changes.clone();
            let following = task::spawn(changes.follow(self.session.peer().clone()));
            *task = Some(AbortOnDropHandle::new(following));
        }
    }

    pub fn note_unanswered(&self) {
        self.has_unanswered_call.store(true, Ordering::Relaxed);
    }

    /// Notes an unanswered call if `request` is dropped before it ends.
    pub async fn watching<T>(&self, request: impl Future<Output = T>) -> T {
        struct Unanswered<'a>(&'a AtomicBool);
        impl Drop for Unanswered<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let unanswered = Unanswered(&self.has_unanswered_call);
        let answer = request.await;
        std::mem::forget(unanswered);
        answer
    }
}
