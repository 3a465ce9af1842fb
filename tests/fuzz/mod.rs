//! Seeded mutations of sound samples, for the parsers that are our own. `FUZZ_SECONDS` makes each
//! test go on for that long, and `FUZZ_SEED` picks other inputs.

mod archives;
mod documents;
mod mutate;
mod replies;
mod saved;
mod servers;
mod texts;
mod words;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::limits::cpu_time;
use crate::support::repository;

/// Inputs have some ten kilobytes, so this much means that a cost is not linear.
const MOST_CPU: Duration = Duration::from_secs(5);

pub struct Target<'a> {
    name: &'a str,
    samples: Vec<Vec<u8>>,
    /// Pieces of the format that chance would hardly find.
    words: &'a [&'a str],
    /// How many inputs an ordinary run of the tests tries.
    inputs: usize,
}

impl Target<'_> {
    /// `check` panics on a fault. It says whether the input was accepted, which some must be.
    async fn run(self, mut check: impl AsyncFnMut(&[u8]) -> bool) {
        let setting = |name| std::env::var(name).ok().map(|it| it.parse().unwrap());
        let mut random = fastrand::Rng::with_seed(setting("FUZZ_SEED").unwrap_or(1));
        let time = setting("FUZZ_SECONDS").map(Duration::from_secs);
        let (began, mut tried, mut accepted) = (Instant::now(), 0, 0);
        while time.map_or(tried < self.inputs, |time| began.elapsed() < time) {
            let input = Kept(
                self.name,
                mutate::mutant(&self.samples, self.words, &mut random),
            );
            let before = cpu_time();
            accepted += usize::from(check(&input.1).await);
            assert!(cpu_time() - before < MOST_CPU, "an input took too long");
            tried += 1;
        }
        println!("{}: {tried} inputs, {accepted} accepted", self.name);
        assert!(accepted > 0, "no input got past the first check");
    }
}

/// Saves the input on which a check panics.
struct Kept<'a>(&'a str, Vec<u8>);

impl Drop for Kept<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let file = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("fuzz-{}", self.0));
            eprintln!(
                "the input is in {}: {:?}",
                file.display(),
                fs::write(&file, &self.1)
            );
        }
    }
}

/// The repository's files below `folder` with one of these extensions.
fn files(folder: &str, extensions: &[&str]) -> Vec<Vec<u8>> {
    let all = walkdir::WalkDir::new(repository().join(folder)).sort_by_file_name();
    let paths = all.into_iter().map(|entry| entry.unwrap().into_path());
    let wanted = paths.filter(|path| {
        extensions
            .iter()
            .any(|it| path.extension() == Some(it.as_ref()))
    });
    wanted.map(|path| fs::read(path).unwrap()).collect()
}

fn written(samples: &[&str]) -> Vec<Vec<u8>> {
    samples.iter().map(|it| it.as_bytes().to_vec()).collect()
}
