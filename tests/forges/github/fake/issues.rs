//! Issues, their comments, labels and assignees, and search.

use axum::response::Response;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::pulls::Branches;
use super::rest::{Answer, not_found, query, refusal, reply, validate};
use super::{REPOSITORY, State};
use crate::support::Received;

#[derive(Clone, Debug, Default)]
pub struct Issue {
    pub author: String,
    pub title: String,
    pub body: String,
    pub closed_as: Option<String>,
    pub labels: Vec<String>,
    pub assignees: Vec<String>,
    /// Makes it a pull request.
    pub branches: Option<Branches>,
}

impl Issue {
    pub fn new(author: &str, title: &str, body: &str) -> Self {
        Self {
            author: author.to_owned(),
            title: title.to_owned(),
            body: body.to_owned(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Comment,
    Review,
    LineComment,
}

#[derive(Clone, Debug)]
pub struct Post {
    pub number: u64,
    pub kind: Kind,
    pub author: String,
    pub body: String,
    /// The further fields of a review or a line comment.
    pub details: Value,
    updated: Timestamp,
}

pub fn account(login: &str) -> Value {
    let kind = if login.ends_with("[bot]") {
        "Bot"
    } else {
        "User"
    };
    json!({ "login": login, "id": login.len(), "type": kind, "site_admin": false })
}

pub fn body_of(request: &Value) -> Answer<&str> {
    let body = request["body"].as_str().unwrap_or_default();
    validate(!body.trim().is_empty(), "Body cannot be blank")?;
    let fits = body.chars().count() <= 65_536;
    validate(fits, "Body is too long (maximum is 65536 characters)")?;
    Ok(body)
}

fn strings(list: &Value) -> Vec<String> {
    serde_json::from_value(list.clone()).unwrap()
}

impl State {
    pub fn add(&mut self, issue: Issue) -> u64 {
        let number = self.issues.len() as u64 + 1;
        self.issues.insert(number, issue);
        number
    }

    /// Returns its id.
    pub fn post(&mut self, number: u64, kind: Kind, author: &str, body: &str) -> usize {
        self.posts.push(Post {
            number,
            kind,
            author: author.to_owned(),
            body: body.to_owned(),
            details: json!({}),
            updated: self.clock.now(),
        });
        self.posts.len() - 1
    }

    pub(super) fn find(&self, number: &str) -> Answer<u64> {
        let number = number.parse().ok();
        let number = number.filter(|number| self.issues.contains_key(number));
        number.ok_or_else(not_found)
    }

    pub(super) fn issue_json(&self, number: u64) -> Value {
        let issue = &self.issues[&number];
        let labels = issue.labels.iter().map(|name| json!({ "name": name }));
        let mut json = json!({
            "id": 9000 + number,
            "number": number,
            "url": format!("{}/issues/{number}", self.repository_url()),
            "repository_url": self.repository_url(),
            "html_url": format!("{}/{REPOSITORY}/issues/{number}", self.url),
            "title": issue.title,
            "body": Some(&issue.body).filter(|body| !body.is_empty()),
            "user": account(&issue.author),
            "author_association": "NONE",
            "state": if issue.closed_as.is_some() { "closed" } else { "open" },
            "labels": labels.collect::<Value>(),
            "assignees": issue.assignees.iter().map(|login| account(login)).collect::<Value>(),
        });
        if issue.branches.is_some() {
            let url = format!("{}/pulls/{number}", self.repository_url());
            json["pull_request"] = json!({ "url": url, "merged_at": null });
        }
        json
    }

    pub(super) fn post_json(&self, id: usize) -> Value {
        let post = &self.posts[id];
        let mut json = post.details.clone();
        json["id"] = id.into();
        json["html_url"] = format!("{}/{REPOSITORY}/issues/{}#{id}", self.url, post.number).into();
        json["user"] = account(&post.author);
        json["body"] = post.body.clone().into();
        json
    }

    pub(super) fn list_posts(&self, request: &Received, number: u64, kind: Kind) -> Response {
        let since = query(request, "since").map(|time| time.parse::<Timestamp>().unwrap());
        let posts = self.posts.iter().enumerate().filter(|(_, post)| {
            post.number == number && post.kind == kind && Some(post.updated) >= since
        });
        self.page(request, posts.map(|(id, _)| self.post_json(id)))
    }

    pub(super) fn edit_comment(&mut self, request: &Received, id: &str) -> Answer {
        let id: usize = id.parse().unwrap();
        let post = self.posts.get_mut(id).ok_or_else(not_found)?;
        post.body = body_of(&request.json())?.to_owned();
        Ok(reply(200, self.post_json(id)))
    }

    pub(super) fn issue_route(
        &mut self,
        request: &Received,
        author: &str,
        number: u64,
        rest: &[&str],
    ) -> Answer {
        let issue = self.issues.get_mut(&number).unwrap();
        match (request.method.as_str(), rest) {
            ("GET", []) => {}
            ("GET", ["comments"]) => return Ok(self.list_posts(request, number, Kind::Comment)),
            ("POST", ["comments"]) => {
                let id = self.post(number, Kind::Comment, author, body_of(&request.json())?);
                self.announce("issue_comment", &self.commented(id));
                return Ok(reply(201, self.post_json(id)));
            }
            ("PATCH", []) => {
                let change = request.json();
                validate(change["state"] == "closed", "state is invalid")?;
                let reason = change["state_reason"].as_str().unwrap_or("completed");
                issue.closed_as = Some(reason.to_owned());
            }
            ("POST", ["labels"]) => {
                let added = strings(&request.json()["labels"]);
                issue
                    .labels
                    .retain(|label| !added.is_empty() && !added.contains(label));
                issue.labels.extend(added);
            }
            ("DELETE", ["labels", name]) => {
                let place = issue.labels.iter().position(|label| label == name);
                issue
                    .labels
                    .remove(place.ok_or_else(|| refusal(404, "Label does not exist"))?);
            }
            ("POST", ["assignees"]) => {
                let named = strings(&request.json()["assignees"]).into_iter();
                issue
                    .assignees
                    .extend(named.filter(|login| login == "maintainer"));
            }
            _ => return Err(not_found()),
        }
        Ok(reply(200, self.issue_json(number)))
    }

    /// Several `repo:` qualifiers add up, and the token can also see `acme/payroll`.
    pub(super) fn search(&self, request: &Received) -> Answer {
        let text = query(request, "q").unwrap_or_default();
        let terms: Vec<&str> = text.split(' ').collect();
        let wants_pulls = terms.contains(&"is:pr");
        let has_kind = wants_pulls || terms.contains(&"is:issue");
        validate(
            has_kind,
            "Query must include 'is:issue' or 'is:pull-request'",
        )?;
        let matches = self.issues.iter().filter(|(_, issue)| {
            let mut words = terms.iter().filter(|term| !term.contains(':'));
            let other_state = if issue.closed_as.is_some() {
                "is:open"
            } else {
                "is:closed"
            };
            !terms.contains(&other_state)
                && issue.branches.is_some() == wants_pulls
                && words.all(|word| issue.title.contains(word))
        });
        let mut items: Vec<Value> = matches
            .map(|(number, _)| self.issue_json(*number))
            .collect();
        if terms.contains(&"repo:acme/payroll") {
            let mut other = self.issue_json(1);
            other["title"] = "Salaries".into();
            other["repository_url"] = self.repository_url().replace("widgets", "payroll").into();
            items.push(other);
        }
        Ok(self.page_in(request, items, |items| json!({ "items": items })))
    }
}
