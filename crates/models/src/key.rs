//! A provider's API key, which may change while the daemon runs.

use anyhow::{Context, Result};
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use tokio::sync::Mutex;

#[derive(Clone, Copy, Debug)]
pub enum Scheme {
    Bearer,
    /// Anthropic's own header.
    ApiKey,
}

pub struct Key {
    environment: Environment,
    setting: Setting,
    scheme: Scheme,
    latest: Mutex<HeaderValue>,
}

impl Key {
    /// Reads the key at once, so that a missing one stops the start and not a run.
    pub fn new(environment: &Environment, setting: Setting, scheme: Scheme) -> Result<Self> {
        Ok(Self {
            latest: Mutex::new(read(environment, &setting, scheme)?),
            environment: environment.clone(),
            setting,
            scheme,
        })
    }

    /// Asked for at each request.
    pub async fn header(&self) -> (HeaderName, HeaderValue) {
        let name = match self.scheme {
            Scheme::Bearer => AUTHORIZATION,
            Scheme::ApiKey => HeaderName::from_static("x-api-key"),
        };
        let mut latest = self.latest.lock().await;
        if matches!(self.setting, Setting::Command { .. }) {
            self.update(&mut latest).await;
        }
        (name, latest.clone())
    }

    /// The provider has answered `sent` with 401. True if there is now another key to try.
    pub async fn renew(&self, sent: &HeaderValue) -> bool {
        let mut latest = self.latest.lock().await;
        if *latest == *sent {
            self.environment
                .commands
                .refuse(sent.to_str().unwrap_or_default());
            self.update(&mut latest).await;
        }
        *latest != *sent
    }

    async fn update(&self, latest: &mut HeaderValue) {
        let refreshed = self.environment.refresh(&self.setting).await;
        match refreshed.and_then(|()| read(&self.environment, &self.setting, self.scheme)) {
            Ok(fresh) => *latest = fresh,
            Err(error) => tracing::warn!("{error:#}"),
        }
    }
}

fn read(environment: &Environment, setting: &Setting, scheme: Scheme) -> Result<HeaderValue> {
    let key = environment
        .secret(setting)
        .context("cannot read `api_key`")?;
    let mut value = HeaderValue::try_from(match scheme {
        Scheme::Bearer => format!("Bearer {key}"),
        Scheme::ApiKey => key,
    })
    .context("`api_key` is not one plain line")?;
    value.set_sensitive(true);
    Ok(value)
}
