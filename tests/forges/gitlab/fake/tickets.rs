//! Issues and merge requests, which are numbered apart.

use serde_json::{Value, json};

use super::rest::{Answer, not_found, page, query, refusal, reply, required};
use super::{BOT, FORK_ID, PROJECT, PROJECT_ID, SITE, State, USERS, user};
use crate::forges::site::Ticket;
use crate::support::Received;

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub author: String,
    pub title: String,
    pub description: String,
    pub is_closed: bool,
    pub is_confidential: bool,
    pub is_approved: bool,
    pub labels: Vec<String>,
    pub assignees: Vec<String>,
    /// Makes it a merge request.
    pub branches: Option<Branches>,
}

#[derive(Clone, Debug)]
pub struct Branches {
    pub source: String,
    pub target: String,
    /// Its commit is then only at `refs/merge-requests/N/head`.
    pub is_fork: bool,
}

impl State {
    pub fn add(&mut self, record: Record) -> Ticket {
        let is_request = record.branches.is_some();
        let earlier = self
            .tickets
            .values()
            .filter(|it| it.branches.is_some() == is_request);
        let number = earlier.count() as u64 + 1;
        let ticket = if is_request {
            Ticket::Pull(number)
        } else {
            Ticket::Issue(number)
        };
        self.tickets.insert(ticket, record);
        ticket
    }

    pub fn ticket_json(&self, ticket: Ticket) -> Value {
        let (record, iid) = (&self.tickets[&ticket], ticket.number());
        let mut json = json!({
            "id": 9000 + iid,
            "iid": iid,
            "title": record.title,
            "description": record.description,
            "state": if record.is_closed { "closed" } else { "opened" },
            "author": user(&record.author),
            "labels": record.labels,
            "assignees": record.assignees.iter().map(|name| user(name)).collect::<Value>(),
        });
        let Some(branches) = &record.branches else {
            json["confidential"] = record.is_confidential.into();
            return json;
        };
        let (project, tip) = match branches.is_fork {
            true => (FORK_ID, format!("refs/merge-requests/{iid}/head")),
            false => (PROJECT_ID, branches.source.clone()),
        };
        let (head, start) = (self.remote.tip(&tip), self.remote.tip(&branches.target));
        let base = self.remote.git(&["merge-base", &head, &start]);
        let pipeline = (self.pipelines.iter()).rposition(|it| {
            it.parent.is_none() && (it.merge_request == Some(iid) || it.commit == head)
        });
        let more = json!({
            "web_url": format!("{SITE}/{PROJECT}/-/merge_requests/{iid}"),
            "source_branch": branches.source,
            "target_branch": branches.target,
            "source_project_id": project,
            "target_project_id": PROJECT_ID,
            "sha": head,
            "diff_refs": { "base_sha": base, "start_sha": start, "head_sha": head },
            "head_pipeline": pipeline.map(|id| self.pipeline_json(id)),
        });
        json.as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        json
    }

    pub(super) fn diffs(&self, ticket: Ticket) -> Vec<Value> {
        let refs = &self.ticket_json(ticket)["diff_refs"];
        let [base, head] = ["base_sha", "head_sha"].map(|key| refs[key].as_str().unwrap());
        let files = self
            .remote
            .diff(base, head)
            .into_iter()
            .map(|(path, is_new, hunks)| {
                let diff = hunks
                    .unwrap_or_else(|| format!("Binary files a/{path} and b/{path} differ"))
                    + "\n";
                let is_too_large = diff.len() > 200 << 10;
                json!({
                    "old_path": path,
                    "new_path": path,
                    "diff": if is_too_large { "" } else { &diff },
                    "too_large": is_too_large,
                    "new_file": is_new,
                    "renamed_file": false,
                    "deleted_file": false,
                })
            });
        files.collect()
    }

