use std::time::Duration;

use axum::http::Method;
use jiff::Timestamp;
use nightdesk_core::message::{Kind as MessageKind, Message, SendError};
use nightdesk_forges::GitHubConfig;
use nightdesk_host::channel::{Channel, ChannelSettings, Outgoing, Sent};
use nightdesk_host::clock::Clock;
use nightdesk_host::forge::MARKER;

use super::bench::{Bench, origin};
use super::fake::{BOT, Kind, refusal};

struct Delivery<'a> {
    bench: &'a Bench,
    id: &'a str,
    created: Timestamp,
    message: Message,
}

impl<'a> Delivery<'a> {
    fn new(bench: &'a Bench, id: &'a str, text: &str) -> Self {
        let mut message = Message::new(MessageKind::Result, "Subject", text);
        message.origin = Some(origin(Some(1)));
        bench.fake.open_issue("stranger", "Help", "");
        Self {
            bench,
            id,
            created: bench.clock.now(),
            message,
        }
    }

    async fn send(&self, part: usize) -> Result<Sent, SendError> {
        let outgoing = Outgoing {
            id: self.id,
            created: self.created,
            message: &self.message,
            files: &[],
            has_buttons: false,
        };
        self.bench.github.send(&outgoing, part).await
    }
}

#[tokio::test]
async fn a_retry_updates_its_own_comment_however_many_came_since() {
    let bench = Bench::with_app().await;
    let delivery = Delivery::new(&bench, "first", "The answer.");
    let chatter = || (0..150).for_each(|_| drop(bench.fake.comment(1, "stranger", "+1")));
    chatter();
    bench.fake.lose_answer(Method::POST, "/comments");
    assert!(matches!(
        delivery.send(0).await,
        Err(SendError::Temporary { .. })
    ));
    chatter();
    bench.clock.advance(Duration::from_hours(20));
    assert_eq!(delivery.send(0).await, Ok(Sent::Whole));

    let own = || {
        let mut comments = bench.fake.posts(1, Kind::Comment);
        comments.retain(|comment| comment.author == BOT);
        comments
    };
    assert_eq!(own().len(), 1);
    assert!(own()[0].body.starts_with(MARKER) && own()[0].body.ends_with("The answer."));
    assert_eq!(bench.fake.requests(Method::PATCH, "/comments/150").len(), 1);

    Delivery::new(&bench, "second", "The answer.")
        .send(0)
        .await
        .unwrap();
    assert_eq!(own().len(), 2);
}

#[tokio::test]
async fn someone_else_s_comment_with_the_marker_is_left_alone() {
    let bench = Bench::with_token().await;
    let delivery = Delivery::new(&bench, "id", "The answer.");
    delivery.send(0).await.unwrap();
    bench.fake.state().posts[0].author = "stranger".to_owned();
    delivery.send(0).await.unwrap();
    assert_eq!(bench.fake.posts(1, Kind::Comment).len(), 2);
}

#[tokio::test]
async fn a_long_answer_becomes_comments_that_each_fit() {
    let bench = Bench::with_token().await;
    let code: String = (0..6000).map(|n| format!("let ü{n} = 1;\n")).collect();
    let delivery = Delivery::new(&bench, "id", &format!("```rust\n{code}```"));
    assert_eq!(delivery.send(0).await, Ok(Sent::MoreParts));
    bench
        .fake
        .refuse(Method::POST, "/comments", refusal(502, "Bad gateway"));
    assert!(delivery.send(1).await.is_err());
    assert_eq!(delivery.send(1).await, Ok(Sent::Whole));

    let comments = bench.fake.posts(1, Kind::Comment);
    assert_eq!(comments.len(), 2);
    assert!(
        comments
            .iter()
            .all(|it| it.body.matches("```").count() == 2)
    );
    let lines = comments.iter().flat_map(|it| it.body.lines());
    assert!(
        lines
            .filter(|line| line.starts_with("let"))
            .eq(code.lines())
    );
}

#[tokio::test]
async fn mentions_notify_nobody_unless_they_are_allowed() {
    for allowed in [false, true] {
        let bench = Bench::with(|fake| {
            let mut table = fake.with_token();
            table["mentions"] = allowed.into();
            table
        })
        .await;
        let text = "@example-org/team see `@Override`";
        Delivery::new(&bench, "id", text).send(0).await.unwrap();
        let body = &bench.fake.posts(1, Kind::Comment)[0].body;
        assert_eq!(body.contains("@example-org"), allowed);
        assert!(body.contains("`@Override`"));
    }
}

#[tokio::test]
async fn a_refusal_is_final_and_a_rate_limit_names_its_wait() {
    let bench = Bench::with_token().await;
    let mut delivery = Delivery::new(&bench, "id", "Hello");
    let locked = refusal(403, "Unable to create comment because issue is locked.");
    bench.fake.refuse(Method::POST, "/comments", locked);
    assert!(
        matches!(delivery.send(0).await, Err(SendError::Permanent(why)) if why.contains("locked"))
    );

    bench
        .fake
        .refuse(Method::POST, "/comments", refusal(429, "Too many"));
    let Err(SendError::Temporary { retry_after, .. }) = delivery.send(0).await else {
        panic!("a rate limit passes");
    };
    assert_eq!(retry_after, Some(Duration::from_mins(1)));

    delivery.message.origin = Some(origin(None));
    assert!(!GitHubConfig::default().reaches(delivery.message.origin.as_ref()));
    assert!(matches!(
        delivery.send(0).await,
        Err(SendError::Permanent(_))
    ));
}
