//! Whether the sender of an event gets the result of its run.

use super::context::Context;
use super::notices;
use crate::event::Origin;
use crate::outbox::alerts::Alert;
use crate::quote::quote;
use crate::store::{DeliveryId, Op};
use crate::submission::Reply;

/// What became of one `deliver` entry. Of several that answer the sender, the greatest counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    #[default]
    NotOwed,
    Withheld,
    Missed(&'static str),
    /// It was missed, which has an alert of its own.
    Stranded,
    Posted(DeliveryId),
}

impl Fate {
    /// For a channel that has no way to the event's sender.
    pub fn of_unreachable(run: &Context) -> Self {
        match &run.state.arrival.event.origin {
            Some(Origin::Mail(mail)) if mail.lacks_address => {
                Self::Missed("the mail names no address that takes a reply")
            }
            _ => Self::Withheld,
        }
    }

    pub fn note(&mut self, run: &Context, channel: &str, fate: Self) {
        if notices::answers_sender(run, channel) && fate > *self {
            *self = fate;
        }
    }

    pub fn alert(&self, run: &Context) -> Option<Op> {
        let Self::Missed(why) = self else { return None };
        let (id, trigger) = (run.row.id, &run.row.trigger);
        let text = format!(
            "Run {id} of `{trigger}` is done, but its sender got no reply, as {why}:\n\n{}\n\n`nightdesk runs show {id}` has its answer.",
            quote(&run.row.title)
        );
        let subject = format!("A sender of {trigger} got no reply");
        let alert = Alert::new(format!("unanswered {trigger}"), subject, text);
        (!run.state.arrival.mode.is_test()).then(|| alert.raise(run.env))
    }
}

impl From<Fate> for Reply {
    fn from(fate: Fate) -> Self {
        match fate {
            Fate::NotOwed => Self::NotOwed,
            Fate::Withheld => Self::Withheld,
            Fate::Missed(_) | Fate::Stranded => Self::Missed,
            Fate::Posted(id) => Self::Pending(id),
        }
    }
}
