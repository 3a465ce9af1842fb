//! The authorization server that an MCP server names. `rmcp` speaks the protocol.

use anyhow::{Context, Result, ensure};
use nightdesk_core::text::excerpt;
use nightdesk_host::login::{Authorization, Grant};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, ClientCredentialsConfig,
    CredentialStore, InMemoryCredentialStore, InMemoryStateStore, OAuthClientConfig, StateStore,
    StoredAuthorizationState, StoredCredentials,
};
use serde_json::{Value, json};
use url::Url;

use super::config::{Registration, Settings};

const OFFLINE: &str = "offline_access";
/// The errors of a token endpoint that will not pass (RFC 6749, RFC 8707).
const LASTING: [&str; 8] = [
    "access_denied",
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_scope",
    "invalid_target",
    "unauthorized_client",
    "unsupported_grant_type",
];

pub struct Provider {
    /// Its name, or its token endpoint if it is too old to have one.
    pub issuer: String,
    metadata: AuthorizationMetadata,
    manager: AuthorizationManager,
    resource: Url,
}

/// Why no token came.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    /// The refresh token is of no more use.
    #[error("{0}")]
    Revoked(String),
    /// A person must mend something.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Passing(String),
}

impl Provider {
    /// Only with `issuer` in the config may a server send us to an address on a private network.
    pub async fn discover(
        settings: &Settings,
        challenge: Option<&str>,
    ) -> Result<Self, TokenError> {
        let resource = settings.resource.clone();
        let mut manager = match &settings.issuer {
            Some(_) => {
                AuthorizationManager::new_allowing_private_addresses(resource.clone()).await?
            }
            None => AuthorizationManager::new(resource.clone()).await?,
        };
        if let Some(issuer) = &settings.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        let metadata = manager
            .resolve_metadata_from_challenge(challenge)
            .await?
            .metadata;
        let is_safe = |url: &str| {
            Url::parse(url).is_ok_and(|url| ["https", resource.scheme()].contains(&url.scheme()))
        };
        let endpoints = [&metadata.authorization_endpoint, &metadata.token_endpoint];
        if let Some(url) = endpoints
            .into_iter()
            .chain(&metadata.registration_endpoint)
            .find(|url| !is_safe(url))
        {
            return Err(TokenError::Refused(format!(
                "the endpoint {url} does not use https"
            )));
        }
        manager.set_metadata(metadata.clone());
        Ok(Self {
            issuer: (metadata.issuer.clone()).unwrap_or_else(|| metadata.token_endpoint.clone()),
            metadata,
            manager,
            resource,
        })
    }

    pub fn is_only_for_machines(&self) -> bool {
        let grants = self.metadata.additional_fields.get("grant_types_supported");
        let offers = |grant: &str| {
            grants
                .and_then(Value::as_array)
                .into_iter()
                .flatten()
                .any(|it| it == grant)
        };
        offers("client_credentials") && !offers("authorization_code")
    }

    /// Those in the config, or else those that the MCP server names.
    pub async fn scopes(&self, settings: &Settings) -> Vec<String> {
        match &settings.scopes {
            Some(own) => own.clone(),
            None => {
                let mut named = self.manager.select_initial_scopes(&[]).await;
                named.retain(|scope| scope != OFFLINE);
                named
            }
        }
    }

    /// The scope that brings a refresh token, if it is offered. Alone, it would replace the defaults.
    pub fn offline_scope(&self, beside: &[String]) -> Option<String> {
        let mut offered = self.metadata.scopes_supported.iter().flatten();
        offered
            .find(|scope| *scope == OFFLINE && !beside.is_empty())
            .cloned()
    }

    /// A client for a config that names none.
    pub async fn register(
        &mut self,
        settings: &Settings,
        redirect_uri: &str,
        scopes: &[String],
    ) -> Result<Registration> {
        let takes_document = self
            .metadata
            .additional_fields
            .get("client_id_metadata_document_supported");
        if let (Some(url), Some(Value::Bool(true))) =
            (&settings.client_metadata_url, takes_document)
        {
            return Ok(Registration {
                id: url.clone(),
                secret: None,
            });
        }
        ensure!(
            self.metadata.registration_endpoint.is_some(),
            "{} lets no client register itself; register one there, and set `oauth.client_id`",
            self.issuer
        );
        let scopes = Vec::from_iter(scopes.iter().map(String::as_str));
        let client = self
            .manager
            .register_client("nightdesk", redirect_uri, &scopes)
            .await;
        let client = client.context(
            "nightdesk cannot register itself; register a client, and set `oauth.client_id`",
        )?;
        Ok(Registration {
            id: client.client_id,
            secret: client.client_secret,
        })
    }

