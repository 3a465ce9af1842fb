//! Work outside the store whose result a decision needs. Each job is safe to do again, so nothing
//! is recorded before it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;

use crate::event::{Attachment, Event};
use crate::id::RunId;
use crate::model::ToolSpec;
use crate::model_health::Slot;
use crate::permission::Permission;
use crate::run::{Allowance, Audience};
use crate::tool::{Briefing, LoginNeeded, Reader, ToolPolicy};

#[derive(Clone, Debug, PartialEq)]
pub enum Job {
    /// A hook or a precheck. Gives `Exit`.
    Command(Command),
    /// Whether the event's sender has this permission in its repository. Gives `Answer`.
    Permission(Arc<Event>, Permission),
    /// Lets each family of tools get ready for this task. Gives `Briefings`.
    Prepare(Box<ToolScope>, String),
    /// Every tool of the agent, or an error if some are out of reach. Gives `Tools`.
    AllTools,
    /// Those within reach that have these names, or all of them. Gives `Tools`.
    Tools(Option<BTreeSet<String>>),
    /// Room for one call at the first of these models that is not paused. Gives `Slot`.
    TakeSlot(Vec<String>),
    /// Waits until the run may work, beside others or alone.
    Isolate {
        is_alone: bool,
    },
    /// The signature for a link about this. Gives `Text`.
    Sign(String),
    Files(Folder, FileTask),
}

impl Job {
    /// Whether it may take long. Finished steps are saved first, and a cancel may break it off.
    pub fn is_slow(&self) -> bool {
        matches!(
            self,
            Self::Command(_)
                | Self::Permission(..)
                | Self::Prepare(..)
                | Self::Isolate { is_alone: true }
                | Self::Files(_, FileTask::Preview(_))
        )
    }

    /// Half of a change to files could be worse than none.
    pub fn can_be_interrupted(&self) -> bool {
        self.is_slow() || !matches!(self, Self::Files(..) | Self::Sign(_))
    }
}

/// One of the operator's own programs.
#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub arguments: Vec<String>,
    /// Default: the config file's folder.
    pub cwd: Option<PathBuf>,
    /// Whose `env` it gets.
    pub trigger: Option<String>,
    pub event: Arc<Event>,
    /// With these, the input is an object that has the event as one more field.
    pub fields: Option<Value>,
    pub time: Duration,
    pub output_bytes: usize,
}

impl Command {
    pub fn input(&self) -> String {
        let mut input = serde_json::json!(self.event);
        if let Some(mut fields) = self.fields.clone() {
            fields["event"] = input;
            input = fields;
        }
        input.to_string()
    }
}

/// How a program ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exit {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    /// The same in words.
    pub status: String,
    pub stdout: String,
    pub stderr: String,
}

impl Exit {
    pub fn complaint(&self) -> String {
        match crate::text::excerpt(&self.stderr, 500) {
            said if said.is_empty() => self.status.clone(),
            said => format!("{}: {said}", self.status),
        }
    }
}

/// A run's workspace.
#[derive(Clone, Debug, PartialEq)]
pub struct Folder {
    pub root: Root,
    /// The runs whose own files may be read through it.
    pub reach: Vec<RunId>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Root {
    Run(RunId),
    Lasting(PathBuf),
}

impl Folder {
    pub fn of_run(run: RunId) -> Self {
        Self {
            root: Root::Run(run),
            reach: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum FileTask {
    /// Gives `Answer`.
    Exists,
    /// A whole file of at most so many bytes. Gives `Bytes`.
    Read(String, u64),
    /// A page of a file from this line on, as `read_file` shows it. Gives `Text`.
    ReadPage(String, Option<usize>, Reader),
    Write(Vec<(String, Bytes)>),
    /// Writes attachments, each at the path that is its name, and keeps their declared types.
    Place(Vec<Attachment>),
    /// Works out what a model can be shown of an attachment. Gives `Preview`.
    Preview(Attachment),
    Remove,
    /// Takes other runs' files out of a lasting workspace.
    Tidy,
    TakeSnapshot(RunId),
    /// Against that run's snapshot. Gives `Text`.
    Diff(RunId),
    /// What a call of this file tool with these arguments would change. Gives `Text`.
    DiffOfCall(String, Value),
    /// Gives `Restored`.
    Restore(RunId),
    DropSnapshot(RunId),
    /// Notes the folder's version, and packs it if it has at most so many bytes. Gives `Packed`.
    Pack(usize),
    /// Whether the folder here has this version. Gives `Answer`.
    HasVersion(Version),
    Unpack(Version, Bytes),
}

/// What a model can be shown of an attachment, without a tool.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preview {
    /// A picture or a PDF, with the type that its bytes have. A picture is upright and scaled.
    pub media: Option<Attachment>,
    /// A clause that says why the file is of no use to a model that is not shown `media`.
    pub unreadable: Option<String>,
}

/// Of a workspace that follows its run from node to node.
#[derive(Clone, Debug, PartialEq)]
pub enum Version {
    /// The hash of its archive.
    Packed(String),
    /// It was too large to pack. The text tells its node's copy from any other.
    Local(String),
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Packed(hash) => f.write_str(hash),
            Self::Local(id) => write!(f, "local {id}"),
        }
    }
}

impl From<&str> for Version {
    fn from(text: &str) -> Self {
        match text.split_once(' ') {
            Some((_, id)) => Self::Local(id.to_owned()),
            None => Self::Packed(text.to_owned()),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Packed {
    pub version: Version,
    pub archive: Option<Bytes>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Restored {
    /// Where the files that it removed or replaced are kept, if there were any.
    pub aside: Option<PathBuf>,
    pub error: Option<String>,
}

/// What a tool is told about the run that calls it.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolScope {
    pub run: RunId,
    pub agent: String,
    /// The agents above it, whose daily budgets it draws on too.
    pub payers: Vec<String>,
    pub event: Arc<Event>,
    pub folder: Folder,
    pub untrusted: bool,
    pub audience: Audience,
    pub reader: Reader,
    /// What its tools may spend on models.
    pub allowance: Allowance,
}

/// What a tool says about itself.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolInfo {
    pub spec: ToolSpec,
    pub policy: ToolPolicy,
    /// Its spec is left out of the prompt, for the model to look up.
    pub is_deferred: bool,
    /// The event's sender sees what a call does.
    pub answers_sender: bool,
}

#[derive(Clone, Debug)]
pub enum JobOutput {
    Nothing,
    Answer(bool),
    Text(String),
    Bytes(Bytes),
    Exit(Exit),
    Briefings(Vec<Briefing>),
    Tools(Vec<ToolInfo>),
    Slot(Slot),
    /// `None` if there is no such folder.
    Packed(Option<Packed>),
    Restored(Restored),
    Preview(Preview),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{text}")]
pub struct JobError {
    pub text: String,
    /// A service is away, and may come back.
    pub is_outage: bool,
    pub login: Option<LoginNeeded>,
}

impl JobError {
    /// With the error's causes.
    pub fn of(error: impl std::fmt::Display) -> Self {
        Self {
            text: format!("{error:#}"),
            is_outage: false,
            login: None,
        }
    }
}

pub type JobResult = Result<JobOutput, JobError>;
