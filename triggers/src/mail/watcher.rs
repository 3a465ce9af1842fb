//! Keeps one session with the mailbox alive.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nightdesk_core::submission::Health;
use nightdesk_host::clock::Clock;
use nightdesk_host::intake::Intake;
use nightdesk_host::source::Source;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::admission::Admission;
use super::cursor::Cursor;
use super::filing::Filing;
use super::oauth::SIGNED_IN;
use super::reader::Reader;
use super::{Fault, Imap};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// Servers lock an account that keeps offering a wrong password.
const LONGEST_PAUSE_WHEN_BROKEN: Duration = Duration::from_mins(10);
const LOOK_FOR_ENDINGS: Duration = Duration::from_secs(1);

pub struct Watcher {
    pub mailbox: String,
    pub backlog: bool,
    pub poll: Duration,
    pub filing: Filing,
    pub imap: Imap,
    pub admission: Arc<Admission>,
    pub clock: Arc<dyn Clock>,
}

impl Watcher {
    async fn keep_watching(&self, intake: &dyn Intake) {
        let mut reader = Reader::new(&self.admission, &*self.clock, intake);
        let mut pause = FIRST_PAUSE;
        loop {
            let signed_in = SIGNED_IN.notified();
            let Err(fault) = self.run_session(intake, &mut reader, &mut pause).await;
            let longest = match fault {
                Fault::Lasting(_) => LONGEST_PAUSE_WHEN_BROKEN,
                _ => LONGEST_PAUSE,
            };
            intake.report(fault.into()).await;
            let jittered = pause.mul_f64(1.0 + fastrand::f64() / 5.0);
            let _ = tokio::time::timeout(jittered, signed_in).await;
            pause = (pause * 2).min(longest);
        }
    }

    /// One session, for as long as it lasts.
    async fn run_session(
        &self,
        intake: &dyn Intake,
        reader: &mut Reader<'_>,
        pause: &mut Duration,
    ) -> Result<Infallible, Fault> {
        let mailbox = format!("{}/{}", self.imap.account.user(), self.mailbox).to_lowercase();
        let mut cursor = Cursor::load(intake, mailbox, self.backlog, self.clock.now()).await?;
        let mut session = self.imap.open().await?;
        let validity = session.select(&self.mailbox).await?;
        reader.align(&mut session, &mut cursor, validity).await?;
        loop {
            reader.read_new(&mut session, &mut cursor).await?;
            self.filing.apply(&mut session, validity, intake).await?;
            intake.report(Health::Good).await;
            let interrupt = async {
                let _ = tokio::time::timeout(self.poll, self.something_to_file(intake)).await;
            };
            session.wait(interrupt).await?;
            // Only now, so that a server which hangs up at every IDLE is not hammered.
            *pause = FIRST_PAUSE;
        }
    }

    async fn something_to_file(&self, intake: &dyn Intake) {
        let mut may_end = self.filing.is_wanted();
        while may_end {
            sleep(LOOK_FOR_ENDINGS).await;
            may_end = intake.is_busy().await.unwrap_or(false);
            let ended = intake.ended().await.unwrap_or_default();
            if ended.iter().any(|it| it.filed_as().is_some()) {
                return;
            }
            may_end |= !ended.is_empty();
        }
        std::future::pending().await
    }
}

#[async_trait]
impl Source for Watcher {
    async fn watch(&self, intake: Arc<dyn Intake>, stop: CancellationToken) {
        stop.run_until_cancelled(self.keep_watching(&*intake)).await;
    }

    async fn probe(&self) -> anyhow::Result<()> {
        let mut session = self.imap.open().await?;
        session.select(&self.mailbox).await?;
        session.close().await;
        Ok(())
    }
}
