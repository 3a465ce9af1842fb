//! Pull requests, whose diffs come from git, and their reviews.

use axum::response::Response;
use serde_json::{Value, json};

use super::issues::body_of;
use super::rest::{Answer, query, reply, validate};
use super::{Issue, Kind, REPOSITORY, State};
use crate::support::Received;

#[derive(Clone, Debug)]
pub struct Branches {
    pub head: String,
    pub base: String,
    pub is_fork: bool,
}

impl State {
    pub(super) fn pull_json(&self, number: u64) -> Option<Value> {
        let branches = self.issues[&number].branches.as_ref()?;
        let (home, tip) = if branches.is_fork {
            ("stranger/widgets", format!("refs/pull/{number}/head"))
        } else {
            (REPOSITORY, branches.head.clone())
        };
        let side = |home: &str, branch: &str, tip: &str| json!({ "ref": branch, "sha": self.remote.tip(tip), "repo": { "full_name": home } });
        let mut json = self.issue_json(number);
        json.as_object_mut()?.remove("pull_request");
        json["html_url"] = format!("{}/{REPOSITORY}/pull/{number}", self.url).into();
        json["draft"] = false.into();
        json["head"] = side(home, &branches.head, &tip);
        json["base"] = side(REPOSITORY, &branches.base, &branches.base);
        Some(json)
    }

    /// All of them without a `head`.
    fn pulls_from(&self, head: Option<&str>) -> Vec<Value> {
        let pulls = self.issues.keys();
        let pulls = pulls.filter_map(|number| self.pull_json(*number));
        let is_wanted = |pull: &Value| head.is_none_or(|head| pull["head"]["ref"] == head);
        pulls.filter(is_wanted).collect()
    }

    pub(super) fn list_pulls(&self, request: &Received) -> Response {
        let head = query(request, "head");
        let mut pulls = self.pulls_from(head.as_ref().map(|it| it.strip_prefix("acme:").unwrap()));
        let state = query(request, "state").unwrap_or("open".into());
        pulls.retain(|pull| state == "all" || pull["state"] == state);
        self.page(request, pulls)
    }

    pub(super) fn create_pull(&mut self, request: &Value, author: &str) -> Answer {
        let [head, base, title] =
            ["head", "base", "title"].map(|key| request[key].as_str().unwrap());
        let known = self.remote.branches();
        validate(known.iter().any(|name| name == head), "head is invalid")?;
        validate(known.iter().any(|name| name == base), "base is invalid")?;
        validate(
            self.remote.tip(head) != self.remote.tip(base),
            "No commits between them",
        )?;
        validate(
            self.pulls_from(Some(head)).is_empty(),
            "A pull request already exists",
        )?;
        let mut pull = Issue::new(author, title, body_of(request)?);
        pull.branches = Some(Branches {
            head: head.to_owned(),
            base: base.to_owned(),
            is_fork: false,
        });
        let number = self.add(pull);
        self.announce("pull_request", &self.opened(number));
        Ok(reply(201, self.pull_json(number).unwrap()))
    }

    pub(super) fn files(&self, number: u64) -> Vec<Value> {
        let pull = self.pull_json(number).unwrap();
        let [base, head] = ["base", "head"].map(|side| pull[side]["sha"].as_str().unwrap());
        let files = self.remote.diff(base, head).into_iter();
        let files = files.map(|(path, is_new, patch)| {
            let count = |sign| patch.as_deref().unwrap_or_default().matches(sign).count();
            json!({
                "filename": path,
                "status": if is_new { "added" } else { "modified" },
                "additions": count("\n+"),
                "deletions": count("\n-"),
                "patch": patch,
            })
        });
        files.collect()
    }

    pub(super) fn review(&mut self, request: &Value, author: &str, number: u64) -> Answer {
        let state = match request["event"].as_str() {
            None => "PENDING",
            Some("COMMENT") => "COMMENTED",
            Some("APPROVE") => "APPROVED",
            Some("REQUEST_CHANGES") => "CHANGES_REQUESTED",
            Some(_) => "",
        };
        validate(!state.is_empty(), "event is invalid")?;
        let is_own = self.issues[&number].author == author;
        validate(
            !is_own || state == "COMMENTED",
            "Can not approve your own pull request",
        )?;
        let head = self.pull_json(number).unwrap()["head"]["sha"].clone();
        let [commit, head] = [&request["commit_id"], &head].map(|it| it.as_str().unwrap());
        let ancestry = self
            .remote
            .try_git(&["merge-base", "--is-ancestor", commit, head]);
        validate(
            ancestry.is_some(),
            "The commitOID is not part of the pull request",
        )?;
        let comments = request["comments"].as_array().unwrap();
        let files = self.files(number);
        for comment in comments {
            let file = files
                .iter()
                .find(|file| file["filename"] == comment["path"]);
            let patch = file.and_then(|file| file["patch"].as_str());
            let line = comment["line"].as_u64().unwrap();
            validate(
                shows(patch.unwrap_or_default(), line),
                "Line could not be resolved",
            )?;
            let precedes = comment["start_line"].as_u64() < Some(line);
            validate(precedes, "The start line must precede the end line")?;
        }

        let id = self.post(number, Kind::Review, author, body_of(request)?);
        self.posts[id].details = json!({ "state": state, "commit_id": request["commit_id"] });
        for comment in comments {
            let id = self.post(number, Kind::LineComment, author, body_of(comment)?);
            self.posts[id].details = comment.clone();
        }
        Ok(reply(200, self.post_json(id)))
    }
}

fn shows(patch: &str, line: u64) -> bool {
    let mut hunks = patch.lines().filter(|text| text.starts_with("@@"));
    hunks.any(|header| {
        let range = &header.split(' ').nth(2).unwrap()[1..];
        let (start, length) = range.split_once(',').unwrap_or((range, "1"));
        let [start, length] = [start, length].map(|number| number.parse::<u64>().unwrap());
        (start..start + length).contains(&line)
    })
}
