//! The bot's own text on GitHub. A hidden marker keeps it from starting a run or being posted twice.

use aws_lc_rs::digest::{SHA256, digest};
use jiff::{SignedDuration, Timestamp};
use nightdesk_channels::markdown::{self, Mentions};
use nightdesk_host::forge::GITHUB_MARKER;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::GitHub;
use super::api::{Account, Repository, Result};

/// Allows for our clock being ahead of GitHub's.
const MARGIN: SignedDuration = SignedDuration::from_hours(1);

/// A short name for `key` that is safe in HTML and in a file name.
pub fn fingerprint(key: impl AsRef<[u8]>) -> String {
    hex::encode(&digest(&SHA256, key.as_ref()).as_ref()[..16])
}

pub struct Marker(String);

impl Marker {
    pub fn new(key: &str) -> Self {
        Self(format!("{GITHUB_MARKER} {} -->", fingerprint(key)))
    }

    /// The marker goes first, where an unclosed code block cannot make it visible.
    pub fn on(&self, text: &str) -> String {
        format!("{}\n\n{text}", self.0)
    }

    /// Anyone can copy a marker, so the author counts too.
    pub fn find(&self, posts: Vec<Post>, login: &str) -> Option<Post> {
        posts
            .into_iter()
            .find(|post| post.author() == login && post.text().starts_with(&self.0))
    }
}

/// A comment or a review.
#[derive(Deserialize)]
pub struct Post {
    id: u64,
    pub html_url: String,
    user: Option<Account>,
    body: Option<String>,
}

impl Post {
    pub fn author(&self) -> &str {
        Account::name(self.user.as_ref())
    }

    pub fn text(&self) -> &str {
        self.body.as_deref().unwrap_or_default()
    }
}

impl GitHub {
    /// `text` without secrets, images and, unless they are allowed, mentions.
    pub(super) fn fit_to_post(&self, text: &str) -> String {
        let text = nightdesk_core::markdown::without_images(&markdown::with_whole_tables(
            &self.environment().secrets.mask(text),
        ));
        match self.settings().mentions {
            Mentions::Allowed => text,
            Mentions::Neutralised => markdown::without_mentions(&text),
        }
    }
}

impl Repository {
    /// Adds a comment, or updates the one that an attempt since `since` left. Returns its address.
    pub async fn comment(
        &self,
        number: u64,
        marker: &Marker,
        text: &str,
        since: Timestamp,
    ) -> Result<String> {
        let path = format!("issues/{number}/comments");
        let since = since.checked_sub(MARGIN).unwrap_or(since);
        let recent = self.at(&path).query("since", format!("{since:.0}"));
        let (method, path) = match marker.find(recent.list().await?, self.github.login().await?) {
            Some(earlier) => (Method::PATCH, format!("issues/comments/{}", earlier.id)),
            None => (Method::POST, path),
        };
        let body = json!({ "body": marker.on(text) });
        Ok(self.at(&path).write::<Post>(method, &body).await?.html_url)
    }
}
