//! An event in words: the agent's task, and a title for lists.

use crate::event::Event;
use crate::layout::Layout;
use crate::policy::TriggerPolicy;
use crate::run::{Cause, Ending};
use crate::text::excerpt;

pub fn render(
    trigger: &TriggerPolicy,
    event: &Event,
    layout: &Layout,
) -> Result<String, Box<Ending>> {
    if let Some(prompt) = &trigger.prompt {
        return prompt
            .render(&event.scope())
            .map_err(|error| failure(format!("the `prompt` template failed: {error}")));
    }
    let heading = format!(
        "An event of type `{}` has come from the trigger `{}`.",
        event.kind, event.trigger
    );
    Ok(match layout.noise.strip(&event.payload) {
        Some(body) => format!("{heading}\n<event>\n{body}\n</event>"),
        None => heading,
    })
}

/// `Ok(false)` if the trigger's `when` is false.
pub fn is_wanted(trigger: &TriggerPolicy, event: &Event) -> Result<bool, Box<Ending>> {
    let holds = trigger
        .when
        .as_ref()
        .map_or(Ok(true), |when| when.holds(&event.scope()));
    holds.map_err(|error| failure(format!("the trigger's `when` failed: {error}")))
}

pub(super) fn failure(reason: impl Into<String>) -> Box<Ending> {
    Box::new(Ending::new(Cause::Template, reason))
}

pub fn title(
    trigger: Option<&TriggerPolicy>,
    event: &Event,
    layout: &Layout,
    task: Option<&str>,
) -> String {
    let task = task.filter(|_| trigger.is_some_and(|it| it.prompt.is_some()));
    let title = (layout.title(event))
        .or_else(|| layout.words(event))
        .or(task)
        .map(|text| excerpt(text, 80));
    title
        .filter(|title| !title.is_empty())
        .unwrap_or_else(|| excerpt(&format!("{}: {}", event.trigger, event.kind), 80))
}
