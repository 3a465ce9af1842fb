//! Reviews, which Gitea builds up comment by comment even within one request.

use nightdesk_host::forge::MARKER;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use crate::api::{NewReview, Post, Verdict};
use crate::error::{ForgeError, Result};
use crate::github::wire;
use crate::rest::{Request, Scope};

#[derive(Deserialize)]
struct Review {
    #[serde(flatten)]
    post: wire::Post,
    comments_count: u64,
}

#[derive(Deserialize)]
struct LineComment {
    #[serde(flatten)]
    post: wire::Post,
    /// A line of the new file, or zero for one that was removed.
    position: u64,
}

pub struct Reviews<'a> {
    pub scope: &'a Scope,
    pub number: u64,
}

impl Reviews<'_> {
    fn at(&self, path: &str) -> Request<'_> {
        self.scope
            .at(&format!("pulls/{}/reviews/{path}", self.number))
    }

    pub async fn summaries(&self) -> Result<Vec<Post>> {
        Ok(wire::posts(self.at("").list().await?))
    }

    /// Each submitted review, followed by its line comments.
    pub async fn with_comments(&self) -> Result<Vec<Post>> {
        let mut posts = Vec::new();
        for review in self.at("").list::<Review>().await? {
            // A request for a review is listed as one.
            if review.post.is_pending() || review.post.state.as_deref() == Some("REQUEST_REVIEW") {
                continue;
            }
            let comments = self.comments_of(&review).await?;
            let summary = Post::from(review.post);
            let at = summary.at;
            posts.push(summary);
            posts.extend(comments.into_iter().map(|comment| Post { at, ..comment }));
        }
        Ok(posts)
    }

    async fn comments_of(&self, review: &Review) -> Result<Vec<Post>> {
        if review.comments_count == 0 {
            return Ok(Vec::new());
        }
        let request = self.at(&format!("{}/comments", review.post.id));
        let mut comments: Vec<LineComment> = request.get().await?;
        comments.sort_by_key(|comment| comment.post.id);
        let placed = comments.into_iter().map(|mut comment| {
            comment.post.line = Some(comment.position).filter(|line| *line > 0);
            comment.post.into()
        });
        Ok(placed.collect())
    }

    pub async fn submit(&self, review: &NewReview<'_>) -> Result<String> {
        self.discard_pending(review.author).await?;
        let comments = review.comments.iter().map(|comment| {
            json!({
                "path": comment.path,
                "new_position": comment.line,
                "body": review.marker.on(&comment.text_with_range()),
            })
        });
        let body = json!({
            "commit_id": review.commit,
            // Any other word leaves the review pending, without an error.
            "event": match review.verdict {
                Verdict::Comment => "COMMENT",
                Verdict::RequestChanges => "REQUEST_CHANGES",
                Verdict::Approve => "APPROVED",
            },
            "body": review.marker.on(review.summary),
            "comments": comments.collect::<Vec<_>>(),
        });
        let posted: wire::Post = self.at("").write(Method::POST, &body).await?;
        Ok(Post::from(posted).url)
    }

    /// The comments of the account's pending review would go out with the next one.
    async fn discard_pending(&self, login: &str) -> Result<()> {
        for review in self.at("").list::<Review>().await? {
            let user = review.post.user.as_ref();
            if !review.post.is_pending() || user.is_none_or(|user| user.login != login) {
                continue;
            }
            let comments = self.comments_of(&review).await?;
            if comments.iter().any(|it| !it.text.starts_with(MARKER)) {
                return Err(ForgeError::Failed(format!(
                    "{login} has begun a review by hand, which this one would publish"
                )));
            }
            let pending = self.at(&review.post.id.to_string());
            pending.apply(Method::DELETE, None).await?;
        }
        Ok(())
    }
}
