use std::sync::Arc;

use axum::http::StatusCode;
use nightdesk_core::tool::{Extent, ToolError};
use nightdesk_tools::declared::ToolConfig;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::kit::{Kit, assert_has, complaints, config, pid_in, put, wait_for_end};
use crate::support::{Server, TestEnvironment, free_port};

const TERMS: &str = r#"
    description = "Does it."
    parameters = { type = "object", required = ["key"], properties = { key = {}, tags = {}, note = {} } }
"#;

fn declare(keys: &str) -> Kit {
    let tool: ToolConfig = config(&format!("{keys}\n{TERMS}"));
    assert_eq!(complaints(|problems| tool.check(problems)), "");
    Kit::new(|environment| {
        put(environment.path("token"), "Bearer t0p-s3cret\r\n");
        Arc::new(vec![tool.connect("it", environment).unwrap()])
    })
}

fn http(url: &str, keys: &str) -> Kit {
    declare(&format!("type = 'http'\nurl = '{url}'\n{keys}"))
}

fn command(words: &str, keys: &str) -> Kit {
    declare(&format!(
        "type = 'command'\neffect = 'read'\ncommand = {words}\n{keys}"
    ))
}

#[tokio::test]
async fn http_posts_json_with_its_key_and_secret_headers() {
    let server = Server::answering("shipped").await;
    let kit = http(
        &server.url,
        "headers = { Authorization = { file = 'token' }, Accept = 'text/plain' }",
    );
    let output = kit.call("it", json!({"key": "A-1"})).await.unwrap();
    assert_eq!((output.text.as_str(), output.untrusted), ("shipped", true));

    let request = &server.received()[0];
    assert_eq!(
        (request.method.as_str(), request.json()),
        ("POST", json!({"key": "A-1"}))
    );
    assert_eq!(request.header("idempotency-key"), "key-1");
    assert_eq!(request.header("authorization"), "Bearer t0p-s3cret");
    assert_eq!(
        kit.environment.secrets.mask("t0p-s3cret as text/plain"),
        "[secret] as text/plain"
    );
}

#[tokio::test]
async fn arguments_stay_text_in_a_url() {
    let server = Server::answering("").await;
    let kit = http(
        &format!("{}/orders/{{{{ key }}}}?v=2", server.url),
        "method = 'GET'\ntrusted = true",
    );
    let arguments = json!({"key": "a/../b?c=d#é", "tags": ["x&y", 2]});
    let output = kit.call("it", arguments).await.unwrap();
    assert_eq!(
        (output.text.as_str(), output.untrusted),
        ("HTTP 200 OK", false)
    );
    assert_eq!(
        server.received()[0].uri,
        "/orders/a%2F..%2Fb%3Fc%3Dd%23%C3%A9?v=2&tags=x%26y&tags=2"
    );
    assert_has(
        &kit.failure("it", json!({"key": ".."})).await,
        "cannot be used in its path",
    );
    assert_has(
        &kit.failure("it", json!({"key": "a", "v": 3})).await,
        "unknown argument `v`",
    );
    assert_eq!(server.received().len(), 1);
}

#[tokio::test]
async fn bound_arguments_are_hidden_and_cannot_be_set() {
    let server = Server::answering("ok").await;
    let kit = http(
        &server.url,
        "bind = { key = '{{ event.payload.account }}', by = 'from {{ event.payload.from }}', max = 5 }",
    );
    let schema = kit.tool("it").await.spec().parameters.clone();
    assert_eq!(
        schema,
        json!({"type": "object", "required": [], "properties": {"tags": {}, "note": {}}})
    );
    kit.text("it", json!({"key": 8, "KEY": 9, "note": "{{ event.id }}"}))
        .await;
    assert_eq!(
        server.received()[0].json(),
        json!({"note": "{{ event.id }}", "key": 7, "by": "from ann@example.test", "max": 5})
    );

    let unbound = http(&server.url, "bind = { key = '{{ event.payload.absent }}' }");
    assert_has(&unbound.failure("it", json!({})).await, "bind.key");
    assert_eq!(server.received().len(), 1);
}

