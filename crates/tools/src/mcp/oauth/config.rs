//! The `oauth` table of a server.

use anyhow::Result;
use nightdesk_core::problems::Problems;
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

/// How nightdesk gets its tokens. Without a key, it registers itself at `nightdesk login`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(rename = "McpOAuth")]
pub struct OAuthConfig {
    /// The id of a client that you have registered; by default nightdesk registers one.
    client_id: Option<Setting>,
    /// That client's secret, if it has one.
    client_secret: Option<Setting>,
    /// The https address of a client metadata document, for servers that take one as the client's id; default none.
    client_metadata_url: Option<String>,
    /// What to ask for; by default what the server names.
    scopes: Option<Vec<String>>,
    /// "authorization_code" for a person's login, or "client_credentials" for none; by default the first, if the server offers it.
    grant: Option<GrantType>,
    /// The one authorization server to use, which may be on a private network; by default the public one that the server names.
    issuer: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GrantType {
    AuthorizationCode,
    ClientCredentials,
}

/// The table with its secrets read.
pub struct Settings {
    /// The server's address, without the parts that may hold a key.
    pub resource: Url,
    pub client: Option<Registration>,
    pub client_metadata_url: Option<String>,
    pub scopes: Option<Vec<String>>,
    pub grant: Option<GrantType>,
    pub issuer: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Registration {
    pub id: String,
    pub secret: Option<String>,
}

impl OAuthConfig {
    pub fn check(&self, problems: &mut Problems) {
        if self.client_secret.is_some() && self.client_id.is_none() {
            problems.at("client_secret").error("it needs a `client_id`");
        }
        if self.grant == Some(GrantType::ClientCredentials) && self.client_secret.is_none() {
            problems
                .at("grant")
                .error("it needs a `client_id` and a `client_secret`");
        }
        let is_document = |url: Url| url.scheme() == "https" && url.path() != "/";
        match &self.client_metadata_url {
            Some(_) if self.client_id.is_some() => {
                problems
                    .at("client_metadata_url")
                    .error("give this or `client_id`, not both");
            }
            Some(url) if !Url::parse(url).is_ok_and(is_document) => {
                problems
                    .at("client_metadata_url")
                    .error("it must be an https URL with a path");
            }
            _ => {}
        }
        if let Some(issuer) = &self.issuer {
            Setting::from(issuer.as_str()).check_url(&mut problems.at("issuer"));
        }
    }

    pub(super) fn read(&self, url: &Url, environment: &Environment) -> Result<Settings> {
        let mut resource = url.clone();
        resource.set_query(None);
        resource.set_fragment(None);
        let _ = (resource.set_username(""), resource.set_password(None));
        let id = self.client_id.as_ref().map(|id| environment.text(id));
        let secret = (self.client_secret.as_ref()).map(|secret| environment.secret(secret));
        let secret = secret.transpose()?;
        Ok(Settings {
            resource,
            client: id.transpose()?.map(|id| Registration { id, secret }),
            client_metadata_url: self.client_metadata_url.clone(),
            scopes: self.scopes.clone(),
            grant: self.grant,
            issuer: self.issuer.clone(),
        })
    }
}

impl Settings {
    /// Whether tokens may be had without a login.
    pub fn may_be_machine(&self) -> bool {
        self.grant != Some(GrantType::AuthorizationCode)
            && self.client.as_ref().is_some_and(|it| it.secret.is_some())
    }
}
