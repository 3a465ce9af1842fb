//! A call to a server of a revision with a handshake, which may ask questions before it answers.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, RequestId, ServerResult,
};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::Value;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

/// How long a question waits for other calls to end, so that it is clear whose it is.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Question {
    /// The parameters of `elicitation/create`.
    pub request: Value,
    pub reply: oneshot::Sender<Value>,
}

pub enum Heard {
    End(Result<CallToolResult, ServiceError>),
    Question(Question),
}

/// Those of one session.
#[derive(Default)]
pub struct OpenCalls {
    entries: Mutex<HashMap<u64, Entry>>,
    count: AtomicU64,
    /// The server has asked without a sign of the call that it meant, so its calls take turns.
    take_turns: AtomicBool,
    turn: tokio::sync::Mutex<()>,
}

struct Entry {
    id: Option<RequestId>,
    is_asking: bool,
    questions: mpsc::UnboundedSender<Question>,
}

impl OpenCalls {
    /// Has the caller of `origin` answer, or without one the only call under way. `None` if no
    /// answer will come.
    pub async fn ask(&self, request: Value, origin: Option<&RequestId>) -> Option<Value> {
        self.take_turns
            .fetch_or(origin.is_none(), Ordering::Relaxed);
        let search = async {
            loop {
                match self.take_caller(origin) {
                    Some(caller) => return caller,
                    None => sleep(Duration::from_millis(20)).await,
                }
            }
        };
        let caller = timeout(PATIENCE, search).await.ok()?;
        let (reply, answer) = oneshot::channel();
        caller.send(Question { request, reply }).ok()?;
        answer.await.ok()
    }

    fn take_caller(&self, origin: Option<&RequestId>) -> Option<mpsc::UnboundedSender<Question>> {
        let mut entries = self.entries();
        let mut likely = entries.values_mut().filter(|entry| match origin {
            Some(_) => entry.id.as_ref() == origin,
            None => !entry.is_asking,
        });
        let (Some(only), None) = (likely.next(), likely.next()) else {
            return None;
        };
        only.is_asking = true;
        Some(only.questions.clone())
    }

    async fn turn(&self) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        match self.take_turns.load(Ordering::Relaxed) {
            true => Some(self.turn.lock().await),
            false => None,
        }
    }

    fn edit(&self, key: u64, edit: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.entries().get_mut(&key) {
            edit(entry);
        }
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<u64, Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// It is cancelled at the server if it is dropped before its end.
pub struct OpenCall {
    all: Arc<OpenCalls>,
    key: u64,
    handle: Option<RequestHandle<RoleClient>>,
    questions: mpsc::UnboundedReceiver<Question>,
}

impl OpenCall {
    pub async fn start(
        peer: &Peer<RoleClient>,
        all: &Arc<OpenCalls>,
        request: CallToolRequestParams,
    ) -> (Self, Heard) {
        let _turn = all.turn().await;
        let (sender, questions) = mpsc::unbounded_channel();
        let key = all.count.fetch_add(1, Ordering::Relaxed);
        let entry = Entry {
            id: None,
            is_asking: false,
            questions: sender,
        };
        all.entries().insert(key, entry);
        let mut call = Self {
            all: all.clone(),
            key,
            handle: None,
            questions,
        };
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(request));
        let heard = match peer
            .send_request_with_option(request, PeerRequestOptions::no_options())
            .await
        {
            Ok(handle) => {
                all.edit(key, |entry| entry.id = Some(handle.id.clone()));
                call.handle = Some(handle);
                call.listen().await
            }
            Err(error) => Heard::End(Err(error)),
        };
        (call, heard)
    }

    /// Also says whether the server still wanted the response.
    pub async fn answer(&mut self, question: Question, response: Value) -> (Heard, bool) {
        let all = self.all.clone();
        let _turn = all.turn().await;
        match self.handle.as_mut().map(|handle| handle.rx.try_recv()) {
            Some(Err(TryRecvError::Empty)) => {}
            ended => return (self.end(ended.and_then(Result::ok)), false),
        }
        all.edit(self.key, |entry| entry.is_asking = false);
        let was_wanted = question.reply.send(response).is_ok();
        (self.listen().await, was_wanted)
    }

    async fn listen(&mut self) -> Heard {
        let Some(handle) = &mut self.handle else {
            return self.end(None);
        };
        let ended = tokio::select! {
            ended = &mut handle.rx => ended.ok(),
            Some(question) = self.questions.recv() => return Heard::Question(question),
        };
        self.end(ended)
    }

    fn end(&mut self, response: Option<Result<ServerResult, ServiceError>>) -> Heard {
        self.handle = None;
        self.all.entries().remove(&self.key);
        Heard::End(match response {
            Some(Ok(ServerResult::CallToolResult(result))) => Ok(result),
            // Some servers leave out `content` when there is none.
            Some(Ok(ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_))) => {
                Ok(CallToolResult::default())
            }
            Some(Ok(ServerResult::CustomResult(other))) if has_only_meta(&other.0) => {
                Ok(CallToolResult::default())
            }
            Some(Ok(_)) => Err(ServiceError::UnexpectedResponse),
            Some(Err(error)) => Err(error),
            None => Err(ServiceError::TransportClosed),
        })
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.all.entries().remove(&self.key);
        if let (Some(handle), Ok(runtime)) =
            (self.handle.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(handle.cancel(Some("the caller has given up".to_owned())));
        }
    }
}

fn has_only_meta(result: &Value) -> bool {
    (result.as_object()).is_some_and(|fields| fields.keys().all(|key| key == "_meta"))
}
