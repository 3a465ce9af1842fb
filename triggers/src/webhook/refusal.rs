use axum::Json;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use nightdesk_core::units::{Period, Size};
use nightdesk_host::intake::IntakeError;
use serde_json::json;

const RETRY_AFTER_SECONDS: &str = "10";

/// Why a request was not taken. The sender is shown the text.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("no trigger listens at this path")]
    UnknownPath,
    #[error("{0}")]
    Unverified(String),
    #[error("{0}")]
    Unreadable(String),
    #[error("the body is larger than {0}")]
    TooLarge(Size),
    #[error("the body holds more than {0} values")]
    TooManyValues(usize),
    #[error("the body did not arrive within {0}")]
    TooSlow(Period),
    #[error("too many large bodies are arriving at once, and they may have {0} together")]
    NoRoom(Size),
    #[error("the backlog is full")]
    BacklogFull,
    #[error("the event could not be stored")]
    StoreFailing,
}

impl From<IntakeError> for Refusal {
    fn from(error: IntakeError) -> Self {
        match error {
            IntakeError::BacklogFull => Self::BacklogFull,
            // The cause is the operator's business, not the sender's.
            IntakeError::StoreFailing(_) => Self::StoreFailing,
        }
    }
}

impl Refusal {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::UnknownPath => StatusCode::NOT_FOUND,
            Self::Unverified(_) => StatusCode::UNAUTHORIZED,
            Self::Unreadable(_) => StatusCode::BAD_REQUEST,
            Self::TooLarge(_) | Self::TooManyValues(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow(_) => StatusCode::REQUEST_TIMEOUT,
            Self::NoRoom(_) | Self::BacklogFull | Self::StoreFailing => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = self.status();
        let retry = (status.is_server_error()).then_some([(RETRY_AFTER, RETRY_AFTER_SECONDS)]);
        (status, retry, Json(json!({ "error": self.to_string() }))).into_response()
    }
}
