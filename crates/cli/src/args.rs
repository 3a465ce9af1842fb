//! The commands and their flags.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use nightdesk_control::admin::{DeliveryQuery, FireOptions, MemoryQuery, Resend, RunQuery};
use nightdesk_control::eval::ForkOrder;
use nightdesk_core::id::RunId;

use super::dashboard::DashboardOptions;
use super::eval::EvalOptions;
use super::init::InitOptions;
use super::keep::KeepCommand;
use clap_complete::Shell;

#[derive(Debug, Parser)]
#[command(name = "nightdesk", version)]
#[command(about = "Runs AI agents on webhooks, schedules and mail, durably and within limits")]
pub struct Arguments {
    /// The config file; ./agent.toml if not given, or else /etc/nightdesk/agent.toml
    #[arg(long, global = true, value_name = "FILE", env = "NIGHTDESK_CONFIG")]
    pub(super) config: Option<PathBuf>,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub(super) json: bool,
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Write a starter config, for a use and a model
    Init(InitOptions),
    /// Validate the config, offline
    Check {
        /// Also name the lines that the last release read differently
        #[arg(long)]
        upgrade: bool,
    },
    /// Try each model, mailbox, channel and tool without sending anything
    Doctor,
    /// Sign in to an MCP server or a mailbox with OAuth, and keep its tokens in the store
    Login {
        /// mcp.NAME, triggers.NAME or channels.NAME
        part: String,
        /// Take the redirect on this port of localhost, and not on any free one
        #[arg(long)]
        port: Option<u16>,
    },
    /// Run the daemon
    Serve {
        /// How log lines are written
        #[arg(long, env = "NIGHTDESK_LOG_FORMAT", default_value = "text")]
        log_format: LogFormat,
    },
    /// Have the daemon read its config again, and say what changed
    Reload,
    /// Show the triggers' health, the backlog, what waits for a person, and today's spend
    Status,
    /// Print a link that logs you in to the dashboard, once and within ten minutes
    Dashboard(DashboardOptions),
    /// Fire a trigger now, and show each step
    Run(RunOptions),
    /// List a schedule's next fire times
    Schedule(ScheduleOptions),
    /// Look at runs, and step in
    #[command(subcommand)]
    Runs(RunsCommand),
    /// Run cases against the model, with no side effects, and score them
    Eval(EvalOptions),
    /// See what waits for a person
    #[command(subcommand)]
    Approvals(ApprovalsCommand),
    /// Let a call be made, or a draft be sent
    Approve {
        /// The request's id
        id: String,
        /// A note for the model
        #[arg(value_name = "NOTE", conflicts_with = "note")]
        text: Option<String>,
        /// The same, as a flag
        #[arg(long)]
        note: Option<String>,
        /// Change one argument of the call; may be repeated
        #[arg(long, value_name = "NAME=VALUE")]
        set: Vec<String>,
    },
    /// Refuse a call, drop a draft, or decline a question
    Deny {
        /// The request's id
        id: String,
        /// A note for the model
        #[arg(value_name = "NOTE", conflicts_with = "note")]
        text: Option<String>,
        /// The same, as a flag
        #[arg(long)]
        note: Option<String>,
    },
    /// Answer a question, or send a draft with new text
    Answer {
        /// The request's id
        id: String,
        /// The answer
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Send your own words to a run's sender, in the same thread
    Reply {
        /// The id of a run in that conversation
        run: RunId,
        /// What the sender gets
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Hold the runs of a trigger, an agent or a thread; events are still stored
    Pause(TargetWords),
    /// Let held runs go
    Resume(TargetWords),
    /// Vouch for what untrusted runs left in an agent's lasting workspace
    TrustWorkspace {
        /// The agent's name
        agent: String,
    },
    /// Look at deliveries, and send them again
    #[command(subcommand)]
    Outbox(OutboxCommand),
    /// See and erase what agents remember
    #[command(subcommand)]
    Memory(MemoryCommand),
    /// Rate a run, or work with the corrections that people have made
    Feedback(super::feedback::FeedbackOptions),
    /// Erase a sender's runs, files, threads, memories and corrections
    Forget(nightdesk_control::admin::forget::ForgetOrder),
    /// Show each agent's runs, failures and cost, and what people approved, changed and refused
    Report(nightdesk_control::admin::report::ReportQuery),
    #[command(flatten)]
    Keep(KeepCommand),
    /// Print a document that is made from the code
    #[command(subcommand, hide = true)]
    Reference(Reference),
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Args)]
pub struct RunOptions {
    /// The trigger's name
    pub trigger: String,
    /// A JSON body or an .eml file; with --dry-run, also a folder of .eml files or an mbox
    #[arg(long, value_name = "FILE")]
    pub event: Option<PathBuf>,
    /// Try the newest N mails of the mailbox, or the last N of --event
    #[arg(long, value_name = "N", requires = "dry_run", value_parser = clap::value_parser!(u16).range(1..=nightdesk_control::admin::MAX_TRIED_MAILS as i64))]
    pub last: Option<u16>,
    /// Where a dry run of mail writes its page; dry-run.html if not given
    #[arg(long, value_name = "FILE", requires = "dry_run")]
    pub report: Option<PathBuf>,
    #[command(flatten)]
    pub fire: FireOptions,
}

#[derive(Debug, Args)]
pub struct ScheduleOptions {
    /// The trigger's name
    pub trigger: String,
    /// Start from this time, such as 2027-03-01T00:00:00Z; now if not given
    #[arg(long, value_name = "TIME")]
    pub after: Option<jiff::Timestamp>,
    /// How many
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub count: u16,
}

#[derive(Debug, Args)]
pub struct TargetWords {
    /// `trigger NAME`, `agent NAME`, `thread RUN_ID`, `all`, or a name alone
    #[arg(required = true, num_args = 1..=2, value_name = "WHAT")]
    pub words: Vec<String>,
}

#[derive(Debug, Args)]
pub struct OneRun {
    /// The run's id
    pub id: RunId,
}

#[derive(Debug, Subcommand)]
pub enum RunsCommand {
    /// List runs, newest first
    List(RunQuery),
    /// Show a run's steps, result and deliveries
    Show(OneRun),
    /// Show a run's steps as they happen, until it ends
    Watch(OneRun),
    /// Give a run an instruction, at its next checkpoint
    Steer {
        /// The run's id
        id: RunId,
        /// The instruction
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// End a run, its calls in flight and its children
    Cancel(OneRun),
    /// Resume an ended run from its journal, with fresh limits
    Retry {
        /// The run's id
        id: RunId,
        #[command(flatten)]
        options: nightdesk_control::admin::RetryOptions,
    },
    /// Take a failed run off the dashboard's list of what needs a person
    Dismiss(OneRun),
    /// Walk a run's journal through today's code, and report the first difference
    Replay(OneRun),
    /// Go on from one of a run's steps in a new run, with today's instructions
    Fork {
        /// The run's id
        id: RunId,
        #[command(flatten)]
        order: ForkOrder,
    },
    /// Turn a run, or the newest that fit a filter, into cases for `eval`
    Export(super::export::ExportOptions),
}

#[derive(Debug, Subcommand)]
pub enum ApprovalsCommand {
    /// List approvals, questions and drafts, oldest first
    List,
}

#[derive(Debug, Subcommand)]
pub enum OutboxCommand {
    /// List deliveries, newest first
    List(DeliveryQuery),
    /// Send a delivery again, under the same id
    Retry(Resend),
    /// Give a dead delivery up, so that its run can be pruned
    Drop {
        /// The delivery's id
        id: String,
    },
}

#[derive(Debug, Subcommand)]
pub enum MemoryCommand {
    /// List memories
    List(MemoryQuery),
    /// Erase memories
    Forget {
        /// Their ids
        #[arg(required = true)]
        ids: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, clap::Subcommand)]
pub enum Reference {
    /// Every key of agent.toml, as Markdown
    Config,
    /// The JSON Schema of agent.toml, for editors
    Schema,
    /// The man page
    Man,
    /// A shell's completions
    Completions { shell: Shell },
}
