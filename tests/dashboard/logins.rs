//! A person's own links, sessions and tokens, from their making to their end.

use std::process::Command;

use axum::http::Method;
use nightdesk_host::http;
use reqwest::{RequestBuilder, Response};
use serde_json::json;

use super::browser::Browser;
use super::shop::{Shop, TOKEN, World};
use crate::mail::servers::{Process, make_certificate};
use crate::store::postgres::fresh_database;
use crate::support::{Project, free_port, records, repository};

const ANN: &str = "[people.ann]\nrole = 'approver'\n";
const BOB: &str = "[people.bob]\nrole = 'viewer'\n";

/// Replaces the people at the config's end.
fn list(project: &Project, people: &[&str]) {
    let config = project.read("agent.toml");
    let rest = config.split("[people.").next().unwrap();
    project.configure(&format!("{rest}{}", people.concat()));
}

async fn shop_of(daemon: &str, people: &[&str]) -> Shop {
    let world = World::start().await;
    let project = world.project(daemon);
    list(&project, people);
    Shop::serve(project, world).await
}

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

fn first_cookie(response: &Response) -> String {
    let cookie = response.headers()["set-cookie"].to_str().unwrap();
    cookie.split(';').next().unwrap().to_owned()
}

async fn link_of(shop: &Shop, name: &str) -> String {
    let printed = shop.daemon.json(&["dashboard", "--as", name]).await;
    printed["url"].as_str().unwrap().to_owned()
}

fn visit(shop: &Shop, method: Method, link: &str) -> RequestBuilder {
    shop.request(method, &link[link.find("/login").unwrap()..])
}

/// Every way in that a person can have.
struct Keys {
    token: String,
    cookie: String,
}

impl Keys {
    async fn of(shop: &Shop, name: &str) -> Self {
        let login = visit(shop, Method::GET, &link_of(shop, name).await);
        Self {
            cookie: first_cookie(&login.send().await.unwrap()),
            token: shop.token_of(name).await,
        }
    }

    /// What the token and the session both get.
    async fn get(&self, shop: &Shop, method: Method, path: &str) -> u16 {
        let request = || (shop.request(method.clone(), path)).header("origin", &shop.admin);
        let by_token = status(request().bearer_auth(&self.token)).await;
        assert_eq!(
            status(request().header("cookie", &self.cookie)).await,
            by_token
        );
        by_token
    }

    async fn work(&self, shop: &Shop) -> bool {
        let status = self.get(shop, Method::GET, "/").await;
        assert!([200, 401].contains(&status), "{status}");
        status == 200
    }
}

#[tokio::test]
async fn access_ends_at_the_reload_and_the_same_name_does_not_revive_it() {
    let mut shop = shop_of("", &[ANN, BOB]).await;
    let (ann, bob) = (Keys::of(&shop, "ann").await, Keys::of(&shop, "bob").await);
    let unused = [link_of(&shop, "ann").await, link_of(&shop, "ann").await];
    shop.daemon.kill_and_restart().await;
    shop.find_admin().await;
    assert_eq!(shop.token_of("ann").await, ann.token);
    assert_eq!(ann.get(&shop, Method::POST, "/api/approvals/x").await, 415);
    let swapped = ann.token.replace("ann.", "bob.");
    assert_eq!(
        status(shop.request(Method::GET, "/").bearer_auth(swapped)).await,
        401
    );

    list(&shop.daemon, &[&ANN.replace("approver", "viewer"), BOB]);
    shop.daemon.reload().await;
    assert_eq!(ann.get(&shop, Method::POST, "/api/approvals/x").await, 403);
    assert!(ann.work(&shop).await);

    for (people, link) in [&[BOB][..], &[ANN, BOB]].into_iter().zip(unused) {
        list(&shop.daemon, people);
        shop.daemon.reload().await;
        assert!(!ann.work(&shop).await && bob.work(&shop).await);
        assert_eq!(status(visit(&shop, Method::GET, &link)).await, 401);
    }
    let again = Keys::of(&shop, "ann").await;
    assert!(again.work(&shop).await && !ann.work(&shop).await);

    // A removal that the daemon learns of at its start is as final.
    for people in [&[BOB][..], &[ANN, BOB]] {
        list(&shop.daemon, people);
        shop.daemon.kill_and_restart().await;
    }
    shop.find_admin().await;
    assert!(!again.work(&shop).await && bob.work(&shop).await);
    shop.daemon.write("token", "another-token-of-the-shop");
    assert!(!bob.work(&shop).await);
}