    pub(super) fn ticket_route(
        &mut self,
        request: &Received,
        kind: &str,
        parts: &[&str],
    ) -> Answer {
        let (method, is_request) = (request.method.as_str(), kind == "merge_requests");
        let [number, rest @ ..] = parts else {
            return match method {
                "GET" => Ok(page(request, self.list(request, is_request))),
                "POST" if is_request => self.create_merge_request(&request.json()),
                _ => Err(not_found()),
            };
        };
        let number = number.parse().map_err(|_| not_found())?;
        let ticket = if is_request {
            Ticket::Pull(number)
        } else {
            Ticket::Issue(number)
        };
        let record = self.tickets.get_mut(&ticket).ok_or_else(not_found)?;
        match (method, rest) {
            ("GET", []) => {}
            ("PUT", []) => update(record, &request.json())?,
            (_, ["notes", rest @ ..]) => return self.note_route(request, ticket, rest),
            _ if !is_request => return Err(not_found()),
            (_, ["draft_notes", rest @ ..]) => return self.draft_route(request, ticket, rest),
            ("GET", ["diffs"])
                if query(request, "per_page").is_some_and(|it| it.parse::<u8>().unwrap() > 30) =>
            {
                return Err(refusal(500, "500 Internal Server Error"));
            }
            ("GET", ["diffs"]) => return Ok(page(request, self.diffs(ticket))),
            ("GET", ["approvals"]) => {
                let approvals =
                    Vec::from_iter(record.is_approved.then(|| json!({ "user": user(BOT) })));
                return Ok(reply(200, json!({ "approved_by": approvals })));
            }
            ("POST", ["approve"]) => self.approve(ticket, &request.json()["sha"])?,
            _ => return Err(not_found()),
        }
        Ok(reply(200, self.ticket_json(ticket)))
    }

    fn approve(&mut self, ticket: Ticket, commit: &Value) -> Answer<()> {
        if !commit.is_null() && *commit != self.ticket_json(ticket)["sha"] {
            return Err(refusal(409, "SHA does not match HEAD of source branch"));
        }
        let record = self.tickets.get_mut(&ticket).unwrap();
        if record.is_approved || record.author == BOT {
            return Err(refusal(401, "401 Unauthorized"));
        }
        record.is_approved = true;
        Ok(())
    }

    fn list(&self, request: &Received, is_request: bool) -> Vec<Value> {
        let words = query(request, "search").unwrap_or_default();
        let found = self.tickets.iter().rev();
        let found = found
            .filter(|(_, it)| it.branches.is_some() == is_request && it.title.contains(&words));
        let mut found: Vec<Value> = found.map(|(ticket, _)| self.ticket_json(*ticket)).collect();
        for key in ["state", "source_branch", "confidential"] {
            if let Some(wanted) = query(request, key).filter(|it| it != "all") {
                found.retain(|it| it[key].to_string().trim_matches('"') == wanted);
            }
        }
        // Only a single merge request has these.
        for item in &mut found {
            let fields = item.as_object_mut().unwrap();
            fields.retain(|key, _| key != "diff_refs" && key != "head_pipeline");
        }
        found
    }

    fn create_merge_request(&mut self, body: &Value) -> Answer {
        let (source, target) = (
            required(body, "source_branch")?,
            required(body, "target_branch")?,
        );
        let known = self.remote.branches();
        if ![source, target]
            .iter()
            .all(|name| known.iter().any(|it| it == name))
        {
            return Err(refusal(400, json!({ "source_branch": ["does not exist"] })));
        }
        let is_same = |it: &Branches| it.source == source && it.target == target && !it.is_fork;
        if self
            .tickets
            .values()
            .any(|it| !it.is_closed && it.branches.as_ref().is_some_and(is_same))
        {
            return Err(refusal(
                409,
                json!(["Another open merge request already exists for this source branch"]),
            ));
        }
        let ticket = self.add(Record {
            author: BOT.to_owned(),
            title: required(body, "title")?.to_owned(),
            branches: Some(Branches {
                source: source.to_owned(),
                target: target.to_owned(),
                is_fork: false,
            }),
            ..Record::default()
        });
        let description = self.carry_out(ticket, body["description"].as_str().unwrap_or_default());
        self.tickets.get_mut(&ticket).unwrap().description = description;
        Ok(reply(201, self.ticket_json(ticket)))
    }
}

fn update(record: &mut Record, change: &Value) -> Answer<()> {
    for (key, value) in change.as_object().unwrap() {
        let names = value
            .as_str()
            .unwrap_or_default()
            .split(',')
            .map(str::to_owned);
        let names: Vec<String> = names.collect();
        match key.as_str() {
            "add_labels" => {
                record.labels.retain(|label| !names.contains(label));
                record.labels.extend(names);
            }
            "remove_labels" => record.labels.retain(|label| !names.contains(label)),
            "state_event" if value == "close" => record.is_closed = true,
            // The free tier keeps one.
            "assignee_ids" => {
                let first = value[0].as_u64().map(|id| USERS[id as usize].0.to_owned());
                record.assignees = Vec::from_iter(first);
            }
            _ => return Err(reply(400, json!({ "error": format!("{key} is invalid") })).into()),
        }
    }
    Ok(())
}
