//! The routes, and the rules that hold for all of them.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::auth::Caller;
use super::{Kind, State};
use crate::support::Received;

pub type Answer<T = Response> = Result<T, Box<Response>>;

const INSTALLATION: &str = "77";
pub const HOOK: &str = "31";

pub fn refusal(status: u16, message: &str) -> Response {
    reply(
        status,
        json!({ "message": message, "status": status.to_string() }),
    )
}

pub fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

pub fn not_found() -> Box<Response> {
    refusal(404, "Not Found").into()
}

/// A 422, unless `holds`.
pub fn validate(holds: bool, problem: &str) -> Answer<()> {
    let errors = [json!({ "code": "custom", "message": problem })];
    let body = json!({ "message": "Validation Failed", "errors": errors });
    if holds {
        Ok(())
    } else {
        Err(reply(422, body).into())
    }
}

pub fn query(request: &Received, key: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(request.uri.query()?.as_bytes());
    Some(pairs.find(|(name, _)| name == key)?.1.into_owned())
}

impl State {
    pub(super) fn rest(&mut self, request: &Received, path: &str) -> Answer {
        if request.header("user-agent").is_empty() {
            return Ok(refusal(
                403,
                "Please make sure your request has a User-Agent header",
            ));
        }
        if request.header("x-github-api-version") != "2022-11-28" {
            return Ok(refusal(400, "Unsupported 'X-GitHub-Api-Version'"));
        }
        let token = request.header("authorization").strip_prefix("Bearer ");
        let Some(caller) = token.and_then(|token| self.identify(token)) else {
            return Ok(refusal(401, "Bad credentials"));
        };
        let decode = |part| percent_decode_str(part).decode_utf8_lossy();
        let parts: Vec<_> = path.split('/').map(decode).collect();
        let parts: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();

        let is_for_apps = matches!(parts[..], ["app", ..] | ["repos", _, _, "installation"]);
        if is_for_apps != (caller == Caller::App) {
            return Ok(refusal(
                401,
                "A JSON web token could not be decoded, or is not accepted",
            ));
        }
        Ok(match (request.method.as_str(), &parts[..]) {
            ("GET", ["user"]) if caller == Caller::User => {
                reply(200, json!({ "login": super::USER }))
            }
            ("GET", ["user"]) => refusal(403, "Resource not accessible by integration"),
            ("GET", ["installation", "repositories"]) if caller == Caller::Installation => {
                reply(200, json!({ "repositories": [self.repository_json()] }))
            }
            ("GET", ["app"]) => reply(200, json!({ "id": 5, "slug": "widget-desk" })),
            ("GET", ["app", "installations"]) => {
                self.page(request, self.is_installed.then(|| json!({ "id": 77 })))
            }
            ("GET", ["repos", "acme", "widgets", "installation"]) if self.is_installed => {
                reply(200, json!({ "id": 77 }))
            }
            ("POST", ["app", "installations", INSTALLATION, "access_tokens"]) => {
                reply(201, self.grant())
            }
            (_, ["app", "hook", rest @ ..] | ["orgs", "acme", "hooks", HOOK, rest @ ..]) => {
                self.deliveries(request, rest)?
            }
            ("GET", ["search", "issues"]) => self.search(request)?,
            (_, ["repos", "acme", "widgets", rest @ ..]) => {
                self.repository(request, caller, rest)?
            }
            (_, ["repos", "acme", "old-name", rest @ ..]) => {
                let rest = rest.join("/");
                Redirect::temporary(&format!("{}/{rest}", self.repository_url())).into_response()
            }
            _ => *not_found(),
        })
    }

    fn repository(&mut self, request: &Received, caller: Caller, parts: &[&str]) -> Answer {
        let author = caller.login();
        Ok(match (request.method.as_str(), parts) {
            ("GET", []) => reply(200, self.repository_json()),
            ("GET", ["collaborators", login, "permission"]) => standing(login),
            ("GET", ["git", "ref", "heads", "main"]) => {
                reply(200, json!({ "object": { "sha": self.remote.tip("main") } }))
            }
            ("GET", ["contents", path @ ..]) => self.contents(request, &path.join("/"))?,
            ("GET", ["actions", rest @ ..]) => self.actions(request, rest)?,
            (_, ["hooks", HOOK, rest @ ..]) => self.deliveries(request, rest)?,
            ("PATCH", ["issues", "comments", id]) => self.edit_comment(request, id)?,
            (_, ["issues", number, rest @ ..]) => {
                self.issue_route(request, author, self.find(number)?, rest)?
            }
            ("GET", ["pulls"]) => self.list_pulls(request),
            ("POST", ["pulls"]) => self.create_pull(&request.json(), author)?,
            (method, ["pulls", number, rest @ ..]) => {
                let number = self.find(number)?;
                let pull = self.pull_json(number).ok_or_else(not_found)?;
                match (method, rest) {
                    ("GET", []) => reply(200, pull),
                    ("GET", ["files"]) => self.page(request, self.files(number)),
                    ("GET", ["reviews"]) => self.list_posts(request, number, Kind::Review),
                    ("GET", ["comments"]) => self.list_posts(request, number, Kind::LineComment),
                    ("POST", ["reviews"]) => self.review(&request.json(), author, number)?,
                    _ => *not_found(),
                }
            }
            _ => *not_found(),
        })
    }

