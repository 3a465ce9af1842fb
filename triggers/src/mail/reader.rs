//! Takes each new mail to the intake. The cursor moves only with a run or a recorded rejection.

use std::sync::Arc;

use jiff::Timestamp;
use nightdesk_core::submission::Submission;
use nightdesk_core::units::Size;
use nightdesk_host::clock::Clock;
use nightdesk_host::intake::Intake;

use super::Fault;
use super::admission::{Admission, Verdict};
use super::cursor::Cursor;
use super::event::Arrival;
use super::imap::Session;

const SUMMARIES_AT_ONCE: usize = 500;
/// After this many failures to fetch one mail, the fault may lie with the mail.
const FETCH_ATTEMPTS: u32 = 3;

pub struct Reader<'a> {
    admission: &'a Arc<Admission>,
    clock: &'a dyn Clock,
    intake: &'a dyn Intake,
    /// The UID that could not be fetched, and how often.
    stuck: Option<(u32, u32)>,
}

enum Fetched {
    Old,
    TooLarge { size: Size, headers: Vec<u8> },
    Mail { raw: Vec<u8>, received: Timestamp },
}

impl<'a> Reader<'a> {
    pub fn new(
        admission: &'a Arc<Admission>,
        clock: &'a dyn Clock,
        intake: &'a dyn Intake,
    ) -> Self {
        Self {
            admission,
            clock,
            intake,
            stuck: None,
        }
    }

    /// Starts over if the mailbox is not the one that the cursor's UID came from.
    pub async fn align(
        &self,
        session: &mut Session<'_>,
        cursor: &mut Cursor,
        validity: u32,
    ) -> Result<(), Fault> {
        if cursor.validity == Some(validity) {
            return Ok(());
        }
        let highest = session.uids_after(0).await?.last().copied();
        let restarted = cursor.restarted(validity, highest.unwrap_or(0), self.clock.now());
        match cursor.validity {
            None => self.intake.move_cursor(restarted.value()).await?,
            Some(former) => {
                let record = format!(
                    "the mailbox was renumbered (UIDVALIDITY {former}, now {validity}); mail that was handled or old is left alone"
                );
                tracing::warn!("{record}");
                self.intake.reject(&record, Some(restarted.value())).await?;
            }
        }
        *cursor = restarted;
        Ok(())
    }

    pub async fn read_new(
        &mut self,
        session: &mut Session<'_>,
        cursor: &mut Cursor,
    ) -> Result<(), Fault> {
        let started = self.clock.now();
        let uids = session.uids_after(cursor.uid).await?;
        let uids = without_old(session, cursor, &uids).await?;
        for &uid in &uids {
            let is_damaged = self.is_damaged(session, cursor, uid, &uids).await;
            match self.fetch(session, cursor, uid).await {
                Ok(fetched) => {
                    let moved = cursor.past(uid);
                    self.settle(fetched, &moved).await?;
                    (*cursor, self.stuck) = (moved, None);
                }
                Err(fault) if is_damaged => {
                    let record = format!("mail UID {uid} cannot be fetched: {fault}");
                    let moved = cursor.past(uid);
                    self.intake.alert(&record).await?;
                    self.intake.reject(&record, Some(moved.value())).await?;
                    return Err(fault);
                }
                Err(fault) => {
                    self.stuck = Some((uid, self.failures(uid).saturating_add(1)));
                    return Err(fault);
                }
            }
        }
        if let Some(caught_up) = cursor.caught_up(started) {
            *cursor = caught_up;
            self.intake.move_cursor(cursor.value()).await?;
        }
        Ok(())
    }

    fn failures(&self, uid: u32) -> u32 {
        (self.stuck.filter(|(stuck, _)| *stuck == uid)).map_or(0, |(_, count)| count)
    }

    /// A mail that keeps failing counts as damaged only if the server can hand out a later one.
    /// So an outage skips no mail, and a damaged mail does not block the rest.
    async fn is_damaged(
        &self,
        session: &mut Session<'_>,
        cursor: &Cursor,
        uid: u32,
        waiting: &[u32],
    ) -> bool {
        match waiting.last() {
            Some(&last) if last != uid && self.failures(uid) >= FETCH_ATTEMPTS => {
                let later = self.fetch(session, cursor, last).await;
                matches!(later, Ok(Fetched::Mail { .. }))
            }
            _ => false,
        }
    }

    async fn fetch(
        &self,
        session: &mut Session<'_>,
        cursor: &Cursor,
        uid: u32,
    ) -> Result<Fetched, Fault> {
        let summary = session.summary(uid).await?;
        let size = Size(summary.size.unwrap_or(0) as usize);
        Ok(if cursor.is_old(uid, summary.received) {
            Fetched::Old
        } else if size > self.admission.max_size {
            let headers = match session.headers(uid).await {
                Err(Fault::Refused(_)) => Vec::new(),
                headers => headers?,
            };
            Fetched::TooLarge { size, headers }
        } else {
            let now = self.clock.now();
            Fetched::Mail {
                raw: session.body(uid, size.0).await?,
                received: summary.received.map_or(now, |time| time.min(now)),
            }
        })
    }

    async fn settle(&self, fetched: Fetched, moved: &Cursor) -> Result<(), Fault> {
        let uid = moved.uid;
        let verdict = match fetched {
            Fetched::Old => return Ok(()),
            Fetched::TooLarge { size, headers } => self.admission.too_large(size, &headers),
            Fetched::Mail { raw, received } => {
                let arrival = Arrival {
                    time: received,
                    uid: moved.validity.map(|validity| (validity, uid)),
                };
                self.admission.clone().judge(raw, arrival).await
            }
        };
        let cursor = Some(moved.value());
        let record = |reason| format!("{reason} (UID {uid})");
        match verdict {
            Verdict::Run(submission) => {
                let submission = Submission {
                    cursor,
                    ..*submission
                };
                self.intake.submit(submission).await?;
            }
            Verdict::Respond(response) => self.intake.respond(*response, cursor).await?,
            Verdict::Reject(reason) => self.intake.reject(&record(reason), cursor).await?,
            Verdict::TurnAway(reason) => self.intake.turn_away(&record(reason), cursor).await?,
        }
        Ok(())
    }
}

/// Leaves out the mail from before the first start, in batches: there may be years of it.
async fn without_old(
    session: &mut Session<'_>,
    cursor: &Cursor,
    uids: &[u32],
) -> Result<Vec<u32>, Fault> {
    let (found, arrived) = uids.split_at(uids.partition_point(|uid| *uid <= cursor.found_up_to));
    let mut kept = Vec::new();
    for batch in found.chunks(SUMMARIES_AT_ONCE) {
        let range = format!("{}:{}", batch[0], batch[batch.len() - 1]);
        let summaries = match session.summaries(&range).await {
            // One damaged mail spoils its batch, whose mails are then asked about one by one.
            Err(Fault::Refused(_)) => Default::default(),
            summaries => summaries?,
        };
        let is_old =
            |uid: u32| (summaries.get(&uid)).is_some_and(|s| cursor.is_old(uid, s.received));
        kept.extend(batch.iter().filter(|uid| !is_old(**uid)));
    }
    kept.extend(arrived);
    Ok(kept)
}
