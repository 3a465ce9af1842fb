//! The same HTTP exchanges with no store and no logic: the least that any system could spend.

use std::env;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use reqwest::Client;
use serde_json::{Value, json};

use crate::{fakes, load};

struct Floor {
    client: Client,
    request: Value,
    model: String,
    tool: String,
    receiver: String,
}

pub async fn serve() -> Result<()> {
    let floor = Arc::new(Floor {
        client: load::client()?,
        request: env::var("REQUEST")?.parse()?,
        model: env::var("MODEL_URL")? + "/chat/completions",
        tool: env::var("TOOL_URL")?,
        receiver: env::var("RECEIVER_URL")?,
    });
    let accept = move |Json(body): Json<Value>| async move {
        tokio::spawn(async move {
            if let Err(error) = floor.run(&body["task"]).await {
                eprintln!("{error:#}");
            }
        });
        StatusCode::ACCEPTED
    };
    let router = Router::new().route("/hooks/runs", post(accept));
    let (_, server) = fakes::serve(env::var("PORT")?.parse()?, router)?;
    Ok(server.await?)
}

impl Floor {
    async fn run(&self, task: &Value) -> Result<()> {
        let mut request = self.request.clone();
        let mut news = vec![json!({ "role": "user", "content": task })];
        loop {
            let messages = request["messages"].as_array_mut();
            messages.context("no messages")?.append(&mut news);
            let mut reply: Value = self.post(&self.model, &request).await?.parse()?;
            let message = reply["choices"][0]["message"].take();
            let call = &message["tool_calls"][0];
            let Some(arguments) = call["function"]["arguments"].as_str() else {
                let result = json!({ "text": message["content"] });
                return self.post(&self.receiver, &result).await.map(drop);
            };
            let content = self.post(&self.tool, &arguments.parse()?).await?;
            let result = json!({ "role": "tool", "tool_call_id": call["id"], "content": content });
            news = vec![message, result];
        }
    }

    async fn post(&self, url: &str, body: &Value) -> Result<String> {
        let response = self.client.post(url).json(body).send().await?;
        Ok(response.error_for_status()?.text().await?)
    }
}