#[tokio::test]
async fn http_tells_a_refusal_from_an_unknown_outcome() {
    let statuses = [StatusCode::CONFLICT, StatusCode::GATEWAY_TIMEOUT];
    let server = Server::start(move |request| async move { (statuses[request.index], "no") }).await;
    let kit = http(&server.url, "");
    assert_eq!(kit.failure("it", json!({})).await, "HTTP 409 Conflict\nno");
    assert!(matches!(
        kit.call("it", json!({})).await,
        Err(ToolError::Unknown(_))
    ));

    let closed = http(&format!("http://127.0.0.1:{}/hidden-path", free_port()), "");
    let failure = closed.failure("it", json!({})).await;
    assert!(
        failure.contains("nothing was done") && !failure.contains("hidden-path"),
        "{failure}"
    );

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let rude = http(&format!("http://{}", listener.local_addr().unwrap()), "");
    let hang_up = async { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
    let (outcome, _) = tokio::join!(rude.call("it", json!({})), hang_up);
    assert!(matches!(outcome, Err(ToolError::Unknown(_))), "{outcome:?}");
}

#[tokio::test]
async fn a_result_that_is_cut_or_garbled_says_so() {
    let huge = Server::start(|_| async { "x".repeat(9 << 20) }).await;
    let latin = Server::start(|_| async { &b"M\xfcller"[..] }).await;
    for (kit, clause) in [
        (http(&huge.url, ""), "first 8 MiB"),
        (http(&latin.url, ""), "not valid UTF-8"),
        (
            command("['head', '-c', '9M', '/dev/zero']", ""),
            "first 8 MiB",
        ),
        (command(r"['printf', 'M\374ller']", ""), "not valid UTF-8"),
    ] {
        let output = kit.call("it", json!({})).await.unwrap();
        assert!(output.text.len() <= 8 << 20);
        assert!(matches!(output.extent, Extent::Partial(why) if why.contains(clause)));
    }
}

#[tokio::test]
async fn a_success_whose_body_is_lost_is_still_a_success() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let kit = http(&format!("http://{}", listener.local_addr().unwrap()), "");
    let break_off = async {
        let mut stream = listener.accept().await.unwrap().0;
        while stream.read_u8().await.unwrap() != b'}' {}
        let start = b"HTTP/1.1 201 Created\r\ncontent-length: 99\r\n\r\n{";
        stream.write_all(start).await.unwrap();
    };
    let output = tokio::join!(kit.call("it", json!({})), break_off)
        .0
        .unwrap();
    assert_eq!(output.text, "HTTP 201 Created");
    assert!(matches!(output.extent, Extent::Partial(why) if why.contains("lost")));
}

#[tokio::test]
async fn a_template_may_provide_for_a_blank_value() {
    let kit = command(
        r#"["echo", "{{ note }}", "{% if event.payload.team %}{{ event.payload.team }}{% endif %}"]"#,
        r#"bind.note = "{{ event.payload.lang | default('en') }}""#,
    );
    assert_eq!(kit.text("it", json!({})).await, "en");
}

#[test]
fn a_binding_is_all_that_a_call_takes_from_its_event() {
    let environment = TestEnvironment::new();
    put(
        environment.environment.path("url"),
        "http://a.test/{{ event.payload.user }}",
    );
    let binding = |keys: &str, user: &str, text: &str| {
        let tool: ToolConfig = config(&format!("{keys}\n{TERMS}"));
        tool.connect("it", &environment.environment).unwrap();
        tool.binding(
            &environment
                .run(1, json!({"user": user, "text": text}))
                .event,
        )
    };
    for keys in [
        "type = 'http'\nurl = 'http://a.test'\nbind.of = 'cus_{{ event.payload.user }}'",
        "type = 'http'\nurl = 'http://a.test/{{ event.payload[\"user\"] }}/{{ key }}'",
        "type = 'http'\nurl = { file = 'url' }",
        "type = 'command'\ncommand = ['echo', '{% if event.payload.user == \"ann\" %}a{% endif %}']",
    ] {
        assert_eq!(binding(keys, "ann", "a"), binding(keys, "ann", "b"));
        assert_ne!(binding(keys, "ann", "a"), binding(keys, "bob", "a"));
        assert_ne!(binding(keys, "ann", "a"), binding(keys, "", "a"));
    }
    let fixed = "type = 'command'\ncommand = ['echo', '{{ key }}']\nbind.max = '5'";
    assert!(binding(fixed, "ann", "a").is_null());
}

