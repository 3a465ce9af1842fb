//! Shows a server's `instructions` to the model, without making a run untrusted before its time.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nightdesk_core::id::RunId;
use nightdesk_core::text::cut_middle;
use nightdesk_core::tool::{Briefing, Reader};
use nightdesk_host::tool::RunContext;

const MAX_BYTES: usize = 4096;
const MAX_RUNS: usize = 4096;

pub struct Guidance {
    server: String,
    is_trusted: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    text: Option<String>,
    /// The latest runs that have yet to be shown it.
    owed: VecDeque<RunId>,
}

impl Guidance {
    pub fn new(server: &str, is_trusted: bool) -> Self {
        Self {
            server: server.to_owned(),
            state: Mutex::default(),
            is_trusted,
        }
    }

    pub fn set(&self, instructions: Option<&str>) {
        let said = instructions.map(str::trim).filter(|said| !said.is_empty());
        self.state().text = said.map(|said| {
            let (server, said) = (&self.server, cut_middle(said, MAX_BYTES));
            let quoted = Vec::from_iter(said.lines()).join("\n> ");
            format!("The MCP server `{server}` says this about its tools:\n> {quoted}")
        });
    }

    /// A trusted run gets an untrusted server's words with its first result, which ends that trust.
    pub fn brief(&self, run: &RunContext) -> Briefing {
        let (mut state, mut briefing) = (self.state(), Briefing::default());
        match state
            .text
            .clone()
            .filter(|_| run.reader != Reader::Workflow)
        {
            None => {}
            Some(text) if self.is_trusted => briefing.instructions = text,
            Some(text) if run.untrusted => (briefing.notes, briefing.untrusted) = (text, true),
            Some(_) => {
                state.owed.truncate(MAX_RUNS);
                state.owed.push_front(run.id);
            }
        }
        briefing
    }

    pub fn take_owed(&self, run: RunId) -> Option<String> {
        let mut state = self.state();
        let before = state.owed.len();
        state.owed.retain(|other| *other != run);
        state.text.clone().filter(|_| state.owed.len() < before)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
