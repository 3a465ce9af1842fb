//! A run's journal, and the pure function from a journal to what happens next.
//!
//! Nothing here knows tokio, the clock or the network.

mod answer;
mod arrival;
mod audience;
mod batch;
mod context;
mod fork;
mod history;
mod limits;
mod next;
mod post;
mod record;
mod repeats;
pub mod skip;
mod state;
mod unknown;
mod workflow;

pub use answer::schema_errors;
pub use arrival::{Arrival, Lineage, Mode, Place};
pub use audience::{Audience, Owner};
pub use batch::{Batch, Slot, Stage};
pub use context::{
    Compaction, Conversation, LOAD_SKILL, Window, cut_to_file, own_file, result_file,
};
pub use fork::{Fork, Recording};
pub use history::{Chapter, History};
pub use limits::{Allowance, Limits};
pub use next::{Action, next};
pub use post::Post;
pub use record::{
    Answer, CallOutcome, ChildPurpose, Decision, Ending, Entry, Finished, ModelFailure, Note,
    Nudge, Omission, Part, Pending, Purpose, Record, Report, Setup, Subject, Voice,
};
pub use state::{Attempt, Draft, Prompt, Question, Reservation, State};
pub use unknown::{UnknownCall, canonical};
pub use workflow::{DELEGATE, Step};
