//! A person's sign-in with OAuth's authorization code and PKCE (RFC 6749, RFC 7636).

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

/// A part of the configuration that `nightdesk login` can get a token for.
#[async_trait]
pub trait SignIn: Send + Sync {
    /// The page on which a person grants access.
    async fn address(&self, authorization: &Authorization) -> anyhow::Result<Url>;

    /// Trades the code for tokens, and keeps them in the vault.
    async fn redeem(&self, grant: &Grant) -> anyhow::Result<()>;
}

/// What is particular to one attempt to sign in.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Authorization {
    pub redirect_uri: String,
    pub state: String,
    /// The SHA-256 of the grant's `code_verifier`, in URL-safe base64.
    pub code_challenge: String,
}

impl Authorization {
    pub fn added_to(&self, mut endpoint: Url) -> Url {
        endpoint.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("redirect_uri", &self.redirect_uri),
            ("state", &self.state),
            ("code_challenge", &self.code_challenge),
            ("code_challenge_method", "S256"),
        ]);
        endpoint
    }
}

/// What the provider sent back, and the proof that we asked for it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    pub code: String,
    pub code_verifier: String,
    pub redirect_uri: String,
    /// The redirect's `iss`, in which a provider names itself (RFC 9207).
    #[serde(default)]
    pub issuer: Option<String>,
}

impl Grant {
    /// The fields for the token endpoint, beside the client's own.
    pub fn form(&self) -> [(&str, &str); 4] {
        [
            ("grant_type", "authorization_code"),
            ("code", &self.code),
            ("code_verifier", &self.code_verifier),
            ("redirect_uri", &self.redirect_uri),
        ]
    }
}
