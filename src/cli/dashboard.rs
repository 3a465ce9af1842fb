//! `nightdesk dashboard`

use anyhow::Result;
use serde_json::json;

use super::Invocation;

#[derive(Debug, clap::Args)]
pub struct DashboardOptions {
    /// Print the token for the API and /metrics instead
    #[arg(long)]
    token: bool,
}

pub async fn run(cli: &Invocation, options: DashboardOptions) -> Result<()> {
    let client = cli.client().await?;
    let (name, secret): (_, String) = match options.token {
        true => ("token", client.get("token", &()).await?),
        false => ("url", client.post("login-link", &()).await?),
    };
    cli.out.either(&json!({ name: secret }), || secret.clone());
    Ok(())
}
