//! How a refused request is changed for another try, without changing what it asks.

use nightdesk_core::model::ModelError;
use nightdesk_host::model::Request;

use crate::exchange::Profile;
use crate::failure::{Cause, Failure};
use nightdesk_core::policy::MODEST_OUTPUT;

/// With up to so many files, the one at fault is looked for. With more, all are left out.
const MAX_SUSPECTS: usize = 4;

/// How a request differs from its usual form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Form {
    /// `max_completion_tokens` stands in place of `max_tokens`.
    pub has_newer_limit_field: bool,
    pub has_modest_output: bool,
    pub omitted_files: OmittedFiles,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OmittedFiles {
    #[default]
    Nothing,
    /// The file at this index.
    File(usize),
    AllFiles,
}

impl Form {
    /// The form to try after this one has failed. No form comes twice.
    pub fn after(
        mut self,
        failure: &Failure,
        profile: &Profile,
        request: &Request,
        files: usize,
    ) -> Option<Self> {
        let may_lower = profile.is_max_output_a_guess
            && !self.has_modest_output
            && request.max_output > MODEST_OUTPUT;
        match (&failure.error, failure.cause) {
            (_, Cause::LimitField) if !self.has_newer_limit_field => {
                self.has_newer_limit_field = true;
            }
            (_, Cause::Limit) | (ModelError::TooLong(_), _) if may_lower => {
                self.has_modest_output = true;
            }
            // Providers have too many words for a bad file to tell it from another mistake.
            (ModelError::Rejected(_), Cause::Other) if files > 0 => {
                self.omitted_files = match self.omitted_files {
                    OmittedFiles::Nothing if files <= MAX_SUSPECTS => OmittedFiles::File(files - 1),
                    OmittedFiles::File(index @ 1..) => OmittedFiles::File(index - 1),
                    OmittedFiles::Nothing | OmittedFiles::File(0) if files > 1 => {
                        OmittedFiles::AllFiles
                    }
                    _ => return None,
                };
            }
            _ => return None,
        }
        Some(self)
    }
}