#[tokio::test]
async fn a_token_can_be_had_before_the_first_start_and_only_for_a_listed_name() {
    let world = World::start().await;
    let project = world.project("");
    list(&project, &[ANN]);
    let unknown = project.cli(&["dashboard", "--as", "anne", "--token"]).await;
    assert!(
        unknown.code == 2 && unknown.stderr.contains("did you mean `ann`?"),
        "{unknown:#?}"
    );
    let token = project.cli(&["dashboard", "--as", "ann", "--token"]).await;
    let shop = Shop::serve(project, world).await;
    let runs = shop.request(Method::GET, "/api/runs");
    assert_eq!(status(runs.bearer_auth(token.stdout.trim())).await, 200);
    let on_network = shop.request(Method::GET, "/api/people/ann/token");
    assert_eq!(status(on_network.bearer_auth(TOKEN)).await, 404);
}

#[tokio::test]
async fn a_viewer_gets_no_link_to_a_request_and_links_end_when_someone_may_decide_less() {
    let shop = shop_of("public_url = 'https://desk.example'", &[ANN, BOB]).await;
    let link_for = async |count: usize| {
        shop.ticket("tickets", "Refund it").await;
        let sent = shop.world.ops.wait_for_kind("approval", count).await;
        let link = sent[count - 1]["link"].as_str().unwrap();
        link.replace("https://desk.example", &shop.daemon.url)
    };
    let works = async |link: &str| status(shop.daemon.http.get(link)).await == 200;
    let first = link_for(1).await;
    let (signature, viewer) = (
        first.rsplit('/').next().unwrap(),
        shop.token_of("bob").await,
    );
    let run = format!(
        "runs/{}",
        shop.daemon.api("runs").await[0]["id"].as_str().unwrap()
    );
    for path in [
        "",
        "outbox",
        &run,
        "api/approvals",
        "api/outbox",
        &format!("api/{run}"),
    ] {
        let page = shop
            .request(Method::GET, &format!("/{path}"))
            .bearer_auth(&viewer);
        let page = page.send().await.unwrap().text().await.unwrap();
        assert!(
            page.contains("refund") && !page.contains(signature),
            "/{path}: {page}"
        );
    }
    list(&shop.daemon, &[ANN]);
    shop.daemon.reload().await;
    assert!(works(&first).await);
    list(&shop.daemon, &[BOB]);
    shop.daemon.reload().await;
    assert!(!works(&first).await);
    assert!(works(&link_for(2).await).await);
}

#[tokio::test]
async fn a_preview_does_not_use_a_link_up() {
    let shop = shop_of("", &[ANN]).await;
    let link = link_of(&shop, "ann").await;
    let get = || visit(&shop, Method::GET, &link);
    for preview in [
        visit(&shop, Method::HEAD, &link),
        get().header("sec-purpose", "prefetch;prerender"),
        get().header("user-agent", "Slackbot-LinkExpanding 1.0"),
        get().header("user-agent", "TelegramBot (like TwitterBot)"),
    ] {
        let response = preview.send().await.unwrap();
        assert_eq!(response.status(), 200);
        assert!(!response.headers().contains_key("set-cookie"));
    }
    let (_, code) = link.split_once("code=").unwrap();
    let button = shop.request(Method::POST, "/login").form(&[("code", code)]);
    assert_eq!(status(button).await, 303);
    assert_eq!(status(get()).await, 401);
}

#[tokio::test]
async fn logging_in_never_leads_to_another_site() {
    let shop = shop_of("", &[]).await;
    for (next, expected) in [
        (
            "/runs?status=failed&search=a%20b",
            "/runs?status=failed&search=a%20b",
        ),
        ("https://elsewhere.example/runs", "/runs"),
        ("//elsewhere.example", "/"),
        ("/\\elsewhere.example", "/"),
        ("/\t/elsewhere.example", "/"),
        ("/.//elsewhere.example", "/elsewhere.example"),
        ("javascript:alert(1)", "/"),
        ("httpx:/\\elsewhere.example", "/elsewhere.example"),
        ("/runs\r\nSet-Cookie: é", "/runsSet-Cookie:%20%C3%A9"),
        ("/login?code=1", "/"),
    ] {
        let login = shop.request(Method::POST, "/login");
        let login = login.form(&[("token", TOKEN), ("next", next)]);
        let response = login.send().await.unwrap();
        assert_eq!(response.headers()["location"], expected, "{next:?}");
    }
}

