use nightdesk_core::problems::Problem;
use nightdesk_forges::github::{GitHubConfig, RepositoryConfig};
use nightdesk_host::channel::ChannelSettings;
use serde_json::{Value, from_value, json};

use crate::support::problems;

fn places(found: Vec<Problem>) -> Vec<String> {
    found.iter().map(|problem| problem.path.join(".")).collect()
}

#[test]
fn the_table_needs_one_credential_and_real_urls() {
    let check = |table: Value| {
        let config: GitHubConfig = from_value(table).unwrap();
        places(problems(|problems| config.check(problems)))
    };
    let app = json!({ "id": "1", "private_key": { "file": "absent.pem" } });
    assert!(check(json!({ "app": app })).is_empty());
    assert!(check(json!({ "token": { "env": "UNSET" } })).is_empty());
    assert_eq!(check(json!({})), [""]);
    assert_eq!(check(json!({ "token": "t", "app": app })), [""]);
    let organisation = json!({ "app": app, "webhooks": { "acme": 1 } });
    assert_eq!(check(organisation), ["webhooks.acme"]);
    let wrong = json!({ "token": "t", "api_url": "example.com", "webhooks": { "a/b/c": 1 } });
    assert_eq!(check(wrong), ["api_url", "webhooks.a/b/c"]);
}

#[test]
fn an_agent_is_told_which_key_its_tools_lack() {
    let check = |keys: Value, tool: &str, has_github: bool| {
        let config: RepositoryConfig = from_value(keys).unwrap();
        let found = problems(|problems| config.check(&[tool.to_owned()], has_github, problems));
        found.into_iter().map(|it| it.message).collect::<String>()
    };
    assert_eq!(check(json!({}), "shell", false), "");
    assert_eq!(check(json!({}), "github_issue", true), "");
    assert!(check(json!({}), "github_issue", false).contains("[github]"));
    assert!(check(json!({ "checkout": true }), "shell", false).contains("[github]"));
    assert!(check(json!({}), "github_label", true).contains("`labels`"));
    assert!(check(json!({}), "github_push", true).contains("`checkout = true`"));
    assert!(check(json!({ "setup": ["make"] }), "shell", true).contains("`checkout = true`"));
}

#[test]
fn a_repository_is_an_owner_and_a_name() {
    for wrong in [
        "widgets",
        "a/b/c",
        "acme/..",
        "/x",
        "a b/c",
        "https://github.com/a/b",
    ] {
        let error = from_value::<RepositoryConfig>(json!({ "repository": wrong })).unwrap_err();
        assert!(error.to_string().contains("owner/name"), "{error}");
    }
}

#[test]
fn redelivery_is_on_where_there_is_a_webhook_to_ask() {
    let redelivers = |table| from_value::<GitHubConfig>(table).unwrap().redelivers();
    let app = json!({ "id": "1", "private_key": "" });
    assert!(redelivers(json!({ "app": app })));
    assert!(redelivers(
        json!({ "token": "t", "webhooks": { "acme": 1 } })
    ));
    assert!(!redelivers(json!({ "token": "t" })));
    assert!(!redelivers(json!({ "app": app, "redeliver": false })));
}
