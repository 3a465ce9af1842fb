//! The routes, and those that are not about an issue or merge request.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{BOT, FORK_ID, PROJECT, PROJECT_ID, SITE, State, TOKEN, USERS, user};
use crate::support::Received;

pub type Answer<T = Response> = Result<T, Box<Response>>;

pub fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

pub fn refusal(status: u16, message: impl Into<Value>) -> Box<Response> {
    reply(status, json!({ "message": message.into() })).into()
}

pub fn not_found() -> Box<Response> {
    refusal(404, "404 Not found")
}

pub fn query(request: &Received, key: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(request.uri.query()?.as_bytes());
    Some(pairs.find(|(name, _)| name == key)?.1.into_owned())
}

pub fn required<'a>(body: &'a Value, key: &str) -> Answer<&'a str> {
    let text = body[key].as_str().filter(|text| !text.trim().is_empty());
    text.ok_or_else(|| reply(400, json!({ "error": format!("{key} is missing") })).into())
}

pub fn page(request: &Received, items: impl IntoIterator<Item = Value>) -> Response {
    let number = |key| query(request, key).map(|text| text.parse::<usize>().unwrap());
    let (size, page) = (
        number("per_page").unwrap_or(20).min(100),
        number("page").unwrap_or(1),
    );
    let mut items = items.into_iter().skip((page - 1) * size);
    let body = Json(items.by_ref().take(size).collect::<Value>());
    let next = items
        .next()
        .map(|_| (page + 1).to_string())
        .unwrap_or_default();
    let link = format!(r#"<{SITE}{}?page={next}>; rel="next""#, request.uri.path());
    ([("x-next-page", next), ("link", link)], body).into_response()
}

impl State {
    pub(super) fn rest(&mut self, request: &Received, path: &str) -> Answer {
        let bearer = request.header("authorization").strip_prefix("Bearer ");
        if bearer.unwrap_or(request.header("private-token")) != TOKEN {
            return Err(refusal(401, "401 Unauthorized"));
        }
        let decode = |part| percent_decode_str(part).decode_utf8_lossy();
        let parts: Vec<_> = path.split('/').map(decode).collect();
        let parts: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
        match (request.method.as_str(), &parts[..]) {
            ("GET", ["user"]) => Ok(reply(200, user(BOT))),
            ("GET", ["users"]) => {
                let name = query(request, "username").unwrap();
                let found = USERS.iter().filter(|it| it.0.eq_ignore_ascii_case(&name));
                Ok(page(request, found.map(|it| user(it.0))))
            }
            (
                _,
                [
                    "projects",
                    PROJECT | "7",
                    kind @ ("issues" | "merge_requests"),
                    rest @ ..,
                ],
            ) => self.ticket_route(request, kind, rest),
            ("GET", ["projects", PROJECT | "7", rest @ ..]) => self.project(request, rest),
            _ => Err(refusal(404, "404 Project Not Found")),
        }
    }

    fn project(&self, request: &Received, parts: &[&str]) -> Answer {
        let find = |id: &str| {
            let id = id.parse::<usize>().ok();
            let is_here = |id: &usize| self.pipelines.get(*id).is_some_and(|it| !it.is_in_fork);
            id.filter(is_here).ok_or_else(not_found)
        };
        Ok(match parts {
            [] => reply(
                200,
                json!({
                    "id": PROJECT_ID,
                    "default_branch": "main",
                    "visibility": self.visibility,
                    "ci_config_path": self.ci_config_path,
                }),
            ),
            ["members", all @ .., id] => {
                let member = id.parse().ok().and_then(|id: usize| USERS.get(id));
                let is_listed = |it: &&(_, u64, bool)| it.1 > 0 && (!it.2 || all == ["all"]);
                reply(
                    200,
                    json!({ "access_level": member.filter(is_listed).ok_or_else(not_found)?.1 }),
                )
            }
            ["repository", "branches", name] => {
                reply(200, json!({ "commit": { "id": self.remote.tip(name) } }))
            }
            ["repository", "files", path, "raw"] => {
                let object = format!("{}:{path}", query(request, "ref").unwrap_or("main".into()));
                let content = self.remote.try_git(&["cat-file", "blob", &object]);
                content
                    .ok_or_else(|| refusal(404, "404 File Not Found"))?
                    .into_response()
            }
            ["repository", "tree"] => self.tree(request),
            ["pipelines"] => {
                let (commit, all) = (
                    query(request, "sha").unwrap(),
                    self.pipelines.iter().enumerate(),
                );
                let found = all
                    .filter(|(_, it)| it.commit == commit && it.parent.is_none() && !it.is_in_fork);
                page(request, found.map(|(id, _)| self.pipeline_json(id)))
            }
            ["pipelines", id, "jobs"] => {
                let id = find(id)?;
                page(
                    request,
                    [json!({ "id": id, "name": "test", "status": self.pipelines[id].status })],
                )
            }
            ["pipelines", id, "bridges"] => {
                let (parent, all) = (find(id)?, self.pipelines.iter().enumerate());
                let children = all.filter(|(_, it)| it.parent == Some(parent));
                page(
                    request,
                    children
                        .map(|(id, _)| json!({ "downstream_pipeline": self.pipeline_json(id) })),
                )
            }
            ["jobs", id, "trace"] => self.pipelines[find(id)?].trace.clone().into_response(),
            _ => *not_found(),
        })
    }

    pub(super) fn pipeline_json(&self, id: usize) -> Value {
        let pipeline = &self.pipelines[id];
        let project = if pipeline.is_in_fork {
            FORK_ID
        } else {
            PROJECT_ID
        };
        json!({ "id": id, "project_id": project, "sha": pipeline.commit })
    }

    /// As before version 17.7, a folder that is not there is empty.
    fn tree(&self, request: &Received) -> Response {
        let [reference, path] = ["ref", "path"].map(|key| query(request, key).unwrap_or_default());
        let arguments = [
            "ls-tree",
            "--format=%(objecttype) %(path)",
            &format!("{reference}:{path}"),
        ];
        let listing =
            String::from_utf8(self.remote.try_git(&arguments).unwrap_or_default()).unwrap();
        let entries = listing.lines().map(|line| {
            let (kind, name) = line.split_once(' ').unwrap();
            json!({ "type": kind, "path": format!("{path}/{name}").trim_start_matches('/') })
        });
        page(request, entries)
    }
}
