//! A connected forge, and what is done the same way on each.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use nightdesk_channels::markdown::{self, Mentions};
use nightdesk_core::event::{Event, Origin};
use nightdesk_core::forge::{ForgeKind, ForgeOrigin};
use nightdesk_core::permission::Permission;
use nightdesk_host::environment::Environment;
use tokio::sync::OnceCell;

use crate::api::{Account, Api, Identity, Item, MissingDeliveries, Post, Revision, Start, Sweep};
use crate::error::{ForgeError, Result};
use crate::marker::Marker;
use crate::repository_name::RepositoryName;
use crate::rest::Scope;

/// Allows for our clock being ahead of the forge's.
const MARGIN: SignedDuration = SignedDuration::from_hours(1);

/// Its clones share one set of tokens and one pace.
#[derive(Clone)]
pub struct Forge(Arc<Shared>);

struct Shared {
    account: Box<dyn Account>,
    mentions: Mentions,
    identity: OnceCell<Identity>,
}

impl Forge {
    pub(crate) fn new(account: impl Account + 'static, allows_mentions: bool) -> Self {
        Self(Arc::new(Shared {
            account: Box::new(account),
            mentions: Mentions::allowed_if(allows_mentions),
            identity: OnceCell::new(),
        }))
    }

    pub fn kind(&self) -> ForgeKind {
        self.0.account.rest().kind()
    }

    /// Tries the address and the credentials, and changes nothing.
    pub async fn probe(&self) -> anyhow::Result<()> {
        self.0.account.probe().await
    }

    /// Asks the API, because what a payload says of its author is not a permission. An event that
    /// names no sender and repository of this forge has none.
    pub async fn sender_has(&self, event: &Event, least: Permission) -> Result<bool> {
        let sender = event.sender.as_deref().and_then(|it| it.split_once(':'));
        let login = sender.filter(|(forge, _)| *forge == self.kind().key());
        let (Some((_, login)), Some(repository)) = (login, self.at(event.origin.as_ref())?) else {
            return Ok(false);
        };
        repository.api.permits(login, least).await
    }

    /// Asks again for the deliveries that failed since then, and for those in `missing` that are
    /// due. A repeated delivery keeps its id, so asking twice starts nothing twice.
    pub async fn redeliver(&self, since: Timestamp, missing: &mut MissingDeliveries) -> Sweep {
        self.0.account.redeliver(since, missing).await
    }

    pub(crate) fn environment(&self) -> &Environment {
        self.0.account.rest().environment()
    }

    pub(crate) fn mentions(&self) -> Mentions {
        self.0.mentions
    }

    pub(crate) async fn identity(&self) -> Result<&Identity> {
        let ask = || self.0.account.identity();
        self.0.identity.get_or_try_init(ask).await
    }

    /// `text` without secrets, images and, unless they are allowed, mentions.
    pub(crate) fn fit_to_post(&self, text: &str) -> String {
        let whole = markdown::with_whole_tables(&self.environment().secrets.mask(text));
        let whole = markdown::with_definitions_shown(&whole);
        let text = nightdesk_core::markdown::without_images(&whole);
        match self.mentions() {
            Mentions::Allowed => text,
            Mentions::Neutralised => markdown::without_mentions(&text),
        }
    }

    pub(crate) fn repository(&self, name: RepositoryName) -> Repository {
        Repository {
            forge: self.clone(),
            api: self.0.account.open(name, None),
            origin: None,
        }
    }

    /// The repository that an event came from, if that is on this forge.
    pub(crate) fn at(&self, origin: Option<&Origin>) -> Result<Option<Repository>> {
        let origin = origin.and_then(Origin::forge);
        let Some((kind, origin)) = origin.filter(|(kind, _)| *kind == self.kind()) else {
            return Ok(None);
        };
        let name = match kind {
            ForgeKind::GitLab => origin.repository.parse()?,
            ForgeKind::GitHub | ForgeKind::Gitea => RepositoryName::flat(&origin.repository)?,
        };
        Ok(Some(Repository {
            forge: self.clone(),
            api: self.0.account.open(name, Some(origin)),
            origin: Some(origin.clone()),
        }))
    }
}

pub struct Repository {
    pub forge: Forge,
    pub api: Box<dyn Api>,
    /// Set if the run's event came from it.
    origin: Option<ForgeOrigin>,
}

impl Repository {
    pub fn scope(&self) -> &Scope {
        self.api.scope()
    }

    pub fn name(&self) -> &RepositoryName {
        &self.scope().name
    }

    /// The issue or pull request that the event names.
    pub fn subject(&self) -> Option<Item> {
        self.origin.as_ref().and_then(Item::of)
    }

    /// The subject, or else the open pull request whose head the event's build was of.
    pub async fn place_to_answer(&self) -> Result<Item> {
        if let Some(subject) = self.subject() {
            return Ok(subject);
        }
        let Some(commit) = self.origin.as_ref().and_then(|it| it.commit.as_ref()) else {
            return Err(ForgeError::failed(
                "the event is about no issue or pull request, so there is nowhere to comment",
            ));
        };
        let pulls = self.api.open_pulls().await?;
        let pull = pulls.iter().find(|pull| pull.commit == *commit);
        pull.map(|pull| pull.item).ok_or_else(|| {
            ForgeError::Failed(format!(
                "no open pull request has {commit} as its head, so there is nowhere to comment"
            ))
        })
    }

    /// The head of the event's pull request, the commit it names, or the default branch's tip.
    pub async fn revision(&self, event: &Event) -> Result<Revision> {
        let start = match self.origin {
            Some(_) => self.api.start_of(&event.payload),
            None => Start::DefaultBranch,
        };
        let revision = match start {
            // A build's payload says more about its commit than about its pull request.
            Start::At(revision) => Revision {
                pull: revision.pull.or(self.subject().map(Item::number)),
                ..revision
            },
            Start::HeadOf(number) => self.api.pull(number).await?.head(),
            Start::DefaultBranch => {
                let branch = self.api.default_branch().await?;
                Revision {
                    commit: self.api.tip(&branch).await?,
                    branch: Some(branch),
                    ..Revision::default()
                }
            }
        };
        // It becomes an argument of git.
        if revision.commit.len() < 40 || !revision.commit.bytes().all(|b| b.is_ascii_hexdigit()) {
            return Err(ForgeError::failed("the event's commit is not a commit id"));
        }
        Ok(revision)
    }

    /// Anyone can copy a marker, so the author counts too.
    pub async fn own_post(&self, posts: Vec<Post>, marker: &Marker) -> Result<Option<Post>> {
        let login = &self.forge.identity().await?.login;
        let is_own =
            |post: &Post| post.author.eq_ignore_ascii_case(login) && marker.is_on(&post.text);
        Ok(posts.into_iter().find(is_own))
    }

    /// Adds a comment, or updates the one that an attempt since `since` left. Returns its address.
    pub async fn comment(
        &self,
        item: Item,
        marker: &Marker,
        text: &str,
        since: Timestamp,
    ) -> Result<String> {
        let since = since.checked_sub(MARGIN).unwrap_or(since);
        let (recent, text) = (self.api.comments_since(item, since).await?, marker.on(text));
        let post = match self.own_post(recent, marker).await? {
            Some(earlier) => self.api.edit_comment(item, earlier.id, &text).await?,
            None => self.api.add_comment(item, &text).await?,
        };
        Ok(post.url)
    }
}
