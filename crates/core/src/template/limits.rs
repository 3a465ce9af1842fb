//! How much a template may compute and print. One unit of MiniJinja's fuel pays for one
//! instruction or for 64 bytes, so fuel bounds both time and memory.

use std::borrow::Cow;
use std::convert::identity;
use std::io;

use minijinja::{Environment, Error, ErrorKind};
use serde::Serialize;

use super::error::{Failure, is_out_of_fuel};
use super::source::Source;
use crate::slow;

/// What a template may use on the thread that asks for it: a millisecond or so.
pub(super) const QUICK_FUEL: u64 = 20_000;
const LEAST_FUEL: u64 = 1_000_000;
const MOST_FUEL: u64 = 20_000_000;
const MAX_OUTPUT: usize = 64 << 20;
/// A macro's call counts as six, and takes 20 kB of a thread's 2 MB of stack in a debug build.
pub(super) const RECURSION: usize = 300;
/// The call of a named block takes as much, but counts as one.
const RECURSION_WITH_BLOCKS: usize = 50;

/// The size of a template's variables.
#[derive(Clone, Copy, Default)]
pub(super) struct Input {
    pub bytes: u64,
    pub values: u64,
}

impl Input {
    /// Enough to print all of it as JSON, or to loop over each value.
    fn fuel(self) -> u64 {
        (LEAST_FUEL + self.bytes / 3 + self.values * 20).min(MOST_FUEL)
    }

    /// `work` is given the text to run for `source`, which may be a rewritten one.
    pub fn run<T>(
        self,
        environment: &Environment<'static>,
        source: Source,
        work: impl Fn(&Environment, &str) -> Result<T, Error>,
    ) -> Result<T, Box<Failure>> {
        let mut environment = Cow::Borrowed(environment);
        if source.has_named_block() {
            (environment.to_mut()).set_recursion_limit(RECURSION_WITH_BLOCKS);
        }
        let rewritten = (source.admit()).map_err(|it| Failure::new(it, source.text(), identity))?;
        self.fuelled(&environment, |it| work(it, rewritten.text()))
            .map_err(|it| Failure::new(it, source.text(), |at| rewritten.as_written(at)))
    }

    /// `environment` has [`QUICK_FUEL`]. What needs more starts over, as slow work.
    fn fuelled<T>(
        self,
        environment: &Environment<'static>,
        work: impl Fn(&Environment) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match work(environment) {
            Err(error) if is_out_of_fuel(&error) => {
                let mut ample = environment.clone();
                ample.set_fuel(Some(self.fuel()));
                slow::run(|| work(&ample))
            }
            outcome => outcome,
        }
    }
}

/// Takes no more than a template may print.
#[derive(Default)]
pub(super) struct Printed {
    bytes: Vec<u8>,
    is_full: bool,
}

impl Printed {
    pub fn by(print: impl FnOnce(&mut Self) -> Result<(), Error>) -> Result<String, Error> {
        let mut printed = Self::default();
        let outcome = print(&mut printed);
        if printed.is_full {
            let why = format!("its output passes the limit of {} MiB", MAX_OUTPUT >> 20);
            return Err(Error::new(ErrorKind::WriteFailure, why));
        }
        outcome?;
        String::from_utf8(printed.bytes).map_err(|_| ErrorKind::WriteFailure.into())
    }

    pub fn json(value: &impl Serialize) -> Result<String, Error> {
        let failed =
            |why: serde_json::Error| Error::new(ErrorKind::BadSerialization, why.to_string());
        Self::by(|out| serde_json::to_writer(out, value).map_err(failed))
    }
}

impl io::Write for Printed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_full |= self.bytes.len() + bytes.len() > MAX_OUTPUT;
        if self.is_full {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
