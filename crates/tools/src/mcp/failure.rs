//! What a failed request says about whether the server acted on it.

use anyhow::anyhow;
use nightdesk_host::http;
use rmcp::ServiceError;
use rmcp::model::ErrorCode;
use rmcp::service::ClientInitializeError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

pub type HttpError = StreamableHttpError<reqwest::Error>;

/// The server wants a person to visit a page first. Only the revision 2025-11-25 has it.
const URL_ELICITATION_REQUIRED: ErrorCode = ErrorCode(-32042);

/// The limit is the library's own, on every transport.
pub const TOO_LARGE: &str =
    "The server's answer is larger than the limit of 16 MiB, so it was not read. Ask for less.";

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The request was never sent.
    #[error("{0:#}")]
    Unreachable(anyhow::Error),
    #[error("{0}")]
    Denied(Denial),
    /// The server declined it.
    #[error("{0}")]
    Refused(String),
    /// The server reported an error, which may have come after some or all of the work.
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Lost(String),
}

/// The server does not take the credential, or not for this request.
#[derive(Debug, thiserror::Error)]
#[error("the server refused the credential with HTTP {status}")]
pub struct Denial {
    pub status: u16,
    /// The header `WWW-Authenticate`.
    pub challenge: Option<String>,
}

impl CallError {
    /// `why` is the error in words that are safe to show.
    pub fn of(error: &ServiceError, why: String) -> Self {
        if let ServiceError::McpError(error) = error {
            return match is_refusal(error.code) {
                true => Self::Refused(error.message.to_string()),
                false => Self::Failed(error.message.to_string()),
            };
        }
        if matches!(error, ServiceError::ResponseTooLarge { .. }) {
            return Self::Failed(TOO_LARGE.to_owned());
        }
        let Some(error) = http_error(error) else {
            return Self::Lost(why);
        };
        if let Some(denial) = denial(error) {
            return Self::Denied(denial);
        }
        match (error, status_of(error)) {
            (HttpError::Client(error), _) if error.is_connect() => Self::Unreachable(anyhow!(why)),
            (HttpError::ResponseBodyTooLarge { .. }, _) => Self::Failed(TOO_LARGE.to_owned()),
            (_, Some(status)) if http::is_refusal(status) => Self::Refused(why),
            (_, Some(_)) => Self::Failed(why),
            (_, None) => Self::Lost(why),
        }
    }

    pub fn of_start(error: &ClientInitializeError, why: String) -> Self {
        match start_error(error).and_then(denial) {
            Some(denial) => Self::Denied(denial),
            None => Self::Unreachable(anyhow!(why)),
        }
    }
}

/// Whether an error in answer to a probe comes from a server that still has our session.
pub fn shows_life(error: &ServiceError) -> bool {
    const NO_SUCH_METHOD: [ErrorCode; 3] = [
        ErrorCode::METHOD_NOT_FOUND,
        ErrorCode::INVALID_PARAMS,
        ErrorCode::INTERNAL_ERROR,
    ];
    match error {
        ServiceError::McpError(error) => {
            NO_SUCH_METHOD.contains(&error.code)
                && !error.message.to_lowercase().contains("session")
        }
        _ => matches!(
            http_error(error).and_then(status_of),
            Some(401 | 403 | 405 | 429 | 501)
        ),
    }
}

pub fn start_error(error: &ClientInitializeError) -> Option<&HttpError> {
    match error {
        ClientInitializeError::TransportError { error, .. } => error.error.downcast_ref(),
        _ => None,
    }
}

pub fn denial(error: &HttpError) -> Option<Denial> {
    Some(Denial {
        status: status_of(error).filter(|status| matches!(status, 401 | 403))?,
        challenge: error.auth_challenge().map(str::to_owned),
    })
}

/// Whether the code shows that the request itself was turned down, before any tool ran.
fn is_refusal(code: ErrorCode) -> bool {
    [
        ErrorCode::PARSE_ERROR,
        ErrorCode::INVALID_REQUEST,
        ErrorCode::METHOD_NOT_FOUND,
        ErrorCode::INVALID_PARAMS,
        ErrorCode::HEADER_MISMATCH,
        ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
        ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
        URL_ELICITATION_REQUIRED,
    ]
    .contains(&code)
}

pub fn http_error(error: &ServiceError) -> Option<&HttpError> {
    match error {
        ServiceError::TransportSend(failure) => failure.error.downcast_ref(),
        _ => None,
    }
}

pub fn status_of(error: &HttpError) -> Option<u16> {
    match error {
        HttpError::AuthRequired(_) => Some(401),
        HttpError::InsufficientScope(_) => Some(403),
        HttpError::SessionExpired => Some(404),
        HttpError::HttpStatus(error) => Some(error.status),
        HttpError::Client(error) => error.status().map(|status| status.as_u16()),
        // The library gives the other statuses only as text.
        HttpError::UnexpectedServerResponse(text) => {
            text.strip_prefix("HTTP ")?.get(..3)?.parse().ok()
        }
        _ => None,
    }
}
