//! The OAuth addresses and scopes of the big mail providers.

use url::Url;

pub struct Provider {
    /// Where a person grants access.
    pub authorize_url: Option<Url>,
    /// For IMAP and SMTP both, so that one sign-in serves a trigger and a channel.
    pub scopes: &'static [&'static str],
    /// What else the provider needs to be told before it gives out a refresh token.
    pub parameters: &'static [(&'static str, &'static str)],
}

impl Provider {
    /// What can be told from its token endpoint.
    pub fn of(token_url: &Url) -> Self {
        let beside_token =
            (token_url.join("authorize").ok()).filter(|_| token_url.path().ends_with("/token"));
        match token_url.host_str() {
            Some("oauth2.googleapis.com" | "accounts.google.com") => Self {
                authorize_url: "https://accounts.google.com/o/oauth2/v2/auth".parse().ok(),
                scopes: &["https://mail.google.com/"],
                parameters: &[("access_type", "offline"), ("prompt", "consent")],
            },
            Some("login.microsoftonline.com") => Self {
                authorize_url: beside_token,
                scopes: &[
                    "https://outlook.office.com/IMAP.AccessAsUser.All",
                    "https://outlook.office.com/SMTP.Send",
                    "offline_access",
                ],
                parameters: &[],
            },
            _ => Self {
                authorize_url: beside_token,
                scopes: &[],
                parameters: &[],
            },
        }
    }
}
