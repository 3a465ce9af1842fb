//! Whether an agent has a tool, and whether a call fits it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

use crate::job::ToolInfo;
use crate::json;
use crate::model::ToolSpec;
use crate::problems::suggestion;
use crate::run::{Slot, schema_errors};
use crate::secrets::Secrets;
use crate::tool::own::Own;
use crate::tool::{Reach, SideEffect, ToolPolicy};

/// `list` may hold `NAME__*`, for all of an MCP server's tools.
pub fn is_named<'a>(list: impl IntoIterator<Item = &'a String>, tool: &str) -> bool {
    list.into_iter().any(|entry| match entry.strip_suffix('*') {
        Some(server) => tool.starts_with(server),
        None => entry == tool,
    })
}

/// Whether an untrusted run may make such a call unasked.
pub fn is_harmless(effect: SideEffect, reach: Reach, has_own_workspace: bool) -> bool {
    effect == SideEffect::Read || (reach == Reach::Workspace && has_own_workspace)
}

/// Whether a call would put the mask of a secret into a file, or send it to a service.
pub fn passes_mask_on(slot: &Slot, callee: &Callee) -> bool {
    let ToolPolicy { effect, reach, .. } = callee.policy();
    let stays_inside = effect == SideEffect::Read && reach == Reach::Workspace;
    !stays_inside && slot.target().1.to_string().contains(Secrets::MASK)
}

#[derive(Clone, Copy)]
pub enum Callee<'a> {
    Own(Own),
    Tool(&'a ToolInfo),
}

impl Callee<'_> {
    pub fn policy(&self) -> ToolPolicy {
        match self {
            Self::Own(_) => ToolPolicy::new(SideEffect::Read, Reach::Workspace),
            Self::Tool(tool) => tool.policy,
        }
    }
}

#[derive(Default)]
pub struct Gate {
    granted: Vec<String>,
    /// By tool, with the schema that each was compiled from.
    validators: Mutex<HashMap<String, (Value, Arc<Validator>)>>,
}

impl Gate {
    pub fn new(granted: Vec<String>) -> Self {
        Self {
            granted,
            validators: Mutex::default(),
        }
    }

    pub fn grants(&self, tool: &str) -> bool {
        is_named(&self.granted, tool)
    }

    /// Finds the tool and checks the arguments. `began_with` are the specs that the model was given,
    /// and `tools` those that the agent has now. An error is for the model.
    pub fn admit<'a>(
        &self,
        slot: &Slot,
        began_with: &[ToolSpec],
        tools: &'a [ToolInfo],
    ) -> Result<Callee<'a>, String> {
        if let Some(fault) = &slot.call.fault {
            return Err(format!(
                "The call did not run, as it could not be read: {fault}. If they were long, make a smaller call."
            ));
        }
        let (name, arguments) = slot.target();
        let tool = tools.iter().find(|tool| tool.spec.name == name);
        let deferred = tool.filter(|tool| tool.is_deferred).map(|tool| &tool.spec);
        let Some(spec) = began_with
            .iter()
            .chain(self.grants(Own::Finish.name()).then(|| Own::Finish.spec()))
            .find(|spec| spec.name == name)
            .or(deferred)
        else {
            let names: Vec<&str> = began_with.iter().map(|spec| &*spec.name).collect();
            return Err(format!(
                "There is no tool `{name}`; {}",
                suggestion(name, &names)
            ));
        };
        let callee = match (tool, name.parse()) {
            (Some(tool), _) => Callee::Tool(tool),
            (None, Ok(own))
                if self.grants(name)
                    || matches!(own, Own::FindTools | Own::UseTool | Own::ReadCutText) =>
            {
                Callee::Own(own)
            }
            _ => {
                return Err(format!(
                    "The tool `{name}` is no longer available. Go on without it."
                ));
            }
        };
        match schema_errors(&*self.validator(spec)?, arguments) {
            Some(errors) => Err(format!(
                "Bad arguments for `{name}`: {errors}. Mend them and call again."
            )),
            None => Ok(callee),
        }
    }

    /// The call's arguments with their quotes taken off, if the model wrote a list, an object or a
    /// number as text where the tool takes none, and that is all that is wrong with them.
    pub fn unquoted(
        &self,
        slot: &Slot,
        began_with: &[ToolSpec],
        tools: &[ToolInfo],
    ) -> Option<Value> {
        let (name, given) = slot.target();
        let mut specs = began_with.iter().chain(tools.iter().map(|tool| &tool.spec));
        let validator = self.validator(specs.find(|spec| spec.name == name)?).ok()?;
        let mut arguments = given.clone();
        while schema_errors(&validator, &arguments).is_some() {
            let errors = validator.iter_errors(&arguments);
            let mended = Vec::from_iter(errors.filter_map(|error| {
                let is_about_type = matches!(
                    error.kind(),
                    Kind::Type { .. }
                        | Kind::Enum { .. }
                        | Kind::AnyOf { .. }
                        | Kind::OneOfNotValid { .. }
                );
                let inner =
                    json::parse(error.instance().as_str().filter(|_| is_about_type)?).ok()?;
                (!inner.is_string()).then(|| (error.instance_path().as_str().to_owned(), inner))
            }));
            if mended.is_empty() {
                return None;
            }
            for (path, inner) in mended {
                *arguments.pointer_mut(&path)? = inner;
            }
        }
        Some(arguments).filter(|arguments| arguments != given && !json::is_too_deep(arguments))
    }

    fn validator(&self, spec: &ToolSpec) -> Result<Arc<Validator>, String> {
        let mut known = self
            .validators
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some((_, validator)) = known
            .get(&spec.name)
            .filter(|(schema, _)| *schema == spec.parameters)
        {
            return Ok(validator.clone());
        }
        let validator = crate::schema::validator(&spec.parameters)
            .map(Arc::new)
            .map_err(|error| {
                format!("The tool's schema is broken, so it cannot be used: {error}")
            })?;
        known.insert(
            spec.name.clone(),
            (spec.parameters.clone(), validator.clone()),
        );
        Ok(validator)
    }
}
