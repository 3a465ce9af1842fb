//! Who gets in, and who does not.

use axum::http::Method;
use reqwest::{RequestBuilder, Response};
use serde_json::json;

use super::shop::{Shop, TOKEN, World};
use crate::support::records;

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

async fn follow(shop: &Shop, link: &str) -> Response {
    let path = &link[link.find("/login").unwrap()..];
    shop.request(Method::GET, path).send().await.unwrap()
}

fn cookie_of(response: &Response) -> &str {
    response.headers()["set-cookie"].to_str().unwrap()
}

async fn log_in(shop: &Shop) -> String {
    let response = follow(shop, &shop.login_link().await).await;
    cookie_of(&response).split(';').next().unwrap().to_owned()
}

#[tokio::test]
async fn nothing_is_served_without_the_token_even_on_loopback() {
    let shop = Shop::open("").await;
    let pages = [
        "/",
        "/runs",
        "/triggers",
        "/outbox",
        "/metrics",
        "/api/openapi.json",
        "/nowhere",
    ];
    let mut routes: Vec<_> = pages.map(|path| (Method::GET, path.to_owned())).into();
    routes.extend(super::api::documented_routes());
    routes.push((Method::POST, "/pause".to_owned()));
    for (method, path) in routes {
        let request = || shop.request(method.clone(), &path);
        assert_eq!(status(request()).await, 401, "{path}");
        for wrong in ["", &TOKEN[1..], &format!("{TOKEN}x")] {
            assert_eq!(status(request().bearer_auth(wrong)).await, 401, "{path}");
        }
    }
    let wrong = shop
        .request(Method::POST, "/login")
        .form(&[("token", "a guess")]);
    assert_eq!(status(wrong).await, 401);
    for path in ["/api/status", "/metrics", "/"] {
        let public = shop.daemon.http.get(format!("{}{path}", shop.daemon.url));
        assert_eq!(status(public.bearer_auth(TOKEN)).await, 404, "{path}");
    }
    assert!(!shop.daemon.log().contains(TOKEN));
}

#[tokio::test]
async fn the_network_gets_no_backup_token_or_link_and_cannot_name_its_caller() {
    let shop = Shop::open("").await;
    let with_token = |method, path: &str| shop.request(method, path).bearer_auth(TOKEN);
    assert_eq!(status(with_token(Method::GET, "/api/backup")).await, 404);
    assert_eq!(
        status(with_token(Method::POST, "/api/login-link")).await,
        404
    );
    assert_eq!(status(with_token(Method::GET, "/api/token")).await, 404);

    let id = shop.ticket("tickets", "Refund it").await;
    let request = shop.daemon.request_of(&id).await;
    let path = format!("/api/approvals/{}", request["id"].as_str().unwrap());
    let approve = with_token(Method::POST, &path).header("nightdesk-caller", "cli:root");
    assert_eq!(
        status(approve.json(&json!({ "decision": "approved" }))).await,
        200
    );
    let run = shop.daemon.ended(&id, "done").await;
    assert_eq!(records(&run, "answered")[0]["by"], "api");
}

#[tokio::test]
async fn a_link_works_once_and_a_session_until_logout_or_a_new_token() {
    let shop = Shop::open("").await;
    let link = shop.login_link().await;
    assert!(
        link.starts_with(&shop.admin) && !link.contains(TOKEN),
        "{link}"
    );
    let first = follow(&shop, &link).await;
    assert!(cookie_of(&first).ends_with("HttpOnly; SameSite=Lax"));
    assert_eq!(follow(&shop, &link).await.status(), 401);

    let with =
        |cookie: &str, method, path: &str| shop.request(method, path).header("cookie", cookie);
    let (leaving, staying) = (log_in(&shop).await, log_in(&shop).await);
    let page = with(&leaving, Method::GET, "/").send().await.unwrap();
    assert_eq!(page.status(), 200);
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("frame-ancestors 'none'") && !policy.contains("unsafe"));
    status(with(&leaving, Method::POST, "/logout").header("origin", &shop.admin)).await;
    assert_eq!(status(with(&leaving, Method::GET, "/")).await, 401);
    assert_eq!(status(with(&staying, Method::GET, "/")).await, 200);

    shop.daemon.write("token", "another-token-of-the-shop");
    assert_eq!(status(with(&staying, Method::GET, "/")).await, 401);
    assert_eq!(
        status(shop.request(Method::GET, "/").bearer_auth(TOKEN)).await,
        401
    );
}

