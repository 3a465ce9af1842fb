//! What declared tools and MCP servers are sent, and what their answers mean.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::support::model::{Answer, FakeModel};
use crate::support::{Project, Received, Server, eventually, records};

const ANY_ARGUMENTS: &str = "description = 'Does it.'\n\
    parameters = { type = 'object', properties = { id = {}, n = { type = 'integer' } } }";

/// A trusted run whose model calls `tool` with each of the arguments, in one turn.
struct Trial {
    project: Project,
    _servers: (FakeModel, Server),
}

#[derive(Debug)]
struct Outcome {
    fate: String,
    text: String,
    untrusted: bool,
}

impl Trial {
    async fn new(tool: &str, tables: &str, arguments: impl IntoIterator<Item = Value>) -> Self {
        let calls = Answer::calls(arguments.into_iter().map(|arguments| (tool, arguments)));
        let model = FakeModel::script(vec![calls, Answer::text("Done.")]).await;
        let ops = Server::answering("").await;
        let agent = format!("tools = ['{tool}']\nallow_untrusted = ['{tool}']\n{tables}");
        Self {
            project: Project::basic(&model, &ops, "trusted = true\nprompt = 'Go.'", &agent),
            _servers: (model, ops),
        }
    }

    async fn declared(keys: &str, arguments: impl IntoIterator<Item = Value>) -> Self {
        let table = format!("[tools.it]\n{keys}\n{ANY_ARGUMENTS}");
        Self::new("it", &table, arguments).await
    }

    fn env(self, name: &str, value: &str) -> Self {
        Self {
            project: self.project.env(name, value),
            ..self
        }
    }

    async fn outcomes(self) -> Vec<Outcome> {
        self.outcomes_for(&[json!({})]).await
    }

    async fn outcomes_for(self, payloads: &[Value]) -> Vec<Outcome> {
        let (daemon, mut outcomes) = (self.project.serve().await, Vec::new());
        for payload in payloads {
            let id = daemon.post("hook", payload.clone()).await;
            let run = daemon.ended(&id, "done").await;
            let mut calls = records(&run, "call_finished");
            calls.sort_by_key(|call| call["call"].as_u64());
            outcomes.extend(calls.iter().map(|call| Outcome {
                fate: call["fate"].as_str().unwrap().to_owned(),
                text: call["content"]["text"].as_str().unwrap().to_owned(),
                untrusted: call["untrusted"] == true,
            }));
        }
        outcomes
    }
}

fn fates(outcomes: &[Outcome]) -> Vec<&str> {
    outcomes.iter().map(|outcome| &*outcome.fate).collect()
}

fn numbered(numbers: &[i32]) -> Vec<Value> {
    numbers.iter().map(|n| json!({ "n": n })).collect()
}

fn status(number: &Value) -> StatusCode {
    StatusCode::from_u16(number.as_u64().unwrap().try_into().unwrap()).unwrap()
}

fn uris(server: &Server) -> Vec<String> {
    let received = server.received();
    received.iter().map(|it| it.uri.to_string()).collect()
}

#[tokio::test]
async fn only_a_status_that_shows_a_refusal_is_a_plain_failure() {
    let server = Server::start(async |request| (status(&request.json()["n"]), "said so")).await;
    let keys = format!("type = 'http'\nurl = '{}'", server.url);
    let (refused, open) = ([400, 429, 501, 307], [500, 503, 520, 499, 303]);
    let trial = Trial::declared(&keys, numbered(&[&refused[..], &open].concat()));
    let outcomes = trial.await.outcomes().await;
    assert_eq!(fates(&outcomes[..4]), ["failed"; 4]);
    assert_eq!(fates(&outcomes[4..]), ["unknown"; 5]);
    assert!(outcomes[4].text.contains("500") && outcomes[4].text.contains("said so"));
    assert!(outcomes[0].untrusted);

    let read = Trial::declared(&format!("{keys}\neffect = 'read'"), numbered(&[500])).await;
    assert_eq!(fates(&read.outcomes().await), ["failed"]);
}

