//! An approval, question or draft, and the messages that put it to people.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::context::RequestContext;
use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::keys;
use crate::message::{Kind, Message, RequestRef};
use crate::quote::{SHOWN_BYTES, escaped, exact_json, is_hidden, quote, visible};
use crate::store::{Key, Op};
use crate::text::cut_middle;

/// Stands between a request's first id and its version.
const VERSION_MARK: &str = "-V";
const HOW_TO_REPLY: &str = "reply with nothing but `approve` or `deny` on the first line";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    /// It gains `-V2`, `-V3` and so on as further messages come. Only the latest id can approve.
    pub id: String,
    pub kind: RequestKind,
    pub run: RunId,
    pub agent: String,
    pub trigger: String,
    /// The run's title.
    pub title: String,
    pub tool: Option<String>,
    pub arguments: Option<Value>,
    /// The tool's schema, if an approver may change the arguments.
    #[serde(default)]
    pub parameters: Option<Value>,
    #[serde(default)]
    pub context: RequestContext,
    /// The lists of messages from which `context.later` comes.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub watches: Vec<Key>,
    /// The id of `context.message`.
    #[serde(default)]
    pub event: RunId,
    /// Why a person is asked.
    pub why: Option<String>,
    /// The question or the draft.
    pub text: Option<String>,
    /// The names of the files that go out with a draft.
    #[serde(default)]
    pub files: Vec<String>,
    /// It came with a backup, so it may have been approved since, in the store that was lost.
    #[serde(default)]
    pub is_restored: bool,
    /// The call may have been made already. An answer says that it was, and gives its result.
    #[serde(default)]
    pub takes_result: bool,
    /// Who may answer by replying.
    pub asked: Vec<String>,
    /// Set if the event's sender was asked, whose next message is then the answer.
    #[schemars(with = "Option<String>")]
    pub awaits_reply: Option<Key>,
    #[schemars(with = "String")]
    pub created: Timestamp,
    #[schemars(with = "String")]
    pub expires: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RequestKind {
    Approval,
    Question,
    Draft,
}

impl Request {
    /// The same for all its versions.
    pub fn key(id: &str) -> Key {
        keys::requests().and(Self::base_id(id))
    }

    /// The id that its run's journal has.
    pub fn base_id(id: &str) -> String {
        let id = id.trim().to_uppercase();
        id.split(VERSION_MARK).next().unwrap_or_default().to_owned()
    }

    pub(super) fn version(&self) -> u32 {
        let version = self.id.split_once(VERSION_MARK);
        version.and_then(|(_, it)| it.parse().ok()).unwrap_or(1)
    }

    pub(super) fn next_version(&mut self) {
        let (base, version) = (Self::base_id(&self.id), self.version() + 1);
        self.id = format!("{base}{VERSION_MARK}{version}");
    }

    /// `None` once it is closed. It may have expired.
    pub fn find(id: &str, facts: &Facts) -> Decided<Option<Self>> {
        facts.document(&Self::key(id))
    }

    /// The writes that put it into the store.
    pub fn open(&self) -> Vec<Op> {
        let pointers = Self::pointers(&self.id, self.awaits_reply.clone(), &self.watches);
        let pointers = pointers.map(|key| Op::put(key, &self.id, Some(self.expires)));
        (pointers.chain([Op::put(Self::key(&self.id), self, None)])).collect()
    }

    /// The writes that take a request out of the store.
    pub fn close(id: &str, awaits_reply: Option<Key>, watches: &[Key]) -> Vec<Op> {
        let keys = Self::pointers(id, awaits_reply, watches).chain([Self::key(id)]);
        keys.map(Op::Delete).collect()
    }

    /// The documents through which a new event finds it.
    fn pointers(id: &str, awaits_reply: Option<Key>, watches: &[Key]) -> impl Iterator<Item = Key> {
        let watcher = move |list| keys::watchers(list).and(Self::base_id(id));
        watches.iter().map(watcher).chain(awaits_reply)
    }

