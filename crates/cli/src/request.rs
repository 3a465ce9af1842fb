//! A request, as the terminal shows it.

use nightdesk_core::people::{LookUp, Request, Said};

use super::print::{self, inline, quoted};

/// What the person decides on is never cut.
pub fn describe(request: &Request) -> String {
    let context = &request.context;
    let mut lines = Vec::from_iter(context.later.iter().map(|it| said("Since then, ", it)));
    lines.push(match &request.tool {
        Some(tool) => format!("{tool} {}", request.exact_arguments()),
        None => quoted(request.text.as_deref().unwrap_or_default()),
    });
    lines.extend(context.exact_bound().map(|bound| format!("Bound: {bound}")));
    lines.extend(context.diff.iter().map(|diff| quoted(diff.trim_end())));
    let files = request.file_names().into_iter();
    lines.extend(files.map(|name| format!("With the file {name}")));
    lines.extend(context.earlier.iter().map(|it| said("Earlier, ", it)));
    lines.extend(context.message.iter().map(|it| said("", it)));
    lines.extend(context.look_ups.iter().map(look_up));
    lines.extend((context.said.iter()).map(|it| format!("The agent said:\n{}", quoted(it))));
    if request.is_restored {
        lines.push("It comes from a backup, and may have been approved since.".to_owned());
    }
    if request.takes_result {
        let id = &request.id;
        lines.push(format!(
            "If it was made already, give its result: nightdesk answer {id} RESULT"
        ));
    }
    let why = (request.why.as_ref()).map(|why| format!("Asked because {}. ", inline(why)));
    let expires = print::time(request.expires);
    lines.push(format!("{}It expires {expires}.", why.unwrap_or_default()));
    let Request {
        id, kind, agent, ..
    } = request;
    let (title, body) = (inline(&request.title), lines.join("\n"));
    let body = body.replace('\n', "\n    ");
    format!("{id}  {kind} for {agent}: {title}\n    {body}\n\n")
}

fn said(when: &str, said: &Said) -> String {
    format!("{when}{}:\n{}", said.heading(), quoted(&said.whole()))
}

fn look_up(call: &LookUp) -> String {
    let outcome = if call.has_failed { "failed" } else { "gave" };
    let (tool, arguments) = (inline(&call.tool), inline(&call.arguments));
    format!("{tool} {arguments} {outcome}:\n{}", quoted(&call.result))
}
