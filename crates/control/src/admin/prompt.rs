//! What a model was sent, rebuilt from the journal by the code that built it then.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use nightdesk_core::id::RunId;
use nightdesk_core::model::{Message, ToolSpec, ToolUse};
use nightdesk_core::run::{Entry, Record, State};
use nightdesk_core::store::StoreError;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{Reply, Shared};
use crate::api_error::ApiError;

/// A request before it is put into its provider's protocol.
#[derive(Serialize, JsonSchema)]
pub struct SentPrompt {
    /// Its name in the config.
    pub model: String,
    pub instructions: String,
    #[schemars(with = "Vec<Value>")]
    pub tools: Vec<ToolSpec>,
    pub may_call_tools: bool,
    #[schemars(with = "Vec<Value>")]
    pub messages: Vec<Message>,
    /// The JSON Schema of the answer.
    pub output: Option<Value>,
}

pub async fn show(app: Shared, Path((id, index)): Path<(RunId, usize)>) -> Reply<SentPrompt> {
    let journal = app.store.journal(id, 0).await?;
    if journal.is_empty() {
        return Err(StoreError::NoSuchRun(id).into());
    }
    let entry = journal.get(index).map(|json| json.parse::<Entry>());
    let Some(Record::Asking { model, purpose, .. }) = entry.transpose()?.map(|it| it.record) else {
        let why = format!("record {index} of run {id} is not a call of a model");
        return Err(ApiError::new(StatusCode::NOT_FOUND, why));
    };
    let entries = app
        .decider
        .read(|facts, _| nightdesk_core::journal::decode(&journal[..=index], facts))
        .await?;
    let state = State::of(id, entries).ok_or(StoreError::NoSuchRun(id))?;
    let (prompt, setup) = (state.prompt(purpose), state.setup.as_ref());
    Ok(Json(SentPrompt {
        model,
        instructions: setup.map(|it| it.instructions.clone()).unwrap_or_default(),
        tools: setup.map(|it| it.tools.clone()).unwrap_or_default(),
        may_call_tools: prompt.tool_use == ToolUse::Allowed,
        messages: prompt.messages.to_vec(),
        output: prompt.output,
    }))
}