#[tokio::test]
async fn a_command_that_fails_may_have_done_its_work() {
    let keys = r#"type = 'command'
        command = ['sh', '-c', 'echo booked; [ $1 = 9 ] && kill -9 $$; exit $1', 'sh', '{{ n }}']"#;
    let trial = Trial::declared(keys, numbered(&[0, 64, 75, 1, 70, 9])).await;
    let outcomes = trial.outcomes().await;
    assert_eq!(
        fates(&outcomes),
        [
            "worked", "failed", "failed", "unknown", "unknown", "unknown"
        ]
    );
    assert!(outcomes.iter().all(|it| it.text.contains("booked")));
}

/// A server with one tool, whose argument `n` picks an HTTP status or a JSON-RPC error.
fn mcp_answer(request: &Received) -> Response {
    if request.method != "POST" {
        return StatusCode::METHOD_NOT_ALLOWED.into_response();
    }
    let message = request.json();
    let error = |code: &Value| ("error", json!({ "code": code, "message": "said so" }));
    let (key, value) = match message["method"].as_str().unwrap() {
        _ if message["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
        "initialize" => {
            let info = json!({ "name": "bank", "version": "1" });
            let capabilities = json!({ "tools": {} });
            let result = json!({ "protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": info });
            ("result", result)
        }
        "ping" => ("result", json!({})),
        "tools/list" => {
            let tool = json!({ "name": "pay", "inputSchema": { "type": "object" } });
            ("result", json!({ "tools": [tool] }))
        }
        "tools/call" => match &message["params"]["arguments"]["n"] {
            n if n == 0 => {
                let content = [json!({ "type": "text", "text": "said so" })];
                ("result", json!({ "content": content, "isError": true }))
            }
            n if n.is_u64() => return status(n).into_response(),
            code => error(code),
        },
        _ => error(&json!(-32601)),
    };
    Json(json!({ "jsonrpc": "2.0", "id": message["id"], key: value })).into_response()
}

#[tokio::test]
async fn only_an_mcp_error_about_the_request_is_a_plain_failure() {
    let server = Server::start(async |request| mcp_answer(&request)).await;
    let table = format!("[mcp.bank]\nurl = '{}'", server.url);
    let arguments = numbered(&[-32602, 401, 403, 429, 0, -32603, -32000, 500]);
    let outcomes = Trial::new("bank__pay", &table, arguments)
        .await
        .outcomes()
        .await;
    assert_eq!(fates(&outcomes[..4]), ["failed"; 4], "{outcomes:#?}");
    assert_eq!(fates(&outcomes[4..]), ["unknown"; 4], "{outcomes:#?}");
    assert!(outcomes[4].text.contains("said so"));

    let read = Trial::new(
        "bank__pay",
        &format!("{table}\neffect = 'read'"),
        numbered(&[0]),
    )
    .await;
    assert_eq!(fates(&read.outcomes().await), ["failed"]);
}

#[tokio::test]
async fn an_answer_is_read_in_the_charset_that_it_declares() {
    let media = [("content-type", "application/json; Charset=\"ISO-8859-1\"")];
    let server = Server::start(move |_| async move { (media, &b"M\xfcller"[..]) }).await;
    let keys = format!("type = 'http'\nurl = '{}'", server.url);
    let trial = Trial::declared(&keys, [json!({})]);
    assert_eq!(trial.await.outcomes().await[0].text, "Müller");
}

#[tokio::test]
async fn a_long_number_goes_out_as_the_number_that_came_in() {
    let server = Server::answering("ok").await;
    let keys = format!(
        "type = 'http'\nurl = '{}'\nbind = {{ n = '{{{{ event.payload.card }}}}' }}",
        server.url
    );
    let trial = Trial::declared(&keys, [json!({ "id": "89445001021983048262" })]).await;
    trial
        .outcomes_for(&[json!({ "card": "89445001021983048261" })])
        .await;
    assert_eq!(
        server.received()[0].body,
        r#"{"id":"89445001021983048262","n":89445001021983048261}"#
    );
}

#[tokio::test]
async fn a_call_is_refused_if_its_event_names_nobody() {
    let nobody = [
        json!(null),
        json!(""),
        json!(" "),
        json!([]),
        json!("[secret]"),
    ];
    let mut payloads = nobody
        .map(|customer| json!({ "customer": customer }))
        .to_vec();
    payloads.extend([json!({}), json!({ "customer": "c7" })]);
    for (path, bound, sent) in [
        ("", "{{ event.payload.customer }}", "/orders?of=c7"),
        ("", "cus_{{ event.payload.customer }}", "/orders?of=cus_c7"),
        (
            "",
            "{{ event.payload[\"customer\"] | upper }}",
            "/orders?of=C7",
        ),
        ("?c={{ event.payload.customer }}", "x", "/orders?c=c7&of=x"),
    ] {
        let server = Server::answering("ok").await;
        let keys = format!(
            "type = 'http'\nmethod = 'GET'\nurl = '{}/orders{path}'\nbind.of = '{bound}'",
            server.url
        );
        let trial = Trial::declared(&keys, [json!({})]).await;
        let outcomes = trial.outcomes_for(&payloads).await;
        assert_eq!(uris(&server), [sent], "{outcomes:#?}");
    }
    let keys = "type = 'command'\ncommand = ['echo', 'of', '{{ event.payload.customer }}']";
    let outcomes = Trial::declared(keys, [json!({})])
        .await
        .outcomes_for(&payloads)
        .await;
    assert_eq!(fates(&outcomes[..6]), ["failed"; 6]);
    assert_eq!(outcomes[6].text, "of c7");
}

#[tokio::test]
async fn a_path_has_no_blank_part_but_a_query_may() {
    for id in ["{{ id }}", "{{ id | lower }}"] {
        let server = Server::answering("ok").await;
        let keys = format!(
            "type = 'http'\nmethod = 'GET'\nurl = '{}/orders/{id}?n={{{{ n }}}}'",
            server.url
        );
        let mut arguments = [json!(""), json!(" "), json!(null), json!(0)]
            .map(|id| json!({ "id": id }))
            .to_vec();
        arguments.push(json!({}));
        Trial::declared(&keys, arguments).await.outcomes().await;
        assert_eq!(uris(&server), ["/orders/0?n="]);
    }
}

#[tokio::test]
async fn a_key_in_a_url_is_masked_however_it_comes_back() {
    let server = Server::answering(
        r"/v1/Zk81hQ0pLm27/orders?k=a/b+c=d-key&format=markdown k=a%2fb%2bc%3dd%2Dkey k=a\/b+c\u003dd-key k%3Da%252Fb%252Bc%253Dd-key",
    )
    .await;
    let url = format!(
        "{}/v1/Zk81hQ0pLm27/orders?k=a%2Fb%2Bc%3Dd-key&format=markdown",
        server.url
    );
    let trial = Trial::declared("type = 'http'\nurl = { env = 'SHOP' }", [json!({})]).await;
    assert_eq!(
        trial.env("SHOP", &url).outcomes().await[0].text,
        "/v1/[secret]/orders?k=[secret]&format=markdown k=[secret] k=[secret] k%3D[secret]"
    );

    let echo = Server::start(async |request| request.uri.to_string()).await;
    let keys = format!(
        "type = 'http'\nurl = '{}/?apiKey=opensesame&team=Support-2'",
        echo.url
    );
    let outcomes = Trial::declared(&keys, [json!({})]).await.outcomes().await;
    assert_eq!(outcomes[0].text, "/?apiKey=[secret]&team=Support-2");
}

#[tokio::test]
async fn only_secrets_among_variables_are_masked() {
    let keys = "type = 'command'
        command = ['printenv', 'GIT_AUTHOR_NAME', 'KEYBOARD', 'MAX_TOKENS', 'STAGE', 'AWS_REGION', 'apiKey', 'PGPASSWORD', 'BANK', 'DB']
        env.GIT_AUTHOR_NAME = 'Ann Lee'
        env.KEYBOARD = 'dvorak'
        env.MAX_TOKENS = '100000'
        env.STAGE = { env = 'STAGE' }
        env.AWS_REGION = { file = 'region' }
        env.apiKey = 'first-one'
        env.PGPASSWORD = 'second-one'
        env.BANK = { env = 'BANK' }
        env.DB = 'postgres://shop:fourth-one@db/shop'";
    let trial = Trial::declared(keys, [json!({})]).await;
    trial.project.write("region", "\u{feff}eu-west-1\r\n");
    let trial = trial.env("STAGE", "production").env("BANK", "third-one");
    assert_eq!(
        trial.outcomes().await[0].text.replace('\n', ", "),
        "Ann Lee, dvorak, 100000, production, eu-west-1, [secret], [secret], [secret], postgres://shop:[secret]@db/shop"
    );
}

#[tokio::test]
async fn no_value_becomes_an_option() {
    let words = [
        "{% if id %}{{ id }}{% endif %}",
        "{{ '' }}{{ id | trim }}",
        "{{ [n, id] }}",
        "{% for part in [id] %}{{ part }}{% endfor %}",
    ];
    for word in words {
        let keys = format!(
            r#"type = 'command'
            command = ['echo', '{{% if id %}}-n{{% endif %}}', "{{{{ '-e' if id else none }}}}", "{word}"]"#
        );
        let arguments =
            [json!("--help"), json!(-1), json!("plain")].map(|id| json!({ "id": id, "n": 1 }));
        let outcomes = Trial::declared(&keys, arguments).await.outcomes().await;
        assert_eq!(
            fates(&outcomes),
            ["failed", "failed", "worked"],
            "{word}: {outcomes:#?}"
        );
    }
    for (words, fate) in [
        ("'echo', '--'", "worked"),
        ("'env', '--', 'echo'", "failed"),
    ] {
        let keys = format!("type = 'command'\ncommand = [{words}, '{{{{ n }}}}']");
        let outcomes = Trial::declared(&keys, numbered(&[-1]))
            .await
            .outcomes()
            .await;
        assert_eq!(fates(&outcomes), [fate]);
    }
}

#[tokio::test]
async fn a_rollback_keeps_what_a_person_did_meanwhile() {
    let gate = CancellationToken::new();
    let model = FakeModel::script(vec![Answer::status(400, "{}").after(gate.clone())]).await;
    let ops = Server::answering("").await;
    let agent = "tools = ['write_file']\nworkspace = 'desk'\nrollback = true";
    let project = Project::basic(&model, &ops, "trusted = true", agent);
    project.write("desk/plan.txt", "old");
    let daemon = project.serve().await;
    let id = daemon.task("Go.").await;
    eventually("the model call", async || model.requests().pop()).await;
    daemon.write("desk/plan.txt", "new");
    daemon.write("desk/notes/mine.txt", "mine");
    gate.cancel();

    let run = daemon.ended(&id, "failed").await;
    assert_eq!(daemon.read("desk/plan.txt"), "old");
    assert!(!daemon.path("desk/notes").exists());
    let folder = format!("data/rolled-back/{id}");
    assert!(
        run["reason"].as_str().unwrap().ends_with(&folder),
        "{}",
        run["reason"]
    );
    assert_eq!(daemon.read(&format!("{folder}/1/plan.txt")), "new");
    assert_eq!(daemon.read(&format!("{folder}/1/notes/mine.txt")), "mine");
    let mode = fs::metadata(daemon.path(folder))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o077, 0);
}

