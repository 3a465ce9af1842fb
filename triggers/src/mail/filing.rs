//! Flags and moves each mail by its run's outcome, for the people who share the mailbox.

use nightdesk_core::event::{Origin, Outcome};
use nightdesk_core::problems::Problems;
use nightdesk_host::intake::Intake;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Fault;
use super::imap::Session;

const SYSTEM_FLAGS: [&str; 3] = ["Seen", "Answered", "Flagged"];

/// What is done to a mail once its run has ended.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[schemars(rename = "MailFiling")]
pub struct Filing {
    /// For a run that is done.
    done: Option<Marking>,
    /// For a run that found nothing to do.
    skipped: Option<Marking>,
    /// For a run that failed, or whose reply could not go out.
    failed: Option<Marking>,
    /// For a run that was cancelled.
    cancelled: Option<Marking>,
}

/// Flags for a mail, and a mailbox to move it to.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(rename = "MailMarking")]
struct Marking {
    /// Any of "seen", "answered" and "flagged", or keywords of your own; by default none.
    #[serde(default)]
    flags: Vec<String>,
    /// The mailbox to move it to, which is made if it is missing; by default it stays.
    move_to: Option<String>,
}

impl Filing {
    pub fn is_wanted(&self) -> bool {
        self.markings().next().is_some()
    }

    pub fn check(&self, watched: &str, problems: &mut Problems) {
        for (key, marking) in self.markings() {
            let mut problems = problems.at(key);
            for flag in marking.flags.iter().filter(|flag| spell(flag).is_none()) {
                problems.at("flags").error(format!(
                    "`{flag}` is not a flag; write \"seen\", \"answered\", \"flagged\" or a word of ASCII letters and digits"
                ));
            }
            if let Some(to) = &marking.move_to
                && (to.is_empty() || to.eq_ignore_ascii_case(watched))
            {
                let mut at = problems.at("move_to");
                at.error("name a mailbox other than the one that is watched");
            }
        }
    }

    pub(super) async fn apply(
        &self,
        session: &mut Session<'_>,
        validity: u32,
        intake: &dyn Intake,
    ) -> Result<(), Fault> {
        if !self.is_wanted() {
            return Ok(());
        }
        for ended in intake.ended().await? {
            let Some(outcome) = ended.filed_as() else {
                continue;
            };
            if let Origin::Mail(mail) = &ended.origin
                && let Some((_, uid)) = mail.uid.filter(|(of, _)| *of == validity)
                && let Some(marking) = self.marking(outcome)
            {
                match marking.apply(session, uid, ended.is_unanswered()).await {
                    Err(Fault::Refused(said)) => {
                        let record = format!("cannot file the mail of run {}: {said}", ended.run);
                        intake.reject(&record, None).await?;
                    }
                    filed => filed?,
                }
            }
            intake.acknowledge(&ended).await?;
        }
        Ok(())
    }

    fn marking(&self, outcome: Outcome) -> Option<&Marking> {
        match outcome {
            Outcome::Done => self.done.as_ref(),
            Outcome::Skipped => self.skipped.as_ref(),
            Outcome::Failed => self.failed.as_ref(),
            Outcome::Cancelled => self.cancelled.as_ref(),
        }
    }

    fn markings(&self) -> impl Iterator<Item = (&'static str, &Marking)> {
        let all = [
            ("done", &self.done),
            ("skipped", &self.skipped),
            ("failed", &self.failed),
            ("cancelled", &self.cancelled),
        ];
        (all.into_iter()).filter_map(|(key, marking)| Some((key, marking.as_ref()?)))
    }
}

impl Marking {
    async fn apply(
        &self,
        session: &mut Session<'_>,
        uid: u32,
        is_unanswered: bool,
    ) -> Result<(), Fault> {
        let mut flags: Vec<String> = self.flags.iter().filter_map(|flag| spell(flag)).collect();
        flags.retain(|flag| !(is_unanswered && flag == "\\Answered"));
        if !flags.is_empty() {
            session.flag(uid, &flags.join(" ")).await?;
        }
        match &self.move_to {
            Some(mailbox) => session.move_to(uid, mailbox).await,
            None => Ok(()),
        }
    }
}

/// A flag as IMAP writes it.
fn spell(flag: &str) -> Option<String> {
    let bare = flag.trim_start_matches('\\');
    if let Some(name) = SYSTEM_FLAGS.iter().find(|n| n.eq_ignore_ascii_case(bare)) {
        return Some(format!("\\{name}"));
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "$_-".contains(c);
    (!flag.is_empty() && flag.chars().all(is_plain)).then(|| flag.to_owned())
}
