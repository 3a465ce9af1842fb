//! The config, model, tools and receivers around the stored runs.
//!
//! A job is named by a line `Do NAME.` in its task. Its model makes the job's calls, one a turn,
//! and then answers `Finished NAME.`

use std::sync::LazyLock;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use regex::Regex;
use serde_json::{Value, json};

use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Daemon, Project, Server, free_port};

pub const AGENTS_MEMORY: &str = "The shop closes at six.";
pub const SENDERS_MEMORY: &str = "Their locker is number 17.";
const CHAT_SECRET: &str = "secret-of-the-chat";
const DAILY_TOKENS: u64 = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    /// Calls hang or fail, so that each run stops where it is to be stored.
    Recording,
    /// Everything works.
    Today,
}

pub struct World {
    era: Era,
    pub model: FakeModel,
    pub tools: Server,
    pub receiver: Server,
    pub chat: Server,
}

fn calls_of(job: &str) -> Vec<(&'static str, Value)> {
    let own = |tools: &[&'static str]| {
        Vec::from_iter(tools.iter().map(|it| (*it, json!({ "job": job }))))
    };
    let follow_up = |after, note| vec![("follow_up", json!({ "after": after, "note": note }))];
    match job {
        "lesson" => vec![("remember", json!({ "text": AGENTS_MEMORY }))],
        "greeting" => vec![("remember", json!({ "text": SENDERS_MEMORY }))],
        "recall" => vec![("recall", json!({}))],
        "question" | "chat-question" => vec![("ask_user", json!({ "question": "Which colour?" }))],
        "parent" => vec![(
            "delegate",
            json!({ "agent": "helper", "task": "Do child." }),
        )],
        "hand-off" => vec![("hand_off", json!({ "reason": "a complaint" }))],
        "reminder" => follow_up("1d", "\nDo tomorrow."),
        "slow-reminder" => follow_up("1s", "\nDo soon."),
        "attachment" => vec![("read_file", json!({ "path": "trip.csv" }))],
        "approval" => own(&["look", "refund"]),
        "repeat" => own(&["wire"]),
        "again" => own(&["pay", "pay"]),
        "window" => own(&["restart"]),
        "child" | "draft" | "reviewed" => own(&["look"]),
        "spender" | "step" | "dead" | "pending" => Vec::new(),
        _ => own(&["pay"]),
    }
}

/// The latest job in the conversation, and the text since it was given.
pub fn job_of(seen: &Seen) -> (&str, &str) {
    static ORDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^Do ([\w-]+)\.").unwrap());
    let name = ORDER
        .captures_iter(&seen.text)
        .last()
        .and_then(|it| it.get(1));
    name.map_or(("", ""), |name| (name.as_str(), &seen.text[name.end()..]))
}

