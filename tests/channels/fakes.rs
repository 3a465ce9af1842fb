//! Chat services that refuse what their documentation says they refuse.

use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::Instant;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use regex::Regex;
use serde_json::{Value, json};

use crate::support::{Received, Server, eventually};

/// The credential of every service, in its URL or as its token.
pub const TOKEN: &str = "123456:a-token-of-some-length";
/// A Telegram group that has become the supergroup -100.
pub const MOVED_CHAT: i64 = -1;
/// A Telegram chat that takes no markup at all.
pub const PICKY_CHAT: i64 = 13;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    SlackWebhook,
    SlackBot,
    Discord,
    Telegram,
    Teams,
    Mattermost,
}

#[derive(Clone, Debug)]
pub struct Post {
    pub text: String,
    pub body: Value,
}

pub struct Fake {
    pub server: Server,
    posts: Arc<Mutex<Vec<Post>>>,
}

/// What a service does with a request: the text that it shows, if any, and its answer.
type Verdict = (Option<String>, Response);

impl Fake {
    pub async fn start(service: Service) -> Self {
        Self::limiting(service, None).await
    }

    /// Answers 429 to the request with this index, and to all others in the second after it.
    pub async fn limiting(service: Service, limited: Option<usize>) -> Self {
        let posts = Arc::<Mutex<Vec<Post>>>::default();
        let (shown, limited_at) = (posts.clone(), OnceLock::new());
        let server = Server::start(move |request| {
            let body = serde_json::from_slice(&request.body).unwrap_or_default();
            if limited == Some(request.index) {
                limited_at.set(Instant::now()).unwrap();
            }
            let (text, answer) = match service {
                _ if limited_at
                    .get()
                    .is_some_and(|time| time.elapsed().as_secs() < 1) =>
                {
                    (None, too_many_requests(service))
                }
                Service::SlackWebhook => slack_webhook(&request, &body),
                Service::SlackBot => slack_bot(&request, &body),
                Service::Discord => discord(&request, &body),
                Service::Telegram => telegram(&request, &body),
                Service::Teams => teams(&request, &body),
                Service::Mattermost => mattermost(&request, &body),
            };
            shown
                .lock()
                .unwrap()
                .extend(text.map(|text| Post { text, body }));
            async { answer }
        });
        Self {
            server: server.await,
            posts,
        }
    }

    pub fn webhook_url(&self) -> String {
        format!("{}/hooks/{TOKEN}", self.server.url)
    }

    pub fn posts(&self) -> Vec<Post> {
        self.posts.lock().unwrap().clone()
    }

    /// All posts, once there are at least `count`.
    pub async fn wait_for(&self, count: usize) -> Vec<Post> {
        let enough = async || Some(self.posts()).filter(|posts| posts.len() >= count);
        eventually(&format!("{count} posts"), enough).await
    }

    pub fn texts(&self) -> Vec<String> {
        self.posts().into_iter().map(|post| post.text).collect()
    }
}

fn answer(status: u16, body: impl IntoResponse) -> Response {
    (StatusCode::from_u16(status).unwrap(), body).into_response()
}

fn too_many_requests(service: Service) -> Response {
    match service {
        Service::Discord => answer(429, Json(json!({ "retry_after": 1.0, "global": false }))),
        Service::Telegram => answer(
            429,
            Json(json!({ "ok": false, "parameters": { "retry_after": 1 } })),
        ),
        _ => answer(429, [("Retry-After", "1")]),
    }
}

fn is_webhook(request: &Received) -> bool {
    request.uri.path() == format!("/hooks/{TOKEN}")
}

/// The text, if it is not blank and within the limit.
fn within(limit: usize, text: &Value) -> Option<String> {
    let text = text.as_str().filter(|text| !text.trim().is_empty())?;
    (text.encode_utf16().count() <= limit).then(|| text.to_owned())
}

fn slack_webhook(request: &Received, body: &Value) -> Verdict {
    match within(4000, &body["text"]) {
        _ if !is_webhook(request) => (None, answer(404, "no_service")),
        None => (None, answer(400, "no_text")),
        text => (text, answer(200, "ok")),
    }
}

fn slack_bot(request: &Received, body: &Value) -> Verdict {
    let refuse = |code| {
        (
            None,
            answer(200, Json(json!({ "ok": false, "error": code }))),
        )
    };
    let ok = answer(200, Json(json!({ "ok": true, "ts": "1700.000200" })));
    match (request.uri.path(), within(4000, &body["text"])) {
        _ if request.header("authorization") != format!("Bearer {TOKEN}") => refuse("invalid_auth"),
        ("/auth.test", _) => (None, ok),
        (method, _) if method != "/chat.postMessage" => refuse("unknown_method"),
        _ if body["channel"] == "C500" => refuse("internal_error"),
        _ if body["channel"] != "C1" => refuse("channel_not_found"),
        _ if body.get("thread_ts").is_some_and(|ts| !ts.is_string()) => refuse("invalid_thread_ts"),
        (_, None) => refuse("no_text"),
        (_, text) => (text, ok),
    }
}