#[tokio::test]
async fn another_site_cannot_act_through_a_logged_in_browser() {
    let shop = Shop::open("").await;
    let cookie = log_in(&shop).await;
    let pause = |path: &str| {
        let request = shop.request(Method::POST, path).header("cookie", &cookie);
        request.form(&[("kind", "all")])
    };
    for (name, value) in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "https://elsewhere.example"),
        ("origin", &shop.daemon.url),
        ("origin", "null"),
        ("accept", "*/*"),
    ] {
        for path in ["/pause", "/api/pause", "/logout"] {
            assert_eq!(
                status(pause(path).header(name, value)).await,
                403,
                "{name}: {value}"
            );
        }
    }
    assert_eq!(shop.daemon.api("status").await["paused"], json!([]));

    let own = pause("/pause").header("origin", &shop.admin);
    let own = own.header("referer", format!("{}//elsewhere.example/", shop.admin));
    assert_eq!(own.send().await.unwrap().headers()["location"], "/");
    assert_eq!(shop.daemon.api("status").await["paused"][0]["kind"], "all");
}

#[tokio::test]
async fn a_host_name_is_served_only_if_the_config_gives_it() {
    let shop = Shop::open("admin_url = 'https://desk.example'").await;
    let link = shop.login_link().await;
    assert!(
        link.starts_with("https://desk.example/login?code="),
        "{link}"
    );
    assert!(cookie_of(&follow(&shop, &link).await).ends_with("; Secure"));

    let cookie = log_in(&shop).await;
    let under = |host: &str, path: &str| shop.request(Method::GET, path).header("host", host);
    for host in [
        "desk.example",
        "DESK.example:443",
        "localhost:9",
        "127.0.0.1",
        "[::1]:9",
    ] {
        assert_eq!(
            status(under(host, "/").header("cookie", &cookie)).await,
            200,
            "{host}"
        );
    }
    for host in [
        "rebound.example",
        "127.0.0.1.rebound.example",
        "desk.example.rebound.example",
    ] {
        assert_eq!(
            status(under(host, "/").header("cookie", &cookie)).await,
            421,
            "{host}"
        );
        assert_eq!(status(under(host, "/login")).await, 421, "{host}");
    }
    // Prometheus may know the daemon under any name.
    assert_eq!(
        status(under("node-7", "/metrics").bearer_auth(TOKEN)).await,
        200
    );
}

#[tokio::test]
async fn without_a_token_in_the_config_one_is_made_and_kept() {
    let world = World::start().await;
    let project = world.project("");
    project.configure(&project.read("agent.toml").replace("admin_token =", "#"));
    let stopped = project.cli(&["dashboard"]).await;
    assert!(
        stopped.code == 1 && stopped.stderr.contains("nightdesk serve"),
        "{stopped:#?}"
    );
    let token = project.cli(&["dashboard", "--token"]).await.stdout;
    assert_eq!(token.trim().len(), 64);

    let shop = Shop::serve(project, world).await;
    let metrics = || shop.request(Method::GET, "/metrics");
    assert_eq!(status(metrics().bearer_auth(token.trim())).await, 200);
    assert_eq!(status(metrics().bearer_auth(TOKEN)).await, 401);
}

#[tokio::test]
async fn mistakes_in_the_settings_are_named() {
    let project = World::start().await.project("");
    project.write("token", "short");
    let served = project.cli(&["serve"]).await;
    assert!(
        served.code == 2 && served.stderr.contains("16 characters"),
        "{served:#?}"
    );

    project.configure(&project.read("agent.toml").replace("admin =", "#"));
    let off = project.cli(&["dashboard"]).await;
    assert!(
        off.code == 2 && off.stderr.contains("the dashboard is off"),
        "{off:#?}"
    );
}
