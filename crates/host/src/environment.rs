//! What the edges are given to read their settings and reach the outside.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use jiff::Timestamp;
use nightdesk_core::secrets::Secrets;
use nightdesk_core::text::decode;
use url::Url;

use crate::clock::Clock;
use crate::commands::Commands;
use crate::secrecy;
use crate::setting::Setting;

/// A token that has been replaced may still work for a while.
const OLD_TOKENS_MASKED: Duration = Duration::from_hours(24);

/// What an edge needs to turn its configuration into a working part.
#[derive(Clone)]
pub struct Environment {
    /// The config file's folder, as an absolute path.
    pub dir: PathBuf,
    /// The daemon's own folder, as an absolute path.
    pub data_dir: PathBuf,
    pub secrets: Secrets,
    pub commands: Arc<Commands>,
    pub clock: Arc<dyn Clock>,
    /// Follows no redirect, and has a time-out for connecting only.
    pub http: reqwest::Client,
    pub vault: Arc<dyn Vault>,
}

/// Keeps what an edge must not lose between starts, such as a rotated refresh token.
#[async_trait]
pub trait Vault: Send + Sync {
    async fn load(&self, name: &str) -> Result<Option<String>>;
    async fn save(&self, name: &str, value: &str) -> Result<()>;
    /// Saves `new` only if the value is still `old`, for every node. False if it is not.
    async fn replace(&self, name: &str, old: Option<&str>, new: &str) -> Result<bool>;
}

impl Environment {
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.dir.join(path)
    }

    /// The setting's text, without the white space that editors and shells leave around it.
    pub fn text(&self, setting: &Setting) -> Result<String> {
        let bytes = match setting {
            Setting::Text(text) => text.clone().into_bytes(),
            Setting::Env { env } => env::var(env)
                .with_context(|| format!("cannot read {setting:?}"))?
                .into_bytes(),
            Setting::File { file } => read(&self.path(file))?,
            Setting::Credential { credential } => {
                let folder = env::var_os("CREDENTIALS_DIRECTORY").with_context(|| {
                    format!("cannot read {setting:?}: CREDENTIALS_DIRECTORY is not set; systemd sets it for a unit with LoadCredential=")
                })?;
                read(&Path::new(&folder).join(credential))?
            }
            Setting::Command {
                command,
                refresh,
                cwd,
            } => {
                let command = &(command.clone(), cwd.clone());
                let printed = self
                    .commands
                    .read(command, *refresh, &self.dir, &*self.clock);
                printed
                    .with_context(|| format!("cannot read {setting:?}"))?
                    .into_bytes()
            }
        };
        let text = decode(&bytes).with_context(|| format!("{setting:?} is not UTF-8"))?;
        Ok(text.trim().to_owned())
    }

    /// Like [`Self::text`], but never empty, and masked from now on.
    pub fn secret(&self, setting: &Setting) -> Result<String> {
        let secret = self.text(setting)?;
        ensure!(!secret.is_empty(), "{setting:?} is empty");
        // A server that echoes a credential may leave out its scheme.
        let bare = match secret.split_once(' ') {
            Some(("Bearer" | "Basic" | "Token" | "token", credential)) => credential,
            _ => &secret,
        };
        let now = self.clock.now();
        let expires = match setting {
            Setting::Command {
                refresh: Some(period),
                ..
            } => now + period.0 + OLD_TOKENS_MASKED,
            _ => Timestamp::MAX,
        };
        for spelling in [&secret, bare] {
            self.secrets.add_token(spelling, expires, now);
        }
        Ok(secret)
    }

    /// Runs the setting's command again if that is due. If it fails, the old value stays in use.
    pub async fn refresh(&self, setting: &Setting) -> Result<()> {
        let refreshed = self
            .commands
            .refresh(setting, &self.dir, &*self.clock)
            .await;
        refreshed.with_context(|| format!("cannot renew {setting:?}"))
    }

    /// An http or https URL. A password or a named key in it is masked from now on.
    pub fn url(&self, setting: &Setting) -> Result<Url> {
        let url = Url::parse(&self.text(setting)?)
            .with_context(|| format!("{setting:?} is not a URL"))?;
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "{setting:?} must start with http:// or https://"
        );
        self.mask_all(secrecy::named_keys(&url));
        Ok(url)
    }

    /// Like [`Self::url`], for a service that may take its key in any part of its URL. If that is
    /// kept out of the config file, every part that could be a key is masked.
    pub fn keyed_url(&self, setting: &Setting) -> Result<Url> {
        let url = self.url(setting)?;
        if setting.literal().is_none() {
            self.mask_all(secrecy::likely_keys(&url));
        }
        Ok(url)
    }

    /// The value of a header or variable, which is masked from now on if it is a secret.
    pub fn named(&self, name: &str, setting: &Setting) -> Result<String> {
        let text = match setting.literal() {
            _ if secrecy::is_secret(name, setting) => self.secret(setting)?,
            Some(text) => text.to_owned(),
            None => self.text(setting)?,
        };
        if let Ok(url) = Url::parse(&text) {
            self.mask_all(secrecy::named_keys(&url));
        }
        Ok(text)
    }

    fn mask_all(&self, secrets: Vec<String>) {
        secrets.iter().for_each(|secret| self.secrets.add(secret));
    }
}

fn read(file: &Path) -> Result<Vec<u8>> {
    fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}