#[tokio::test]
async fn logging_in_by_link_or_token_leads_to_the_page_that_was_asked_for() {
    let (shop, browser) = tokio::join!(shop_of("", &[ANN]), Browser::start());
    shop.visit(&browser, "/runs?status=failed").await;
    browser.sees("Log in").await;
    browser.open(&link_of(&shop, "ann").await).await;
    browser.sees("ann (approver)").await;
    browser.until("location.search == '?status=failed'").await;

    browser.click("Log out").await;
    browser.sees("paste the token").await;
    shop.visit(&browser, "/outbox").await;
    browser.fill("token", "a slip").await;
    browser.click("Log in").await;
    browser.sees("That token is wrong").await;
    browser.fill("token", &shop.token_of("ann").await).await;
    browser.click("Log in").await;
    browser.sees("ann (approver)").await;
    browser.until("location.pathname == '/outbox'").await;

    // An open page finds out by itself.
    let id = shop.ticket("tickets", "Refund it").await;
    shop.visit(&browser, &format!("/runs/{id}")).await;
    browser.sees("Refund it").await;
    list(&shop.daemon, &[ANN, "agents = ['reporter']\n"]);
    shop.daemon.reload().await;
    assert!(!browser.sees("role is only for").await.contains("Refund it"));
    shop.visit(&browser, "/outbox").await;
    list(&shop.daemon, &[]);
    shop.daemon.reload().await;
    browser.sees("paste the token").await;
}

/// The server block in the manual, in front of these daemons. They take turns.
async fn nginx(project: &Project, port: u16, shops: &[&Shop]) -> Process {
    let (dir, manual) = (project.path(""), repository().join("docs/dashboard.md"));
    let manual = std::fs::read_to_string(manual).unwrap();
    let (_, block) = manual.split_once("```nginx\n").unwrap();
    let server = (block.split("```").next().unwrap())
        .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
        .replace("/etc/ssl/nightdesk", dir.to_str().unwrap())
        .replace("127.0.0.1:8081", "nodes");
    let nodes = shops
        .iter()
        .map(|it| it.admin.replace("http://", "server ") + ";");
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let folders = folders.map(|name| format!("{name}_temp_path {name};"));
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}\n\
         http {{ access_log access.log; {} upstream nodes {{ {} }}\n{server} }}",
        folders.concat(),
        nodes.collect::<String>()
    );
    project.write("nginx.conf", config);
    make_certificate(&dir);
    let mut nginx = Command::new("/usr/sbin/nginx");
    (nginx.arg("-p").arg(&dir)).args(["-c", "nginx.conf", "-e", "error.log"]);
    Process::listening(&mut nginx, &[port]).await
}

#[tokio::test]
async fn a_person_logs_in_and_decides_through_a_tls_proxy_before_two_nodes() {
    let (port, database) = (free_port(), fresh_database().await);
    let url = format!("https://127.0.0.1:{port}");
    let daemon = format!("database = '{database}'\nadmin_url = '{url}'");
    let first = shop_of(&daemon, &[ANN]).await;
    let second = shop_of(&daemon, &[ANN]).await;
    let _nginx = nginx(&first.daemon, port, &[&first, &second]).await;
    let id = first.ticket("tickets", "Refund it").await;
    first.daemon.request_of(&id).await;

    let browser = Browser::start().await;
    browser.accept_any_certificate().await;
    browser.open(&format!("{url}/runs/{id}")).await;
    browser.sees("Log in").await;
    let link = link_of(&second, "ann").await;
    browser.open(&link).await;
    browser.sees("ann (approver)").await;
    browser
        .until(&format!("location.href == '{url}/runs/{id}'"))
        .await;
    browser.click("Approve").await;
    let run = second.daemon.ended(&id, "done").await;
    assert_eq!(records(&run, "answered")[0]["by"], "ann");
    for page in ["/", "/runs", "/triggers", "/outbox"] {
        browser.open(&format!("{url}{page}")).await;
        browser.sees("ann (approver)").await;
    }
    assert_eq!(json!(browser.complaints().await), json!([]));
    let (_, code) = link.split_once("code=").unwrap();
    assert!(!first.daemon.read("access.log").contains(code));

    let root = reqwest::Certificate::from_pem(first.daemon.read("cert.pem").as_bytes());
    let client = http::client().no_proxy().tls_certs_only([root.unwrap()]);
    let request = client.build().unwrap().get(format!("{url}/api/runs"));
    assert_eq!(
        status(request.bearer_auth(first.token_of("ann").await)).await,
        200
    );
}

#[tokio::test]
async fn logins_hold_on_every_node_and_end_on_all_at_the_first_reload() {
    let daemon = format!("database = '{}'", fresh_database().await);
    let first = shop_of(&daemon, &[ANN, BOB]).await;
    let second = shop_of(&daemon, &[ANN, BOB]).await;
    let (ann, bob) = (
        Keys::of(&first, "ann").await,
        Keys::of(&second, "bob").await,
    );
    let link = link_of(&first, "ann").await;
    assert_eq!(status(visit(&second, Method::GET, &link)).await, 303);
    assert_eq!(status(visit(&first, Method::GET, &link)).await, 401);
    assert!(ann.work(&second).await && bob.work(&first).await);

    list(&first.daemon, &[BOB]);
    first.daemon.reload().await;
    for node in [&first, &second] {
        assert!(!ann.work(node).await && bob.work(node).await);
    }
}
