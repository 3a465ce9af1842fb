//! What a test wants the fake model to do, in no protocol's terms.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Seen;

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub(super) kind: Kind,
    pub(super) said: Said,
    pub(super) gate: Option<CancellationToken>,
    pub(super) delay: Option<Duration>,
    pub(super) headers: HeaderMap,
}

#[derive(Clone, Debug, Default)]
pub(super) enum Kind {
    #[default]
    Whole,
    Cut,
    Status(u16, String),
    TooLong,
    Hang,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Said {
    pub text: String,
    /// Each name with the text of its arguments.
    pub calls: Vec<(String, String)>,
    pub hit_limit: bool,
    pub cached: u64,
    usage: Option<(u64, u64)>,
}

impl Said {
    /// Input tokens, cached ones included, and output tokens.
    pub fn usage(&self, seen: &Seen) -> (u64, u64) {
        self.usage.unwrap_or_else(|| {
            let calls = self
                .calls
                .iter()
                .map(|(name, arguments)| name.len() + arguments.len());
            let output = self.text.len() + calls.sum::<usize>();
            let input =
                seen.instructions.len() + seen.text.len() + seen.body["tools"].to_string().len();
            (input.div_ceil(4) as u64, output.div_ceil(4) as u64)
        })
    }
}

impl Answer {
    pub fn text(text: impl Into<String>) -> Self {
        Self::default().saying(text)
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::calls([(name, arguments)])
    }

    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let mut answer = Self::default();
        let as_text = |(name, arguments): (&str, Value)| (name.to_owned(), arguments.to_string());
        answer.said.calls = calls.into_iter().map(as_text).collect();
        answer
    }

    /// A call whose arguments need not be JSON.
    pub fn raw_call(name: &str, arguments: &str) -> Self {
        let mut answer = Self::default();
        answer
            .said
            .calls
            .push((name.to_owned(), arguments.to_owned()));
        answer
    }

    /// Exactly this status and body, as JSON unless a header says otherwise.
    pub fn status(code: u16, body: impl ToString) -> Self {
        Self::of(Kind::Status(code, body.to_string()))
    }

    pub fn too_long() -> Self {
        Self::of(Kind::TooLong)
    }

    pub fn hang() -> Self {
        Self::of(Kind::Hang)
    }

    /// A reply that ends before the provider has called it whole.
    pub fn cut() -> Self {
        Self::of(Kind::Cut).saying("The first half of an ans")
    }

    /// Text before the calls.
    pub fn saying(mut self, text: impl Into<String>) -> Self {
        self.said.text = text.into();
        self
    }

    /// The output limit ended it.
    pub fn at_limit(mut self) -> Self {
        self.said.hit_limit = true;
        self
    }

    pub fn usage(mut self, input: u64, output: u64) -> Self {
        self.said.usage = Some((input, output));
        self
    }

    /// So many of the input tokens came from the cache.
    pub fn cached(mut self, tokens: u64) -> Self {
        self.said.cached = tokens;
        self
    }

    /// Held back until `gate` is cancelled.
    pub fn after(mut self, gate: CancellationToken) -> Self {
        self.gate = Some(gate);
        self
    }

    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = Some(delay);
        self
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers
            .insert(HeaderName::try_from(name).unwrap(), value.parse().unwrap());
        self
    }

    fn of(kind: Kind) -> Self {
        Self {
            kind,
            ..Self::default()
        }
    }
}
