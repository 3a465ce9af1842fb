//! The same HTTP exchanges with no logic: the least that any system could spend. With a journal,
//! it is the least that a durable one could.

use std::env;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use bytes::Bytes;
use reqwest::{Client, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::http;
use crate::journal::Journal;

struct Floor {
    client: Client,
    journal: Option<Journal>,
    request: Value,
    model: String,
    tool: String,
    receiver: String,
}

#[derive(Deserialize)]
struct Event {
    #[serde(default)]
    task: String,
    issue: Option<Issue>,
}

#[derive(Deserialize)]
struct Issue {
    title: String,
    body: String,
}

pub async fn serve() -> Result<()> {
    let journal = env::var("JOURNAL").ok().map(|path| Journal::open(&path));
    let floor = Arc::new(Floor {
        client: http::client()?,
        journal: journal.transpose()?,
        request: env::var("REQUEST")?.parse()?,
        model: env::var("MODEL_URL")? + "/chat/completions",
        tool: env::var("TOOL_URL")?,
        receiver: env::var("RECEIVER_URL")?,
    });
    let receive =
        async |State(floor): State<Arc<Floor>>, headers: HeaderMap, body: Bytes| match floor
            .accept(&headers, &body)
            .await
        {
            Ok(()) => Ok(StatusCode::ACCEPTED),
            Err(error) => Err((StatusCode::BAD_REQUEST, format!("{error:#}"))),
        };
    let router = Router::new().route("/hooks/{trigger}", post(receive));
    let (_, server) = http::serve(env::var("PORT")?.parse()?, router.with_state(floor))?;
    Ok(server.await?)
}

impl Floor {
    async fn accept(self: Arc<Self>, headers: &HeaderMap, body: &[u8]) -> Result<()> {
        let key = headers.get("idempotency-key").context("no key")?;
        let (key, event) = (key.to_str()?.to_owned(), serde_json::from_slice(body)?);
        if let Some(journal) = &self.journal {
            if !journal.claim(&key) {
                return Ok(());
            }
            journal.append(&key, body).await?;
        }
        tokio::spawn(async move {
            if let Err(error) = self.run(&key, event).await {
                eprintln!("{error:#}");
            }
        });
        Ok(())
    }

    async fn run(&self, key: &str, event: Event) -> Result<()> {
        let mut request = self.request.clone();
        request["stream"] = event.issue.is_some().into();
        let task = match event.issue {
            Some(Issue { title, body }) => format!("{title}\n\n{body}"),
            None => event.task,
        };
        let mut news = vec![json!({ "role": "user", "content": task })];
        loop {
            let messages = request["messages"].as_array_mut();
            messages.context("no messages")?.append(&mut news);
            let message = self.ask_model(&request).await?;
            self.record(key, &message).await?;
            let call = &message["tool_calls"][0];
            let Some(arguments) = call["function"]["arguments"].as_str() else {
                let result = json!({ "text": message["content"] });
                self.post(&self.receiver, &result).await?;
                return self.record(key, &json!("delivered")).await;
            };
            let response = self.post(&self.tool, &arguments.parse()?).await?;
            let content = response.text().await?;
            let result = json!({ "role": "tool", "tool_call_id": call["id"], "content": content });
            self.record(key, &result).await?;
            news = vec![message, result];
        }
    }

    async fn record(&self, key: &str, step: &Value) -> Result<()> {
        match &self.journal {
            Some(journal) => journal.append(key, &serde_json::to_vec(step)?).await,
            None => Ok(()),
        }
    }

    async fn ask_model(&self, request: &Value) -> Result<Value> {
        let reply = self.post(&self.model, request).await?.text().await?;
        if request["stream"] == true {
            return assemble(&reply);
        }
        Ok(reply.parse::<Value>()?["choices"][0]["message"].take())
    }

    async fn post(&self, url: &str, body: &Value) -> Result<Response> {
        let response = self.client.post(url).json(body).send().await?;
        Ok(response.error_for_status()?)
    }
}

/// The message in a streamed reply.
fn assemble(events: &str) -> Result<Value> {
    let (mut text, mut arguments, mut call) = (String::new(), String::new(), None);
    let data = events.lines().filter_map(|it| it.strip_prefix("data: "));
    for data in data.take_while(|data| *data != "[DONE]") {
        let chunk: Value = data.parse()?;
        let delta = &chunk["choices"][0]["delta"];
        text.extend(delta["content"].as_str());
        if let Some(part) = delta["tool_calls"].get(0) {
            arguments.extend(part["function"]["arguments"].as_str());
            call.get_or_insert_with(|| part.clone());
        }
    }
    let mut message = json!({ "role": "assistant", "content": text });
    if let Some(mut call) = call {
        call["function"]["arguments"] = arguments.into();
        message["tool_calls"] = json!([call]);
    }
    Ok(message)
}