fn decide(era: Era, seen: &Seen) -> Answer {
    if seen.instructions.starts_with("Judge") {
        return match era {
            Era::Recording => Answer::hang(),
            Era::Today => Answer::text(r#"{"approve": true, "feedback": ""}"#),
        };
    }
    let (job, since) = job_of(seen);
    let calls = calls_of(job);
    let is_call = |line: &&str| {
        calls
            .iter()
            .any(|(tool, _)| line.starts_with(&format!("{tool} {{")))
    };
    let next = calls.get(since.lines().filter(is_call).count());
    let finished = Answer::text(format!("Finished {job}."));
    match (era, job, next) {
        (Era::Recording, "outage-1" | "outage-2", _) => {
            Answer::status(503, "overloaded").header("retry-after", "3600")
        }
        (_, _, Some((tool, arguments))) => Answer::call(tool, arguments.clone()),
        (Era::Recording, "thinking" | "holder" | "child" | "step" | "slow-reminder", _) => {
            Answer::hang()
        }
        (Era::Recording, "spender", _) => finished.usage(DAILY_TOKENS, 0),
        _ => finished,
    }
}

impl World {
    pub async fn start(era: Era) -> Self {
        let tools = Server::start(move |call| async move {
            let job = call.json()["job"].clone();
            if era == Era::Recording && ["repeat", "again", "in-flight"].iter().any(|it| job == *it)
            {
                std::future::pending::<()>().await;
            }
            "It worked."
        });
        let receiver = Server::start(move |delivery| async move {
            match (era, delivery.uri.path()) {
                (Era::Recording, "/refusing") => StatusCode::BAD_REQUEST.into_response(),
                (Era::Recording, "/busy") => {
                    (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "3600")]).into_response()
                }
                _ => StatusCode::OK.into_response(),
            }
        });
        Self {
            era,
            model: FakeModel::start(Protocol::Chat, move |seen| decide(era, seen)).await,
            tools: tools.await,
            receiver: receiver.await,
            chat: Server::answering(r#"{"ok": true, "result": {"message_id": 1}}"#).await,
        }
    }

    pub fn project(&self, database: Option<&str>) -> Project {
        let (model, receiver, chat) = (self.model.config(), &self.receiver.url, &self.chat.url);
        let database = database.map_or(String::new(), |url| format!("database = '{url}'"));
        let mut config = format!(
            "[daemon]\nretention = '36500d'\nalert_window = '1s'\n{database}\n\
             [models.default]\n{model}\n[models.flaky]\n{model}\n\
             [channels.chat]\ntype = 'telegram'\ntoken = '1:token-of-the-bot'\nbase_url = '{chat}'\n\
             [triggers.chat]\ntype = 'webhook'\nverify = 'telegram'\nsecret = '{CHAT_SECRET}'\nallow = [7]\n\
             trusted = true\nagent = 'assistant'\nprompt = '{{{{ event.payload.message.text }}}}'\ndeliver = ['chat']\n\
             [triggers.inbox]\ntype = 'mail'\nallow = ['*']\nauthenticate = false\ntrusted = true\n\
             imap = {{ host = '127.0.0.1', port = {}, tls = 'none', user = 'desk', password = 'not-in-use' }}\n\
             agent = 'bookkeeper'\nprompt = '{{{{ event.payload.text }}}}'\ndeliver = ['ops']\n\
             [workflows.routine]\napprovers = ['ops']\nsteps = [\n\
             {{ name = 'first', tool = 'look', arguments = {{ job = 'workflow' }} }},\n\
             {{ name = 'second', prompt = 'Do step.' }},\n\
             {{ name = 'third', tool = 'pay', arguments = {{ job = 'workflow' }} }},\n]\n\
             [agents.critic]\ninstructions = 'Judge the work.'\n",
            free_port()
        );
        for name in ["ops", "refusing", "busy"] {
            config += &format!("[channels.{name}]\ntype = 'webhook'\nurl = '{receiver}/{name}'\n");
        }
        Project::new(&(config + &self.tool_tables() + &agent_tables() + &webhook_tables()))
    }

    fn tool_tables(&self) -> String {
        let window = match self.era {
            Era::Recording => "window = { from = '02:00', to = '03:00' }",
            Era::Today => "window = { from = '00:00', to = '00:00' }",
        };
        let table = |(name, more): (&str, &str)| {
            format!(
                "[tools.{name}]\ntype = 'http'\nurl = '{}/{name}'\ndescription = 'A tool.'\ntrusted = true\ntimeout = '5m'\n\
                 parameters = {{ type = 'object', properties = {{ job = {{ type = 'string' }} }} }}\n{more}\n",
                self.tools.url
            )
        };
        let tools = [
            ("look", "effect = 'read'"),
            ("pay", ""),
            ("refund", ""),
            ("wire", "on_unknown = 'ask'"),
            ("restart", window),
        ];
        tools.map(table).concat()
    }

    /// `JOB TOOL` for each call that has reached a tool, sorted.
    pub fn calls(&self) -> Vec<String> {
        let mut calls = Vec::from_iter(self.tools.received().iter().map(|call| {
            let job = call.json()["job"].as_str().unwrap().to_owned();
            format!("{job} {}", &call.uri.path()[1..])
        }));
        calls.sort();
        calls
    }
}

