//! The names of the daemon's documents, counters and signals. They are a stored format.

use std::fmt::Display;

use jiff::civil::Date;
use sha2::{Digest, Sha256};

use crate::id::RunId;
use crate::store::Key;

/// The kinds of documents that `forget` deletes if they name the sender, or one of their runs or threads.
#[derive(Clone, Copy, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
enum Trace {
    Burst,
    CallersResult,
    Ending,
    Explained,
    LatestEvent,
    Question,
    Rate,
    Rejected,
    Said,
    SaidBy,
    Watcher,
    Workspace,
}

impl Trace {
    fn key(self) -> Key {
        Key::new(self.into())
    }
}

pub fn is_trace(key: &Key) -> bool {
    (key.as_str().split_once('/')).is_some_and(|(kind, _)| kind.parse::<Trace>().is_ok())
}

/// A thread that a trigger's `thread` template names.
pub fn named_thread(agent: &str, name: &str) -> Key {
    Key::new("thread").and(agent).and("named").and(name)
}

pub fn conversation_thread(agent: &str, conversation: &str) -> Key {
    Key::new("thread")
        .and(agent)
        .and("conversation")
        .and(conversation)
}

/// The thread of a run that had none until it set a follow-up.
pub fn own_thread(agent: &str, run: RunId) -> Key {
    Key::new("thread").and(agent).and("run").and(run)
}

pub fn agent_of_thread(thread: &Key) -> Option<&str> {
    thread.as_str().strip_prefix("thread/")?.split('/').next()
}

pub fn history(thread: &Key) -> Key {
    histories().and(thread)
}

pub fn histories() -> Key {
    Key::new("thread-history")
}

pub fn seen(trigger: &str, dedupe: &str) -> Key {
    Key::new("seen").and(trigger).and(dedupe)
}

/// What the caller who waits for this run may be given.
pub fn callers_result(run: RunId) -> Key {
    Trace::CallersResult.key().and(run)
}

pub fn cursor(trigger: &str) -> Key {
    cursors().and(trigger)
}

pub fn cursors() -> Key {
    Key::new("cursor")
}

/// The names that a trigger had before.
pub fn former_names(trigger: &str) -> Key {
    Key::new("renamed").and(trigger)
}

/// The runs of discovered items, until it is known whether they began.
pub fn offered() -> Key {
    Key::new("offered")
}

/// Says that a discovered item's run was skipped before it began.
pub fn put_off(run: RunId) -> Key {
    Key::new("put-off").and(run)
}

/// How often this approver has been told how to decide.
pub fn explained(request: &str, sender: &str) -> Key {
    Trace::Explained.key().and(request).and(sender)
}

/// Leads from a message in a chat to the request that it is about.
pub fn posted(message: impl Display) -> Key {
    Key::new("posted").and(message)
}

/// Says that this reply in a chat has been dealt with.
pub fn heard(message: impl Display) -> Key {
    Key::new("heard").and(message)
}

/// Says that the trigger was called into this conversation, and so reads on in it.
pub fn followed(trigger: &str, conversation: &str) -> Key {
    Key::new("followed").and(trigger).and(conversation)
}

/// The run that is gathering a burst.
pub fn burst(trigger: &str, thread: Option<&Key>) -> Key {
    Trace::Burst
        .key()
        .and(trigger)
        .and(thread.map_or("", Key::as_str))
}

pub fn rate(trigger: &str, scope: &str, who: impl Display, window: i64) -> Key {
    Trace::Rate
        .key()
        .and(trigger)
        .and(scope)
        .and(who)
        .and(window)
}

pub fn rejections(trigger: &str) -> Key {
    Trace::Rejected.key().and(trigger)
}

/// Endings that the trigger has yet to file.
pub fn endings(trigger: &str) -> Key {
    Trace::Ending.key().and(trigger)
}

pub fn trigger_health(trigger: &str) -> Key {
    Key::new("pulse").and(trigger)
}

pub fn leader(trigger: &str) -> Key {
    Key::new("leader").and(trigger)
}

/// Up to when GitHub's list of deliveries has been looked through.
pub fn deliveries_swept() -> Key {
    Key::new("alive")
}

/// The deliveries that GitHub has been asked to repeat, and that have not arrived yet.
pub fn deliveries_missing() -> Key {
    Key::new("redelivery")
}

pub fn requests() -> Key {
    Key::new("request")
}

/// The latest messages of a thread.
pub fn said_in(thread: &Key) -> Key {
    Trace::Said.key().and(thread)
}

/// The latest messages of one sender to one agent, in any thread.
pub fn said_by(agent: &str, sender: &str) -> Key {
    Trace::SaidBy.key().and(agent).and(sender)
}

/// Each event of the thread changes it.
pub fn latest_event(thread: &Key) -> Key {
    Trace::LatestEvent.key().and(thread)
}

/// The open requests that show what is added to this list of messages.
pub fn watchers(list: &Key) -> Key {
    Trace::Watcher.key().and(list)
}

/// A person has sent this in answer to that event.
pub fn replied(event: RunId, content: impl Display) -> Key {
    let hash = Sha256::digest(content.to_string());
    Key::new("replied").and(event).and(hex::encode(hash))
}

/// The request that this sender's next words in the conversation answer.
pub fn question(conversation: &str, sender: &str) -> Key {
    Trace::Question.key().and(conversation).and(sender)
}

/// An event that was taken as an answer, so that no other trigger starts a run on it.
pub fn answer(conversation: &str, event: &str) -> Key {
    Key::new("answer").and(conversation).and(event)
}

