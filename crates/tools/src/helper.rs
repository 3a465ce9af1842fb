//! The entry point of a helper process.

use std::str::FromStr;

use crate::documents::confined::{self, Parser};
use crate::job::{FAILED, Job};
use crate::sandbox::{launcher, supervisor};

pub use crate::job::use_program;

/// If this process was started for a job, does it and exits. Call it before any thread starts.
pub fn intercept(parser: Parser) {
    let mut arguments = std::env::args_os()
        .skip(1)
        .map(|argument| argument.to_string_lossy().into_owned());
    let Some(job) = arguments.next().and_then(|flag| Job::from_str(&flag).ok()) else {
        return;
    };
    let status = match job {
        Job::Launch => launcher::launch(),
        Job::Supervise => supervisor::supervise(),
        Job::Convert => confined::serve(parser, &arguments.next().unwrap_or_default()),
    };
    std::process::exit(status.unwrap_or_else(|error| {
        eprintln!("nightdesk: {error:#}");
        FAILED
    }));
}