    /// The page for a person, and what [`Self::redeem`] needs to check their answer.
    pub async fn address(
        mut self,
        client: &Registration,
        authorization: &Authorization,
        scopes: &[String],
    ) -> Result<(Url, Value)> {
        let states = InMemoryStateStore::new();
        self.manager.set_state_store(states.clone());
        self.act_as(client, &authorization.redirect_uri)?;
        let scopes = Vec::from_iter(scopes.iter().map(String::as_str));
        let made = Url::parse(&self.manager.get_authorization_url(&scopes).await?)?;
        // The command that takes the redirect has chosen the state and the verifier.
        let (mut address, mut state) = (made.clone(), None);
        address.set_query(None);
        for (name, value) in made.query_pairs() {
            let value = match &*name {
                "state" => {
                    state = states.load(&value).await?;
                    &authorization.state
                }
                "code_challenge" => &authorization.code_challenge,
                _ => &*value,
            };
            address.query_pairs_mut().append_pair(&name, value);
        }
        Ok((address, json!(state.context("the address has no state")?)))
    }

    /// Gives the token endpoint's answer, as the next two do.
    pub async fn redeem(
        mut self,
        client: &Registration,
        grant: &Grant,
        state: Value,
    ) -> Result<Value> {
        let mut state: StoredAuthorizationState = serde_json::from_value(state)?;
        state.pkce_verifier = grant.code_verifier.clone();
        let (states, key) = (InMemoryStateStore::new(), state.csrf_token.clone());
        states.save(&key, state).await?;
        self.manager.set_state_store(states);
        self.act_as(client, &grant.redirect_uri)?;
        let issuer = grant.issuer.as_deref();
        Ok(json!(
            self.manager
                .exchange_code_for_token_with_issuer(&grant.code, &key, issuer)
                .await?
        ))
    }

    pub async fn refresh(
        mut self,
        client: &Registration,
        refresh_token: &str,
    ) -> Result<Value, TokenError> {
        let tokens =
            json!({ "access_token": "", "token_type": "bearer", "refresh_token": refresh_token });
        let stored = StoredCredentials::new(
            client.id.clone(),
            serde_json::from_value(tokens).ok(),
            Vec::new(),
            None,
        );
        let credentials = InMemoryCredentialStore::new();
        credentials
            .save(stored.with_issuer(Some(self.issuer.clone())))
            .await?;
        self.manager.set_credential_store(credentials);
        self.act_as(client, "http://localhost")?;
        Ok(json!(self.manager.refresh_token().await?))
    }

    pub async fn serve_machine(
        mut self,
        client: &Registration,
        scopes: &[String],
    ) -> Result<Value, TokenError> {
        let resource = match self.resource.path() {
            "/" => self.resource.origin().ascii_serialization(),
            _ => self.resource.to_string(),
        };
        let config = ClientCredentialsConfig::ClientSecret {
            client_id: client.id.clone(),
            client_secret: client.secret.clone().unwrap_or_default(),
            scopes: scopes.to_vec(),
            resource: Some(resource),
        };
        self.manager.configure_client_credentials(&config)?;
        Ok(json!(
            self.manager.exchange_client_credentials(&config).await?
        ))
    }

    fn act_as(&mut self, client: &Registration, redirect_uri: &str) -> Result<(), AuthError> {
        let mut config = OAuthClientConfig::new(&client.id, redirect_uri);
        config.client_secret = client.secret.clone();
        self.manager.configure_client(config)
    }
}

impl From<AuthError> for TokenError {
    fn from(error: AuthError) -> Self {
        let kind = match &error {
            AuthError::TokenRefreshRejected(_) => Self::Revoked,
            // The library gives the endpoint's other errors only as text.
            AuthError::TokenRefreshFailed(said) | AuthError::ClientCredentialsError(said) => {
                match LASTING.iter().any(|code| said.contains(code)) {
                    true => Self::Refused,
                    false => Self::Passing,
                }
            }
            AuthError::DiscoveryRequestFailed { .. }
            | AuthError::AuthorizationServersUnavailable { .. } => Self::Passing,
            _ => Self::Refused,
        };
        kind(excerpt(&format!("{:#}", anyhow::Error::from(error)), 600))
    }
}
