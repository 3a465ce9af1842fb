//! Tools of Model Context Protocol servers, over stdio or HTTP.

mod catalogue;
mod client;
mod connection;
mod dialogue;
mod failure;
pub mod form;
mod guidance;
mod link;
mod listener;
mod oauth;
mod open_call;
mod result;
pub mod schema;
mod server;
mod sign_in;
mod sse;
mod tool;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use nightdesk_core::problems::Problems;
use nightdesk_core::tool::{Offer, OnUnknown, Reach, SideEffect, ToolPolicy};
use nightdesk_core::units::Period;
use nightdesk_host::environment::Environment;
use nightdesk_host::headers::{self, Settings};
use nightdesk_host::login::SignIn;
use nightdesk_host::setting::Setting;
use nightdesk_host::tool::Toolset;
use schemars::JsonSchema;
use serde::Deserialize;

use catalogue::Catalogue;
use client::Client;
use connection::{Endpoint, Program, Remote};
use oauth::{OAuth, OAuthConfig};
use server::Server;
use sign_in::Login;

/// Between a server's name and a tool's.
const SEPARATOR: &str = "__";

/// The server's name in `NAME__TOOL` or `NAME__*`.
pub fn server_of(tool: &str) -> Option<&str> {
    tool.split_once(SEPARATOR).map(|(server, _)| server)
}

/// The name in the characters that every provider takes.
fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct McpConfig {
    /// The program and arguments that start the server, outside the sandbox; give this or `url`.
    #[serde(default)]
    command: Vec<String>,
    /// Environment variables for `command`, whose values may be secrets; by default only PATH,
    /// HOME, TZ and the locale.
    #[serde(default)]
    env: Settings,
    /// The folder that `command` runs in; default the config file's.
    cwd: Option<PathBuf>,
    /// The address of a server that speaks HTTP; give this or `command`.
    url: Option<Setting>,
    /// Headers for `url`, whose values may be secrets; default none.
    #[serde(default)]
    headers: Settings,
    /// Has `url` sent OAuth tokens, which `nightdesk login mcp.NAME` gets; `{}` is enough for most servers.
    oauth: Option<OAuthConfig>,
    /// Whether the model is shown the server's own instructions; default true.
    #[serde(default = "yes")]
    instructions: bool,
    /// The effect of its tools: "read", "idempotent" or "once", the default.
    #[serde(default)]
    effect: SideEffect,
    /// The effects of single tools, by their names without the server's; default `effect`.
    #[serde(default)]
    effects: BTreeMap<String, SideEffect>,
    /// Whether its tools' output is free of strangers' text; default false.
    #[serde(default)]
    trusted: bool,
    /// How long a call may take; default "1m".
    timeout: Option<Period>,
    /// When the outcome of a `once` call is lost: "tell" the model, the default, or "ask" a person.
    #[serde(default)]
    on_unknown: OnUnknown,
}

const fn yes() -> bool {
    true
}

impl McpConfig {
    pub fn check(&self, problems: &mut Problems) {
        match (&self.url, self.command.is_empty()) {
            (None, true) => problems.error("give `command` or `url`"),
            (Some(_), false) => problems
                .at("url")
                .error("give `command` or `url`, not both"),
            (None, false) if !self.headers.is_empty() => {
                problems
                    .at("headers")
                    .error("headers go with `url`; a `command` takes `env`");
            }
            (Some(_), true) if !self.env.is_empty() || self.cwd.is_some() => {
                problems
                    .at("url")
                    .error("`env` and `cwd` go with `command`; a `url` takes `headers`");
            }
            (Some(url), true) => url.check_url(&mut problems.at("url")),
            (None, false) => {}
        }
        if let Some(oauth) = &self.oauth {
            let problems = &mut problems.at("oauth");
            if self.url.is_none() {
                problems.error("it goes with `url`; a `command` takes its credentials in `env`");
            }
            if self
                .headers
                .keys()
                .any(|name| name.eq_ignore_ascii_case("authorization"))
            {
                problems.error("give this or the header Authorization, not both");
            }
            oauth.check(problems);
        }
        headers::check_header_names(&self.headers, &mut problems.at("headers"));
        headers::check_variable_names(self.env.keys(), &mut problems.at("env"));
        if self.timeout.is_some_and(|period| period.0.is_zero()) {
            problems.at("timeout").error("must be longer than zero");
        }
    }

    pub fn is_trusted(&self) -> bool {
        self.trusted
    }

    /// `full_name` is `NAME__TOOL`, or `NAME__*`, which has the least repeatable effect of any tool.
    pub fn offer(&self, full_name: &str) -> Offer {
        let effect = match full_name
            .split_once(SEPARATOR)
            .map_or(full_name, |(_, tool)| tool)
        {
            "*" => [SideEffect::Once, SideEffect::Idempotent]
                .into_iter()
                .find(|grave| {
                    self.effects
                        .values()
                        .chain([&self.effect])
                        .any(|effect| effect == grave)
                })
                .unwrap_or(SideEffect::Read),
            tool => self.policy(tool).effect,
        };
        Offer::new(full_name, effect, Reach::Outside)
    }

    /// The server starts on first use, and ends when the last of its tools is dropped.
    pub fn connect(&self, name: &str, environment: &Environment) -> Result<Arc<dyn Toolset>> {
        let (endpoint, oauth) = self.endpoint(name, environment)?;
        let server = Server::new(name, endpoint, oauth, environment.commands.clone());
        Ok(Arc::new(Catalogue::new(server, self.clone())))
    }

    /// `None` without `oauth`.
    pub fn sign_in(
        &self,
        name: &str,
        environment: &Environment,
    ) -> Result<Option<Box<dyn SignIn>>> {
        let (endpoint, Some(oauth)) = self.endpoint(name, environment)? else {
            return Ok(None);
        };
        let server = Server::new(name, endpoint, None, environment.commands.clone());
        Ok(Some(Box::new(Login {
            oauth,
            server: server.into(),
        })))
    }

    fn endpoint(
        &self,
        name: &str,
        environment: &Environment,
    ) -> Result<(Endpoint, Option<Arc<OAuth>>)> {
        let Some(url) = &self.url else {
            let program = Program {
                command: self.command.clone(),
                env: headers::variables(&self.env, environment)?,
                dir: environment.path(self.cwd.clone().unwrap_or_default()),
            };
            return Ok((Endpoint::Child(program), None));
        };
        let url = environment.keyed_url(url)?;
        let oauth = (self.oauth.as_ref()).map(|oauth| OAuth::new(name, oauth, &url, environment));
        let remote = Remote {
            headers: headers::headers(&self.headers, environment)?,
            client: Client::new()?,
            url,
        };
        Ok((Endpoint::Http(remote), oauth.transpose()?))
    }

    /// A server's own hints about its tools are not believed.
    fn policy(&self, tool: &str) -> ToolPolicy {
        let listed = self
            .effects
            .iter()
            .find(|(name, _)| plain(name) == plain(tool));
        let usual = ToolPolicy::new(
            listed.map_or(self.effect, |(_, effect)| *effect),
            Reach::Outside,
        );
        ToolPolicy {
            timeout: self.timeout.map_or(usual.timeout, |period| period.0),
            on_unknown: self.on_unknown,
            ..usual
        }
    }
}
