//! A daemon that is configured as `docs/chat.md` says, and the services around it.

use serde_json::{Value, json};

use super::fake_slack::{APP_TOKEN, BOT_TOKEN, Slack, TICKET};
use super::fake_telegram::{TOKEN, Telegram};
use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Daemon, Project, Server, eventually, repository};

/// In `allow`, and not among the people.
pub const SLACK_USER: &str = "U012AB3CD";
pub const TELEGRAM_USER: i64 = 123_456_789;
/// An approver, who is not in `allow`.
pub const SLACK_ANN: &str = "U045EF6GH";
pub const TELEGRAM_ANN: i64 = 987_654_321;

const REST: &str = "
    [agents.other]\ninstructions = 'Help.'
    [people.bob]\nrole = 'viewer'\nslack = 'UBOB'\ntelegram = 2
    [people.cyd]\nrole = 'approver'\nagents = ['other']\nslack = 'UCYD'\ntelegram = 3
    [people.dee]\nrole = 'operator'\nslack = 'UDEE'\ntelegram = 4
    [channels.approvers-telegram]\ntype = 'telegram'\ntoken = { env = 'TELEGRAM_BOT_TOKEN' }\nchat_id = -500\n";

fn assistant(seen: &Seen) -> Answer {
    let task = seen.last.as_str();
    match &seen.results[..] {
        [.., result] if result == task => Answer::text(format!("Result: {result}")),
        _ if task.contains("Refund") => Answer::call("refund", json!({ "note": task })),
        _ if task.contains("Deploy") => {
            Answer::call("ask_user", json!({ "question": "Where to?" }))
        }
        _ if task.contains("human") => {
            Answer::call("hand_off", json!({ "reason": "They ask for one." }))
        }
        _ => {
            let number = regex::Regex::new("[Nn]o\\. [0-9]+").unwrap();
            let numbers = number
                .find_iter(&seen.text)
                .map(|found| &found.as_str()[4..]);
            Answer::text(format!("Seen {}.", Vec::from_iter(numbers).join(" ")))
        }
    }
}

pub struct Desk {
    pub slack: Slack,
    pub telegram: Telegram,
    pub model: FakeModel,
    /// Gets a request for each refund that is paid.
    pub bank: Server,
}

impl Desk {
    pub async fn open() -> Self {
        Self {
            slack: Slack::start().await,
            telegram: Telegram::start().await,
            model: FakeModel::start(Protocol::Chat, assistant).await,
            bank: Server::answering("paid").await,
        }
    }

    /// Requests go to the Slack channel of the page's example, and to the Telegram group -500.
    pub fn project(&self) -> Project {
        let page = std::fs::read_to_string(repository().join("docs/chat.md")).unwrap();
        let (page, _) = page.split_once("## With a public address").unwrap();
        let examples = page.split("```").filter_map(|it| it.strip_prefix("toml\n"));
        let config = format!(
            "{}{REST}[models.default]\n{}\n[tools.refund]\ntype = 'http'\ndescription = 'Pays.'\nurl = '{}'\n\
             parameters = {{ type = 'object', properties = {{ note = {{ type = 'string' }} }} }}\n",
            String::from_iter(examples),
            self.model.config(),
            self.bank.url,
        );
        let mut config: toml::Table = config.parse().unwrap();
        let agent = config["agents"]["assistant"].as_table_mut().unwrap();
        agent.insert("tools".into(), vec!["ask_user", "hand_off"].into());
        let approvers = agent["approvers"].as_array_mut().unwrap();
        approvers.push("approvers-telegram".into());
        for section in ["triggers", "channels"] {
            for (_, table) in config[section].as_table_mut().unwrap().iter_mut() {
                let server = match table["type"].as_str() {
                    Some("slack") => &self.slack.server,
                    _ => &self.telegram.server,
                };
                let table = table.as_table_mut().unwrap();
                table.insert("base_url".into(), server.url.as_str().into());
            }
        }
        Project::new(&config.to_string())
            .env("SLACK_APP_TOKEN", APP_TOKEN)
            .env("SLACK_BOT_TOKEN", BOT_TOKEN)
            .env("TELEGRAM_BOT_TOKEN", TOKEN)
    }

    pub async fn serve(&self) -> Daemon {
        let daemon = self.project().serve().await;
        health(&daemon, "telegram", "good").await;
        daemon
    }
}

/// The trigger's line of the status, once its health is so.
pub async fn health(daemon: &Daemon, trigger: &str, wanted: &str) -> Value {
    eventually(&format!("{trigger} to be {wanted}"), async || {
        Some(status_of(daemon, trigger).await).filter(|it| it["health"] == wanted)
    })
    .await
}

pub async fn status_of(daemon: &Daemon, trigger: &str) -> Value {
    let status = daemon.api("status").await;
    let mut all = status["triggers"].as_array().unwrap().iter();
    all.find(|it| it["name"] == trigger).unwrap().clone()
}

pub async fn runs(daemon: &Daemon) -> Vec<Value> {
    serde_json::from_value(daemon.api("runs").await).unwrap()
}

#[track_caller]
pub fn assert_no_secret(text: &str) {
    for secret in [APP_TOKEN, BOT_TOKEN, TICKET, TOKEN] {
        assert!(!text.contains(secret), "{secret} is in:\n{text}");
    }
}
