//! A shop's support desk, where a ticket's first word says how its run goes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::{Method, StatusCode};
use nightdesk_host::clock::SystemClock;
use nightdesk_host::store::Store;
use nightdesk_store::Location;
use reqwest::{RequestBuilder, redirect};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::browser::Browser;
use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Daemon, Project, Server};

pub const TOKEN: &str = "the-token-of-the-shop";
pub const ORDER: &str =
    r#"{"order": "A-1042", "item": "Desk lamp", "paid": 49.0, "delivered": true}"#;

const TABLE: &str = "The returns by item:

| Item | Ordered | Delivered | Returned | Refunded | Most common reason |
|---|---|---|---|---|---|
| Desk lamp | 1,204 | 1,198 | 61 | $2,989.00 | <b>broken</b> | one cell too many |

```sql
select item, count(*) from returns where received_at > now() - interval '30 days' group by item;
```
That is all.";

pub struct Shop {
    pub daemon: Daemon,
    /// Such as `http://127.0.0.1:4321`.
    pub admin: String,
    pub world: World,
    http: reqwest::Client,
}

/// Everything around the daemon.
pub struct World {
    pub model: FakeModel,
    pub tools: Server,
    pub ops: Server,
    /// Until it is cancelled, the model holds its first reply to a `Slow` ticket.
    pub gate: CancellationToken,
    /// Until it is set, `Crash` tickets are refused by the model, and messages by the archive.
    pub is_mended: Arc<AtomicBool>,
    archive: Server,
}

fn clerk(seen: &Seen, gate: &CancellationToken, is_mended: bool) -> Answer {
    let about = |word: &str| seen.task.contains(word);
    let lookup = Answer::call("lookup", json!({ "order": "A-1042" }));
    let answer = match seen.turn {
        _ if about("Crash") && !is_mended => {
            let error = json!({ "error": { "message": "The image could not be read." } });
            return Answer::status(400, error);
        }
        0 if about("Slow") => lookup.after(gate.clone()),
        0 if about("Refund") || about("Where") => lookup.saying("I will look the order up first."),
        1 if about("Refund") => {
            Answer::call("refund", json!({ "order": "A-1042", "amount": 49.0 }))
                .saying("The lamp came broken, so the policy allows a full refund.")
        }
        0 if about("Exchange") => Answer::call(
            "ask_user",
            json!({ "question": "Blue is sold out. May I offer green?" }),
        ),
        0 if about("Research") => Answer::call(
            "delegate",
            json!({ "agent": "reporter", "task": "Count the returns." }),
        ),
        0 if about("Remember") => Answer::call("remember", json!({ "text": seen.task })),
        0 if about("Entrust") => Answer::call(
            "delegate",
            json!({ "agent": "reporter", "task": "Linger over it." }),
        ),
        0 if about("Linger") => Answer::call("made_up_tool", json!({})),
        _ if about("Linger") => Answer::hang(),
        _ if about("Tabulate") => Answer::text(TABLE),
        0 if about("Invent") => Answer::call("made_up_tool", json!({})),
        0 if about("Echo") => {
            Answer::call("lookup", json!({ "order": seen.task })).saying(&*seen.task)
        }
        _ if about("Echo") => Answer::text(&*seen.task),
        _ => Answer::text("The customer has an answer, and the ticket is closed."),
    };
    answer.usage(2_000, 100).cached(500)
}

impl World {
    pub async fn start() -> Self {
        let (gate, is_mended) = (CancellationToken::new(), Arc::<AtomicBool>::default());
        let (held, for_model, for_archive) = (gate.clone(), is_mended.clone(), is_mended.clone());
        let model = move |seen: &Seen| clerk(seen, &held, for_model.load(Ordering::SeqCst));
        let archive = move |_| {
            std::future::ready(match for_archive.load(Ordering::SeqCst) {
                true => StatusCode::OK,
                false => StatusCode::GONE,
            })
        };
        Self {
            model: FakeModel::start(Protocol::Chat, model).await,
            tools: Server::answering(ORDER).await,
            ops: Server::answering("").await,
            archive: Server::start(archive).await,
            gate,
            is_mended,
        }
    }

    pub fn mend(&self) {
        self.is_mended.store(true, Ordering::SeqCst);
    }

    /// `daemon` is further lines for that table.
    pub fn project(&self, daemon: &str) -> Project {
        let config = include_str!("shop.toml")
            .replace("# daemon", daemon)
            .replace("# model", &self.model.config())
            .replace("TOOLS", &self.tools.url)
            .replace("OPS", &self.ops.url)
            .replace("ARCHIVE", &self.archive.url);
        let project = Project::new(&config);
        project.write("token", format!("{TOKEN}\n"));
        project
    }
}

/// For filling it before the daemon starts.
pub async fn store_of(project: &Project) -> Arc<dyn Store> {
    std::fs::create_dir_all(project.path("data")).unwrap();
    let location = Location::Folder(project.path("data/store"));
    nightdesk_store::open(&location, Arc::new(SystemClock))
        .await
        .unwrap()
}

impl Shop {
    pub async fn open(daemon: &str) -> Self {
        let world = World::start().await;
        Self::serve(world.project(daemon), world).await
    }

    pub async fn serve(project: Project, world: World) -> Self {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let mut shop = Self {
            daemon: project.serve().await,
            admin: String::new(),
            world,
            http: http.redirect(redirect::Policy::none()).build().unwrap(),
        };
        shop.find_admin().await;
        shop
    }

    /// Its port changes with each start.
    pub async fn find_admin(&mut self) {
        let status = self.daemon.api("status").await;
        self.admin = format!("http://{}", status["daemon"]["admin"].as_str().unwrap());
    }

    pub async fn ticket(&self, trigger: &str, subject: &str) -> String {
        self.daemon
            .post(trigger, json!({ "subject": subject }))
            .await
    }

    /// Starts a run, and gives it and the id of its card once it waits for a person.
    pub async fn waiting(&self, trigger: &str, subject: &str) -> (String, String) {
        let run = self.ticket(trigger, subject).await;
        self.daemon.request_of(&run).await;
        let card = format!("request-{run}");
        (run, card)
    }

    /// The arguments of each refund that was paid.
    pub fn refunds(&self) -> Vec<Value> {
        let calls = self.world.tools.received().into_iter();
        calls
            .filter(|call| call.uri.path() == "/refund")
            .map(|call| call.json())
            .collect()
    }

    /// With neither token nor cookie.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.admin))
    }

    /// What a GET with the token gives.
    pub async fn get(&self, path: &str) -> String {
        let request = self.request(Method::GET, path).bearer_auth(TOKEN);
        let response = request.send().await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert_eq!(status, 200, "{path}: {text}");
        text
    }

    pub async fn login_link(&self) -> String {
        let printed = self.daemon.cli(&["dashboard"]).await;
        assert_eq!(printed.code, 0, "{printed:#?}");
        printed.stdout.trim().to_owned()
    }

    pub async fn token_of(&self, person: &str) -> String {
        let printed = self
            .daemon
            .json(&["dashboard", "--as", person, "--token"])
            .await;
        printed["token"].as_str().unwrap().to_owned()
    }

    /// Logged in, and on the overview.
    pub async fn browser(&self) -> Browser {
        let browser = Browser::start().await;
        browser.open(&self.login_link().await).await;
        browser.sees("The last two weeks").await;
        browser
    }

    pub async fn visit(&self, browser: &Browser, path: &str) {
        browser.open(&format!("{}{path}", self.admin)).await;
    }
}