/// A call whose outcome is not known, within one task or one thread.
pub fn unknown_call(within: impl Display, call: &str) -> Key {
    Key::new("unknown").and(within).and(call)
}

/// A change that a step in a loop has made, itself or through a run below it.
pub fn call_in_loop(run: RunId, step: &str, call: &str) -> Key {
    Key::new("looped").and(run).and(step).and(call)
}

pub fn pauses() -> Key {
    Key::new("pause")
}

/// Holds the time at which the store was filled from a backup, if it ever was.
pub fn restored() -> Key {
    Key::new("restored")
}

pub fn locks() -> Key {
    Key::new("lock")
}

/// The sub-agents of a run that holds a lock take turns at a lock of their own, `under` that run.
pub fn lock(name: &str, under: &[RunId]) -> Key {
    under.iter().fold(locks().and(name), Key::and)
}

/// The runs that wait for a lock, oldest first.
pub fn lock_line(lock: &Key) -> Key {
    Key::new("lock-line").and(lock)
}

/// The sub-agents that wait for a lock while a run above them holds another.
pub fn lock_waits() -> Key {
    Key::new("lock-waits")
}

/// Changes whenever a sub-agent of this run goes on under another id.
pub fn continued_below(parent: RunId) -> Key {
    Key::new("continued-below").and(parent)
}

/// Each node's agents, for as long as the node runs.
pub fn nodes() -> Key {
    Key::new("node")
}

/// How many runs ended so on that day.
pub fn ended(day: Date, status: impl Display) -> Key {
    Key::new("ended").and(day).and(status)
}

/// Who dismissed the failure with which the run's journal ended at this length.
pub fn dismissed(run: RunId, records: u32) -> Key {
    Key::new("dismissed").and(run).and(records)
}

/// Says that an untrusted run wrote to a workspace that others share.
pub fn taint(workspace: impl Display) -> Key {
    Key::new("taint").and(workspace)
}

/// Keeps a run's workspace for its continuations, after the run itself is pruned.
pub fn kept_workspace(run: RunId) -> Key {
    Trace::Workspace.key().and(run)
}

/// What the marker in an agent's lasting workspace says on every node.
pub fn volume(agent: &str) -> Key {
    Key::new("volume").and(agent)
}

/// Spent or reserved.
pub fn committed(day: Date, agent: &str, unit: impl Display) -> Key {
    Key::new("committed").and(day).and(agent).and(unit)
}

/// Spent by the agent's own runs.
pub fn spent(day: Date, agent: &str, unit: impl Display) -> Key {
    all_spent(day).and(agent).and(unit)
}

pub fn all_spent(day: Date) -> Key {
    Key::new("spent").and(day)
}

/// Spent by the agent's sub-agents.
pub fn spent_below(day: Date, agent: &str, unit: impl Display) -> Key {
    all_spent_below(day).and(agent).and(unit)
}

pub fn all_spent_below(day: Date) -> Key {
    Key::new("spent-below").and(day)
}

/// What the report counts.
pub fn tallies(day: Date) -> Key {
    Key::new("tally").and(day)
}

/// Holds the time at which the report was last sent on its schedule.
pub fn last_report() -> Key {
    Key::new("last-report")
}

pub fn corrections() -> Key {
    Key::new("correction")
}

/// The corrections that are marked as examples.
pub fn examples(agent: &str) -> Key {
    Key::new("example").and(agent)
}

/// Each correction's eval case, which outlasts its run.
pub fn kept_cases() -> Key {
    Key::new("correction-case")
}

/// The corrections that have no such case yet.
pub fn cases_to_keep() -> Key {
    Key::new("correction-without-case")
}

/// The runs that were erased with their sender, so that each node removes its folders of them.
pub fn erased_runs() -> Key {
    Key::new("erased")
}

/// Exists while a lasting trouble has had its one alert.
pub fn alarm(topic: &str) -> Key {
    Key::new("alarm").and(topic)
}

/// Until when alerts on this topic are gathered.
pub fn alert_window(topic: &str) -> Key {
    Key::new("alerted").and(topic)
}

pub fn vault(name: &str) -> Key {
    Key::new("vault").and(name)
}

/// A login link or a session of the dashboard.
pub fn pass(kind: impl Display, mac: &str) -> Key {
    Key::new("pass").and(kind).and(mac)
}

pub fn people() -> Key {
    Key::new("person")
}

pub fn person(name: &str) -> Key {
    people().and(name)
}

/// Says that the address is, or once was, a listed person's.
pub fn listed_address(address: &str) -> Key {
    Key::new("listed").and(address.to_ascii_lowercase())
}

pub fn memories() -> Key {
    Key::new("memory")
}

/// Leads from a bare id to its memory's key.
pub fn memory_id(id: &str) -> Key {
    Key::new("memory-id").and(id)
}

/// The runs that have written a memory, until it is settled how their work ended.
pub fn memory_authors() -> Key {
    Key::new("memory-author")
}

/// Says that a run which wrote a memory has failed. It outlasts the run.
pub fn failed_author(run: RunId) -> Key {
    Key::new("failed-author").and(run)
}

/// The embedding of a passage of knowledge.
pub fn vector(embedder: impl Display, passage: &str) -> Key {
    Key::new("vector").and(embedder).and(passage)
}

/// Signalled when a paused model answers again.
pub fn model_is_back(model: &str) -> Key {
    Key::new("model").and(model)
}

/// Signalled at each start, reload and login.
pub fn config_changed() -> Key {
    Key::new("config")
}

/// Written to find out whether the store works.
pub fn probe() -> Key {
    Key::new("probe")
}
