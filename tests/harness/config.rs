//! `check`

use super::{assert_has, assert_has_all};
use crate::support::Project;

const GOOD: &str = r#"[daemon]
listen = "127.0.0.1:0"

[models.default]
provider = "ollama"
model = "some-model"

[agents.triage]
instructions = """
Label it.
"""
tools = ["lookup"]

[tools.lookup]
type = "http"
url = "http://127.0.0.1:9/lookup"
description = "Look it up."
effect = "read"

[triggers.issues]
type = "webhook"
verify = "github"
secret = { env = "HOOK_SECRET" }
agent = "triage"
prompt = "Triage: {{ event.payload.issue.title }}"
deliver = ["ops"]

[channels.ops]
type = "log"
"#;

async fn errors(edits: &[(&str, &str)]) -> String {
    let config = edits.iter().fold(GOOD.to_owned(), |config, (from, to)| {
        assert_has(&config, from);
        config.replacen(from, to, 1)
    });
    let checked = Project::new(&config).cli(&["check"]).await;
    assert_eq!(checked.code, 2, "{checked:#?}");
    checked.stderr
}

#[tokio::test]
async fn all_mistakes_come_at_once_with_line_and_nearest_name() {
    let found = errors(&[
        ("127.0.0.1:0\"\n", "127.0.0.1:0\"\nretention = \"a month\""),
        ("instructions", "instrucions"),
        (
            "[\"lookup\"]\n",
            "[\"lokup\"]\nlimits = { steps = \"many\", usd = 1 }",
        ),
        ("\"read\"", "\"reed\""),
        ("agent = \"triage\"", "agent = \"triag\""),
        ("{{ event.", "{{ evnt."),
        ("[\"ops\"]", "[\"opss\"]"),
        ("\"log\"", "\"logg\""),
    ])
    .await;

    let expected = [
        ":3: error: daemon.retention: `a month` is not a length of time",
        ":9: error: agents.triage.instrucions: unknown key `instrucions`; did you mean `instructions`?",
        ":12: error: agents.triage.tools.0: unknown tool `lokup`; did you mean `lookup`?",
        ":13: error: agents.triage.limits.steps: expected a whole number, found a string",
        ":13: error: agents.triage.limits: a dollar limit needs a `price` in [models.default]",
        ":18: error: tools.lookup.effect: unknown value `reed`; did you mean `read`?",
        ":24: error: triggers.issues.agent: unknown agent `triag`; did you mean `triage`?",
        ":25: error: triggers.issues.prompt: unknown variable `evnt`; did you mean `event`?",
        ":26: error: triggers.issues.deliver.0: unknown channel `opss`; did you mean `ops`?",
        ":29: error: channels.ops.type: unknown type `logg`; did you mean `log`?",
    ];
    assert_has_all(&found, &expected);
    assert_eq!(found.lines().count(), expected.len(), "{found}");
}

#[tokio::test]
async fn each_kind_of_mistake_names_its_cause() {
    let reply =
        "type = \"mail\"\nfrom = \"desk@example.com\"\nsmtp = { host = \"smtp.example.com\" }";
    let cases: [(&[(&str, &str)], &str); 11] = [
        (&[("verify = \"github\"\n", "")], "`verify` is missing"),
        (
            &[("type = \"webhook\"\n", "")],
            "`type` is missing; it is one of `webhook`, `schedule`, `mail`",
        ),
        (&[("verify", "verfy")], "did you mean `verify`?"),
        (&[("{ env =", "{ evn =")], "secret.evn: unknown key `evn`"),
        (
            &[("[agents.triage]", "[agent.triage]")],
            "did you mean `agents`?",
        ),
        (
            &[("model = \"some-model\"", "model = \"some-model")],
            "agent.toml:6: error",
        ),
        (&[("127.0.0.1:0", "8080")], "not an IP address and port"),
        (
            &[("[channels.ops]", "[channels.\"o/ps\"]")],
            "a name is 1 to 64",
        ),
        (
            &[("tools = [", "workspace = \".\"\ntools = [")],
            "which tools must not reach",
        ),
        (
            &[(
                "[\"ops\"]",
                "[{ channel = \"ops\", text = \"{{ run.txt }}\" }]",
            )],
            "did you mean `text`?",
        ),
        (
            &[
                ("tools = [", "approvers = [\"ops\"]\ntools = ["),
                ("type = \"log\"", reply),
            ],
            "answers the event's sender",
        ),
    ];
    for (edits, expected) in cases {
        assert_has(&errors(edits).await, expected);
    }
}

#[tokio::test]
async fn a_file_saved_on_windows_works_like_a_clean_one() {
    let project = Project::new("");
    project.write(
        "agent.toml",
        format!("\u{feff}{}", GOOD.replace('\n', "\r\n")),
    );
    let config = nightdesk_config::load(&project.path("agent.toml"))
        .unwrap()
        .config;
    assert_eq!(
        config.agents["triage"].instructions,
        Some("Label it.\n".into())
    );

    let wide: Vec<u8> = format!("\u{feff}{GOOD}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    project.write("agent.toml", wide);
    assert_eq!(project.cli(&["check"]).await.code, 0);

    project.write("agent.toml", b"# M\xfcller");
    assert_has(&project.cli(&["check"]).await.stderr, "not UTF-8");
}

#[tokio::test]
async fn a_missing_secret_is_a_warning_for_check_and_an_error_for_serve() {
    let project = Project::new(GOOD);
    let (checked, served) = (project.cli(&["check"]).await, project.cli(&["serve"]).await);

    assert_eq!((checked.code, served.code), (0, 2));
    assert_has(
        &checked.stdout,
        "agent.toml:23: warning: triggers.issues.secret: cannot read the environment variable HOOK_SECRET",
    );
    assert_has_all(&served.stderr, &["triggers.issues", "HOOK_SECRET"]);
    assert_eq!(project.cli(&["runs", "list"]).await.stdout, "No runs.\n");
}

#[tokio::test]
async fn check_points_out_calls_that_will_wait_and_the_line_that_changes_it() {
    let once = GOOD.replace("effect = \"read\"", "");
    let warned = Project::new(&once).cli(&["check"]).await.stdout;
    assert_has_all(
        &warned,
        &[
            "agent.toml:12: warning",
            "the trigger `issues`",
            "`allow_untrusted = [\"lookup\"]`",
        ],
    );

    let allowed = Project::new(&once).with("agents.triage", "allow_untrusted = [\"lookup\"]");
    assert!(
        !allowed
            .cli(&["check"])
            .await
            .stdout
            .contains("wait for approval")
    );
}

#[tokio::test]
async fn an_empty_file_does_not_pass_in_silence() {
    assert_has(
        &Project::new("").cli(&["check"]).await.stdout,
        "nothing will start a run",
    );
}

#[tokio::test]
async fn init_writes_a_valid_config_and_never_over_another() {
    let project = Project::new(GOOD).env("OPENAI_API_KEY", "some-key");
    assert_eq!(project.cli(&["init"]).await.code, 1);
    assert_eq!(project.read("agent.toml"), GOOD);

    assert_eq!(project.cli(&["init", "--config", "new.toml"]).await.code, 0);
    assert_eq!(
        project.json(&["--config", "new.toml", "check"]).await["valid"],
        true
    );
}
