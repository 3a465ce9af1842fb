//! The daemon's half of `nightdesk login`. It has the client's secret, and keeps the tokens.

use axum::Json;
use axum::extract::Path;
use nightdesk_config::TriggerKind;
use nightdesk_core::step;
use nightdesk_host::login::{Authorization, Grant, SignIn};

use super::{Reply, Shared};
use crate::api_error::ApiError;
use crate::app::App;

pub async fn address(
    app: Shared,
    Path(part): Path<String>,
    Json(authorization): Json<Authorization>,
) -> Reply<String> {
    let sign_in = sign_in(&app, &part)?;
    Ok(Json(sign_in.address(&authorization).await?.into()))
}

pub async fn redeem(app: Shared, Path(part): Path<String>, Json(grant): Json<Grant>) -> Reply<()> {
    let sign_in = sign_in(&app, &part)?;
    sign_in.redeem(&grant).await?;
    let woken = app
        .decider
        .apply(|facts, env| step::signed_in(&part, facts, env));
    Ok(Json(woken.await?))
}

/// `part` is a table of the config, such as `triggers.inbox`.
fn sign_in(app: &App, part: &str) -> Result<Box<dyn SignIn>, ApiError> {
    let (wiring, environment) = (app.wiring(), &app.environment);
    let config = &wiring.config;
    let found = match part.split_once('.') {
        Some(("triggers", name)) => match config.triggers.get(name).map(|it| &it.kind) {
            Some(TriggerKind::Mail(mail)) => mail.imap.sign_in(part, environment)?,
            Some(_) => None,
            None => return Err(ApiError::unknown("trigger", name, config.triggers.keys())),
        },
        Some(("channels", name)) => match config.channel(name) {
            Some(channel) => channel.sign_in(environment)?,
            None => return Err(ApiError::unknown("channel", name, config.channels.keys())),
        },
        Some(("mcp", name)) => match config.mcp.get(name) {
            Some(server) => server.sign_in(name, environment)?,
            None => return Err(ApiError::unknown("MCP server", name, config.mcp.keys())),
        },
        _ => {
            return Err(ApiError::usage(
                "write `mcp.NAME`, `triggers.NAME` or `channels.NAME`",
            ));
        }
    };
    found.ok_or_else(|| {
        ApiError::usage(format!(
            "{part} has no `oauth`, so there is nothing to sign in to"
        ))
    })
}
