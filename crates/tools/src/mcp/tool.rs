//! Offers an MCP server's tools to an agent.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use nightdesk_core::event::Attachment;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::problems::suggestion;
use nightdesk_core::tool::{Extent, Output, SideEffect, ToolError, ToolPolicy};
use nightdesk_host::tool::{Call, Tool, Toolset};
use rmcp::model::{self, CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents};
use serde_json::json;
use tokio::sync::Mutex;

use super::server::{CallError, Server};
use super::{McpConfig, SEPARATOR};
use crate::documents::{self, Reading, Source};

/// The tools of a server that has more are looked up by the model, and not all sent to it.
const MAX_SENT: usize = 20;
/// The longest tool name that every provider takes.
const MAX_NAME: usize = 64;

pub struct Catalogue {
    server: Arc<Server>,
    config: McpConfig,
    known: Mutex<Option<Vec<Arc<dyn Tool>>>>,
}

impl Catalogue {
    pub fn new(server: Arc<Server>, config: McpConfig) -> Self {
        Self {
            server,
            config,
            known: Mutex::default(),
        }
    }

    async fn fetch(&self) -> Result<Vec<Arc<dyn Tool>>> {
        let mut listed = self.server.list().await?;
        // A fixed order keeps prompts cacheable. A name that needs no change keeps it in a clash.
        listed.sort_by_cached_key(|tool| (plain(&tool.name) != tool.name, tool.name.clone()));
        listed.dedup_by(|a, b| a.name == b.name);
        let (is_deferred, mut taken) = (listed.len() > MAX_SENT, HashSet::new());
        let adopt = |tool: model::Tool| -> Arc<dyn Tool> {
            let mut parameters = (*tool.input_schema).clone();
            parameters.shift_remove("$schema");
            parameters.entry("type").or_insert("object".into());
            parameters.entry("properties").or_insert(json!({}));
            Arc::new(McpTool {
                spec: ToolSpec {
                    name: full_name(&self.server.name, &tool.name, &mut taken),
                    description: tool
                        .description
                        .map(Into::into)
                        .or(tool.title)
                        .unwrap_or_default(),
                    parameters: parameters.into(),
                },
                policy: self.config.policy(&tool.name),
                own_name: tool.name.into_owned(),
                is_deferred,
                trusted: self.config.trusted,
                server: self.server.clone(),
            })
        };
        Ok(listed.into_iter().map(adopt).collect())
    }
}

#[async_trait]
impl Toolset for Catalogue {
    /// Once the tools are known, an outage fails their calls and nothing else.
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>> {
        let mut known = self.known.lock().await;
        if self.server.listener.take_change() || known.is_none() {
            match self.fetch().await {
                Ok(tools) => *known = Some(tools),
                Err(error) if known.is_none() => return Err(error),
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
        Ok(known.clone().unwrap_or_default())
    }

    async fn probe(&self) -> Result<()> {
        let names: Vec<String> = self
            .server
            .list()
            .await?
            .iter()
            .map(|tool| plain(&tool.name))
            .collect();
        for name in self.config.effects.keys() {
            ensure!(
                names.contains(&plain(name)),
                "`effects` names `{name}`, which the server does not have; {}",
                suggestion(name, &names)
            );
        }
        Ok(())
    }
}

/// The name in the characters that every provider takes.
pub fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn full_name(server: &str, tool: &str, taken: &mut HashSet<String>) -> String {
    let mut name = format!("{server}{SEPARATOR}{}", plain(tool));
    if name.len() > MAX_NAME || taken.contains(&name) {
        let mark = hex::encode(&digest(&SHA256, tool.as_bytes()).as_ref()[..4]);
        name.truncate(name.floor_char_boundary(MAX_NAME - mark.len() - 1));
        name = format!("{name}_{mark}");
    }
    taken.insert(name.clone());
    name
}

struct McpTool {
    spec: ToolSpec,
    own_name: String,
    policy: ToolPolicy,
    is_deferred: bool,
    trusted: bool,
    server: Arc<Server>,
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn policy(&self) -> ToolPolicy {
        self.policy
    }

    fn is_deferred(&self) -> bool {
        self.is_deferred
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError> {
        let request =
            CallToolRequestParams::new(self.own_name.clone()).with_arguments(call.parse()?);
        let with_trust = |output| Output {
            untrusted: !self.trusted,
            ..output
        };
        let failed = |said| match self.policy.effect {
            SideEffect::Read => ToolError::Failed(with_trust(said)),
            _ => ToolError::Unknown(with_trust(said)),
        };
        match self.server.call(request).await {
            Ok(result) if result.is_error == Some(true) => Err(failed(render(result).await)),
            Err(CallError::Failed(said)) => Err(failed(Output::trusted(said))),
            Ok(result) => Ok(with_trust(render(result).await)),
            Err(CallError::Refused(said)) => {
                Err(ToolError::Failed(with_trust(Output::trusted(said))))
            }
            Err(CallError::Unreachable(error)) => Err(ToolError::Failed(with_trust(
                Output::trusted(format!(
                    "Nothing was done: {error:#}. Try later, or report it."
                ))
                .passing(),
            ))),
            Err(CallError::Lost(why)) => {
                // It may quote the server, so it is not for the model.
                tracing::warn!(tool = self.spec.name, "an MCP call was lost: {why}");
                Err(ToolError::unknown(
                    "the MCP server gave no usable answer".to_owned(),
                ))
            }
        }
    }
}

async fn render(result: CallToolResult) -> Output {
    let (mut parts, mut media) = (Vec::new(), Vec::new());
    let mut extent = Extent::Whole;
    let mut left_out = |what: &str| {
        extent = Extent::Partial(format!("{what} was left out"));
        format!("[Left out: {what}]")
    };
    for block in result.content {
        parts.push(match block {
            ContentBlock::Text(block) => block.text,
            ContentBlock::Image(image) => {
                match picture(format!("image-{}", media.len() + 1), &image.data).await {
                    Ok(picture) => {
                        let note = format!("[{}: {}]", picture.name, picture.media_type);
                        media.push(picture);
                        note
                    }
                    Err(why) => left_out(&format!("an image ({why})")),
                }
            }
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    format!("[{uri}]\n{text}")
                }
                _ => left_out("a binary resource"),
            },
            ContentBlock::ResourceLink(link) => format!("[{}]({})", link.name, link.uri),
            _ => left_out("content of a kind that cannot be shown"),
        });
    }
    if parts.is_empty() {
        parts.push(
            result
                .structured_content
                .map_or("[No output.]".to_owned(), |data| data.to_string()),
        );
    }
    Output {
        media,
        extent,
        ..Output::trusted(parts.join("\n"))
    }
}

async fn picture(name: String, base64: &str) -> anyhow::Result<Attachment> {
    let content = BASE64_STANDARD
        .decode(base64)
        .map_err(|_| anyhow::anyhow!("it is not in base64"))?;
    let source = Source {
        name,
        declared: None,
        content: content.into(),
    };
    match documents::read(&source).await? {
        Reading::Picture(picture) => Ok(Attachment {
            name: source.name,
            media_type: picture.media_type.to_owned(),
            content: picture.content,
        }),
        _ => anyhow::bail!("it is no picture"),
    }
}
