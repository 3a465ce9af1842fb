//! Turns a call's result into what a model or a workflow reads.

use base64::prelude::{BASE64_STANDARD, Engine};
use nightdesk_core::event::Attachment;
use nightdesk_core::json;
use nightdesk_core::tool::{Extent, Output, Reader};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};

use crate::documents::{self, Reading, Source};

pub async fn render(result: CallToolResult, reader: Reader) -> Output {
    let data = (result.structured_content).filter(|data| !is_repeated(data, &result.content));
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
    if let Some(data) = data {
        // Templates read fields only from a result that is all JSON.
        if reader == Reader::Workflow && result.is_error != Some(true) {
            parts.clear();
        }
        parts.push(data.to_string());
    }
    if parts.is_empty() {
        parts.push("[No output.]".to_owned());
    }
    Output {
        media,
        extent,
        ..Output::trusted(parts.join("\n"))
    }
}

/// Whether the text says all that the structured content does.
fn is_repeated(data: &Value, content: &[ContentBlock]) -> bool {
    let texts = Vec::from_iter(content.iter().filter_map(|block| match block {
        ContentBlock::Text(block) => Some(block.text.as_str()),
        _ => None,
    }));
    let says =
        |text: &str, value: &Value| value == text || json::parse(text).is_ok_and(|it| it == *value);
    let is_said = |value: &Value| texts.iter().any(|text| says(text, value));
    // The Python SDK wraps what is no object in `result`, and gives each item of a list a block.
    let wrapped = data
        .as_object()
        .filter(|it| it.len() == 1)
        .and_then(|it| it.get("result"));
    let is_listed = |items: &Vec<Value>| {
        !items.is_empty()
            && items.len() == texts.len()
            && texts.iter().zip(items).all(|(text, item)| says(text, item))
    };
    let is_blank = data.is_null() || *data == json!({});
    (is_blank && !content.is_empty())
        || is_said(data)
        || wrapped.is_some_and(|inner| is_said(inner) || inner.as_array().is_some_and(is_listed))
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
