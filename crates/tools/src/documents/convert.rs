//! Has a confined process parse one file.

use nightdesk_core::text::excerpt;
use nightdesk_host::process::{self, Finished, Limits, ProcessError};

use super::kind::Format;
use super::limits;
use super::reply::Reply;
use super::slot::Slot;
use super::unreadable::Unreadable;
use crate::job::Job;

const LIMITS: Limits = Limits {
    time: limits::TIME,
    // With room for the reply's first line.
    output: limits::TEXT + (1 << 20),
};

/// An error is one that another try might not meet. What is wrong with the file is in the reply.
pub async fn convert(format: Format, content: &[u8], slot: &mut Slot) -> Result<Reply, Unreadable> {
    slot.take().await?;
    let mut command = Job::Convert.command();
    command.arg(format.media_type());
    tracing::debug!("parsing {} bytes of {}", content.len(), format.media_type());
    match process::run(command, content, LIMITS).await {
        Ok(finished) if finished.stdout.dropped > 0 => Err(Unreadable::PastLimit(format!(
            "{} MiB of text",
            limits::TEXT >> 20
        ))),
        Ok(finished) if finished.status.success() => Reply::parse(finished.stdout.bytes)
            .map_err(|error| Unreadable::NoReader(error.to_string())),
        Ok(finished) => Err(why_it_died(&finished)),
        Err(ProcessError::TimedOut { limit, .. }) => Err(Unreadable::PastLimit(format!(
            "{} seconds for reading one file",
            limit.as_secs()
        ))),
        Err(error) => Err(Unreadable::NoReader(error.to_string())),
    }
}

fn why_it_died(finished: &Finished) -> Unreadable {
    match finished.stderr.text() {
        said if said.contains("memory allocation") => Unreadable::PastLimit(format!(
            "{} GiB of memory for reading one file",
            limits::MEMORY >> 30
        )),
        said if said.contains("overflowed its stack") => {
            Unreadable::Damaged("it is nested too deeply".to_owned())
        }
        _ => Unreadable::NoReader(excerpt(&finished.complaint(), 200)),
    }
}
