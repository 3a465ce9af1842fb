use nightdesk_core::submission::Health;
use nightdesk_host::intake::IntakeError;

/// Why an exchange with a mail server or its token endpoint failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// It may mend itself. The connection is of no further use.
    #[error("{0}")]
    Passing(String),
    /// The server said no to one command.
    #[error("{0}")]
    Refused(String),
    /// It needs a person.
    #[error("{0}")]
    Lasting(String),
}

impl From<IntakeError> for Fault {
    fn from(error: IntakeError) -> Self {
        Self::Passing(error.to_string())
    }
}

impl From<Fault> for Health {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Passing(reason) | Fault::Refused(reason) => Self::Failing(reason),
            Fault::Lasting(reason) => Self::Broken(reason),
        }
    }
}
