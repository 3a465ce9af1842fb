//! Notes, draft notes, and the quick actions in them.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::rest::{Answer, not_found, page, query, refusal, reply, required};
use super::{BOT, State, user};
use crate::forges::site::Ticket;
use crate::support::Received;

const COMMANDS: [&str; 5] = ["close", "merge", "approve", "label", "confidential"];

#[derive(Clone, Debug)]
pub struct Note {
    /// A deleted one has none.
    pub ticket: Option<Ticket>,
    pub author: String,
    pub body: String,
    pub position: Value,
    pub is_draft: bool,
    pub is_internal: bool,
    pub is_system: bool,
    created: Timestamp,
}

impl State {
    pub fn note(&mut self, ticket: Ticket, author: &str, body: &str) -> &mut Note {
        self.notes.push(Note {
            ticket: Some(ticket),
            author: author.to_owned(),
            body: body.to_owned(),
            position: Value::Null,
            is_draft: false,
            is_internal: false,
            is_system: false,
            created: Timestamp::now(),
        });
        self.notes.last_mut().unwrap()
    }

    /// Gives the text without its quick actions.
    pub(super) fn carry_out(&mut self, ticket: Ticket, text: &str) -> String {
        let text = text.replace('\r', "");
        let (commands, rest): (Vec<&str>, Vec<&str>) = text.lines().partition(|line| {
            let word = line
                .strip_prefix('/')
                .and_then(|rest| rest.split([' ', '\t']).next());
            word.is_some_and(|word| COMMANDS.contains(&&*word.to_lowercase()))
        });
        let closes = commands.iter().any(|it| matches!(*it, "/close" | "/merge"));
        self.tickets.get_mut(&ticket).unwrap().is_closed |= closes;
        self.commands
            .extend(commands.into_iter().map(str::to_owned));
        rest.join("\n").trim_end().to_owned()
    }

    fn ids(&self, ticket: Ticket, is_draft: bool) -> Vec<usize> {
        let is_wanted = |note: &Note| note.ticket == Some(ticket) && note.is_draft == is_draft;
        (0..self.notes.len())
            .filter(|id| is_wanted(&self.notes[*id]))
            .collect()
    }

    fn find(&self, ticket: Ticket, is_draft: bool, id: &str) -> Answer<usize> {
        let id = id
            .parse()
            .ok()
            .filter(|id| self.ids(ticket, is_draft).contains(id));
        id.ok_or_else(not_found)
    }

    fn note_json(&self, id: usize) -> Value {
        let note = &self.notes[id];
        if note.is_draft {
            return json!({ "id": id, "note": note.body, "position": note.position });
        }
        json!({
            "id": id,
            "body": note.body,
            "author": user(&note.author),
            "created_at": note.created,
            "system": note.is_system,
            "internal": note.is_internal,
            "confidential": note.is_internal,
            "position": note.position,
        })
    }

    pub(super) fn note_route(
        &mut self,
        request: &Received,
        ticket: Ticket,
        parts: &[&str],
    ) -> Answer {
        match (request.method.as_str(), parts) {
            ("GET", []) => {
                let mut ids = self.ids(ticket, false);
                if query(request, "sort").is_none_or(|order| order != "asc") {
                    ids.reverse();
                }
                Ok(page(request, ids.into_iter().map(|id| self.note_json(id))))
            }
            ("POST", []) => {
                let body = self.carry_out(ticket, required(&request.json(), "body")?);
                if body.is_empty() {
                    return Ok(reply(202, json!({ "commands_changes": {} })));
                }
                self.note(ticket, BOT, &body).is_internal = request.json()["internal"] == true;
                Ok(reply(201, self.note_json(self.notes.len() - 1)))
            }
            ("PUT", [id]) => {
                let id = self.find(ticket, false, id)?;
                if self.notes[id].author != BOT {
                    return Err(refusal(403, "403 Forbidden"));
                }
                self.notes[id].body = self.carry_out(ticket, required(&request.json(), "body")?);
                Ok(reply(200, self.note_json(id)))
            }
            _ => Err(not_found()),
        }
    }

    pub(super) fn draft_route(
        &mut self,
        request: &Received,
        ticket: Ticket,
        parts: &[&str],
    ) -> Answer {
        match (request.method.as_str(), parts) {
            ("GET", []) => {
                let drafts = self
                    .ids(ticket, true)
                    .into_iter()
                    .map(|id| self.note_json(id));
                return Ok(reply(200, drafts.collect()));
            }
            ("POST", []) => {
                let body = request.json();
                let position = &body["position"];
                if !position.is_null() {
                    for key in ["position_type", "base_sha", "start_sha", "head_sha"] {
                        required(position, key)?;
                    }
                }
                let draft = self.note(ticket, BOT, required(&body, "note")?);
                (draft.is_draft, draft.position) = (true, position.clone());
                return Ok(reply(201, self.note_json(self.notes.len() - 1)));
            }
            ("DELETE", [id]) => {
                let id = self.find(ticket, true, id)?;
                self.notes[id].ticket = None;
            }
            ("PUT", [id, "publish"]) => self.publish(ticket, self.find(ticket, true, id)?),
            ("POST", ["bulk_publish"]) => {
                for id in self.ids(ticket, true) {
                    self.publish(ticket, id);
                }
            }
            _ => return Err(not_found()),
        }
        Ok(StatusCode::NO_CONTENT.into_response())
    }

    /// A draft whose position is not a line of the diff vanishes without an error.
    fn publish(&mut self, ticket: Ticket, id: usize) {
        let draft = self.notes[id].clone();
        self.notes[id].ticket = None;
        if draft.position.is_null() || self.is_in_diff(ticket, &draft.position) {
            let body = self.carry_out(ticket, &draft.body);
            self.note(ticket, BOT, &body).position = draft.position;
        }
    }

    fn is_in_diff(&self, ticket: Ticket, position: &Value) -> bool {
        let refs = &self.ticket_json(ticket)["diff_refs"];
        let is_file = |file: &Value| {
            ["old_path", "new_path"]
                .iter()
                .all(|key| file[key] == position[key])
        };
        let Some(file) = self.diffs(ticket).into_iter().find(is_file) else {
            return false;
        };
        let wanted = (position["old_line"].as_u64(), position["new_line"].as_u64());
        let (mut old, mut new, mut is_shown) = (0, 0, false);
        for line in file["diff"].as_str().unwrap().lines() {
            if line.starts_with("@@") {
                let start = |word: &str| word[1..].split(',').next().unwrap().parse().unwrap();
                let words: Vec<&str> = line.split(' ').collect();
                (old, new) = (start(words[1]), start(words[2]));
            } else if !line.starts_with('\\') {
                let (is_old, is_new) = (!line.starts_with('+'), !line.starts_with('-'));
                is_shown |= wanted == (is_old.then_some(old), is_new.then_some(new));
                (old, new) = (old + u64::from(is_old), new + u64::from(is_new));
            }
        }
        is_shown
            && ["base_sha", "start_sha", "head_sha"]
                .iter()
                .all(|key| position[key] == refs[key])
    }
}