#[tokio::test]
async fn a_request_is_not_sent_without_the_filter_that_was_meant() {
    let server = Server::answering("[]").await;
    let keys = format!(
        "type = 'http'\nmethod = 'GET'\nurl = '{}/orders'",
        server.url
    );
    let calls = [json!({ "ID": 7 }), json!({ "user": 7 }), json!({ "id": 7 })];
    let outcomes = Trial::declared(&keys, calls).await.outcomes().await;
    assert!(
        outcomes[0].text.contains("did you mean `id`?"),
        "{outcomes:?}"
    );
    assert!(outcomes[1].text.contains("unknown argument `user`"));
    assert_eq!(uris(&server), ["/orders?id=7"]);
}

#[tokio::test]
async fn an_absent_argument_does_not_renumber_those_of_a_script() {
    for (script, word, said) in [
        (r#"echo "[$1] [${2}]""#, "n", Some("[] [5]")),
        (r#"echo "$#""#, "n if n", Some("1")),
        (r#"echo "$#""#, "n", None),
    ] {
        let keys = format!(
            "type = 'command'\ncommand = ['sh', '-c', '{script}', '--', '{{{{ {word} }}}}', '{{{{ id }}}}']"
        );
        let trial = Trial::declared(&keys, [json!({ "id": 5 })]).await;
        let checked = trial.project.cli(&["--json", "check"]).await;
        let objects = checked
            .stdout
            .contains("the next word takes this one's place");
        assert_eq!(objects, said.is_none(), "{}", checked.stdout);
        match said {
            Some(said) => assert_eq!(trial.outcomes().await[0].text, said),
            None => assert_eq!(checked.code, 2),
        }
    }
}

#[tokio::test]
async fn a_list_does_not_take_the_place_of_a_bound_value() {
    let keys = "type = 'command'\nbind = { who = 'ann' }\n\
        command = ['sh', '-c', 'echo $1 of $2', '--', '{{ id }}', '{{ who }}']";
    let calls = [json!({ "id": [1, "bob"] }), json!({ "id": [1] })];
    let outcomes = Trial::declared(keys, calls).await.outcomes().await;
    assert!(outcomes[0].text.contains("is a list"), "{outcomes:?}");
    assert_eq!(outcomes[1].text, "1 of ann");
}

#[tokio::test]
async fn a_template_inside_a_bound_table_is_filled() {
    let server = Server::answering("").await;
    let keys = format!(
        "type = 'http'\nurl = '{}'\nbind.filter = {{ to = ['{{{{ event.payload.user }}}}'], n = 1 }}",
        server.url
    );
    let trial = Trial::declared(&keys, [json!({})]).await;
    let outcomes = (trial.outcomes_for(&[json!({ "user": "ann" }), json!({})])).await;
    assert!(outcomes[1].text.contains("cannot be used for this event"));
    let sent = Vec::from_iter(server.received().iter().map(Received::json));
    assert_eq!(sent, [json!({ "filter": { "to": ["ann"], "n": 1 } })]);
}

#[tokio::test]
async fn a_schema_holds_in_its_formats_and_in_its_parts() {
    let server = Server::answering("").await;
    let table = format!(
        "[tools.it]\ntype = 'http'\nmethod = 'GET'\nurl = '{}'\ndescription = 'Does it.'\n\
         parameters.allOf = [{{ properties.day = {{ type = 'string', format = 'date' }} }}]\n\
         parameters.properties.options.properties.dry_run = {{}}\n\
         parameters.properties.to.format = 'email'",
        server.url
    );
    let calls = [
        json!({ "day": "2026-02-31" }),
        json!({ "options": { "dryrun": true } }),
        json!({ "to": "Sales <sales@example.com>" }),
        json!({ "day": "2026-02-28", "to": "sales@example.com" }),
    ];
    let outcomes = Trial::new("it", &table, calls).await.outcomes().await;
    assert!(outcomes[0].text.contains("date"), "{outcomes:?}");
    assert!(outcomes[1].text.contains("did you mean `dry_run`?"));
    assert!(outcomes[2].text.contains("email"), "{outcomes:?}");
    assert_eq!(uris(&server), ["/?day=2026-02-28&to=sales%40example.com"]);
}

#[tokio::test]
async fn a_large_amount_is_a_multiple_of_a_cent() {
    let server = Server::answering("").await;
    let table = format!(
        "[tools.it]\ntype = 'http'\nmethod = 'GET'\nurl = '{}'\ndescription = 'Does it.'
        parameters.properties.amount = {{ type = 'number', multipleOf = 0.01 }}",
        server.url
    );
    let calls = [19.99, 1_070_468.14, 0.015].map(|amount| json!({ "amount": amount }));
    let outcomes = Trial::new("it", &table, calls).await.outcomes().await;
    assert_eq!(fates(&outcomes), ["worked", "worked", "failed"]);
}

#[tokio::test]
async fn an_empty_list_does_not_widen_a_request() {
    for (method, required, fate) in [
        ("DELETE", "[]", "failed"),
        ("GET", "['ids']", "failed"),
        ("GET", "[]", "worked"),
    ] {
        let server = Server::answering("").await;
        let table = format!(
            "[tools.it]\ntype = 'http'\nmethod = '{method}'\nurl = '{}'\ndescription = 'Does it.'
            parameters = {{ required = {required}, properties.ids.type = 'array' }}",
            server.url
        );
        let trial = Trial::new("it", &table, [json!({ "ids": [] })]).await;
        assert_eq!(fates(&trial.outcomes().await), [fate]);
        assert_eq!(server.received().len(), usize::from(fate == "worked"));
    }
}

#[tokio::test]
async fn a_bound_text_is_sent_in_the_type_that_the_schema_gives_it() {
    let server = Server::answering("").await;
    let table = format!(
        "[tools.it]\ntype = 'http'\nurl = '{}'\ndescription = 'Does it.'
        bind = {{ n = '{{{{ event.payload.n }}}}', id = '{{{{ event.payload.n }}}}', on = '{{{{ event.payload.on }}}}' }}
        parameters.properties = {{ n.type = 'integer', id.type = 'string', on.type = 'boolean' }}",
        server.url
    );
    let trial = Trial::new("it", &table, [json!({})]).await;
    (trial.outcomes_for(&[json!({ "n": "12", "on": "false" })])).await;
    let sent = server.received()[0].json();
    assert_eq!(sent, json!({ "n": 12, "id": "12", "on": false }));
}

#[tokio::test]
async fn an_option_that_the_config_lists_can_be_chosen() {
    let table = "[tools.it]\ntype = 'command'\neffect = 'read'\ndescription = 'Does it.'
        command = ['echo', '{{ mode }}', 'fix(bot): {{ title }}']
        parameters = { required = ['mode', 'title'], properties = { mode.enum = ['--soft'], title = {} } }";
    let trial = Trial::new("it", table, [json!({ "mode": "--soft", "title": "it" })]).await;
    assert_eq!(trial.outcomes().await[0].text, "--soft fix(bot): it");
}

#[tokio::test]
async fn a_bound_value_that_is_marked_as_optional_may_be_blank() {
    let server = Server::answering("").await;
    let keys = format!(
        "type = 'http'\nurl = '{}'\nbind.a = '{{{{ event.payload.a | default(none) }}}}'
        bind.b = '{{% if event.payload.b %}}{{{{ event.payload.b }}}}{{% endif %}}'
        bind.c = '{{{{ event.payload.c if event.payload.c }}}}'",
        server.url
    );
    Trial::declared(&keys, [json!({})]).await.outcomes().await;
    assert_eq!(
        server.received()[0].json(),
        json!({ "a": null, "b": "", "c": null })
    );
}