fn discord(request: &Received, body: &Value) -> Verdict {
    let waits = request
        .uri
        .query()
        .is_some_and(|query| query.contains("wait=true"));
    match within(2000, &body["content"]) {
        _ if !is_webhook(request) => (
            None,
            answer(404, format!("Unknown Webhook {}", request.uri)),
        ),
        _ if request.method == "GET" => (None, answer(200, "{}")),
        _ if !waits => (None, answer(204, ())),
        None => (None, answer(400, "Invalid Form Body")),
        text => (text, answer(200, "{}")),
    }
}

fn telegram(request: &Received, body: &Value) -> Verdict {
    let refuse = |status, description: &str, parameters: Value| {
        let error = json!({ "ok": false, "description": description, "parameters": parameters });
        (None, answer(status, Json(error)))
    };
    let ok = answer(200, Json(json!({ "ok": true, "result": {} })));
    let text = body["text"].as_str().unwrap_or_default().to_owned();
    let visible = match body["parse_mode"].as_str() {
        Some("HTML") => telegram_text(&text).filter(|_| body["chat_id"] != PICKY_CHAT),
        _ => Some(text.clone()),
    };
    match (
        request.uri.path().strip_prefix(&format!("/bot{TOKEN}/")),
        visible,
    ) {
        (None, _) => refuse(401, "Unauthorized", Value::Null),
        (Some("getMe"), _) => (None, ok),
        _ if !body["chat_id"].is_i64() => refuse(400, "Bad Request: chat not found", Value::Null),
        _ if body["chat_id"] == MOVED_CHAT => refuse(
            400,
            "Bad Request: group chat was upgraded",
            json!({ "migrate_to_chat_id": -100 }),
        ),
        (Some("getChat"), _) => (None, ok),
        (Some("sendMessage"), None) => {
            refuse(400, "Bad Request: can't parse entities", Value::Null)
        }
        (Some("sendMessage"), Some(visible)) => match within(4096, &visible.into()) {
            None => refuse(
                400,
                "Bad Request: message is empty or too long",
                Value::Null,
            ),
            Some(_) => (Some(text), ok),
        },
        _ => refuse(404, "Not Found", Value::Null),
    }
}

/// What Telegram would show, unless it would refuse the markup.
pub fn telegram_text(html: &str) -> Option<String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let open =
            r#"<(?<open>b|i|s|code|pre|blockquote)>|<(?<link>a) href="(?:https?|mailto):[^"<>]*">"#;
        Regex::new(&format!(
            "{open}|</(?<close>[a-z]+)>|&(?:amp|lt|gt|quot);|(?<stray>[<>&])|[^<>&]+"
        ))
        .unwrap()
    });
    let (mut text, mut open) = (String::new(), Vec::new());
    for token in TOKEN.captures_iter(html) {
        let part = |name| token.name(name).map(|found| found.as_str());
        match (part("open").or(part("link")), part("close"), &token[0]) {
            _ if part("stray").is_some() => return None,
            (Some(tag), _, _) if open.contains(&tag) => return None,
            (Some(tag), _, _) => open.push(tag),
            (_, Some(tag), _) => _ = open.pop().filter(|last| *last == tag)?,
            (_, _, "&amp;") => text.push('&'),
            (_, _, "&lt;") => text.push('<'),
            (_, _, "&gt;") => text.push('>'),
            (_, _, plain) => text.push_str(plain),
        }
    }
    open.is_empty().then_some(text)
}

fn teams(request: &Received, body: &Value) -> Verdict {
    let attachment = &body["attachments"][0];
    let is_card = body["type"] == "message"
        && attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
        && attachment["content"]["type"] == "AdaptiveCard";
    let elements = attachment["content"]["body"]
        .as_array()
        .into_iter()
        .flatten();
    let texts = elements.filter_map(|it| it["text"].as_str().or(it["inlines"][0]["text"].as_str()));
    match within(usize::MAX, &json!(Vec::from_iter(texts).join("\n"))) {
        _ if !is_webhook(request) => (None, answer(401, "AuthorizationFailed")),
        _ if request.body.len() > 28_000 => (None, answer(413, "RequestEntityTooLarge")),
        Some(text) if is_card => (Some(text), answer(202, ())),
        _ => (None, answer(400, "TriggerInputSchemaMismatch")),
    }
}

fn mattermost(request: &Received, body: &Value) -> Verdict {
    match within(16_383, &body["text"]) {
        _ if !is_webhook(request) => (None, answer(400, "Invalid webhook")),
        None => (None, answer(400, "No text specified")),
        Some(text) => {
            let link = Regex::new(r"<([^\n<|>]+)\|([^\n>]+)>").unwrap();
            let shown = link.replace_all(&text, "[$2]($1)").into_owned();
            (Some(shown), answer(200, "ok"))
        }
    }
}
