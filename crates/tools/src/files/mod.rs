//! The file tools. They reach the workspace through a handle from which no path leads out.

pub(crate) mod content_types;
pub(super) mod diff;
mod find;
mod guidance;
pub(super) mod ignored;
mod nearest;
mod read;
mod walk;
pub(super) mod write;

use std::io;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::tool::own::READ_FILE;
use nightdesk_core::tool::{
    Offer, Output, Reach, Reader, SideEffect, ToolError, ToolPolicy, spec_for,
};
use nightdesk_host::task;
use nightdesk_host::tool::{Call, Tool, Toolset};
use nightdesk_host::workspace::Workspace;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use guidance::Guidance;
pub use read::ReadFile;

/// The largest file that these tools open.
const MAX_FILE: u64 = 32 << 20;
/// The most text that one call gives a model.
const PAGE: usize = 16_000;
/// Kept free on a page for the lines that say what else there is.
const FOOTER: usize = 200;

pub fn offers() -> Vec<Offer> {
    let offer = |tool: &Arc<dyn Tool>| {
        Offer::new(&tool.spec().name, tool.policy().effect, Reach::Workspace)
    };
    tools().iter().map(offer).collect()
}

pub fn toolset() -> Arc<dyn Toolset> {
    Arc::new(tools())
}

fn tools() -> Vec<Arc<dyn Tool>> {
    vec![
        tool::<read::ReadFile>(),
        tool::<find::ListFiles>(),
        tool::<find::Search>(),
        tool::<write::WriteFile>(),
        tool::<write::EditFile>(),
    ]
}

/// A file tool, as the type of its arguments.
trait Action: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    const EFFECT: SideEffect;

    fn perform(
        self,
        workspace: Workspace,
        reader: Reader,
    ) -> impl Future<Output = Result<Output, ToolError>> + Send;
}

struct FileTool<A>(ToolSpec, PhantomData<fn(A)>);

fn tool<A: Action>() -> Arc<dyn Tool> {
    let spec = spec_for::<A>(A::NAME, A::DESCRIPTION);
    Arc::new(FileTool::<A>(spec, PhantomData))
}

#[async_trait]
impl<A: Action> Tool for FileTool<A> {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::new(A::EFFECT, Reach::Workspace)
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError> {
        let (workspace, reader) = (call.run.workspace.clone(), call.run.reader);
        call.parse::<A>()?.perform(workspace, reader).await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let done = task::spawn_blocking(work).await;
    done.map_err(|error| ToolError::unknown(error.to_string()))?
}

/// Says why `path` could not be used, and what to try.
fn file_error(path: &str, error: &io::Error) -> ToolError {
    ToolError::failed(match error.kind() {
        io::ErrorKind::NotFound => {
            format!("`{path}` does not exist. Check its spelling and its folder.")
        }
        io::ErrorKind::IsADirectory => format!("`{path}` is a folder. Name a file in it."),
        // cap-std's own refusals carry no system error code.
        io::ErrorKind::PermissionDenied if error.raw_os_error().is_none() => {
            format!("`{path}` leads outside the workspace. Use a relative path inside it.")
        }
        _ => format!("Cannot use `{path}`: {error}."),
    })
}

/// A run's own files can be as large as the event that they came from.
fn size_limit(path: &Path) -> u64 {
    nightdesk_core::run::run_of_own_file(path).map_or(MAX_FILE, |_| 4 * MAX_FILE)
}

/// The size of the longest page that the reader is shown uncut.
fn page_bytes(reader: Reader) -> usize {
    match reader {
        Reader::Model { bytes } => bytes.saturating_sub(FOOTER).clamp(FOOTER, PAGE),
        Reader::Workflow => usize::MAX,
    }
}

/// A very long line counts as several, so that any text can be read a page at a time.
fn pieces(mut line: &str, page: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece;
        (piece, line) = line.split_at(line.floor_char_boundary(page / 4));
        Some(piece).filter(|piece| !piece.is_empty())
    })
}
