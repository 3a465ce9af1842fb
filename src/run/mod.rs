//! A run's journal, and the pure function from a journal to what happens next.
//!
//! Nothing here knows tokio, the clock or the network.

mod answer;
mod arrival;
mod batch;
mod context;
mod fork;
mod limits;
mod next;
mod post;
mod record;
mod repeats;
mod state;
mod workflow;

pub use answer::schema_errors;
pub use arrival::{Arrival, Lineage, Mode, Place};
pub use batch::{Batch, Slot, Stage};
pub use context::{Compaction, Conversation, Window, result_file};
pub use fork::{Fork, Recording};
pub use limits::{Allowance, Limits};
pub use next::{Action, next};
pub use post::Post;
pub use record::{
    Answer, Decision, Ending, Entry, Errand, Fate, Finished, Note, Nudge, Pending, PlanItem,
    Purpose, Record, Report, Setback, Setup, Subject, Voice,
};
pub use state::{Attempt, Prompt, Question, Reservation, State};
pub use workflow::{DELEGATE, Step};
