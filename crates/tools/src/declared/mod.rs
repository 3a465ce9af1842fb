//! Tools that the config file declares: an HTTP request or a command.

mod bind;
mod command;
mod http;
mod line;
mod programs;
mod schema;
mod window;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use nightdesk_core::event::Event;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::problems::Problems;
use nightdesk_core::schema::misspelt_argument;
use nightdesk_core::template::{Scope, Template, TemplateError};
use nightdesk_core::tool::{Offer, OnUnknown, Output, Reach, SideEffect, ToolError, ToolPolicy};
use nightdesk_core::units::Period;
use nightdesk_host::environment::Environment;
use nightdesk_host::headers::Settings;
use nightdesk_host::tool::{Call, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use bind::Variables;
use line::{Analysis, Word};
use schema::Schema;

pub use window::Window;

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
    effect: Option<SideEffect>,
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
        match self {
            Self::Http(tool) => tool.action.check(terms, problems),
            Self::Command(tool) => tool.action.check(terms, problems),
        }
    }

    pub fn offer(&self, name: &str) -> Offer {
        Offer::new(
            name,
            self.terms().effect.unwrap_or_default(),
            Reach::Outside,
        )
    }

    pub fn is_trusted(&self) -> bool {
        self.terms().trusted
    }

    /// What the model is told. Unlike [`Self::connect`], this reads no secret.
    pub fn spec(&self, name: &str) -> ToolSpec {
        ToolSpec {
            name: name.to_owned(),
            description: self.terms().description.clone(),
            parameters: self.terms().visible_parameters(),
        }
    }

    /// Its schema, with the bound arguments too.
    pub fn all_parameters(&self) -> Value {
        let mut schema = self.terms().visible_parameters();
        if let Some(properties) = schema["properties"].as_object_mut() {
            properties.extend(self.terms().bind.keys().map(|it| (it.clone(), json!({}))));
        }
        schema
    }

    pub fn window(&self) -> Option<&Window> {
        self.terms().window.as_ref()
    }

    /// Its URL, or the words of its command.
    fn templates(&self) -> Vec<Template> {
        match self {
            Self::Http(tool) => tool.action.templates(),
            Self::Command(tool) => tool.action.templates().to_vec(),
        }
    }

    /// Fails if the call would be refused for a value that `event` lacks.
    pub fn require_values(&self, arguments: &Value, event: &Event) -> Result<(), String> {
        let mut variables = Variables::of(event);
        let bound = variables.all_bound(&self.terms().bind);
        let bound = bound.map_err(|error| event_lacks_value(&error))?;
        for name in self.terms().argument_names() {
            variables.set(&name, bound.get(&name).unwrap_or(&arguments[&name]).clone());
        }
        for template in self.templates().iter().filter(|it| uses_event(it)) {
            let filled = (variables.scope_for(template)).and_then(|it| Ok(template.render(&it)?));
            filled.map_err(|error| event_lacks_value(&error))?;
        }
        Ok(())
    }

    /// All that a call takes from `event`, or null if it takes nothing. Events that differ in this
    /// must not share a run.
    pub fn binding(&self, event: &Event) -> Value {
        let own = self.templates();
        // Copying the event is costly, and most tools do not need it.
        let bound = self.terms().bind.iter();
        let bound =
            Vec::from_iter(bound.filter(|(_, it)| Template::all_in(it).iter().any(uses_event)));
        if bound.is_empty() && !own.iter().any(uses_event) {
            return Value::Null;
        }
        let (variables, mut taken) = (Variables::of(event), Map::new());
        for (name, entry) in bound {
            taken.insert(name.clone(), variables.bound(entry).unwrap_or_default());
        }
        taken.extend(own.iter().flat_map(|template| variables.used_by(template)));
        Some(taken).filter(|taken| !taken.is_empty()).into()
    }

    /// All of a call that the model does not choose, or null if there is nothing.
    pub fn bound(&self, event: &Event) -> Value {
        let variables = Variables::of(event);
        let mut all = self.binding(event).as_object().cloned().unwrap_or_default();
        for (name, value) in &self.terms().bind {
            all.entry(name)
                .or_insert_with(|| variables.bound(value).unwrap_or_default());
        }
        Some(all).filter(|all| !all.is_empty()).into()
    }

    pub fn connect(&self, name: &str, environment: &Environment) -> Result<Arc<dyn Tool>> {
        let terms = self.terms();
        let usual = ToolPolicy::new(terms.effect.unwrap_or_default(), Reach::Outside);
        let policy = ToolPolicy {
            timeout: terms.timeout.map_or(usual.timeout, |period| period.0),
            on_unknown: terms.on_unknown,
            ..usual
        };
        let names = terms.argument_names();
        let action: Box<dyn Action> = match self {
            Self::Http(tool) => Box::new(tool.action.connect(&names, environment)?),
            Self::Command(tool) => {
                Box::new(tool.action.connect(terms, policy.timeout, environment)?)
            }
        };
        Ok(Arc::new(Declared {
            spec: self.spec(name),
            policy,
            names,
            schema: terms.parameters.clone().into(),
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

/// The words of a command that are programs or scripts, and the first word of each, as a script may
/// be written in place.
pub fn code_in<'a>(command: &[&'a str]) -> Vec<&'a str> {
    let words: Vec<Word> = command.iter().map(|word| Word::fixed(word)).collect();
    let code = Analysis::of(&words).code.into_iter().map(|at| command[at]);
    let first_word = |text: &'a str| text.split_whitespace().find(|word| *word != "exec");
    code.flat_map(|text| first_word(text).into_iter().chain([text]))
        .collect()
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
        } else {
            nightdesk_core::schema::check(&schema, &mut problems.at("parameters"));
        }
        for (name, value) in &self.bind {
            for template in Template::all_in(value) {
                template.check(&["event"], &mut problems.at("bind").at(name));
            }
        }
        if self.timeout.is_some_and(|period| period.0.is_zero()) {
            problems.at("timeout").error("must be longer than zero");
        }
    }

    /// For headers and environment variables, in which nothing is filled in.
    fn check_no_templates(&self, settings: &Settings, problems: &mut Problems) {
        for (name, setting) in settings {
            let text = Template(setting.literal().unwrap_or_default().to_owned());
            if let Some(used) = text.references(&self.argument_names()).first() {
                problems.at(name).error(format!(
                    "it is not a template, so `{{{{ {} }}}}` would be used as it stands; arguments go in the `url` or the `command`, and are also sent as JSON",
                    used.path[0]
                ));
            }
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

    /// What its URL or command may use.
    fn variables(&self) -> Vec<String> {
        [self.argument_names(), vec!["event".to_owned()]].concat()
    }

    /// Whether the variable, or the field of one, can hold any text.
    fn is_free(&self, path: &[String]) -> bool {
        if let Some(bound) = path.first().and_then(|name| self.bind.get(name)) {
            let templates = Template::all_in(bound);
            return (templates.iter().flat_map(bind::from_event)).any(|used| used.is_printed);
        }
        let parameters = self.visible_parameters();
        let mut schema = Schema::new(&parameters);
        let is_declared = path
            .first()
            .is_some_and(|it| self.argument_names().contains(it));
        !is_declared
            || !path.iter().any(|step| {
                schema = schema.field(step);
                schema.is_closed()
            })
    }

    fn is_always_given(&self, name: &str) -> bool {
        self.bind.contains_key(name) || Schema::new(&self.visible_parameters()).requires(name)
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
    async fn perform(&self, request: Request<'_>) -> Result<Output, CallError>;
}

struct Request<'a> {
    /// The model's, and the bound ones.
    arguments: Map<String, Value>,
    names: &'a [String],
    schema: Schema<'a>,
    call: Call<'a>,
}

impl Request<'_> {
    /// The event, if `template` uses it, and the arguments. One that was left out is `none`, and one
    /// that was not declared is absent.
    fn variables(&self, template: &Template) -> Variables {
        let mut variables = match bind::from_event(template).next() {
            Some(_) => Variables::of(&self.call.run.event),
            None => Variables::default(),
        };
        for name in self.names {
            variables.set(name, self.arguments.get(name).cloned().into());
        }
        variables
    }

    fn fill<T>(
        &self,
        template: &Template,
        render: impl Fn(&Template, &Scope) -> Result<T, TemplateError>,
    ) -> Result<T, CallError> {
        let scope = self.variables(template).scope_for(template);
        let filled = scope.and_then(|scope| Ok(render(template, &scope)?));
        filled.map_err(|error| match bind::from_event(template).next() {
            Some(_) => CallError::NotTried(event_lacks_value(&error)),
            None => {
                CallError::NotTried(format!("Bad arguments: {error}. Mend them and call again."))
            }
        })
    }

    /// Whether `template` is one argument, and the config lists `value` among its choices.
    fn lists(&self, template: &Template, value: &str) -> bool {
        (template.sole_expression()).is_some_and(|name| self.schema.field(name.trim()).lists(value))
    }

    fn json(&self) -> String {
        self.schema.json(&self.arguments.clone().into())
    }
}

/// The search for the word spares most templates from being parsed.
fn uses_event(template: &Template) -> bool {
    template.0.contains("event") && bind::from_event(template).next().is_some()
}

fn event_lacks_value(why: &anyhow::Error) -> String {
    format!("This tool cannot be used for this event: {why:#}. Go on without it.")
}

enum CallError {
    /// Nothing was done, for this reason of our own.
    NotTried(String),
    /// The same, as the other side is away.
    Unreachable(String),
    /// The same, as this machine is short of descriptors or the like.
    Shortage(String),
    /// The other side declined, in its words.
    Refused(Output),
    /// The other side reported an error, which may have come after some or all of the work.
    Failed(Output),
    /// No answer came, for this reason.
    Lost(String),
}

struct Declared {
    spec: ToolSpec,
    policy: ToolPolicy,
    names: Vec<String>,
    /// With the bound arguments.
    schema: Value,
    bind: BTreeMap<String, Value>,
    trusted: bool,
    action: Box<dyn Action>,
}

impl Declared {
    fn arguments(&self, call: Call<'_>) -> Result<Map<String, Value>, ToolError> {
        let mut arguments = call.arguments.as_object().cloned().unwrap_or_default();
        // Some servers match names without regard to case.
        arguments.retain(|name, _| {
            !self
                .bind
                .keys()
                .any(|bound| bound.eq_ignore_ascii_case(name))
        });
        if let Some(slip) = misspelt_argument(&arguments, &self.spec.parameters) {
            return Err(ToolError::failed(format!("Bad arguments: {slip}")));
        }
        if self.bind.is_empty() {
            return Ok(arguments);
        }
        let bound = Variables::of(&call.run.event).all_bound(&self.bind);
        arguments.extend(bound.map_err(|error| ToolError::failed(event_lacks_value(&error)))?);
        Ok(arguments)
    }
}

#[async_trait]
impl Tool for Declared {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn policy(&self) -> ToolPolicy {
        self.policy
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError> {
        let request = Request {
            arguments: self.arguments(call)?,
            names: &self.names,
            schema: Schema::new(&self.schema),
            call,
        };
        let theirs = |output| Output {
            untrusted: !self.trusted,
            ..output
        };
        let outcome = self.action.perform(request).await;
        outcome.map(theirs).map_err(|fault| match fault {
            CallError::NotTried(why) => ToolError::failed(why),
            CallError::Shortage(why) => ToolError::Shortage(why),
            CallError::Unreachable(why) => ToolError::Failed(Output::trusted(why).passing()),
            CallError::Failed(said) if self.policy.effect != SideEffect::Read => {
                ToolError::Unknown(theirs(said))
            }
            CallError::Refused(said) | CallError::Failed(said) => ToolError::Failed(theirs(said)),
            CallError::Lost(why) => ToolError::unknown(why),
        })
    }
}