    /// The messages about it so far, each with its channel.
    pub fn sent(&self, facts: &Facts) -> Decided<Vec<(String, Message)>> {
        let mut sent = Vec::new();
        for delivery in facts.deliveries(self.run)? {
            let message: Message = delivery.message.parse()?;
            let about = message.request.as_ref().map(|it| Self::key(&it.id));
            if about == Some(Self::key(&self.id)) {
                sent.push((delivery.channel.clone(), message));
            }
        }
        Ok(sent)
    }

    /// As JSON in which no character can hide or reorder another, or end a block of code.
    pub fn exact_arguments(&self) -> String {
        exact_json(&json!(self.arguments))
    }

    /// Each on one line, with nothing hidden.
    pub fn file_names(&self) -> Vec<String> {
        (self.files.iter().map(|name| escaped(name, is_hidden))).collect()
    }

    /// For the approvers. What they decide on comes first, and what led to it below.
    pub fn message(&self, link: Option<String>) -> Message {
        let (agent, tool) = (&self.agent, self.tool.as_deref().unwrap_or_default());
        let (kind, subject) = match self.kind {
            RequestKind::Approval => (Kind::Approval, format!("Approve {tool} for {agent}?")),
            RequestKind::Draft => (Kind::Approval, format!("Approve a draft by {agent}?")),
            RequestKind::Question => (Kind::Question, format!("A question from {agent}")),
        };
        let (proposal, is_whole) = self.proposal();
        let why = (self.why.iter()).map(|why| format!("You are asked because:\n\n{}", quote(why)));
        let paragraphs = [
            self.context.about_later_messages(),
            proposal,
            self.context.about_the_sender(),
            self.context.about_the_work(),
            why.collect(),
            vec![self.how_to_decide(link.as_deref(), is_whole)],
        ];
        let text = paragraphs.concat().join("\n\n");
        let mut message = self.with_fields(Message::new(kind, subject, text));
        message.fields.insert("link".to_owned(), json!(link));
        (message.fields).insert("context".to_owned(), json!(self.context));
        if self.kind == RequestKind::Draft {
            message.fields.insert("files".to_owned(), json!(self.files));
        }
        message.request = Some(RequestRef {
            id: self.id.clone(),
            link,
        });
        message
    }

    /// Its paragraphs, and whether they hold all of it.
    fn proposal(&self) -> (Vec<String>, bool) {
        let (agent, tool) = (&self.agent, self.tool.as_deref().unwrap_or_default());
        let block =
            |language, text: &str| format!("```{language}\n{}\n```", cut_middle(text, SHOWN_BYTES));
        // That of a binary file has no lines, and says less than the arguments do.
        let diff = (self.context.diff.as_deref()).filter(|diff| diff.contains("\n@@"));
        let (shown, mut paragraphs) = match (&self.text, diff) {
            (Some(text), _) => {
                let heading = match self.kind {
                    RequestKind::Question => format!("`{agent}` asks:"),
                    _ => format!("`{agent}` has written this draft:"),
                };
                (visible(text.trim()), vec![heading, quote(text)])
            }
            (None, Some(diff)) => {
                let diff = visible(diff.trim_end()).replace("```", "`\u{200b}`\u{200b}`");
                let heading = format!("`{agent}` wants to make this change with `{tool}`:");
                (diff.clone(), vec![heading, block("diff", &diff)])
            }
            (None, None) => {
                let arguments = self.exact_arguments();
                let heading = format!("`{agent}` wants to call `{tool}` with:");
                (arguments.clone(), vec![heading, block("json", &arguments)])
            }
        };
        if let Some(bound) = self.context.exact_bound() {
            let heading = "These are bound, and not the model's choice:";
            paragraphs.extend([heading.to_owned(), block("json", &bound)]);
        }
        if !self.files.is_empty() {
            let names = quote(&self.file_names().join("\n"));
            paragraphs.extend(["These files go out with it:".to_owned(), names]);
        }
        (paragraphs, shown.len() <= SHOWN_BYTES)
    }

