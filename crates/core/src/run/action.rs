//! What a run does next.

use super::{Compaction, Ending, Purpose, Record};
use jiff::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Begin,
    /// A workflow that is retried takes today's steps.
    Replan,
    /// Take the oldest event that has joined through the precheck and the hook.
    Screen,
    /// Nothing to do but write this down.
    Record(Record),
    /// Count a model call whose reply will never come as spent.
    WriteOff,
    Ask(Purpose),
    Compact(Compaction),
    /// Take the open batch further.
    Call,
    /// Run the agent's `check`.
    Check,
    /// Show the reviewer this answer.
    Review(String),
    AwaitPerson,
    /// Take back a draft that a further message has made outdated.
    Withdraw,
    AwaitChildren,
    AwaitStart(Timestamp),
    /// The model has failed so, and is asked again then.
    AwaitRetry {
        until: Timestamp,
        error: String,
    },
    /// A limit is reached: go on in a fresh run if that is allowed, and otherwise end so.
    Exhaust(Ending),
    End(Ending),
    /// It has ended.
    Rest,
}
