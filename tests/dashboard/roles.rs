//! Every route against every role, and what a person who is limited to some agents can reach.

use std::collections::BTreeSet;

use axum::http::Method;
use nightdesk_core::people::Rights;
use nightdesk_core::people::Role::{self, Approver, Operator, Viewer};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::shop::{Shop, TOKEN, World};
use crate::support::{Project, eventually, records};

/// Who is limited to some agents may not use it.
const FOR_ALL_AGENTS: [&str; 4] = [
    "POST /api/doctor",
    "POST /api/forget",
    "POST /forget",
    "GET /metrics",
];
/// The least role of each route, written down apart from the daemon's own table.
const ROUTES: &[(&str, Role)] = &[
    ("GET /api/status", Viewer),
    ("GET /api/days", Viewer),
    ("POST /api/doctor", Operator),
    ("GET /api/runs", Viewer),
    ("GET /api/runs/{id}", Viewer),
    ("GET /api/runs/{id}/prompts/{index}", Viewer),
    ("GET /api/runs/{id}/conversation", Viewer),
    ("POST /api/runs/{id}/reply", Approver),
    ("POST /api/runs/{id}/steer", Operator),
    ("POST /api/runs/{id}/cancel", Operator),
    ("POST /api/runs/{id}/retry", Operator),
    ("POST /api/runs/{id}/dismiss", Operator),
    ("POST /api/triggers/{name}/fire", Operator),
    ("GET /api/approvals", Viewer),
    ("POST /api/approvals/{id}", Approver),
    ("POST /api/pause", Approver),
    ("POST /api/resume", Approver),
    ("POST /api/agents/{name}/trust-workspace", Operator),
    ("GET /api/memory", Viewer),
    ("DELETE /api/memory/{id}", Operator),
    ("GET /api/outbox", Viewer),
    ("POST /api/outbox/retry", Operator),
    ("POST /api/outbox/{id}/drop", Operator),
    ("GET /api/openapi.json", Viewer),
    ("GET /", Viewer),
    ("GET /runs", Viewer),
    ("GET /runs/{id}", Viewer),
    ("GET /runs/{id}/prompts/{index}", Viewer),
    ("POST /runs/{id}/reply", Approver),
    ("POST /runs/{id}/steer", Operator),
    ("POST /runs/{id}/cancel", Operator),
    ("POST /runs/{id}/retry", Operator),
    ("POST /runs/{id}/dismiss", Operator),
    ("POST /approvals/{id}", Approver),
    ("GET /triggers", Viewer),
    ("POST /triggers/{name}/fire", Operator),
    ("POST /pause", Approver),
    ("POST /resume", Approver),
    ("GET /outbox", Viewer),
    ("POST /outbox/retry", Operator),
    ("POST /outbox/{id}/drop", Operator),
    ("GET /metrics", Viewer),
    ("GET /api/report", Viewer),
    ("GET /report", Viewer),
    ("POST /api/forget", Operator),
    ("POST /forget", Operator),
    ("POST /api/runs/{id}/feedback", Approver),
    ("POST /runs/{id}/feedback", Approver),
    ("GET /api/feedback", Viewer),
    ("GET /feedback", Viewer),
    ("GET /api/feedback/cases", Viewer),
    ("GET /feedback/cases", Viewer),
    ("GET /api/feedback/{id}", Viewer),
    ("GET /feedback/{id}", Viewer),
    ("POST /api/feedback/{id}/example", Approver),
    ("POST /feedback/{id}/mark", Approver),
    ("DELETE /api/feedback/{id}/example", Approver),
    ("POST /feedback/{id}/unmark", Approver),
    ("DELETE /api/feedback/{id}", Operator),
    ("POST /feedback/{id}/forget", Operator),
];

enum Store {
    Folder,
    Postgres,
}

struct Visitor {
    name: String,
    role: Role,
    /// To `support`.
    is_limited: bool,
    token: String,
}

/// One of each thing that an agent can own.
struct Things {
    agent: &'static str,
    trigger: &'static str,
    done: String,
    waiting: String,
    request: String,
    delivery: String,
    memory: String,
    correction: String,
}

struct Desk {
    shop: Shop,
    /// Named like `viewer`, and `support-viewer` if limited.
    visitors: Vec<Visitor>,
    own: Things,
    others: Things,
}

fn id_of(value: &Value) -> String {
    value["id"].as_str().unwrap().to_owned()
}