#[tokio::test]
async fn each_argument_of_a_command_is_one_word() {
    let kit = command(
        r#"["printf", "<%s>", "{{ key }}", "{{ note }}", "{{ tags }}", "n={{ note }}"]"#,
        "",
    );
    let arguments = json!({"key": "a b; $(echo c)", "tags": ["d", 1]});
    assert_eq!(
        kit.text("it", arguments).await,
        "<a b; $(echo c)><d><1><n=>"
    );
    assert_has(
        &kit.failure("it", json!({"key": "--help"})).await,
        "for an option",
    );

    let ended = command(r#"["printf", "--", "{{ key }}"]"#, "");
    assert_eq!(ended.text("it", json!({"key": "--help"})).await, "--help");
}

#[tokio::test]
async fn a_command_gets_its_own_environment_and_the_arguments_on_stdin() {
    let kit = command(
        r#"["sh", "-c", "cat; env; echo oops >&2; exit 3"]"#,
        "env = { COLOUR = 'green' }",
    );
    let text = kit.failure("it", json!({"key": 1})).await;
    for part in [
        r#"{"key":1}"#,
        "COLOUR=green",
        "NIGHTDESK_IDEMPOTENCY_KEY=key-1",
        "[stderr]\noops\n[exit status: 3]",
    ] {
        assert_has(&text, part);
    }
    let names = text
        .lines()
        .filter_map(|line| Some(line.split_once('=')?.0));
    let inherited: Vec<_> = names
        .filter(|name| std::env::var_os(name).is_some())
        .collect();
    let harmless = ["PATH", "HOME", "LANG", "LC_ALL", "TZ", "PWD", "SHLVL", "_"];
    assert!(
        inherited.iter().all(|name| harmless.contains(name)),
        "{inherited:?}"
    );
}

#[tokio::test]
async fn a_time_out_ends_the_whole_group_and_leaves_the_outcome_unknown() {
    let kit = command(
        r#"["sh", "-c", "sleep 300 & echo $! > pid; wait"]"#,
        "timeout = '5s'",
    );
    assert!(matches!(
        kit.call("it", json!({})).await,
        Err(ToolError::Unknown(_))
    ));
    wait_for_end(&pid_in(&kit.environment.path("pid")).await).await;
}

#[test]
fn mistakes_are_reported_at_their_keys() {
    for (keys, expected) in [
        (
            "type = 'http'\nurl = 'http://{{ key }}.test/'",
            "url: a template may stand",
        ),
        (
            "type = 'http'\nurl = 'ftp://a.test/'",
            "url: it must be a URL",
        ),
        (
            "type = 'http'\nurl = 'http://a.test/{{ kye }}'",
            "url: unknown variable `kye`",
        ),
        (
            "type = 'http'\nurl = 'http://a.test'\nheaders = { 'a b' = 'c' }",
            "headers.a b:",
        ),
        (
            "type = 'command'\ncommand = []",
            "command: name the program",
        ),
        ("type = 'command'\ncommand = ['{{ key }}']", "command.0:"),
        (
            "type = 'command'\ncommand = ['/bin/sh', '-c', 'echo {{ key }}']",
            "command.2: the model's",
        ),
        (
            "type = 'command'\ncommand = ['true']\nbind = { a = '{{ key }}' }",
            "bind.a: unknown variable",
        ),
        (
            "type = 'command'\ncommand = ['true']\ntimeout = '0s'",
            "timeout:",
        ),
    ] {
        let tool: ToolConfig = config(&format!("{keys}\n{TERMS}"));
        assert_has(&complaints(|problems| tool.check(problems)), expected);
    }
    let tool: ToolConfig = config(
        "type = 'command'\ncommand = ['true']\ndescription = 'x'\nparameters.properties.a.type = 'text'",
    );
    assert_has(
        &complaints(|problems| tool.check(problems)),
        "parameters: it is not a valid JSON Schema",
    );
}
