//! From a stored run to a case that expects the same again.

use nightdesk_config::Config;
use nightdesk_core::model::{Message, ToolSpec};
use nightdesk_core::run::{Arrival, Mode, Record, Setup, Voice};
use nightdesk_core::search::Search;
use nightdesk_core::store::{RunFilter, RunRow, Status, StoreError};
use nightdesk_tools::mcp;
use serde::{Deserialize, Serialize};

use super::case::{CaseEvent, File};
use super::precedent;
use super::stand_in::runs_for_real;
use super::trace::{Trace, read_journal};
use super::{Case, Cases};
use crate::app::App;

const PAGE: usize = 200;

/// Why a run makes no case.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("another run started this one; export the run that the event started")]
    Offspring,
    #[error("the run has not ended, or was cancelled, so there is nothing to expect")]
    Unfinished,
    #[error("the run ended before its agent began")]
    NeverBegan,
}

/// Which events become cases.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recent {
    pub last: u16,
    pub trigger: Option<String>,
    pub status: Option<Status>,
    pub search: Option<String>,
}

/// Of the newest real events, by the ids of their runs.
pub async fn recent(app: &App, wanted: Recent) -> Result<Cases, StoreError> {
    let (mut cases, wiring) = (Cases::new(), app.wiring());
    let mut filter = RunFilter {
        trigger: wanted.trigger,
        status: wanted.status,
        limit: PAGE,
        ..RunFilter::default()
    };
    let search = Search::new(wanted.search.as_deref(), None);
    loop {
        let mut page = app.store.runs(&filter).await?;
        filter.before = match page.last() {
            Some(oldest) => Some(oldest.id),
            None => return Ok(cases),
        };
        if let Some(search) = &search {
            page = crate::search::sift(&app.decider, search, page).await?;
        }
        for row in &page {
            if cases.len() == usize::from(wanted.last) {
                return Ok(cases);
            }
            if row.parent.is_none()
                && wiring.config.triggers.contains_key(&row.trigger)
                && read_journal(&app.decider, row.id).await?.0.arrival.mode != Mode::Dry
                && let Ok(case) = case(app, row).await?
            {
                cases.insert(row.id.to_string(), case);
            }
        }
    }
}

pub async fn case(app: &App, row: &RunRow) -> Result<Result<Case, Unfit>, StoreError> {
    let (start, journal) = read_journal(&app.decider, row.id).await?;
    let has_begun = journal
        .iter()
        .any(|it| matches!(it.record, Record::Began(_)));
    Ok(match row.status {
        _ if start.arrival.lineage.is_some() => Err(Unfit::Offspring),
        status if !status.has_ended() || status == Status::Cancelled => Err(Unfit::Unfinished),
        _ if !has_begun => Err(Unfit::NeverBegan),
        _ => Ok(as_it_went(app, row).await?),
    })
}

/// For any run that has ended.
pub(super) async fn as_it_went(app: &App, row: &RunRow) -> Result<Case, StoreError> {
    let (state, journal) = read_journal(&app.decider, row.id).await?;
    let (arrival, trace) = (state.arrival, Trace::read(&app.decider, row.id).await?);
    let (mut setup, mut further, mut media) = (Box::default(), Vec::new(), arrival.files.clone());
    for entry in journal {
        match entry.record {
            Record::Began(began) => setup = began,
            Record::Noted(note) if note.voice == Voice::Event => {
                further.push(note.text);
                media.extend(note.files);
            }
            _ => {}
        }
    }
    let mut files = Vec::new();
    for file in media {
        let content = app
            .store
            .blob(file.owner.unwrap_or(row.id), &file.blob)
            .await?;
        files.push(File::new(
            file.name,
            file.media_type,
            &content.unwrap_or_default(),
        ));
    }

    let config = &app.wiring().config;
    let real = runs_for_real(config, &row.agent);
    let recorded = trace.recordings().filter(|one| !real.contains(&one.tool));
    let expect = |ending| precedent::expect(&trace, ending, config, &row.agent, &real);
    Ok(Case {
        about: Some(format!("{} (run {})", row.title, row.id)),
        trigger: row.trigger.clone(),
        reserved: false,
        expect: trace.ending.as_ref().map(expect).unwrap_or_default(),
        recorded: recorded.cloned().collect(),
        event: CaseEvent::from(&*arrival.event),
        further,
        notes: notes(&arrival, &setup),
        untrusted: setup.untrusted,
        history: setup.history.into_iter().map(without_reasoning).collect(),
        files,
        mcp_tools: of_servers(config, &trace.tools),
        mcp_catalogue: of_servers(config, &trace.found_tools),
    })
}

/// An opening is the task, a paragraph on its files if it has any, the notes, and the date.
fn notes(arrival: &Arrival, setup: &Setup) -> Option<String> {
    let after_task = setup.opening.text.strip_prefix(arrival.task.as_ref()?)?;
    let (mut notes, _date) = after_task.trim_start().rsplit_once("\n\n")?;
    if !arrival.files.is_empty() {
        (_, notes) = notes.split_once("\n\n")?;
    }
    Some(notes.to_owned())
}

fn without_reasoning(mut message: Message) -> Message {
    if let Message::Assistant(turn) = &mut message {
        turn.native = None;
    }
    message
}

fn of_servers(config: &Config, specs: &[ToolSpec]) -> Vec<ToolSpec> {
    let is_served = |spec: &&ToolSpec| {
        mcp::server_of(&spec.name).is_some_and(|server| config.mcp.contains_key(server))
    };
    specs.iter().filter(is_served).cloned().collect()
}