    fn how_to_decide(&self, link: Option<&str>, is_whole: bool) -> String {
        let (id, run, expires) = (&self.id, self.run, self.expires);
        let commands = match self.kind {
            RequestKind::Approval => format!("`nightdesk approve {id}` or `nightdesk deny {id}`"),
            RequestKind::Draft => format!(
                "`nightdesk approve {id}`, `nightdesk answer {id} NEW_TEXT` or `nightdesk deny {id}`"
            ),
            RequestKind::Question => format!("`nightdesk answer {id} TEXT`"),
        };
        let link = link.map(|link| format!("open <{link}>, or use "));
        let mut text = format!(
            "Run {run} waits until {expires:.0}. To decide: {}{commands}.",
            link.unwrap_or_default()
        );
        if self.takes_result {
            text += &format!(
                " If it was made already, give its result with `nightdesk answer {id} RESULT`."
            );
        }
        if !is_whole {
            text += " **Only a part is shown here.** Read all of it first, at the link or with `nightdesk approvals list`.";
        }
        if !self.asked.is_empty() && self.kind != RequestKind::Question {
            text += &format!(" By mail, {HOW_TO_REPLY}.{}", self.how_to_change());
        }
        text
    }

    fn how_to_change(&self) -> &'static str {
        match self.parameters {
            Some(_) => " To change an argument, put `NAME = VALUE` on the line below `approve`.",
            None => "",
        }
    }

    /// For someone who was asked, and whose reply settled nothing.
    pub fn how_to_reply(&self, why: &str) -> Message {
        let Self { id, expires, .. } = self;
        let how = match self.kind {
            RequestKind::Question => "To answer, reply with your words above the quote.".to_owned(),
            RequestKind::Approval => format!(
                "To decide, {HOW_TO_REPLY}.{} Further lines are a note for the agent.",
                self.how_to_change()
            ),
            RequestKind::Draft => format!(
                "To decide, {HOW_TO_REPLY}. Approving sends the draft exactly as it was shown. To send another text, use `nightdesk answer {id} NEW_TEXT`."
            ),
        };
        let paragraphs = [
            vec![
                format!("Your reply has decided nothing, and the run waits until {expires:.0}."),
                quote(why),
            ],
            self.context.about_later_messages(),
            vec![how],
        ];
        self.notice("How to decide", paragraphs.concat().join("\n\n"))
    }

    /// For the approvers, once nobody has answered in time.
    pub fn expiry(&self) -> Message {
        let consequence = match self.kind {
            RequestKind::Approval => "The call was not made",
            RequestKind::Question => "The run goes on without an answer",
            RequestKind::Draft => {
                "It was not sent, and `nightdesk reply` can still answer the sender"
            }
        };
        let (what, run) = (self.what(), self.run);
        let opening = format!("Nobody decided {what} of run {run} in time. {consequence}.");
        let paragraphs = [vec![opening], self.context.about_the_sender()];
        let subject = format!("A request from {} has expired", self.agent);
        let message = self.notice(subject, paragraphs.concat().join("\n\n"));
        self.with_fields(message)
    }

    fn what(&self) -> String {
        match &self.tool {
            Some(tool) => format!("the call of `{tool}`"),
            None => format!("the {}", self.kind),
        }
    }

    fn notice(&self, subject: impl Into<String>, text: String) -> Message {
        let mut message = Message::new(Kind::Notice, subject, text);
        message.request = Some(RequestRef {
            id: self.id.clone(),
            link: None,
        });
        message
    }

    /// The bare question, for the conversation that the run came from.
    pub fn message_to_sender(&self) -> Message {
        self.with_fields(Message::new(
            Kind::Question,
            &self.title,
            self.text.clone().unwrap_or_default(),
        ))
    }

    fn with_fields(&self, mut message: Message) -> Message {
        let fields = [
            ("id", json!(self.id)),
            ("run", json!(self.run)),
            ("agent", json!(self.agent)),
            ("tool", json!(self.tool)),
            ("arguments", json!(self.arguments)),
            ("why", json!(self.why)),
            ("expires", json!(self.expires)),
        ];
        message
            .fields
            .extend(fields.map(|(name, value)| (name.to_owned(), value)));
        message
    }
}
