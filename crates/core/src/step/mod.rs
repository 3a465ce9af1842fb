//! What a run does next, and what comes of what it has done.
//!
//! [`next`] gives a [`Step`]. The engine commits it, performs its [`Effect`]s, and hands each
//! result to [`settle`], which gives another step.

mod admission;
mod ask;
mod attachments;
mod background;
mod begin;
mod calls;
mod children;
mod context;
mod decide;
mod deferral;
mod deliver;
mod drafts;
mod edit;
mod effect;
mod ending;
mod filter;
mod history;
mod hooks;
mod inbox;
mod join;
mod lessons;
mod locks;
mod login;
mod notices;
mod opening;
mod own;
mod reply;
mod requests;
mod results;
mod rollback;
mod rounds;
mod run;
mod salvage;
mod screening;
mod sender;
mod steps;
mod unknown;
mod wait;
mod workspace;
mod workspace_sync;

pub use begin::offered_tools;
pub use decide::{next, settle};
pub use effect::{CallTicket, Effect, EffectResult, ModelCall, ModelResult, ToolRun};
pub use login::signed_in;
pub use own::DRY_RESULT;
pub use run::{Prepared, Run};
pub use salvage::{abandon, crashed};
pub use steps::{Step, Then};
pub use wait::Wait;
