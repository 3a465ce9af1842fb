//! A thread that a person has taken over. It is paused, and its approvers get what is said in it.

use serde_json::json;

use super::conversation::{self, Said, conversation};
use super::{Pause, Target};
use crate::env::Env;
use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::message::{Kind, Message, RequestRef};
use crate::model::Media;
use crate::outbox::alerts::Alert;
use crate::outbox::post;
use crate::policy::Policy;
use crate::quote::code;
use crate::run::Arrival;
use crate::store::{DeliveryId, Op};
use crate::text::excerpt;
use crate::{journal, keys};

const MOST_EVENTS: usize = 20;
/// Of all the messages together. The latest are kept.
const CONVERSATION_BYTES: usize = 24_000;
const MESSAGE_BYTES: usize = 8_000;

/// A message that asks approvers to answer a run's sender.
pub struct HandOver<'a> {
    /// The run to which a reply goes.
    pub run: RunId,
    pub agent: &'a str,
    pub channels: &'a [String],
    /// Markdown that says why they get it.
    pub preface: String,
    pub messages: Vec<Said>,
    pub files: Vec<Media>,
    pub is_paused: bool,
}

impl HandOver<'_> {
    /// The run of the hand-over that has this in place of a request's id.
    pub fn run_named_by(id: &str) -> Option<RunId> {
        id.trim().to_uppercase().strip_suffix("-H")?.parse().ok()
    }

    /// What it shows of a run's thread.
    pub fn conversation(
        run: RunId,
        arrival: &Arrival,
        policy: &Policy,
        facts: &Facts,
    ) -> Decided<Vec<Said>> {
        conversation(run, arrival, MOST_EVENTS, policy, facts)
    }

    pub fn send(self, env: &Env) -> Vec<Op> {
        let (run, agent) = (self.run, self.agent);
        let title = self.messages.iter().find_map(|it| it.subject.as_deref());
        let subject = match title {
            Some(title) => format!("{agent} needs a person: {}", excerpt(title, 80)),
            None => format!("{agent} needs a person"),
        };
        if self.channels.is_empty() {
            // Those who read alerts are not approvers, and are not shown what senders write.
            let text = format!("{}\n\n{}", self.preface, self.instructions());
            return vec![Alert::new(format!("hand-off {run}"), subject, text).raise(env)];
        }
        let paragraphs = [self.preface.clone()].into_iter().chain(self.latest());
        let text = Vec::from_iter(paragraphs.chain([self.instructions()])).join("\n\n");
        let mut message = Message::new(Kind::Notice, subject, text);
        message.request = Some(Self::reference(run));
        message.files = self.files;
        let fields = [
            ("run", json!(run)),
            ("agent", json!(agent)),
            ("conversation", json!(self.messages)),
        ];
        (message.fields).extend(fields.map(|(name, value)| (name.to_owned(), value)));
        let send = |channel: &String| {
            let id = DeliveryId(format!("hand-over-{}", env.new_id()));
            post(id, Some(run), channel, message.clone(), env)
        };
        self.channels.iter().map(send).collect()
    }

    pub fn reference(run: RunId) -> RequestRef {
        RequestRef {
            id: format!("{run}-H"),
            link: None,
        }
    }

    fn latest(&self) -> Vec<String> {
        let (mut shown, mut bytes) = (Vec::new(), 0);
        for said in self.messages.iter().rev() {
            let text = said.markdown(MESSAGE_BYTES);
            bytes += text.len();
            if bytes > CONVERSATION_BYTES && !shown.is_empty() {
                shown.push("Earlier messages are left out. The run's page has more.".to_owned());
                break;
            }
            shown.push(text);
        }
        shown.reverse();
        shown
    }

    fn instructions(&self) -> String {
        let run = self.run;
        let mut text = match self.channels {
            [] => format!("To answer the sender, use `nightdesk reply {run} TEXT`."),
            _ => format!(
                "**What you write in reply to this goes to the sender.** You can also use `nightdesk reply {run} TEXT`."
            ),
        };
        if self.is_paused {
            text += &format!(
                " The agent is silent in this thread until `nightdesk resume thread {run}`"
            );
            text += match self.channels {
                [] => ".",
                _ => ", or until you reply with nothing but `resume`.",
            };
        }
        text
    }
}

/// Begins a pause. A person who pauses a thread takes it over, so its approvers get the conversation.
pub fn pause(pause: &Pause, policy: &Policy, facts: &Facts, env: &Env) -> Decided<Vec<Op>> {
    let Target::Thread(thread) = &pause.target else {
        return Ok(vec![pause.begin()]);
    };
    if facts.raw(&pause.target.key())?.is_some() {
        return Ok(vec![pause.begin()]);
    }
    let mut ops = vec![facts.unchanged(&keys::latest_event(thread))?, pause.begin()];
    if let Some(run) = conversation::latest_run(thread, facts)?
        && let Some(row) = facts.run(run)?
        && let channels @ [_, ..] = policy.approvers(&row.agent)
        && let Some(arrival) = journal::arrivals(&[run], facts)?.pop().flatten()
    {
        let hand_over = HandOver {
            run,
            agent: &row.agent,
            channels,
            preface: format!("{} has taken this conversation over.", code(&pause.by)),
            messages: HandOver::conversation(run, &arrival, policy, facts)?,
            files: Vec::new(),
            is_paused: true,
        };
        ops.extend(hand_over.send(env));
    }
    Ok(ops)
}

/// Whether a reply to a hand-over gives the thread back. What follows the word may be a signature.
pub fn asks_to_resume(reply: &str) -> bool {
    let line = reply.trim().lines().next().unwrap_or_default();
    let word = line.trim_matches(|c: char| !c.is_alphanumeric());
    word.eq_ignore_ascii_case("resume")
}
