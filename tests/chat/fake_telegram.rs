//! Telegram's Bot API, with its rules for polling, buttons and edits.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::Json;
use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::channels::fakes::telegram_text;
use crate::support::{Received, Server, eventually};

pub const TOKEN: &str = "4242:the-token-of-the-bot";
const BOT: i64 = 4242;

type Refusal = (u16, &'static str);

#[derive(Default)]
pub struct State {
    /// Not confirmed yet.
    pub updates: Vec<Value>,
    pub last_update_id: i64,
    last_message_id: i64,
    /// It stays in force until a poll names another.
    allowed: Vec<Value>,
    pub polls: usize,
    /// Polls that another one broke off.
    pub conflicts: usize,
    pub webhook: String,
    /// Polls that would confirm something do not arrive.
    pub is_deaf: bool,
    /// Answers this many polls with 429.
    pub limited: usize,
    pub limited_at: Vec<Instant>,
    /// What the bot has sent, as Telegram gives it back, with the `request` that sent it.
    pub messages: Vec<Value>,
    queries: HashSet<String>,
    pub answers: Vec<Value>,
}

pub struct Telegram {
    pub server: Server,
    state: Arc<Mutex<State>>,
}

fn bot() -> Value {
    json!({ "id": BOT, "is_bot": true, "username": "desk_bot" })
}

impl Telegram {
    pub async fn start() -> Self {
        let state = Arc::new(Mutex::new(State {
            last_update_id: 5000,
            // As an earlier program may have left it.
            allowed: vec![json!("message")],
            ..State::default()
        }));
        let shared = state.clone();
        let server = Server::start(move |request| {
            let state = shared.clone();
            async move {
                match call(&state, request).await {
                    Ok(result) => (
                        StatusCode::OK,
                        Json(json!({ "ok": true, "result": result })),
                    ),
                    Err((code, description)) => {
                        let mut body =
                            json!({ "ok": false, "error_code": code, "description": description });
                        if code == 429 {
                            body["parameters"] = json!({ "retry_after": 2 });
                        }
                        (StatusCode::from_u16(code).unwrap(), Json(body))
                    }
                }
            }
        });
        Self {
            server: server.await,
            state,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn push(&self, kind: &str, content: Value) {
        let mut state = self.state();
        if state.allowed.contains(&json!(kind)) {
            state.last_update_id += 1;
            let update = json!({ "update_id": state.last_update_id, kind: content });
            state.updates.push(update);
        }
    }

    /// A chat whose id is below zero is a group, in which the bot may read everything.
    pub fn message(&self, user: i64, chat: i64, text: &str) -> Value {
        let kind = if chat < 0 { "supergroup" } else { "private" };
        json!({
            "message_id": self.state().next_message_id(), "text": text,
            "from": { "id": user, "is_bot": false }, "chat": { "id": chat, "type": kind },
        })
    }

    pub fn say(&self, user: i64, chat: i64, text: &str) -> Value {
        let message = self.message(user, chat, text);
        self.push("message", message.clone());
        message
    }

    pub fn reply(&self, user: i64, to: &Value, text: &str) -> Value {
        let mut message = self.message(user, to["chat"]["id"].as_i64().unwrap(), text);
        message["reply_to_message"] = to.clone();
        self.push("message", message.clone());
        message
    }

    /// On the message as the person sees it. Gives the bot's answer to the query.
    pub async fn press(&self, user: i64, message: &Value, label: &str) -> Value {
        let row = message["reply_markup"]["inline_keyboard"][0].as_array();
        let button = row.unwrap().iter().find(|it| it["text"] == label).unwrap();
        self.query(user, message, &button["callback_data"]).await
    }

    pub async fn query(&self, user: i64, message: &Value, data: &Value) -> Value {
        let id = format!("query-{}", self.state().next_message_id());
        self.state().queries.insert(id.clone());
        let query = json!({ "id": id, "from": { "id": user }, "message": message, "data": data });
        self.push("callback_query", query);
        let find = async || {
            let answers = self.state().answers.clone();
            answers.into_iter().find(|it| it["callback_query_id"] == id)
        };
        eventually("the answer to a query", find).await
    }

    pub async fn confirmed(&self) {
        let is_empty = async || self.state().updates.is_empty().then_some(());
        eventually("the updates to be confirmed", is_empty).await;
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
}

async fn call(state: &Mutex<State>, request: Received) -> Result<Value, Refusal> {
    let (body, path) = (request.json(), request.uri.path());
    match path.strip_prefix(&format!("/bot{TOKEN}/")) {
        None => Err((401, "Unauthorized")),
        Some("getUpdates") => poll(state, &body).await,
        Some(method) => state.lock().unwrap().call(method, body),
    }
}

async fn poll(state: &Mutex<State>, body: &Value) -> Result<Value, Refusal> {
    let own = state.lock().unwrap().begin_poll(body)?;
    let until = Instant::now() + Duration::from_secs(body["timeout"].as_u64().unwrap_or(0));
    loop {
        {
            let mut state = state.lock().unwrap();
            if state.polls != own {
                state.conflicts += 1;
                return Err((409, "Conflict: terminated by other getUpdates request"));
            }
            state.confirm(body);
            if !state.updates.is_empty() || Instant::now() >= until {
                return Ok(state.updates.iter().take(100).cloned().collect());
            }
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

impl State {
    fn next_message_id(&mut self) -> i64 {
        self.last_message_id += 1;
        self.last_message_id
    }

    fn begin_poll(&mut self, body: &Value) -> Result<usize, Refusal> {
        if !self.webhook.is_empty() {
            return Err((
                409,
                "Conflict: can't use getUpdates method while webhook is active",
            ));
        }
        if self.is_deaf && body.get("offset").is_some() {
            return Err((502, "Bad Gateway"));
        }
        if self.limited > 0 {
            self.limited -= 1;
            self.limited_at.push(Instant::now());
            return Err((429, "Too Many Requests: retry after 2"));
        }
        if let Some(allowed) = body["allowed_updates"].as_array() {
            self.allowed.clone_from(allowed);
        }
        self.polls += 1;
        Ok(self.polls)
    }

    fn confirm(&mut self, poll: &Value) {
        let offset = poll["offset"].as_i64();
        self.updates.retain(|it| it["update_id"].as_i64() >= offset);
    }

    fn call(&mut self, method: &str, body: Value) -> Result<Value, Refusal> {
        match method {
            "getMe" => Ok(bot()),
            "getChat" => Ok(json!({ "id": body["chat_id"] })),
            "getWebhookInfo" => Ok(json!({ "url": self.webhook })),
            "sendMessage" => {
                let mut message = content(&body)?;
                message["message_id"] = json!(self.next_message_id());
                (message["from"], message["chat"]) = (bot(), json!({ "id": body["chat_id"] }));
                message["request"] = body;
                self.messages.push(message.clone());
                Ok(message)
            }
            "editMessageText" => {
                let is_it = |it: &&mut Value| {
                    it["message_id"] == body["message_id"] && it["chat"]["id"] == body["chat_id"]
                };
                let found = self.messages.iter_mut().find(is_it);
                let old = found.ok_or((400, "Bad Request: message to edit not found"))?;
                let new = content(&body)?;
                let fields = ["text", "entities", "reply_markup"];
                if fields.iter().all(|field| old[field] == new[field]) {
                    return Err((400, "Bad Request: message is not modified"));
                }
                fields.iter().for_each(|it| old[it] = new[it].clone());
                Ok(old.clone())
            }
            "answerCallbackQuery" => {
                let text = body["text"].as_str().unwrap_or_default();
                let id = body["callback_query_id"].as_str().unwrap_or_default();
                if text.chars().count() > 200 || !self.queries.remove(id) {
                    return Err((
                        400,
                        "Bad Request: query ID is invalid, or the text too long",
                    ));
                }
                self.answers.push(body);
                Ok(json!(true))
            }
            _ => Err((404, "Not Found")),
        }
    }
}

/// Markup comes back as entities, of which one stands for all here.
fn content(body: &Value) -> Result<Value, Refusal> {
    let written = body["text"].as_str().unwrap_or_default();
    let (text, entities) = match body["parse_mode"].as_str() {
        Some("HTML") => (
            telegram_text(written).ok_or((400, "Bad Request: can't parse entities"))?,
            json!([{ "type": "code", "offset": 0, "length": 1 }]),
        ),
        _ => (written.to_owned(), body["entities"].clone()),
    };
    if !(1..=4096).contains(&text.encode_utf16().count()) {
        return Err((400, "Bad Request: message is empty or too long"));
    }
    let row = body["reply_markup"]["inline_keyboard"][0].as_array();
    let fits = |it: &Value| (it["callback_data"].as_str()).is_some_and(|data| data.len() <= 64);
    if !row.into_iter().flatten().all(fits) {
        return Err((400, "Bad Request: BUTTON_DATA_INVALID"));
    }
    Ok(json!({ "text": text, "entities": entities, "reply_markup": body["reply_markup"] }))
}
