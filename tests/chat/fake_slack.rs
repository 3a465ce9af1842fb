//! Slack's Web API and Socket Mode, with the limits, deadlines and retries of its documentation.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::Json;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use tokio_websockets::{Message, ServerBuilder};

use crate::support::{Received, Server, eventually, repository};

pub const APP_TOKEN: &str = "xapp-1-an-app-level-token";
pub const BOT_TOKEN: &str = "xoxb-the-token-of-the-bot";
pub const TICKET: &str = "a-ticket-for-one-socket";
pub const BOT: &str = "UBOT";
const DEADLINE: Duration = Duration::from_secs(3);
const RETRIES: usize = 3;

#[derive(Default)]
pub struct State {
    tickets: HashSet<String>,
    /// The open ones, oldest first.
    sockets: Vec<(usize, mpsc::UnboundedSender<Order>)>,
    /// How many there have been.
    pub opened: usize,
    acknowledged: HashSet<String>,
    counter: usize,
    /// What the bot has posted, with its `ts`, and as it is now.
    pub messages: Vec<Value>,
    pub ephemerals: Vec<Value>,
    pub scopes: Vec<String>,
    /// A method that answers nothing.
    pub hangs: Option<&'static str>,
}

pub enum Order {
    Send(Value),
    /// Ends the connection without a word.
    Drop,
    /// Keeps the connection, and reads no more from it.
    Freeze,
}

pub struct Slack {
    pub server: Server,
    state: Arc<Mutex<State>>,
    _sockets: AbortOnDropHandle<()>,
}

pub fn manifest() -> Value {
    let text = std::fs::read_to_string(repository().join("deploy/slack-app.yaml")).unwrap();
    serde_saphyr::from_str(&text).unwrap()
}

