//! What a test does and sees on a forge, as its other users would.

use async_trait::async_trait;
use nightdesk_core::event::Event;
use nightdesk_core::forge::ForgeKind;
use nightdesk_host::source::Sample;
use nightdesk_triggers::webhook::WebhookConfig;
use serde_json::{Value, json};

use crate::support::TestEnvironment;

/// A public repository with `README.md` on `main`, and the labels `bug` and `area/ui kit`.
/// `owner` administers it, `maintainer` may write and be assigned, and `stranger` is anyone.
#[async_trait(?Send)]
pub trait Site {
    fn kind(&self) -> ForgeKind;
    fn url(&self) -> String;
    fn repository(&self) -> String;
    /// The forge's table in a config, for reaching it at `url`.
    fn table(&self, url: &str) -> Value;
    /// Whose token that table has.
    fn bot(&self) -> &'static str;
    /// Runs in the repository.
    fn git(&self, arguments: &[&str]) -> String;

    /// A new branch starts at `main`.
    async fn commit(&self, branch: &str, files: &[(&str, &str)]) -> String;
    /// By `stranger`, with the text "Every time."
    async fn open_issue(&self, title: &str) -> (Ticket, Hook);
    /// By `maintainer`, into `main`.
    async fn open_pull(&self, branch: &str) -> (Ticket, Hook);
    /// By `stranger`, from a fork with one new file.
    async fn open_fork_pull(&self, path: &str) -> (Ticket, Hook);
    async fn comment(&self, ticket: Ticket, author: &str, text: &str) -> Hook;
    /// By `owner`, with one comment on an added line.
    async fn review(&self, pull: Ticket, path: &str, line: u64, text: &str) -> Hook;
    /// Has the job `test` fail on the tip of a branch, which may get a commit for that.
    async fn fail_build(&self, branch: &str, log: &[&str]) -> Hook;

    async fn view(&self, ticket: Ticket) -> View;
    /// Each pull request, oldest first, with its head and base branch.
    async fn pulls(&self) -> Vec<(Ticket, String, String)>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ticket {
    Issue(u64),
    Pull(u64),
}

impl Ticket {
    pub fn number(self) -> u64 {
        let (Self::Issue(number) | Self::Pull(number)) = self;
        number
    }
}

#[derive(Debug, Default)]
pub struct View {
    pub is_open: bool,
    pub labels: Vec<String>,
    pub assignees: Vec<String>,
    /// The bot's published comments and summaries of reviews.
    pub said: Vec<String>,
    /// The bot's published line comments, each with its path and line.
    pub on_lines: Vec<(String, u64, String)>,
    pub is_approved: bool,
}

/// A webhook's delivery.
#[derive(Clone, Debug)]
pub struct Hook {
    pub name: String,
    pub payload: Value,
}

impl Hook {
    /// What a trigger with this `verify` makes of it, unless it turns it away.
    pub fn event(&self, verify: &str) -> Option<Event> {
        let config = json!({ "verify": verify, "secret": "unused" });
        let config: WebhookConfig = serde_json::from_value(config).unwrap();
        let (body, surroundings) = (self.payload.to_string().into(), TestEnvironment::new());
        let name = Some(&*self.name).filter(|name| !name.is_empty());
        match config
            .sample("in", &surroundings.environment, Some(body), name)
            .unwrap()
        {
            Sample::Events(mut events) => Some(events.remove(0).event),
            _ => None,
        }
    }
}
