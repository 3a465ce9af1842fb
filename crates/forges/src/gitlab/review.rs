//! A review on GitLab: an approval, and draft notes that are published together.
//!
//! The summary goes last, so a review whose summary is there is whole.

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::quick_actions::defused;
use super::wire::{self, MergeRequest, Note, User};
use crate::api::{Item, NewReview, Verdict};
use crate::error::{ForgeError, Result};
use crate::rest::{Request, Scope};

#[derive(Deserialize)]
struct Draft {
    id: u64,
    note: String,
}

pub struct Submission<'a> {
    pub scope: &'a Scope,
    pub review: &'a NewReview<'a>,
}

impl Submission<'_> {
    fn at(&self, path: &str) -> Request<'_> {
        wire::on(self.scope, Item::MergeRequest(self.review.number), path)
    }

    pub async fn submit(&self) -> Result<String> {
        let notes = self.notes().await?;
        // First, because it is the step that GitLab is likely to refuse.
        if self.review.verdict == Verdict::Approve {
            self.approve().await?;
        }
        // The list of drafts has no pages.
        let earlier: Vec<Draft> = self.at("draft_notes").get().await?;
        for draft in earlier
            .iter()
            .filter(|it| self.review.marker.is_on(&it.note))
        {
            let request = self.at(&format!("draft_notes/{}", draft.id));
            request.apply(Method::DELETE, None).await?;
        }
        let mut own = Vec::new();
        for note in &notes {
            let draft: Draft = self.at("draft_notes").write(Method::POST, note).await?;
            own.push(draft.id);
        }
        self.publish(&own).await?;
        Ok(wire::web_url(
            self.scope,
            Item::MergeRequest(self.review.number),
        ))
    }

    /// The line comments that no earlier attempt has published, and the summary.
    async fn notes(&self) -> Result<Vec<Value>> {
        let review = self.review;
        let mut notes = self.line_comments().await?;
        let verdict = match review.verdict {
            Verdict::RequestChanges => "**Changes requested.**\n\n",
            Verdict::Comment | Verdict::Approve => "",
        };
        let summary = review.marker.on(&format!("{verdict}{}", review.summary));
        notes.push(json!({ "note": defused(&summary) }));
        Ok(notes)
    }

    async fn line_comments(&self) -> Result<Vec<Value>> {
        let review = self.review;
        if review.comments.is_empty() {
            return Ok(Vec::new());
        }
        let refs = self.at("").get::<MergeRequest>().await?.diff_refs;
        let Some(refs) = refs.filter(|refs| refs.head_sha.as_deref() == Some(review.commit)) else {
            let reason = "it has not worked out the diff of this commit yet";
            return Err(ForgeError::Unavailable(reason.to_owned()));
        };
        let published: Vec<Note> = self.at("notes").list().await?;
        let notes = review.comments.iter().filter_map(|comment| {
            let text = defused(&review.marker.on(&comment.text_with_range()));
            let is_published = published.iter().any(|note| {
                let place = note.position.as_ref();
                note.body.trim_end() == text.trim_end()
                    && note
                        .author
                        .as_ref()
                        .is_some_and(|it| it.username == review.author)
                    && place.is_some_and(|it| {
                        it.new_line == Some(comment.line)
                            && it.new_path.as_ref() == Some(&comment.path)
                    })
            });
            let mut position = json!({
                "position_type": "text",
                "base_sha": refs.base_sha,
                "start_sha": refs.start_sha,
                "head_sha": refs.head_sha,
                "old_path": comment.old_path,
                "new_path": comment.path,
                "new_line": comment.line,
            });
            if let Some(line) = comment.old_line {
                position["old_line"] = line.into();
            }
            (!is_published).then(|| json!({ "note": text, "position": position }))
        });
        Ok(notes.collect())
    }

    /// GitLab answers a second approval with 401, as it does one that is not allowed.
    async fn approve(&self) -> Result<()> {
        #[derive(Deserialize)]
        struct Approvals {
            approved_by: Vec<Approval>,
        }
        #[derive(Deserialize)]
        struct Approval {
            user: User,
        }

        let approvals: Approvals = self.at("approvals").get().await?;
        let login = self.review.author;
        if approvals
            .approved_by
            .iter()
            .any(|it| it.user.username == login)
        {
            return Ok(());
        }
        let body = json!({ "sha": self.review.commit });
        match self.at("approve").apply(Method::POST, Some(&body)).await {
            Err(error) if error.is(StatusCode::UNAUTHORIZED) => Err(ForgeError::Failed(format!(
                "GitLab does not let {login} approve this merge request; use `comment`"
            ))),
            outcome => outcome,
        }
    }

    /// One by one if the account has other drafts, which may be a person's.
    async fn publish(&self, own: &[u64]) -> Result<()> {
        let all: Vec<Draft> = self.at("draft_notes").get().await?;
        if all.iter().all(|draft| own.contains(&draft.id)) {
            let request = self.at("draft_notes/bulk_publish");
            return request.apply(Method::POST, None).await;
        }
        for id in own {
            let request = self.at(&format!("draft_notes/{id}/publish"));
            request.apply(Method::PUT, None).await?;
        }
        Ok(())
    }
}