impl Slack {
    /// An app that was made from the shipped manifest.
    pub async fn start() -> Self {
        let scopes = manifest()["oauth_config"]["scopes"]["bot"].take();
        let state = Arc::new(Mutex::new(State {
            scopes: serde_json::from_value(scopes).unwrap(),
            ..State::default()
        }));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, shared) = (listener.local_addr().unwrap(), state.clone());
        let server = Server::start(move |request| {
            let mut state = shared.lock().unwrap();
            let hangs = state.hangs == Some(&request.uri.path()[1..]);
            let answer = match state.call(&request, &address.to_string()) {
                Ok(answer) => answer,
                Err(code) => json!({ "ok": false, "error": code }),
            };
            let scopes = [("x-oauth-scopes", state.scopes.join(","))];
            async move {
                if hangs {
                    std::future::pending::<()>().await;
                }
                (scopes, Json(answer))
            }
        });
        let shared = state.clone();
        let sockets = tokio::spawn(async move {
            let mut all = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                all.spawn(serve_socket(stream, shared.clone()));
            }
        });
        Self {
            server: server.await,
            state,
            _sockets: AbortOnDropHandle::new(sockets),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn open_sockets(&self) -> Vec<usize> {
        self.state().sockets.iter().map(|(id, _)| *id).collect()
    }

    /// The newest socket, once there is one.
    pub async fn socket(&self) -> usize {
        eventually("a socket", async || self.open_sockets().pop()).await
    }

    pub async fn socket_after(&self, old: usize) -> usize {
        let newer = async || self.open_sockets().pop().filter(|id| *id > old);
        eventually("a new socket", newer).await
    }

    pub fn order(&self, socket: usize, order: Order) {
        if let Some((_, orders)) = self.state().sockets.iter().find(|(id, _)| *id == socket) {
            let _ = orders.send(order);
        }
    }

    /// One attempt. Gives whether it was acknowledged in time.
    pub async fn offer(&self, socket: usize, payload: &Value, attempt: usize) -> bool {
        let id = self.send(socket, payload, attempt);
        let acknowledged = self.acknowledgement(&id);
        tokio::time::timeout(DEADLINE, acknowledged).await.is_ok()
    }

    fn send(&self, socket: usize, payload: &Value, attempt: usize) -> String {
        let id = format!("envelope-{}", self.state().next());
        let kind = match payload["type"].as_str() {
            Some("block_actions") => "interactive",
            _ => "events_api",
        };
        let envelope = json!({
            "envelope_id": id, "type": kind, "payload": payload,
            "accepts_response_payload": false, "retry_attempt": attempt,
        });
        self.order(socket, Order::Send(envelope));
        id
    }

    async fn acknowledgement(&self, id: &str) {
        while !self.state().acknowledged.contains(id) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// Waiting for a socket stands in for the minutes between Slack's retries.
    pub async fn deliver(&self, payload: &Value) {
        for attempt in 0..=RETRIES {
            if self.offer(self.socket().await, payload, attempt).await {
                return;
            }
        }
        panic!("Slack has given up on {payload}");
    }

    /// The events that the app is subscribed to for a person's message. `D` starts the name of a direct one.
    pub fn events(
        &self,
        user: &str,
        channel: &str,
        thread: Option<&str>,
        text: &str,
    ) -> Vec<Value> {
        let (is_direct, number) = (channel.starts_with('D'), self.state().next());
        let mut event = json!({ "user": user, "channel": channel, "text": text, "ts": ts(number) });
        if let Some(thread) = thread {
            event["thread_ts"] = json!(thread);
        }
        let mut message = event.clone();
        message["type"] = json!("message");
        message["channel_type"] = json!(if is_direct { "im" } else { "channel" });
        event["type"] = json!("app_mention");
        let is_mention = !is_direct && text.contains(&format!("<@{BOT}>"));
        let subscription = if is_direct {
            "message.im"
        } else {
            "message.channels"
        };
        let subscribed = manifest()["settings"]["event_subscriptions"]["bot_events"].take();
        [(subscription, message), ("app_mention", event)]
            .into_iter()
            .take(if is_mention { 2 } else { 1 })
            .filter(|(name, _)| subscribed.as_array().unwrap().contains(&json!(name)))
            .map(|(_, event)| self.callback(event))
            .collect()
    }

    pub fn callback(&self, event: Value) -> Value {
        json!({
            "type": "event_callback", "token": "legacy", "event": event,
            "event_id": format!("Ev{}", self.state().next()),
            "authorizations": [{ "user_id": BOT, "is_bot": true }],
        })
    }

    /// Gives the message's `ts`.
    pub async fn say(&self, user: &str, channel: &str, thread: Option<&str>, text: &str) -> String {
        let events = self.events(user, channel, thread, text);
        for event in &events {
            self.deliver(event).await;
        }
        events[0]["event"]["ts"].as_str().unwrap().to_owned()
    }

    /// On the message as the person sees it, which may be an old state.
    pub fn click(user: &str, message: &Value, label: &str) -> Value {
        let blocks = message["blocks"].as_array().unwrap().iter();
        let mut buttons = blocks
            .filter(|block| block["type"] == "actions")
            .flat_map(|block| block["elements"].as_array().unwrap());
        let button = buttons.find(|it| it["text"]["text"] == label);
        json!({
            "type": "block_actions", "user": { "id": user }, "channel": { "id": message["channel"] },
            "container": { "type": "message", "message_ts": message["ts"] },
            "message": message, "actions": [button.expect("there is no such button")],
        })
    }

    /// Slack never repeats a press.
    pub async fn press(&self, user: &str, message: &Value, label: &str) {
        let id = self.send(self.socket().await, &Self::click(user, message, label), 0);
        let is_taken = async || self.state().acknowledged.contains(&id).then_some(());
        eventually("the press to be acknowledged", is_taken).await;
    }

    /// The first of the bot's messages in which this stands.
    pub async fn message_with(&self, text: &str) -> Value {
        let find = async || {
            let messages = self.state().messages.clone();
            messages
                .into_iter()
                .find(|it| it.to_string().contains(text))
        };
        eventually(&format!("a message with {text}"), find).await
    }

    pub async fn ephemeral(&self, index: usize) -> Value {
        let find = async || self.state().ephemerals.get(index).cloned();
        eventually("an ephemeral message", find).await
    }
}

fn ts(number: usize) -> String {
    format!("1700000000.{number:06}")
}

impl State {
    fn next(&mut self) -> usize {
        self.counter += 1;
        self.counter
    }

    fn call(&mut self, request: &Received, sockets: &str) -> Result<Value, &'static str> {
        let (method, mut body) = (&request.uri.path()[1..], request.json());
        let is_for_the_app = method == "apps.connections.open";
        match request.header("authorization").strip_prefix("Bearer ") {
            Some(APP_TOKEN) if is_for_the_app => {}
            Some(BOT_TOKEN) if !is_for_the_app => {}
            Some(APP_TOKEN | BOT_TOKEN) => return Err("not_allowed_token_type"),
            _ => return Err("invalid_auth"),
        }
        if method.starts_with("chat.") {
            check_message(&body)?;
        }
        match method {
            "apps.connections.open" => {
                let ticket = format!("ticket={TICKET}-{}", self.next());
                self.tickets.insert(ticket.clone());
                Ok(json!({ "ok": true, "url": format!("ws://{sockets}/link/?{ticket}") }))
            }
            "auth.test" => Ok(json!({ "ok": true, "user_id": BOT })),
            "chat.postMessage" => {
                body["ts"] = json!(ts(self.next()));
                self.messages.push(body.clone());
                Ok(
                    json!({ "ok": true, "channel": body["channel"], "ts": body["ts"], "message": body }),
                )
            }
            "chat.update" => {
                let is_it =
                    |it: &&mut Value| it["ts"] == body["ts"] && it["channel"] == body["channel"];
                let message = self
                    .messages
                    .iter_mut()
                    .find(is_it)
                    .ok_or("message_not_found")?;
                (message["text"], message["blocks"]) = (body["text"].take(), body["blocks"].take());
                Ok(json!({ "ok": true }))
            }
            "chat.postEphemeral" if body["user"].is_string() => {
                self.ephemerals.push(body);
                Ok(json!({ "ok": true }))
            }
            _ => Err("unknown_method"),
        }
    }
}

