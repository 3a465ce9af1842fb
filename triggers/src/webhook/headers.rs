use axum::http::HeaderMap;

use super::refusal::Refusal;

/// A request's headers as text. One that is empty or not UTF-8 counts as absent.
#[derive(Clone, Copy)]
pub struct Headers<'a>(pub &'a HeaderMap);

impl<'a> Headers<'a> {
    pub fn get(self, name: &str) -> Option<&'a str> {
        let value = str::from_utf8(self.0.get(name)?.as_bytes()).ok()?;
        Some(value).filter(|value| !value.is_empty())
    }

    /// A header without which the request cannot be verified.
    pub fn require(self, name: &str) -> Result<&'a str, Refusal> {
        self.get(name)
            .ok_or_else(|| Refusal::Unverified(format!("the header {name} is missing")))
    }
}