impl Things {
    async fn make(shop: &Shop, agent: &'static str, trigger: &'static str) -> Self {
        let done = shop.ticket(trigger, &format!("Remember {agent}")).await;
        let run = shop.daemon.ended(&done, "done").await;
        let waiting = shop.ticket(trigger, &format!("Exchange {agent}")).await;
        Self {
            request: id_of(&shop.daemon.request_of(&waiting).await),
            delivery: id_of(&run["deliveries"][0]),
            memory: id_of(&shop.daemon.api(&format!("memory?agent={agent}")).await[0]),
            correction: id_of(&shop.daemon.json(&["feedback", &done, "good"]).await),
            agent,
            trigger,
            done,
            waiting,
        }
    }

    fn fill(&self, path: &str) -> String {
        let kind = path.trim_start_matches("/api").split('/').nth(1).unwrap();
        let name = match kind {
            _ if !path.contains('{') => "",
            "runs" => &self.done,
            "approvals" => &self.request,
            "outbox" => &self.delivery,
            "memory" => &self.memory,
            "feedback" => &self.correction,
            "triggers" => self.trigger,
            "agents" => self.agent,
            _ => panic!("say what {path} is about"),
        };
        let path = path.replace("{id}", name).replace("{name}", name);
        path.replace("{index}", "2")
    }
}