fn check_message(body: &Value) -> Result<(), &'static str> {
    let fits = |text: &Value, limit| {
        (text.as_str()).is_some_and(|text| (1..=limit).contains(&text.encode_utf16().count()))
    };
    let is_button = |it: &Value| {
        fits(&it["text"]["text"], 75) && fits(&it["action_id"], 255) && fits(&it["value"], 2000)
    };
    let is_block = |block: &Value| match (block["type"].as_str(), block["elements"].as_array()) {
        (Some("section"), _) => fits(&block["text"]["text"], 3000),
        (Some("rich_text"), Some(quotes)) => fits(&quotes[0]["elements"][0]["text"], usize::MAX),
        (Some("actions"), Some(all)) => {
            let ids: HashSet<_> = all.iter().map(|it| it["action_id"].as_str()).collect();
            all.len() <= 25 && ids.len() == all.len() && all.iter().all(is_button)
        }
        _ => false,
    };
    let blocks = body["blocks"].as_array().map_or(&[][..], Vec::as_slice);
    match () {
        () if !body["channel"].is_string() => Err("channel_not_found"),
        () if body.get("thread_ts").is_some_and(|ts| !ts.is_string()) => Err("invalid_thread_ts"),
        () if !fits(&body["text"], 4000) => Err("msg_too_long"),
        () if blocks.len() > 50 || !blocks.iter().all(is_block) => Err("invalid_blocks"),
        () => Ok(()),
    }
}

async fn serve_socket(stream: TcpStream, state: Arc<Mutex<State>>) {
    let Ok((request, mut socket)) = ServerBuilder::new().accept(stream).await else {
        return;
    };
    let (orders, mut ordered) = mpsc::unbounded_channel();
    let id = {
        let mut state = state.lock().unwrap();
        let ticket = request.uri().query().unwrap_or_default();
        if !state.tickets.remove(ticket) || state.sockets.len() >= 10 {
            return;
        }
        state.opened += 1;
        let id = state.opened;
        orders
            .send(Order::Send(json!({ "type": "hello" })))
            .unwrap();
        state.sockets.push((id, orders));
        id
    };
    loop {
        tokio::select! {
            order = ordered.recv() => match order {
                Some(Order::Send(frame)) => _ = socket.send(Message::text(frame.to_string())).await,
                Some(Order::Freeze) => std::future::pending().await,
                Some(Order::Drop) | None => break,
            },
            message = socket.next() => {
                let Some(Ok(message)) = message else { break };
                if let Some(text) = message.as_text() {
                    let ack: Value = serde_json::from_str(text).unwrap();
                    let id = ack["envelope_id"].as_str().unwrap().to_owned();
                    state.lock().unwrap().acknowledged.insert(id);
                }
            }
        }
    }
    state.lock().unwrap().sockets.retain(|(own, _)| *own != id);
}
