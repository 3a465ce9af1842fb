//! `runs replay` and `runs fork`

use anyhow::Result;
use nightdesk_control::admin::RunDetail;
use nightdesk_control::app::Need;
use nightdesk_control::eval::ForkOrder;
use nightdesk_core::id::RunId;
use nightdesk_core::text::excerpt;
use serde_json::json;

use super::client::Client;
use super::{Failed, Invocation, fire};

pub async fn replay(cli: &Invocation, client: &Client, id: RunId) -> Result<()> {
    let RunDetail { journal, .. } = client.get(&format!("runs/{id}"), &()).await?;
    let (records, difference) = (journal.len(), nightdesk_core::replay::replay(id, &journal));
    let report = json!({ "id": id, "records": records, "difference": difference });
    cli.out.either(&report, || match &difference {
        None => format!("Today's code agrees with all {records} records of run {id}."),
        Some(found) => format!(
            "Run {id} differs at step {}.\nRecorded:    {}\nToday would: {}",
            found.step,
            excerpt(&json!(found.recorded).to_string(), 400),
            excerpt(&found.today, 400)
        ),
    });
    difference.map_or(Ok(()), |_| Err(Failed.into()))
}

pub async fn fork(
    cli: &Invocation,
    mut client: Client,
    id: RunId,
    order: &ForkOrder,
) -> Result<()> {
    // Without a daemon the work is done here, and only the run can say which secrets that takes.
    if let Some(app) = client.app() {
        let RunDetail { run, .. } = client.get(&format!("runs/{id}"), &()).await?;
        app.store.close().await;
        let need = match order.live {
            true => Need::Trigger(&run.trigger),
            false => Need::Agent(&run.agent),
        };
        client = Client::open(cli.config()?, need, cli.secrets.clone()).await?;
    }
    let fork = client.post(&format!("runs/{id}/fork"), order).await?;
    fire::follow(cli, &client, vec![fork]).await
}
