//! Screens an event that has joined a run. It reaches the model, or gets a run that says why not.

use super::attachments::{self, Shown};
use super::context::Context;
use super::opening::add_paragraph;
use super::screening::{self, StartError};
use super::{Step, children, workspace};
use crate::facts::Decided;
use crate::run::{Arrival, Cause, Ending, Note, Omission, Part, Record, Voice};

pub(super) fn screen(run: &Context) -> Decided<Step> {
    let Some(arrival) = run.state.joined.front() else {
        return Ok(Step::default());
    };
    let mut screened = match screening::screen(run, arrival)? {
        Ok(screened) => screened,
        Err(StartError::Ends(ending)) => return Ok(set_apart(run, arrival, Some(*ending))),
        Err(StartError::Later(_) | StartError::Login(_)) => {
            return Ok(set_apart(run, arrival, None));
        }
    };
    // If the run has not begun, it never will, and the run that gets the event places its files.
    if run.state.setup.is_some()
        && let Err(error) = workspace::place_files(run, &arrival.files)?
    {
        return Ok(set_apart(
            run,
            arrival,
            Some(Ending::new(Cause::Workspace, error.text)),
        ));
    }
    let shown = match run.state.setup {
        Some(_) => attachments::show(run, &arrival.files)?,
        None => Shown::default(),
    };
    add_paragraph(&mut screened.task, &shown.unreadable);
    add_paragraph(&mut screened.task, &screened.notes);
    Ok(Step::of(Record::Noted(Note {
        untrusted: arrival.untrusted || screened.untrusted,
        files: arrival.files.clone(),
        shown: shown.media,
        ..Note::new(Voice::Event, screened.task)
    }))
    .write(shown.writes))
}

fn set_apart(run: &Context, arrival: &Arrival, verdict: Option<Ending>) -> Step {
    let (id, why) = (
        run.env.new_id(),
        verdict.as_ref().map_or("it has to wait", |it| &it.reason),
    );
    let omission = Omission::new(
        Part::Event,
        &arrival.event.id,
        run.env.mask(&format!("{why}; it is run {id}")),
    );
    Step::of(Record::LeftOut(omission)).write(children::run_of_its_own(run, id, arrival, verdict))
}
