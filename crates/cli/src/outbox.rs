//! `outbox`

use anyhow::Result;
use nightdesk_control::admin::DeliveryView;
use nightdesk_core::text::excerpt;

use super::args::OutboxCommand;
use super::client::segment;
use super::{Invocation, print};

pub async fn run(cli: &Invocation, command: OutboxCommand) -> Result<()> {
    let client = cli.client().await?;
    let found: Vec<DeliveryView> = match command {
        OutboxCommand::List(query) => client.get("outbox", &query).await?,
        OutboxCommand::Retry(resend) => client.post("outbox/retry", &resend).await?,
        OutboxCommand::Drop { id } => vec![
            client
                .post(&format!("outbox/{}/drop", segment(&id)), &())
                .await?,
        ],
    };
    cli.out.either(&found, || table(&found));
    Ok(())
}

pub fn table(found: &[DeliveryView]) -> String {
    let row = |one: &DeliveryView| {
        let (kind, error) = (
            one.kind.clone().unwrap_or_default(),
            excerpt(one.error.as_deref().unwrap_or_default(), 80),
        );
        [
            one.id.clone(),
            one.channel.clone(),
            kind,
            one.state.to_string(),
            one.attempts.to_string(),
            print::time(one.due),
            error,
        ]
    };
    print::table(
        [
            "DELIVERY", "CHANNEL", "KIND", "STATE", "TRIES", "WHEN", "ERROR",
        ],
        found.iter().map(row),
        "No deliveries.",
    )
}
