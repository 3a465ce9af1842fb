//! `nightdesk dashboard`

use anyhow::Result;
use serde_json::json;

use super::Invocation;
use super::client::segment;

#[derive(Debug, clap::Args)]
pub struct DashboardOptions {
    /// For this person of the config, with their role; otherwise for an operator
    #[arg(long = "as", value_name = "NAME")]
    person: Option<String>,
    /// Print the token for the API and /metrics instead
    #[arg(long)]
    token: bool,
}

pub async fn run(cli: &Invocation, options: DashboardOptions) -> Result<()> {
    let client = cli.client().await?;
    let whose =
        (options.person).map_or(String::new(), |name| format!("people/{}/", segment(&name)));
    let (name, secret): (_, String) = match options.token {
        true => ("token", client.get(&format!("{whose}token"), &()).await?),
        false => (
            "url",
            client.post(&format!("{whose}login-link"), &()).await?,
        ),
    };
    cli.out.either(&json!({ name: secret }), || secret.clone());
    Ok(())
}
