//! What a workflow's step reads of the others, and whether it allows for a blank.

use crate::template::{Reference, Role, Template};

/// A use of `steps.STEP.FIELD`, or of the bare `steps.STEP`.
pub(super) struct Read {
    pub step: String,
    pub field: Option<String>,
    /// It goes no deeper.
    pub is_whole: bool,
    pub role: Role,
}

impl Read {
    pub fn all_in(template: &Template) -> Vec<Self> {
        let read = |used: Reference| {
            Some(Self {
                step: used.path.get(1)?.clone(),
                field: used.path.get(2).cloned(),
                is_whole: used.path.len() <= 3,
                role: used.role,
            })
        };
        let references = template.references(&["steps"]).into_iter();
        references.filter_map(read).collect()
    }

    /// Whether a fixed value stands in for the step's data if it has none, as in `output | default([])`.
    pub fn has_default_for_data(&self) -> bool {
        self.role == Role::Defaulted && self.field.as_deref() != Some("text")
    }
}

pub(super) fn has(reads: &[Read], step: &str, field: &str) -> bool {
    reads
        .iter()
        .any(|it| it.step == step && it.field.as_deref() == Some(field))
}

/// What one step reads of the others.
pub(super) struct Uses {
    pub when: Vec<Read>,
    pub templates: Vec<Vec<Read>>,
    /// Those among the templates' reads that it hands to another workflow.
    pub input: Vec<Read>,
    pub runs_workflow: bool,
}

impl Uses {
    pub fn foresees(&self, source: &str, lack: Lack) -> bool {
        let mut all = self.templates.iter().chain([&self.when]);
        all.any(|reads| has(reads, source, lack.field()))
    }
}

/// Why a step's result is blank.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lack {
    Skipped,
    Errors,
}

impl Lack {
    /// A template that reads this field of the step allows for the blank.
    pub fn field(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Errors => "errors",
        }
    }

    pub fn of_condition(self, step: &str) -> String {
        let what = match self {
            Self::Skipped => "found nothing to do",
            Self::Errors => "has errors",
        };
        let field = format!("steps.{step}.{}", self.field());
        format!(
            "it holds for lack of a result, as step `{step}` {what}; begin it with `not {field} and` to have it false then, or with `{field} or` to go on unchecked"
        )
    }

    pub fn of_template(self, step: &str) -> String {
        let what = match self {
            Self::Skipped => "found nothing to do",
            Self::Errors => "failed",
        };
        format!(
            "it needs the result of step `{step}`, which {what}; to allow for that, use a `default`, or a `when` that reads `steps.{step}.{}`",
            self.field()
        )
    }
}

/// `all` are the reads of the template that `read` is in.
pub(super) fn allows_for_blank(
    read: &Read,
    all: &[Read],
    is_blank: impl Fn(&Read) -> bool,
) -> bool {
    let of_step = || all.iter().filter(|it| it.step == read.step);
    let alternatives = Vec::from_iter(all.iter().filter(|it| it.role == Role::Alternative));
    match read.role {
        Role::Defaulted => true,
        Role::Alternative => alternatives.len() == 1 || !alternatives.into_iter().all(is_blank),
        // An `if` around the value itself asks only whether there is one.
        Role::Test => of_step().any(|it| it.role != Role::Test),
        Role::Value => of_step().any(|it| it.role == Role::Test),
    }
}
