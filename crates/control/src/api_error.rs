//! How the API says no.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use nightdesk_core::corrections::RatingError;
use nightdesk_core::people::{AnswerError, ReplyError};
use nightdesk_core::store::StoreError;
use serde_json::json;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub status: StatusCode,
    pub message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self {
            status,
            message: message.to_string(),
        }
    }

    /// The caller asked for something that makes no sense.
    pub fn usage(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unknown<'a>(
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a String>,
    ) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        Self::usage(format!(
            "unknown {what} `{name}`; {}",
            nightdesk_core::problems::suggestion(name, &known)
        ))
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        let status = match error {
            StoreError::NoSuchRun(_) => StatusCode::NOT_FOUND,
            StoreError::Failing(_) => StatusCode::SERVICE_UNAVAILABLE,
            StoreError::Unreadable(_) => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::CONFLICT,
        };
        Self::new(status, error)
    }
}

impl From<AnswerError> for ApiError {
    fn from(error: AnswerError) -> Self {
        match error {
            AnswerError::NotOpen(_) => Self::new(StatusCode::NOT_FOUND, error),
            AnswerError::Unfit(_) => Self::usage(error),
            AnswerError::Outdated(_) => Self::new(StatusCode::CONFLICT, error),
        }
    }
}

impl From<ReplyError> for ApiError {
    fn from(error: ReplyError) -> Self {
        match error {
            ReplyError::NoSuchRun(_) => Self::new(StatusCode::NOT_FOUND, error),
            ReplyError::Blank | ReplyError::TooLong => Self::usage(error),
            ReplyError::Test | ReplyError::NoWayBack(_) | ReplyError::Repeated => {
                Self::new(StatusCode::CONFLICT, error)
            }
        }
    }
}

impl From<RatingError> for ApiError {
    fn from(error: RatingError) -> Self {
        match error {
            RatingError::NoSuchRun(_) => Self::new(StatusCode::NOT_FOUND, error),
            RatingError::Unfinished(_) | RatingError::Continued(_) | RatingError::Marked(_) => {
                Self::new(StatusCode::CONFLICT, error)
            }
            RatingError::TooLong
            | RatingError::Contradiction
            | RatingError::Unfit(_)
            | RatingError::Mark(_) => Self::usage(error),
        }
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}"))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(json!({ "error": self.message }))).into_response()
    }
}
