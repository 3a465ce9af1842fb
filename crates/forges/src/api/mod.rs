//! What is asked of a forge, in terms that all three share.

mod deliveries;
mod types;

use async_trait::async_trait;
use jiff::Timestamp;
use nightdesk_core::forge::ForgeOrigin;
use nightdesk_core::permission::Permission;
use reqwest::Response;
use serde_json::Value;

pub use self::deliveries::{Attempt, MissingDeliveries, Sweep};
pub use self::types::*;
use crate::error::Result;
use crate::repository_name::RepositoryName;
use crate::rest::{Rest, Scope};

/// The bot's account on a forge.
#[async_trait]
pub trait Account: Send + Sync {
    fn rest(&self) -> &Rest;

    async fn identity(&self) -> Result<Identity>;

    /// Tries the address and the credentials, changes nothing, and says how to mend them.
    async fn probe(&self) -> anyhow::Result<()>;

    /// `origin` is the place in it where the run began, if it did.
    fn open(&self, name: RepositoryName, origin: Option<&ForgeOrigin>) -> Box<dyn Api>;

    /// Asks again for the deliveries that failed. Only GitHub has a list of them.
    async fn redeliver(&self, _since: Timestamp, _missing: &mut MissingDeliveries) -> Sweep {
        Sweep::default()
    }
}

/// One repository. A write is one attempt, and its caller looks first for what an earlier one left.
#[async_trait]
pub trait Api: Send + Sync {
    fn scope(&self) -> &Scope;

    /// The commit that one of this repository's events is about.
    fn start_of(&self, payload: &Value) -> Start;

    async fn permits(&self, login: &str, least: Permission) -> Result<bool>;

    async fn default_branch(&self) -> Result<String>;

    async fn tip(&self, branch: &str) -> Result<String>;

    async fn content(&self, path: &str, reference: &str) -> Result<Content>;

    /// The files and folders whose change would run with the repository's secrets when pushed.
    async fn ci_paths(&self) -> Result<Vec<String>>;

    async fn issue(&self, item: Item) -> Result<Issue>;

    /// Its comments and reviews.
    async fn discussion(&self, issue: &Issue) -> Result<Listing<Post>>;

    async fn search(&self, query: &Query<'_>) -> Result<Listing<Issue>>;

    async fn comments_since(&self, item: Item, since: Timestamp) -> Result<Vec<Post>>;

    async fn add_comment(&self, item: Item, text: &str) -> Result<Post>;

    async fn edit_comment(&self, item: Item, id: u64, text: &str) -> Result<Post>;

    /// Gives those that the forge quietly left out.
    async fn add_labels(&self, item: Item, labels: &[String]) -> Result<Vec<String>>;

    /// Succeeds if it has no such label.
    async fn remove_label(&self, item: Item, label: &str) -> Result<()>;

    /// Adds those whom the forge allows, and gives all who are assigned then.
    async fn assign(&self, item: Item, logins: &[&str]) -> Result<Vec<String>>;

    async fn close(&self, item: Item, reason: Option<CloseReason>) -> Result<()>;

    async fn pull(&self, number: u64) -> Result<Pull>;

    async fn open_pulls(&self) -> Result<Vec<Pull>>;

    /// The pull request, open or not, that was made of this repository's branch `head`.
    async fn pull_from(&self, head: &str, base: &str) -> Result<Option<Pull>>;

    async fn create_pull(&self, pull: &NewPull<'_>) -> Result<Pull>;

    async fn changes(&self, number: u64) -> Result<Listing<Change>>;

    /// Among them is the summary of each review that was submitted.
    async fn reviews(&self, number: u64) -> Result<Vec<Post>>;

    /// Gives its address. What a failed attempt left unpublished is not published twice.
    async fn submit_review(&self, review: &NewReview<'_>) -> Result<String>;

    /// The jobs of that commit that did not succeed.
    async fn unsuccessful_jobs(&self, revision: &Revision) -> Result<Listing<Job>>;

    async fn job_log(&self, job: u64) -> Result<Response>;
}
