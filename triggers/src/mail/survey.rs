//! For `doctor`: what would become of a mailbox's newest mail, and which settings it calls for.

use std::collections::BTreeMap;

use nightdesk_core::text::excerpt;

use super::Fault;
use super::admission::Admission;
use super::message::Head;
use super::message::authentication::{self, MICROSOFT_365, Results};
use super::message::route::{self, Route};
use super::preview::{Mailbox, Preview};
use nightdesk_core::event::Event;

const MAILS: usize = 10;
/// Fastmail's id differs from one of its servers to the next.
const FASTMAIL: &str = "messagingengine.com";

#[derive(Debug, Default)]
pub struct Survey {
    /// One line for each mail, the oldest first.
    pub mails: Vec<String>,
    /// Changes to the trigger that would let more of them through.
    pub advice: Vec<String>,
}

impl Survey {
    /// `is_wanted` is the trigger's `when`.
    pub async fn of(mailbox: &Mailbox, is_wanted: impl Fn(&Event) -> bool) -> Result<Self, Fault> {
        let (mut survey, mut servers) = (Self::default(), Vec::new());
        let mut newest = mailbox.newest(MAILS).await?;
        while let Some(mail) = newest.next().await? {
            survey.mails.push(describe(&mail, &is_wanted));
            let Some(head) = Head::parse(&mail.raw) else {
                continue;
            };
            servers.extend(Results::topmost(&head).map(|results| results.server));
            let advice = advice_for(&head, &mailbox.admission).filter(|_| mail.outcome.is_err());
            survey
                .advice
                .extend(advice.filter(|advice| !survey.advice.contains(advice)));
        }
        newest.close().await;
        let about_id = advice_on_id(&servers, survey.mails.len(), &mailbox.admission);
        survey.advice.splice(0..0, about_id);
        Ok(survey)
    }
}

fn describe(mail: &Preview, is_wanted: impl Fn(&Event) -> bool) -> String {
    let fate = match &mail.outcome {
        Ok(submission) if !is_wanted(&submission.event) => {
            "would start no run: the trigger's `when` is false".to_owned()
        }
        Ok(submission) => {
            let event = &submission.event;
            let via = event.payload["via"]
                .as_str()
                .map(|via| format!(", via {via}"));
            let writer = if event.is_unverified() {
                ", from an unverified writer"
            } else {
                ""
            };
            let is_answered = event.origin.as_ref().is_some_and(|it| it.is_answerable());
            let reply = if is_answered {
                ""
            } else {
                ", and get no reply"
            };
            format!(
                "would start a run{}{writer}{reply}",
                via.unwrap_or_default()
            )
        }
        Err(reason) => format!("would start no run: {reason}"),
    };
    format!(
        "<{}> \"{}\" {fate}",
        excerpt(&mail.from, 100),
        excerpt(&mail.subject, 60)
    )
}

/// `servers` has the id in the topmost header of each mail that has one.
fn advice_on_id(servers: &[String], mails: usize, admission: &Admission) -> Option<String> {
    let Some((id, count)) = likely_id(servers) else {
        return (mails > 0 && admission.receiver.is_some()).then(|| {
            "none of these mails has an Authentication-Results header; send one from another provider, and ask again".to_owned()
        });
    };
    let named = (admission.receiver.as_ref()).map_or(0, |receiver| {
        servers
            .iter()
            .filter(|server| receiver.is_named(server))
            .count()
    });
    let condition = match admission.receiver {
        Some(_) => "if that is your mail server",
        None => "in place of `authenticate = false`, if that is your mail server",
    };
    (named < count).then(|| {
        let id = excerpt(&id, 100);
        format!("set `authserv_id = {id:?}` {condition}: it judged {count} of these {mails} mails")
    })
}

/// The id that matches most of these servers, and how many. Servers of one domain share that.
fn likely_id(servers: &[String]) -> Option<(String, usize)> {
    let mut by_domain = BTreeMap::<String, Vec<&str>>::new();
    for server in servers.iter().filter(|server| !server.is_empty()) {
        by_domain
            .entry(authentication::organisation(server))
            .or_default()
            .push(server);
    }
    let (domain, ids) = by_domain.into_iter().max_by_key(|(_, ids)| ids.len())?;
    let is_one_server = domain != FASTMAIL && ids.iter().all(|id| *id == ids[0]);
    let id = if is_one_server { ids[0] } else { &domain };
    Some((id.to_owned(), ids.len()))
}

/// For a mail that would start no run.
fn advice_for(head: &Head, admission: &Admission) -> Option<String> {
    let group = match head.topmost("X-Original-From") {
        Some(_) => Some(head.from.clone()),
        None => route::list_address(head),
    };
    if let Some(group) = group.filter(|_| Route::of(head, &admission.relays).group.is_none()) {
        let group = excerpt(&group, 100);
        return (!admission.relays.contains(&group))
            .then(|| format!("add {group:?} to `via` if that group is yours"));
    }
    let receiver = admission.receiver.as_ref()?;
    let domain = excerpt(authentication::domain(&head.from), 100);
    (receiver.is_named(MICROSOFT_365)
        && authentication::is_from_tenant(head)
        && receiver.verify(head).is_err())
    .then(|| format!("add {domain:?} to `own_domains` to take colleagues' mail"))
}
