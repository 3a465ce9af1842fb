//! Tools that the config file declares: an HTTP request or a command.

mod command;
mod http;
mod window;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use nightdesk_triggers::support::{Period, Problems, Scope, Site, Template};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use window::Window;

use super::{Call, Conduct, Effect, Offer, OnUnknown, Output, Reach, Tool, ToolError};
use crate::model::ToolSpec;

/// Bytes kept of a response, or of each of a command's streams.
const MAX_OUTPUT: usize = 8 << 20;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum ToolConfig {
    /// Sends the arguments in an HTTP request, and gives the model the response.
    Http(Declaration<http::HttpConfig>),
    /// Runs a program outside the sandbox, and gives the model its output.
    Command(Declaration<command::CommandConfig>),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Declaration<T> {
    #[serde(flatten)]
    action: T,
    #[serde(flatten)]
    terms: Terms,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
struct Terms {
    /// What the tool does and when to use it, for the model.
    description: String,
    /// A JSON Schema of the arguments; by default there are none.
    parameters: Option<Map<String, Value>>,
    /// What a second call would do: "read", "idempotent" or "once", the default.
    #[serde(default)]
    effect: Effect,
    /// Arguments that the model neither sees nor sets, as values or templates over `event`; default none.
    #[serde(default)]
    bind: BTreeMap<String, Value>,
    /// Whether its output is free of strangers' text; default false.
    #[serde(default)]
    trusted: bool,
    /// How long a call may take; default "1m".
    timeout: Option<Period>,
    /// When the outcome of a `once` call is lost: "tell" the model, the default, or "ask" a person.
    #[serde(default)]
    on_unknown: OnUnknown,
    /// The hours in which it may run, for which a call waits; by default any time.
    window: Option<Window>,
}

impl ToolConfig {
    pub fn check(&self, problems: &mut Problems) {
        let terms = self.terms();
        terms.check(problems);
        let mut variables = terms.argument_names();
        variables.push("event".to_owned());
        match self {
            Self::Http(tool) => tool.action.check(&variables, problems),
            Self::Command(tool) => tool.action.check(&variables, problems),
        }
    }

    pub fn offer(&self, name: &str) -> Offer {
        Offer::new(name, self.terms().effect, Reach::Outside)
    }

    /// What the model is told. Unlike [`Self::connect`], this reads no secret.
    pub fn spec(&self, name: &str) -> ToolSpec {
        ToolSpec {
            name: name.to_owned(),
            description: self.terms().description.clone(),
            parameters: self.terms().visible_parameters(),
        }
    }

    pub fn window(&self) -> Option<&Window> {
        self.terms().window.as_ref()
    }

    pub fn connect(&self, name: &str, site: &Site) -> Result<Arc<dyn Tool>> {
        let terms = self.terms();
        let usual = Conduct::new(terms.effect, Reach::Outside);
        let conduct = Conduct {
            timeout: terms.timeout.map_or(usual.timeout, |period| period.0),
            on_unknown: terms.on_unknown,
            ..usual
        };
        let names = terms.argument_names();
        let action: Box<dyn Action> = match self {
            Self::Http(tool) => Box::new(tool.action.connect(&names, site)?),
            Self::Command(tool) => Box::new(tool.action.connect(conduct.timeout, site)?),
        };
        Ok(Arc::new(Declared {
            spec: self.spec(name),
            conduct,
            names,
            bind: terms.bind.clone(),
            trusted: terms.trusted,
            action,
        }))
    }

    fn terms(&self) -> &Terms {
        match self {
            Self::Http(tool) => &tool.terms,
            Self::Command(tool) => &tool.terms,
        }
    }
}

impl Terms {
    fn check(&self, problems: &mut Problems) {
        if self.description.trim().is_empty() {
            problems
                .at("description")
                .error("say what the tool does; the model has nothing else to go by");
        }
        let schema = self.visible_parameters();
        if schema["type"] != "object" {
            problems
                .at("parameters")
                .error(r#"must have `type = "object"`, with each argument in `properties`"#);
        } else if let Err(error) = jsonschema::validator_for(&schema) {
            problems
                .at("parameters")
                .error(format!("not a valid JSON Schema: {error}"));
        }
        for (name, value) in &self.bind {
            if let Value::String(source) = value {
                Template(source.clone()).check(&["event"], &mut problems.at("bind").at(name));
            }
        }
        if self.timeout.is_some_and(|period| period.0.is_zero()) {
            problems.at("timeout").error("must be longer than zero");
        }
    }

    /// The schema without the bound arguments.
    fn visible_parameters(&self) -> Value {
        let mut schema = self.parameters.clone().unwrap_or_default();
        schema.entry("type").or_insert("object".into());
        if let Value::Object(properties) = schema.entry("properties").or_insert(json!({})) {
            properties.retain(|name, _| !self.bind.contains_key(name));
        }
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.retain(|name| {
                !name
                    .as_str()
                    .is_some_and(|name| self.bind.contains_key(name))
            });
        }
        schema.into()
    }

    fn argument_names(&self) -> Vec<String> {
        let schema = self.visible_parameters();
        let visible = schema["properties"]
            .as_object()
            .into_iter()
            .flat_map(Map::keys);
        visible.chain(self.bind.keys()).cloned().collect()
    }
}

#[async_trait]
trait Action: Send + Sync {
    async fn perform(&self, request: Request<'_>) -> Result<String, Fault>;
}

struct Request<'a> {
    /// The model's, and the bound ones.
    arguments: Map<String, Value>,
    names: &'a [String],
    call: Call<'a>,
}

impl Request<'_> {
    /// An argument that was left out is `none`, and one that was not declared is absent.
    fn scope(&self) -> Scope {
        let add = |scope: Scope, name: &String| scope.with(name, &self.arguments.get(name));
        let scope = Scope::default().with("event", &self.call.run.event);
        self.names.iter().fold(scope, add)
    }
}

enum Fault {
    /// Nothing was done, for this reason of our own.
    NotTried(String),
    /// The other side said no, in its words.
    Refused(String),
    Unknown(String),
}

struct Declared {
    spec: ToolSpec,
    conduct: Conduct,
    names: Vec<String>,
    bind: BTreeMap<String, Value>,
    trusted: bool,
    action: Box<dyn Action>,
}

impl Declared {
    fn arguments(&self, call: Call<'_>) -> Result<Map<String, Value>, ToolError> {
        let mut arguments = call.arguments.as_object().cloned().unwrap_or_default();
        if self.bind.is_empty() {
            return Ok(arguments);
        }
        // Some servers match names without regard to case.
        arguments.retain(|name, _| {
            !self
                .bind
                .keys()
                .any(|bound| bound.eq_ignore_ascii_case(name))
        });
        let scope = Scope::default().with("event", &call.run.event);
        for (name, value) in &self.bind {
            let value = match value {
                Value::String(source) => Template(source.clone()).render_value(&scope).map_err(|error| {
                    ToolError::failed(format!(
                        "This tool cannot be used for this event: `bind.{name}`: {error}. Go on without it."
                    ))
                })?,
                fixed => fixed.clone(),
            };
            arguments.insert(name.clone(), value);
        }
        Ok(arguments)
    }
}

#[async_trait]
impl Tool for Declared {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn conduct(&self) -> Conduct {
        self.conduct
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError> {
        let request = Request {
            arguments: self.arguments(call)?,
            names: &self.names,
            call,
        };
        let output = |text| Output {
            untrusted: !self.trusted,
            ..Output::trusted(text)
        };
        self.action
            .perform(request)
            .await
            .map(output)
            .map_err(|fault| match fault {
                Fault::NotTried(why) => ToolError::failed(why),
                Fault::Refused(said) => ToolError::Failed(output(said)),
                Fault::Unknown(why) => ToolError::unknown(why),
            })
    }
}
