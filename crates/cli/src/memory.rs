//! `memory`

use anyhow::Result;
use axum::http::Method;
use bytes::Bytes;
use nightdesk_core::text::excerpt;
use nightdesk_tools::recall::memory::Memory;

use super::args::MemoryCommand;
use super::client::segment;
use super::{Invocation, print};

pub async fn run(cli: &Invocation, command: MemoryCommand) -> Result<()> {
    let client = cli.client().await?;
    match command {
        MemoryCommand::List(query) => {
            let memories: Vec<Memory> = client.get("memory", &query).await?;
            let row = |memory: &Memory| {
                let trust = if memory.untrusted {
                    "untrusted"
                } else {
                    "trusted"
                };
                let failure = if memory.is_from_failed_run {
                    ", run failed"
                } else {
                    ""
                };
                let sender = print::inline(memory.sender.as_deref().unwrap_or("-"));
                [
                    memory.id.clone(),
                    print::time(memory.time),
                    memory.agent.clone(),
                    sender,
                    format!("{trust}{failure}"),
                    excerpt(&memory.text, 200),
                ]
            };
            let header = ["ID", "WRITTEN", "AGENT", "SENDER", "TRUST", "TEXT"];
            cli.out.either(&memories, || {
                print::table(header, memories.iter().map(row), "No memories.")
            });
        }
        MemoryCommand::Forget { ids } => {
            for id in &ids {
                let () = client
                    .call(
                        Method::DELETE,
                        &format!("memory/{}", segment(id)),
                        &(),
                        Bytes::new(),
                    )
                    .await?;
            }
            cli.out
                .either(&ids, || format!("Forgot {}.", ids.join(", ")));
        }
    }
    Ok(())
}
