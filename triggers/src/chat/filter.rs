//! Which of a chat's messages a trigger wants.

use nightdesk_core::submission::Addressed;

use super::allow::{Service, UserId};

#[derive(Clone, Copy)]
pub struct Filter<'a> {
    pub allow: &'a [UserId],
    pub mentions_only: bool,
}

/// Why something from a chat is no event.
pub enum Skip {
    /// Someone wrote it to the bot, so the operator may want to know.
    TurnedAway(String),
    /// A chat is full of such things.
    Ordinary(String),
}

impl Filter<'_> {
    /// How the trigger takes a message that was addressed so.
    pub fn pass(
        self,
        service: Service,
        user: Option<&str>,
        addressed: Addressed,
    ) -> Result<Addressed, Skip> {
        let addressed = match self.mentions_only {
            true => addressed,
            false => Addressed::Directly,
        };
        let mut allowed = self.allow.iter().map(UserId::to_string);
        if allowed.any(|id| id == "*" || Some(&*id) == user) {
            return Ok(addressed);
        }
        let user = user.unwrap_or("(none)");
        let reason = format!("the {service:?} user {user} is not in `allow`");
        Err(match addressed {
            Addressed::Overheard => Skip::Ordinary(reason),
            _ => Skip::TurnedAway(reason),
        })
    }
}