    pub(super) fn repository_url(&self) -> String {
        format!("{}/api/v3/repos/{}", self.url, super::REPOSITORY)
    }

    pub(super) fn page(
        &self,
        request: &Received,
        items: impl IntoIterator<Item = Value>,
    ) -> Response {
        self.page_in(request, items, |page| page.into())
    }

    pub(super) fn page_in(
        &self,
        request: &Received,
        items: impl IntoIterator<Item = Value>,
        wrap: impl Fn(Vec<Value>) -> Value,
    ) -> Response {
        let number = |key| query(request, key).map(|text| text.parse::<usize>().unwrap());
        let size = number("per_page").unwrap_or(30).min(100);
        let page = number("page").unwrap_or(1);
        let mut items = items.into_iter().skip((page - 1) * size);
        let mut response = reply(200, wrap(items.by_ref().take(size).collect()));
        if items.next().is_some() {
            let pairs = request.uri.query().unwrap_or_default().split('&');
            let kept: Vec<&str> = pairs.filter(|pair| !pair.starts_with("page=")).collect();
            let url = format!("{}{}?{}", self.url, request.uri.path(), kept.join("&"));
            let next = page + 1;
            let link = format!(r#"<{url}&page=1>; rel="first", <{url}&page={next}>; rel="next""#);
            response.headers_mut().insert("link", link.parse().unwrap());
        }
        response
    }

    fn contents(&self, request: &Received, path: &str) -> Answer {
        let object = format!("{}:{path}", query(request, "ref").unwrap_or("main".into()));
        let kind = self.remote.try_git(&["cat-file", "-t", &object]);
        if kind.ok_or_else(not_found)? == b"tree\n" {
            let format = "--format=%(objecttype) %(path)";
            let listing = self.remote.git(&["ls-tree", format, &object]);
            let entries = listing.lines().map(|line| {
                let (kind, name) = line.split_once(' ').unwrap();
                let kind = if kind == "tree" { "dir" } else { "file" };
                json!({ "type": kind, "path": format!("{path}/{name}").trim_start_matches('/') })
            });
            return Ok(reply(200, entries.collect()));
        }
        let raw = "application/vnd.github.raw+json";
        assert_eq!(request.header("accept"), raw);
        let content = self.remote.try_git(&["cat-file", "blob", &object]).unwrap();
        Ok(([("content-type", raw)], content).into_response())
    }

    /// Each job has a workflow run to itself, and both have its index as their id.
    fn actions(&self, request: &Received, parts: &[&str]) -> Answer {
        let describe = |id: usize| {
            let job = &self.jobs[id];
            json!({ "id": id, "name": job.name, "conclusion": job.conclusion })
        };
        let find = |id: &str| {
            let id = id.parse().ok().filter(|id| *id < self.jobs.len());
            id.ok_or_else(not_found)
        };
        Ok(match parts {
            ["runs"] => {
                let commit = query(request, "head_sha").unwrap();
                let ids = (0..self.jobs.len()).filter(|id| self.jobs[*id].commit == commit);
                self.page_in(
                    request,
                    ids.map(describe),
                    |runs| json!({ "workflow_runs": runs }),
                )
            }
            ["runs", id, "jobs"] => reply(200, json!({ "jobs": [describe(find(id)?)] })),
            ["jobs", id, "logs"] => {
                let location = [("location", format!("{}/{}", self.storage_url, find(id)?))];
                (StatusCode::FOUND, location).into_response()
            }
            _ => *not_found(),
        })
    }
}

/// The repository is public, so anyone may read.
fn standing(login: &str) -> Response {
    let (permission, role) = match login {
        "owner" => ("admin", "admin"),
        "maintainer" => ("write", "maintain"),
        "developer" => ("write", "write"),
        "releaser" => ("write", "release-manager"),
        "triager" => ("read", "triage"),
        "blocked" => ("none", ""),
        "deleted" => return refusal(404, "deleted is not a user"),
        _ => ("read", "read"),
    };
    reply(200, json!({ "permission": permission, "role_name": role }))
}
