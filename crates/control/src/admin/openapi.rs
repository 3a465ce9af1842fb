//! A route is served and documented from one line: its handler's types are its description.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query};
use axum::handler::Handler;
use axum::routing::MethodRouter;
use bytes::Bytes;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::{Access, Caller, Needs, Reply, Shared};
use crate::app::App;
use crate::routing::Verb;

pub struct Route {
    pub path: &'static str,
    pub handler: MethodRouter<Arc<App>>,
    pub verb: Verb,
    pub needs: Needs,
    summary: &'static str,
    describe: fn(&mut Operation),
}

pub fn route<H, T, Arguments>(
    verb: Verb,
    path: &'static str,
    needs: Needs,
    handler: H,
    summary: &'static str,
) -> Route
where
    H: Handler<T, Arc<App>> + Described<Arguments>,
{
    Route {
        path,
        handler: verb.serve(handler),
        verb,
        needs,
        summary,
        describe: H::describe,
    }
}

pub fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12();
    let mut schemas = settings
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let mut paths = json!({});
    for route in routes {
        let mut operation = Operation {
            path: route.path,
            schemas: &mut schemas,
            json: json!({ "summary": route.summary, "x-role": route.needs.0 }),
            parameters: Vec::new(),
        };
        (route.describe)(&mut operation);
        if !operation.parameters.is_empty() {
            operation.json["parameters"] = operation.parameters.into();
        }
        paths[route.path][<&str>::from(route.verb)] = operation.json;
    }
    let error = json!({ "type": "object", "properties": { "error": { "type": "string" } }, "required": ["error"] });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "nightdesk control API", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "responses": { "Error": { "description": "Why it was refused", "content": in_json(error) } },
            "schemas": schemas.take_definitions(true),
        },
    })
}

fn in_json(schema: impl Into<Value>) -> Value {
    json!({ "application/json": { "schema": schema.into() } })
}

pub struct Operation<'a> {
    path: &'static str,
    schemas: &'a mut SchemaGenerator,
    json: Value,
    parameters: Vec<Value>,
}

/// A handler that takes these arguments.
pub trait Described<Arguments> {
    fn describe(operation: &mut Operation);
}

macro_rules! describe_handlers_of {
    ($($argument:ident),+) => {
        impl<H, F, R, $($argument: Argument),+> Described<($($argument,)+)> for H
        where
            H: Fn($($argument),+) -> F,
            F: Future<Output = Reply<R>>,
            R: JsonSchema,
        {
            fn describe(operation: &mut Operation) {
                $($argument::describe(operation);)+
                let content = in_json(operation.schemas.subschema_for::<R>());
                operation.json["responses"] = json!({
                    "200": { "description": "Done", "content": content },
                    "default": { "$ref": "#/components/responses/Error" },
                });
            }
        }
    };
}

describe_handlers_of!(A);
describe_handlers_of!(A, B);
describe_handlers_of!(A, B, C);
describe_handlers_of!(A, B, C, D);
describe_handlers_of!(A, B, C, D, E);

/// What one of a handler's arguments asks of a request.
pub trait Argument {
    fn describe(_: &mut Operation) {}
}

impl Argument for Shared {}
impl Argument for Caller {}
impl Argument for Access {}

impl<T> Argument for Path<T> {
    fn describe(operation: &mut Operation) {
        let segments = operation.path.split('/');
        let names = segments.filter_map(|it| it.strip_prefix('{')?.strip_suffix('}'));
        operation.parameters.extend(names.map(|name| {
            json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } })
        }));
    }
}

impl<T: JsonSchema> Argument for Query<T> {
    fn describe(operation: &mut Operation) {
        let query = T::json_schema(operation.schemas).to_value();
        let fields = query["properties"].as_object().into_iter().flatten();
        operation.parameters.extend(
            fields.map(|(name, schema)| json!({ "name": name, "in": "query", "schema": schema })),
        );
    }
}

impl<T: JsonSchema> Argument for Json<T> {
    fn describe(operation: &mut Operation) {
        let content = in_json(operation.schemas.subschema_for::<T>());
        operation.json["requestBody"] = json!({ "required": true, "content": content });
    }
}

impl Argument for Bytes {
    fn describe(operation: &mut Operation) {
        let content = json!({ "application/json": {}, "message/rfc822": {} });
        operation.json["requestBody"] = json!({ "content": content });
    }
}