fn agent_tables() -> String {
    let budget = format!("tools = ['pay']\nlimits = {{ tokens_per_day = {DAILY_TOKENS} }}");
    let agents = [
        (
            "worker",
            "tools = ['look', 'pay', 'wire', 'restart']\nask = ['refund']",
        ),
        (
            "talker",
            "tools = ['pay', 'ask_user', 'hand_off', 'follow_up']\ndelegates = ['helper']",
        ),
        ("helper", "tools = ['look']"),
        (
            "learner",
            "tools = ['remember', 'recall']\nmemory = 'agent'",
        ),
        ("assistant", "tools = ['ask_user', 'remember', 'recall']"),
        ("apprentice", "tools = ['look']\nreviewer = 'critic'"),
        ("bookkeeper", "tools = ['pay', 'read_file']\nlock = 'books'"),
        ("sleeper", "tools = ['pay']"),
        ("unlucky", "tools = ['pay']\nmodel = 'flaky'"),
        ("thrifty", &budget),
    ];
    let table = |(name, more): (&str, &str)| {
        format!(
            "[agents.{name}]\ninstructions = 'Work.'\napprovers = ['ops']\nwait_for_people = '36500d'\n{more}\n"
        )
    };
    agents.map(table).concat()
}

fn webhook_tables() -> String {
    let table = |name: &str, lines: &str| {
        format!("[triggers.{name}]\ntype = 'webhook'\nverify = 'none'\ntrusted = true\n{lines}\n")
    };
    let prompt = "prompt = '{{ event.payload.text }}'";
    let threaded = |name: &str, agent: &str, deliver: &str, more: &str| {
        let thread = "thread = '{{ event.payload.thread }}'";
        table(
            name,
            &format!("agent = '{agent}'\ndeliver = [{deliver}]\n{prompt}\n{thread}\n{more}"),
        )
    };
    let agents = [
        "worker",
        "talker",
        "learner",
        "apprentice",
        "bookkeeper",
        "sleeper",
        "unlucky",
        "thrifty",
    ];
    [
        agents
            .map(|agent| threaded(agent, agent, "'ops'", ""))
            .concat(),
        threaded("drafts", "worker", "{ channel = 'ops', ask = true }", ""),
        threaded("refused", "worker", "'refusing'", ""),
        threaded("delayed", "worker", "'busy'", ""),
        threaded("bursts", "worker", "'ops'", "debounce = '1h'"),
        table(
            "threadless",
            &format!("agent = 'talker'\ndeliver = ['ops']\n{prompt}"),
        ),
        table("routine", "workflow = 'routine'\ndeliver = ['ops']"),
    ]
    .concat()
}

pub async fn give(daemon: &Daemon, trigger: &str, job: &str, thread: &str) -> String {
    let event = json!({ "text": format!("Do {job}."), "thread": thread });
    daemon.post(trigger, event).await
}

/// A message in a private Telegram chat. Gives the run that it starts or answers.
pub async fn say(daemon: &Daemon, number: u32, text: &str) -> String {
    let (from, chat) = (
        json!({ "id": 7, "is_bot": false }),
        json!({ "id": 7, "type": "private" }),
    );
    let message = json!({ "message_id": number, "from": from, "chat": chat, "text": text });
    let post = daemon
        .hook("chat")
        .header("X-Telegram-Bot-Api-Secret-Token", CHAT_SECRET);
    let post = post.json(&json!({ "update_id": number, "message": message }));
    let stored: Value = post.send().await.unwrap().json().await.unwrap();
    stored["runs"][0].as_str().unwrap().to_owned()
}
