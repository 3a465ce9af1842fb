//! A run's journal, and the pure function from a journal to what happens next.
//!
//! Nothing here knows tokio, the clock or the network.

mod action;
mod answer;
mod arrival;
mod audience;
mod batch;
mod context;
mod ending;
mod example;
mod fork;
mod history;
mod item;
mod last_round;
mod limits;
mod next_action;
mod outline;
mod post;
mod record;
mod repeats;
mod resume;
mod round;
pub mod skip;
mod state;
mod step_guard;
mod step_probe;
mod step_reads;
mod step_result;
mod successor;
mod unknown;
mod workflow;
mod workflow_ending;
mod workflow_step;

pub use action::Action;
pub use answer::{schema_errors, wanted_output};
pub use arrival::{Arrival, EventRef, Lineage, Mode, Place, Screening};
pub use audience::{Audience, Owner};
pub use batch::{Batch, Deferral, Slot, Stage};
pub use context::{
    Compaction, Conversation, LOAD_SKILL, Window, cut_to_file, own_file, result_file,
    run_of_own_file,
};
pub use ending::{Cause, Ending};
pub use example::Example;
pub use fork::{Fork, Recording};
pub use history::{Contribution, History, HistoryPart, Log};
pub use item::{Item, Obstacle};
pub use limits::{Allowance, Limits, SharedLimits};
pub use next_action::next_action;
pub use outline::{ItemView, Progress, StepView, outline};
pub use post::Post;
pub use record::{
    Answer, CallOutcome, ChildPurpose, Decision, Destination, Entry, Finished, ModelFailure, Note,
    Nudge, Omission, Part, Pending, PersonReply, Purpose, Record, Report, Rest, Resume, Setup,
    Subject, Voice,
};
pub use round::Round;
pub use state::{Attempt, Draft, HeldLock, Prompt, Question, Reservation, State};
pub use successor::{Inheritance, Successor, successor};
pub use unknown::{UnknownCall, canonical};
pub use workflow_step::{DELEGATE, OnError, WorkflowStep};