impl Desk {
    async fn open(store: Store) -> Self {
        let world = World::start().await;
        let project = world.project(&match store {
            Store::Folder => String::new(),
            Store::Postgres => {
                let url = crate::store::postgres::fresh_database().await;
                format!("database = '{url}'")
            }
        });
        let (mut config, mut visitors) = (project.read("agent.toml"), Vec::new());
        for is_limited in [true, false] {
            for role in [Viewer, Approver, Operator] {
                let (name, agents) = match is_limited {
                    true => (format!("support-{role}"), "agents = ['support']"),
                    false => (role.to_string(), ""),
                };
                config += &format!("\n[people.{name}]\nrole = '{role}'\n{agents}\n");
                visitors.push((name, role, is_limited));
            }
        }
        project.configure(&config.replace(r#"["lookup", "#, r#"["remember", "lookup", "#));
        let per_customer = "trusted = true\nthread = '{{ event.payload.subject }}'";
        let project = project
            .with("agents.support", "memory = 'agent'")
            .with("agents.reporter", "memory = 'agent'")
            .with("agents.reporter", "tools = ['remember', 'ask_user']")
            .with("triggers.tickets", per_customer)
            .with("triggers.reports", per_customer);
        let shop = Shop::serve(project, world).await;
        let mut desk = Self {
            own: Things::make(&shop, "support", "tickets").await,
            others: Things::make(&shop, "reporter", "reports").await,
            visitors: Vec::new(),
            shop,
        };
        desk.shop.daemon.outbox_settled().await;
        for (name, role, is_limited) in visitors {
            desk.visitors.push(Visitor {
                token: desk.shop.token_of(&name).await,
                name,
                role,
                is_limited,
            });
        }
        desk
    }

    fn request(&self, name: &str, method: Method, path: &str) -> RequestBuilder {
        let visitor = self.visitors.iter().find(|it| it.name == name).unwrap();
        self.shop.request(method, path).bearer_auth(&visitor.token)
    }

    async fn read(&self, name: &str, path: &str) -> String {
        let response = self.request(name, Method::GET, path).send().await.unwrap();
        assert_eq!(response.status(), 200, "{name}: {path}");
        response.text().await.unwrap()
    }

    async fn json(&self, name: &str, path: &str) -> Value {
        serde_json::from_str(&self.read(name, path).await).unwrap()
    }

    async fn post(&self, name: &str, path: &str, body: Value) -> u16 {
        let request = self.request(name, Method::POST, path).json(&body);
        request.send().await.unwrap().status().as_u16()
    }
}

#[test]
fn every_route_has_its_role_written_down_here() {
    let api = nightdesk_control::admin::routes().into_iter();
    let pages = nightdesk_dashboard::routes().into_iter();
    let served = (api.map(|it| (it.verb, it.path))).chain(pages.map(|it| (it.verb, it.path)));
    let served = served.map(|(verb, path)| format!("{} {path}", <&str>::from(verb).to_uppercase()));
    let served = BTreeSet::from_iter(served);
    let known = BTreeSet::from_iter(ROUTES.iter().map(|(route, _)| route.to_string()));
    let differing = Vec::from_iter(served.symmetric_difference(&known));
    assert!(differing.is_empty(), "mend `ROUTES` for {differing:?}");
}

async fn every_route_against_every_role(store: Store) {
    let mut desk = Desk::open(store).await;
    desk.visitors.push(Visitor {
        name: "the daemon's own token".to_owned(),
        role: Operator,
        is_limited: false,
        token: TOKEN.to_owned(),
    });
    for (route, least) in ROUTES {
        let (method, path) = route.split_once(' ').unwrap();
        let method: Method = method.parse().unwrap();
        for (things, is_own) in [(&desk.own, true), (&desk.others, false)] {
            let (address, mut is_erased) = (things.fill(path), path.contains("feedback/{id}"));
            let stranger = desk.shop.request(method.clone(), &address).send();
            assert_eq!(stranger.await.unwrap().status(), 401, "{route}");
            let is_beyond = FOR_ALL_AGENTS.contains(route) || (!is_own && address != path);
            for visitor in &desk.visitors {
                if path.contains("feedback/{id}") && std::mem::take(&mut is_erased) {
                    desk.shop
                        .daemon
                        .json(&["feedback", &things.done, "good"])
                        .await;
                }
                let request = desk.request(&visitor.name, method.clone(), &address);
                let status = request.send().await.unwrap().status().as_u16();
                // With no body, a handler that is reached changes little or refuses it as malformed.
                let expected: &[u16] = match method {
                    _ if visitor.role < *least || (visitor.is_limited && is_beyond) => &[403],
                    Method::GET => &[200],
                    Method::DELETE if is_erased => &[404],
                    Method::DELETE => &[200],
                    _ => &[200, 303, 400, 409, 415, 422],
                };
                is_erased |= method != Method::GET && status < 400;
                let (name, agent) = (&visitor.name, things.agent);
                assert!(
                    expected.contains(&status),
                    "{route} about {agent} gave {name} {status}"
                );
            }
        }
    }
}

#[tokio::test]
async fn every_route_answers_each_role_as_written_down() {
    every_route_against_every_role(Store::Folder).await;
}

#[tokio::test]
async fn every_route_answers_each_role_as_written_down_on_postgresql() {
    every_route_against_every_role(Store::Postgres).await;
}

async fn lists_hold_nothing_of_other_agents(store: Store) {
    let desk = Desk::open(store).await;
    let (own, others) = (&desk.own, &desk.others);
    for order in [
        ["agent", "reporter"],
        ["trigger", "digest"],
        ["thread", &others.done],
    ] {
        desk.shop.daemon.json(&["pause", order[0], order[1]]).await;
    }
    let lists = ROUTES.iter().map(|(route, _)| *route);
    let lists = lists.filter(|it| !it.contains('{') && !FOR_ALL_AGENTS.contains(it));
    let lists = lists.filter_map(|it| it.strip_prefix("GET "));
    let filtered = [
        "/api/runs?trigger=reports",
        "/api/runs?search=Remember",
        "/api/runs?status=waiting",
        "/runs?search=Remember",
        "/api/outbox?state=dead",
        "/outbox?state=dead",
        "/api/memory?agent=reporter",
    ];
    let traces = [
        "reporter",
        "digest",
        "archive",
        &others.done,
        &others.waiting,
    ];
    let has_trace = |text: String| traces.into_iter().find(|trace| text.contains(trace));
    for path in lists
        .filter(|it| *it != "/api/openapi.json")
        .chain(filtered)
    {
        let found = has_trace(desk.read("support-operator", path).await);
        assert_eq!(found, None, "{path}");
        let found = has_trace(desk.read("viewer", path).await);
        assert!(found.is_some(), "{path} shows nothing to hide");
    }

    let ids = async |path| {
        let list = desk.json("support-viewer", path).await;
        Vec::from_iter(list.as_array().unwrap().iter().map(id_of))
    };
    assert_eq!(ids("/api/runs").await, [&*own.waiting, &own.done]);
    assert_eq!(ids("/api/runs?limit=1").await, [&*own.waiting]);
    assert_eq!(ids("/api/approvals").await, [&*own.request]);
    assert_eq!(ids("/api/memory").await, [&*own.memory]);
    assert!(ids("/api/outbox").await.contains(&own.delivery));
    let status = desk.json("support-viewer", "/api/status").await;
    let counts = ["approvals", "backlog", "dead_deliveries"].map(|it| status[it].clone());
    assert_eq!(counts, [1, 1, 0]);
    let runs = json!({ "queued": 0, "running": 0, "waiting": 1 });
    assert_eq!(status["runs"], runs);
}

#[tokio::test]
async fn a_limited_person_sees_nothing_of_other_agents() {
    lists_hold_nothing_of_other_agents(Store::Folder).await;
}

#[tokio::test]
async fn a_limited_person_sees_nothing_of_other_agents_on_postgresql() {
    lists_hold_nothing_of_other_agents(Store::Postgres).await;
}

#[tokio::test]
async fn what_a_body_names_is_checked_like_a_path() {
    let desk = Desk::open(Store::Folder).await;
    let (own, others) = (&desk.own, &desk.others);
    let key = desk
        .shop
        .daemon
        .json(&["pause", "thread", &others.done])
        .await;
    desk.shop
        .daemon
        .json(&["resume", "thread", &others.done])
        .await;
    let orders = [
        (json!({ "kind": "all" }), Operator, false),
        (json!({ "name": "tickets" }), Operator, true),
        (json!({ "name": "reports" }), Operator, false),
        (json!({ "name": "support" }), Operator, true),
        (json!({ "name": "reporter" }), Operator, false),
        (json!({ "name": own.done }), Approver, true),
        (
            json!({ "kind": "thread", "name": others.done }),
            Approver,
            false,
        ),
        (key, Approver, false),
    ];
    for (order, least, is_own) in orders {
        for Visitor {
            name,
            role,
            is_limited,
            ..
        } in &desk.visitors
        {
            let may = *role >= least && (is_own || !is_limited);
            for path in ["/api/pause", "/api/resume"] {
                let status = desk.post(name, path, order.clone()).await;
                assert_eq!(
                    status,
                    if may { 200 } else { 403 },
                    "{name}: {path} {order}"
                );
            }
        }
    }
    let guess = desk.request("support-operator", Method::POST, "/api/pause");
    let guess = guess.json(&json!({ "name": "reporte" })).send().await;
    assert!(!guess.unwrap().text().await.unwrap().contains("reporter"));

    let resend = |body| desk.post("support-operator", "/api/outbox/retry", body);
    desk.shop.world.mend();
    assert_eq!(resend(json!({ "id": others.delivery })).await, 403);
    assert_eq!(resend(json!({})).await, 200);
    let run = desk.shop.daemon.run(&others.done).await;
    assert_eq!(run["deliveries"][0]["state"], "dead");
    assert_eq!(resend(json!({ "id": own.delivery })).await, 200);
}

#[tokio::test]
async fn a_sub_agents_run_belongs_to_it_and_to_the_agents_above_it() {
    let world = World::start().await;
    let project = world.project("");
    let people = "[people.ann]\nrole = 'approver'\nagents = ['support']\n\
                  [people.bob]\nrole = 'approver'\nagents = ['reporter']\n";
    project.configure(&(project.read("agent.toml") + people));
    let shop = Shop::serve(project, world).await;
    let parent = shop.ticket("tickets", "Research it").await;
    let child = id_of(&shop.daemon.ended(&parent, "done").await["children"][0]);
    // Newer than the child, so that a first page of one run holds nothing of bob's.
    let plain = shop.ticket("tickets", "Hello").await;
    let report = shop.ticket("reports", "Count").await;

    for (name, own) in [
        ("ann", vec![&plain, &child, &parent]),
        ("bob", vec![&report, &child]),
    ] {
        let token = shop.token_of(name).await;
        let get = async |path: &str| {
            let request = shop.request(Method::GET, path).bearer_auth(&token);
            request.send().await.unwrap()
        };
        let (mut listed, mut query) = (Vec::new(), "/api/runs?limit=1".to_owned());
        while let [run] = &get(&query).await.json::<Vec<Value>>().await.unwrap()[..] {
            listed.push(id_of(run));
            query = format!("/api/runs?limit=1&before={}", id_of(run));
        }
        assert_eq!(Vec::from_iter(&listed), own, "{name}");
        let reply = shop.request(Method::POST, &format!("/api/runs/{child}/reply"));
        let reply = reply.bearer_auth(&token).json(&json!({ "text": name }));
        let conversation = get(&format!("/api/runs/{child}/conversation")).await;
        for response in [reply.send().await.unwrap(), conversation] {
            assert_eq!(response.status(), if name == "ann" { 200 } else { 403 });
        }
        for id in [&parent, &child, &plain, &report] {
            let status = get(&format!("/api/runs/{id}")).await.status();
            assert_eq!(status, if own.contains(&id) { 200 } else { 403 }, "{name}");
        }
    }
}

#[tokio::test]
async fn the_journal_and_the_log_name_whoever_acted() {
    let desk = Desk::open(Store::Folder).await;
    let (own, daemon, name) = (&desk.own, &desk.shop.daemon, "support-operator");
    let act = async |path: String, body| assert_eq!(desk.post(name, &path, body).await, 200);
    let to_run = |verb| format!("/api/runs/{}/{verb}", desk.own.waiting);
    let answer = json!({ "decision": "answered", "text": "Yes" });
    let path = format!("/api/approvals/{}", desk.others.request);
    assert_eq!(desk.post("approver", &path, answer).await, 200);
    let answered = daemon.ended(&desk.others.waiting, "done").await;
    assert_eq!(records(&answered, "answered")[0]["by"], "approver");

    act(to_run("cancel"), json!({})).await;
    let cancelled = daemon.ended(&own.waiting, "cancelled").await;
    assert_eq!(cancelled["reason"], "support-operator cancelled it");
    act("/api/pause".to_owned(), json!({ "name": "support" })).await;
    assert_eq!(daemon.api("status").await["paused"][0]["by"], name);
    act(to_run("retry"), json!({})).await;
    assert_eq!(
        records(&daemon.run(&own.waiting).await, "retried")[0]["by"],
        name
    );
    act(
        "/api/triggers/tickets/fire".to_owned(),
        json!({ "subject": "Hello" }),
    )
    .await;
    let fired = daemon.run(&id_of(&daemon.api("runs").await[0])).await;
    assert_eq!(records(&fired, "arrived")[0]["by"], name);

    act("/api/resume".to_owned(), json!({ "name": "support" })).await;
    let log = daemon.log();
    let mut lines = log.lines().filter(|it| it.contains("POST /api/resume"));
    assert!(lines.any(|it| it.contains(name)), "{log}");
}

#[tokio::test]
async fn a_page_offers_a_person_the_controls_of_their_role_and_no_others() {
    let desk = Desk::open(Store::Folder).await;
    let (own, daemon) = (&desk.own, &desk.shop.daemon);
    let failed = desk.shop.ticket("tickets", "Crash").await;
    daemon.ended(&failed, "failed").await;
    daemon.json(&["pause", "reviews"]).await;
    daemon.json(&["pause", "all"]).await;
    let runs = [&own.done, &own.waiting, &failed].map(|id| format!("/runs/{id}"));
    let pages = ["/", "/runs", "/triggers", "/outbox", "/outbox?state=dead"];
    let pages = Vec::from_iter(pages.into_iter().chain(runs.iter().map(String::as_str)));
    let actions =
        regex::Regex::new(r#"method="post"[^>]* action="([^"?#]*)|formaction="([^"?#]*)"#).unwrap();
    let parameter = regex::Regex::new(r"\{\w+\}").unwrap();
    let pattern = |route| format!("^{}$", parameter.replace_all(route, "[^/]+"));
    let patterns = regex::RegexSet::new(ROUTES.iter().map(|(route, _)| pattern(route))).unwrap();
    let least_role = |action: &str| {
        let found = patterns
            .matches(&format!("POST {action}"))
            .into_iter()
            .next();
        let route = found.map(|index| ROUTES[index]);
        match action {
            "/logout" => Viewer,
            _ => route.unwrap_or_else(|| panic!("{action} is no route")).1,
        }
    };
    for visitor in &desk.visitors {
        let (name, mut html) = (&visitor.name, String::new());
        for page in &pages {
            html += &desk.read(name, page).await;
        }
        let offered = actions
            .captures_iter(&html)
            .map(|it| it.extract::<1>().1[0]);
        assert_eq!(offered.map(least_role).max(), Some(visitor.role), "{name}");
        let pauses = |kind| html.contains(&format!(r#"name="kind" value="{kind}""#));
        let operates = visitor.role == Operator;
        assert_eq!(pauses("trigger"), operates, "{name}");
        assert_eq!(pauses("all"), operates && !visitor.is_limited, "{name}");
    }
}

#[tokio::test]
async fn a_workflows_people_decide_for_its_steps() {
    let world = World::start().await;
    let project = world.project("");
    let more = "[workflows.routine]\nsteps = [{ name = 'greet', prompt = 'Hello' }, \
                    { name = 'pay', agent = 'support', prompt = 'Refund it' }]\n\
                [triggers.routine]\ntype = 'webhook'\nverify = 'none'\nworkflow = 'routine'\n\
                [people.ann]\nrole = 'approver'\nagents = ['routine']\n";
    project.configure(&(project.read("agent.toml") + more));
    let shop = Shop::serve(project, world).await;
    let direct = shop.ticket("tickets", "Refund it").await;
    let direct = id_of(&shop.daemon.request_of(&direct).await);
    let (run, token) = (shop.ticket("routine", "").await, shop.token_of("ann").await);
    let list = async |path| {
        let response = shop.request(Method::GET, path).bearer_auth(&token).send();
        response.await.unwrap().json::<Vec<Value>>().await.unwrap()
    };
    let below = eventually("a request", async || list("/api/approvals").await.pop()).await;
    for (request, status) in [(direct, 403), (id_of(&below), 200)] {
        let decide = shop.request(Method::POST, &format!("/api/approvals/{request}"));
        let decide = decide
            .bearer_auth(&token)
            .json(&json!({ "decision": "approved" }));
        assert_eq!(decide.send().await.unwrap().status(), status);
    }
    shop.daemon.ended(&run, "done").await;
    let agents = Vec::from_iter(list("/api/runs").await.iter().map(|it| it["agent"].clone()));
    assert_eq!(agents, ["support", "routine.greet", "routine"]);
}

fn rights(role: Role, agents: Option<&[&str]>) -> Rights {
    let agents = agents.map(|names| names.iter().map(ToString::to_string).collect());
    Rights { role, agents }
}

#[test]
fn what_agents_share_is_only_for_those_who_have_all_of_them() {
    let project = Project::new(
        "[models.default]\nprovider = 'openai'\nmodel = 'a'\nfallback = 'spare'\n\
         [models.spare]\nprovider = 'openai'\nmodel = 'b'\n\
         [models.rare]\nprovider = 'openai'\nmodel = 'c'\n\
         [agents.writer]\ninstructions = 'Work.'\nworkspace = 'shared'\n\
         [agents.editor]\ninstructions = 'Work.'\nworkspace = 'shared'\nmodel = 'rare'\n\
         [agents.loner]\ninstructions = 'Work.'\nworkspace = 'own'\n",
    );
    let loaded = nightdesk_config::load(&project.path("agent.toml")).unwrap();
    let policy = nightdesk_config::policy::policy(&loaded.config);
    let some = rights(Operator, Some(&["writer", "loner"]));
    let workspaces = ["writer", "editor", "loner"].map(|it| some.covers_workspace_of(it, &policy));
    assert_eq!(workspaces, [false, false, true]);
    assert!(rights(Operator, Some(&["writer", "editor"])).covers_workspace_of("writer", &policy));
    let models = ["default", "spare", "rare"].map(|it| some.covers_model(it, &policy));
    assert_eq!(models, [true, true, false]);
}

#[test]
fn links_end_only_with_a_change_that_takes_a_decision_away() {
    let (one, two): (&[&str], &[&str]) = (&["a"], &["a", "b"]);
    for (before, after, ends) in [
        (rights(Viewer, None), None, false),
        (rights(Approver, Some(one)), None, true),
        (rights(Operator, None), Some(rights(Approver, None)), false),
        (rights(Approver, None), Some(rights(Viewer, None)), true),
        (
            rights(Approver, None),
            Some(rights(Operator, Some(two))),
            true,
        ),
        (
            rights(Approver, Some(two)),
            Some(rights(Approver, Some(one))),
            true,
        ),
        (
            rights(Approver, Some(one)),
            Some(rights(Approver, Some(two))),
            false,
        ),
        (
            rights(Approver, Some(one)),
            Some(rights(Approver, None)),
            false,
        ),
    ] {
        assert_eq!(
            before.decide_more_than(after.as_ref()),
            ends,
            "{before:?} to {after:?}"
        );
    }
}
