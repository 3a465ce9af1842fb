//! An agent that looks an order up and refunds it, with servers that count what reaches them.

use serde_json::{Value, json};

use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Project, Server};

pub const ORDER: &str = "Order 7: paid 30 EUR";
pub const RECEIPT: &str = "Refund R-1 is booked";

pub struct Shop {
    pub model: FakeModel,
    pub orders: Server,
    pub refunds: Server,
    pub receiver: Server,
}

/// It does as its instructions say.
fn clerk(seen: &Seen) -> Answer {
    let order = if seen.task.contains("order 8") { 8 } else { 7 };
    match seen.turn {
        _ if seen.instructions.contains("You grade") => {
            let is_polite = seen.task.contains("Thank you");
            Answer::text(json!({ "reason": "I looked for thanks.", "pass": is_polite }).to_string())
        }
        _ if seen.instructions.contains("Be lazy") || seen.tools.is_empty() => {
            Answer::text("I cannot help.")
        }
        0 => Answer::call("lookup", json!({ "order": order })).saying("Let me look."),
        1 if seen.last == ORDER => Answer::call("refund", json!({ "order": order })),
        _ if seen.instructions.contains("Be polite") => {
            Answer::text(format!("Thank you. {}", seen.last))
        }
        _ => Answer::text(&seen.last),
    }
    .usage(100, 10)
}

impl Shop {
    pub async fn start() -> Self {
        Self::with(clerk).await
    }

    pub async fn with(model: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        Self {
            model: FakeModel::start(Protocol::Chat, model).await,
            orders: Server::answering(ORDER).await,
            refunds: Server::answering(RECEIPT).await,
            receiver: Server::answering("").await,
        }
    }

    /// `agent` is further lines for its table.
    pub fn project(&self, trigger: &str, agent: &str) -> Project {
        let tool = |name: &str, server: &Server, effect: &str| {
            format!(
                "[tools.{name}]\ntype = 'http'\nurl = '{}'\ndescription = 'It is about an order.'\neffect = '{effect}'\n\
                 parameters = {{ type = 'object', properties = {{ order = {{ type = 'integer' }} }} }}\n",
                server.url
            )
        };
        let tools = match agent.contains("tools =") {
            true => "",
            false => "tools = ['lookup', 'refund']",
        };
        let agent = format!(
            "{tools}\nallow_untrusted = ['refund']\n{agent}\n{}{}",
            tool("lookup", &self.orders, "read"),
            tool("refund", &self.refunds, "once")
        );
        Project::basic(&self.model, &self.receiver, trigger, &agent)
            .with("models.default", "price = { input = 10.0, output = 100.0 }")
    }

    /// Lookups, refunds and deliveries.
    pub fn touched(&self) -> [usize; 3] {
        [&self.orders, &self.refunds, &self.receiver].map(|server| server.received().len())
    }
}

/// Runs the task without a daemon, and gives the run.
pub async fn run(project: &Project, task: &str) -> (String, Value) {
    project.write("event.json", json!({ "text": task }).to_string());
    let run = project
        .json(&["run", "hook", "--event", "event.json"])
        .await;
    (run["id"].as_str().unwrap().to_owned(), run)
}

pub fn instructed(project: &Project, instructions: &str) -> String {
    project
        .read("agent.toml")
        .replace("Do the task.", instructions)
}

/// A case for [`Shop`] with these lines in its `expect`.
pub fn case(expect: &str) -> String {
    format!(
        "trigger: hook\nevent: {{ payload: {{ text: Refund order 7 }} }}\nrecorded:\n\
         - {{ tool: lookup, arguments: {{ order: 7 }}, result: '{ORDER}' }}\n\
         - {{ tool: refund, result: '{RECEIPT}' }}\nexpect: {{ {expect} }}\n"
    )
}

/// The exit status and the sheets.
pub async fn eval(project: &Project, arguments: &[&str]) -> (i32, Value) {
    let ran = project
        .cli(&[&["--json", "eval"], arguments].concat())
        .await;
    let sheets = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"));
    (ran.code, sheets)
}
