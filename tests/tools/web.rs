//! Requests go only to loopback servers that these tests start; other addresses are only judged.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect};
use nightdesk_tools::hosts::{Listing, is_public, listing};
use nightdesk_tools::web::{SearchConfig, WebConfig};
use serde_json::json;

use super::kit::{Kit, assert_has, complaints, config, sample};
use crate::support::Server;

pub(super) fn fetcher(hosts: &[&str]) -> Kit {
    let web: WebConfig = config(&format!("hosts = {hosts:?}"));
    Kit::new(|environment| {
        web.connect(&["fetch".to_owned()], None, environment)
            .unwrap()
    })
}

pub(super) fn searcher(keys: &str) -> Kit {
    let (search, listed): (SearchConfig, _) = (config(keys), ["web_search".to_owned()]);
    Kit::new(|environment| {
        WebConfig::default()
            .connect(&listed, Some(&search), environment)
            .unwrap()
    })
}

fn host(server: &Server) -> &str {
    server.url.trim_start_matches("http://")
}

#[test]
fn only_public_addresses_are_public() {
    let special = "0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.255 127.0.0.1 127.9.9.9 169.254.1.1 172.16.0.1 \
        172.31.255.255 192.0.0.8 192.168.0.1 198.19.0.1 203.0.113.5 224.0.0.1 255.255.255.255 :: ::1 \
        ::10.0.0.1 ::ffff:127.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2001:db8::1 2002:c0a8:1::1 \
        fc00::1 fd12::1 fe80::1 ff02::1";
    let public = "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 \
        223.255.255.255 ::ffff:8.8.8.8 64:ff9b::8.8.8.8 2001:4860::1 2a00::1";
    for (addresses, expected) in [(special, false), (public, true)] {
        for address in addresses.split_whitespace() {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[test]
fn hosts_match_whole_names_and_ports() {
    let patterns = [
        "Example.test",
        "*.docs.test",
        "localhost:8080",
        "[::1]",
        "bücher.test",
    ];
    let patterns = patterns.map(|text| text.parse().unwrap());
    for (url, expected) in [
        ("https://EXAMPLE.test./a", Listing::Named),
        ("https://www.example.test", Listing::Unlisted),
        ("https://example.test.other.test", Listing::Unlisted),
        ("https://example.test@other.test", Listing::Unlisted),
        ("https://other.test\\@example.test", Listing::Unlisted),
        ("https://a.b.docs.test", Listing::Covered),
        ("https://docs.test", Listing::Unlisted),
        ("https://mydocs.test", Listing::Unlisted),
        ("http://localhost:8080", Listing::Named),
        ("http://localhost:8081", Listing::Unlisted),
        ("http://[0::1]:9", Listing::Named),
        ("http://xn--bcher-kva.test", Listing::Named),
    ] {
        assert_eq!(listing(&patterns, &url.parse().unwrap()), expected, "{url}");
    }
}

#[tokio::test]
async fn pages_come_as_markdown_and_documents_as_text() {
    let server = Server::start(|request| async move {
        match request.uri.path() {
            "/page" => Html("<style>p{}</style><h1>Prices</h1><script>x()</script><p>See <a href='/a'>this</a>.").into_response(),
            "/latin" => ([("content-type", "text/plain; charset=\"ISO-8859-1\"; format=flowed")], &b"caf\xe9"[..]).into_response(),
            "/pdf" => sample("invoice.pdf").into_response(),
            "/docx" => ([("content-type", "text/plain")], sample("made/order.docx")).into_response(),
            "/image" => sample("dot.png").into_response(),
            "/huge" => "x".repeat(11 << 20).into_response(),
            "/loop" => Redirect::to("/loop").into_response(),
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    })
    .await;
    let kit = fetcher(&[host(&server)]);
    let at = |path| json!({"url": format!("{}/{path}", server.url)});
    let page = kit.call("fetch", at("page")).await.unwrap();
    assert_eq!(
        (page.text.as_str(), page.untrusted),
        ("# Prices\n\nSee this (/a).", true)
    );
    assert_eq!(kit.text("fetch", at("latin")).await, "café");
    let huge = kit.call("fetch", at("huge")).await.unwrap().extent;
    assert!(matches!(huge, nightdesk_core::tool::Extent::Partial(why) if why.contains("10 MiB")));
    assert_has(&kit.text("fetch", at("pdf")).await, "Invoice 1042");
    assert_has(&kit.text("fetch", at("docx")).await, "| Dock | B7 | 30 |");
    for (path, expected) in [
        ("image", "not text"),
        ("loop", "more than 10"),
        ("gone", "404"),
    ] {
        assert_has(&kit.failure("fetch", at(path)).await, expected);
    }
    let file = format!("file://{}", kit.inside("a").display());
    assert_has(
        &kit.failure("fetch", json!({"url": file})).await,
        "only http",
    );
}

#[tokio::test]
async fn a_wildcard_never_reaches_loopback_however_it_is_spelt() {
    let server = Server::answering("inner").await;
    let port = host(&server).split_once(':').unwrap().1;
    let at = |name| json!({"url": format!("http://{name}:{port}/")});
    let kit = fetcher(&["*"]);
    for name in [
        "127.0.0.1",
        "localhost",
        "2130706433",
        "0x7f.1",
        "[::ffff:127.0.0.1]",
    ] {
        assert_has(&kit.failure("fetch", at(name)).await, "private or local");
    }
    assert!(server.received().is_empty());
    assert_eq!(
        fetcher(&["*", "localhost"])
            .text("fetch", at("localhost"))
            .await,
        "inner"
    );
}

#[tokio::test]
async fn each_redirect_is_checked() {
    let inner = Server::answering("inner").await;
    let target = inner.url.clone();
    let outer = Server::start(move |_| std::future::ready(Redirect::to(&target))).await;
    let start = json!({"url": outer.url});
    assert_has(
        &fetcher(&[host(&outer)])
            .failure("fetch", start.clone())
            .await,
        "not among",
    );
    assert_has(
        &fetcher(&[host(&outer), "*"])
            .failure("fetch", start.clone())
            .await,
        "private or local",
    );
    assert!(inner.received().is_empty());
    let text = fetcher(&[host(&outer), host(&inner)])
        .text("fetch", start)
        .await;
    assert_eq!(text, format!("[Redirected to {}/]\ninner", inner.url));
}

#[tokio::test]
async fn searxng_is_asked_for_json_and_its_failures_are_not_taken_for_silence() {
    let server = Server::start(|request| async move {
        match (request.uri.path(), request.uri.query().unwrap()) {
            ("/searx/search", "format=json&q=a%26b") => {
                Json(json!({"results": [{"title": "A", "url": "https://a.test/", "content": "about\na"}]})).into_response()
            }
            ("/searx/search", "format=json&q=down") => {
                Json(json!({"results": [], "unresponsive_engines": [["bing", "timeout"]]})).into_response()
            }
            _ => StatusCode::FORBIDDEN.into_response(),
        }
    })
    .await;
    let kit = searcher(&format!("type = 'searxng'\nurl = '{}/searx/'", server.url));
    let found = kit
        .call("web_search", json!({"query": "a&b"}))
        .await
        .unwrap();
    assert_eq!(
        (found.text.as_str(), found.untrusted),
        ("1. A\nhttps://a.test/\nabout a", true)
    );
    assert_has(
        &kit.failure("web_search", json!({"query": "down"})).await,
        "engines failed",
    );
    assert_has(
        &format!("{:#}", kit.tools.probe().await.unwrap_err()),
        "search.formats",
    );
}

#[tokio::test]
async fn brave_gets_its_token() {
    let server = Server::start(|request| async move {
        let result = json!({"title": "B", "url": "https://b.test/", "description": "about b"});
        match (request.uri.path(), request.header("x-subscription-token")) {
            ("/res/v1/web/search", "right-token") => {
                Json(json!({"web": {"results": [result]}})).into_response()
            }
            _ => StatusCode::UNPROCESSABLE_ENTITY.into_response(),
        }
    })
    .await;
    let with = |key| {
        searcher(&format!(
            "type = 'brave'\nurl = '{}'\napi_key = '{key}'",
            server.url
        ))
    };
    let query = json!({"query": "b"});
    assert_eq!(
        with("right-token").text("web_search", query.clone()).await,
        "1. B\nhttps://b.test/\nabout b"
    );
    assert_has(
        &with("wrong-token").failure("web_search", query).await,
        "search.api_key",
    );
}

#[test]
fn missing_and_malformed_settings_are_reported() {
    let listed = ["fetch", "web_search"].map(String::from);
    let said = complaints(|problems| WebConfig::default().check(&listed, None, problems));
    assert_has(&said, "`fetch` needs `hosts`");
    assert_has(&said, "`web_search` needs a [search]");
    let wrong: WebConfig =
        config("hosts = ['https://a.test', 'a.test/docs', 'a*.test', '', 'a.test']");
    assert_eq!(
        complaints(|problems| wrong.check(&listed[..1], None, problems))
            .lines()
            .count(),
        4
    );
}
