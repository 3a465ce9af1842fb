//! `nightdesk login` for a server.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use nightdesk_host::login::{Authorization, Grant, SignIn};
use nightdesk_host::opaque::Opaque;
use url::Url;

use super::oauth::OAuth;
use super::server::Server;

pub struct Login {
    pub oauth: Arc<OAuth>,
    /// It sends no token, so that the server says where to get one.
    pub server: Opaque<Arc<Server>>,
}

#[async_trait]
impl SignIn for Login {
    async fn address(&self, authorization: &Authorization) -> Result<Url> {
        let challenge = self.server.challenge().await;
        self.oauth.address(authorization, challenge).await
    }

    async fn redeem(&self, grant: &Grant) -> Result<()> {
        self.oauth.redeem(grant).await
    }
}
