use nightdesk_core::forge::ForgeKind::{self, GitHub, GitLab, Gitea};
use nightdesk_core::problems::Problem;
use nightdesk_forges::{ForgeSettings, GitHubConfig, GitLabConfig, GiteaConfig, RepositoryConfig};
use serde_json::{Value, from_value, json};

use crate::support::{Project, problems};

fn places(found: Vec<Problem>) -> Vec<String> {
    found.iter().map(|problem| problem.path.join(".")).collect()
}

#[test]
fn the_table_needs_one_credential_and_real_urls() {
    let check = |table: Value| {
        let config: GitHubConfig = from_value(table).unwrap();
        places(problems(|problems| config.check_table(problems)))
    };
    let app = json!({ "id": "1", "private_key": { "file": "absent.pem" } });
    assert!(check(json!({ "app": app })).is_empty());
    assert!(check(json!({ "token": { "env": "UNSET" } })).is_empty());
    assert_eq!(check(json!({})), [""]);
    assert_eq!(check(json!({ "token": "t", "app": app })), [""]);
    assert_eq!(check(json!({ "app": app, "login": "bot" })), ["login"]);
    let organisation = json!({ "app": app, "webhooks": { "acme": 1 } });
    assert_eq!(check(organisation), ["webhooks.acme"]);
    let wrong = json!({ "token": "t", "api_url": "example.com", "webhooks": { "a/b/c": 1 } });
    assert_eq!(check(wrong), ["api_url", "webhooks.a/b/c"]);
}

#[test]
fn a_site_is_named_without_its_api() {
    let check = |table: &dyn ForgeSettings| places(problems(|it| table.check_table(it)));
    for (url, expected) in [
        ("https://example.com/git/", [0, 0]),
        ("https://example.com/api/v1", [1, 0]),
        ("https://example.com/api/v4/", [0, 1]),
        ("example.com", [1, 1]),
    ] {
        let table = json!({ "url": url, "token": "t" });
        let gitea: GiteaConfig = from_value(table.clone()).unwrap();
        let gitlab: GitLabConfig = from_value(table).unwrap();
        assert_eq!(
            [check(&gitea).len(), check(&gitlab).len()],
            expected,
            "{url}"
        );
    }
}

#[test]
fn an_agent_is_told_which_key_its_tools_lack() {
    let (checkout, nested) = (
        json!({ "checkout": true }),
        json!({ "repository": "a/b/c" }),
    );
    let scheduled = json!({ "checkout": true, "repository": "a/b" });
    let cases: [(&Value, &str, &[ForgeKind], &str); 15] = [
        (&json!({}), "shell", &[], ""),
        (&json!({}), "github_issue", &[GitHub], ""),
        (&json!({}), "github_issue", &[Gitea], "[github]"),
        (&json!({}), "gitlab_issue", &[GitHub], "[gitlab]"),
        (&checkout, "shell", &[], "[github], [gitea] or [gitlab]"),
        (&checkout, "shell", &[Gitea, GitLab], ""),
        (&json!({}), "gitea_label", &[Gitea], "`labels`"),
        (&json!({}), "github_push", &[GitHub], "`checkout = true`"),
        (
            &json!({ "setup": ["make"] }),
            "shell",
            &[GitHub],
            "`checkout = true`",
        ),
        (&nested, "gitlab_issue", &[GitLab], ""),
        (&nested, "github_issue", &[GitHub], "owner/name"),
        (&scheduled, "shell", &[Gitea], ""),
        (&scheduled, "gitea_push", &[GitHub, Gitea], ""),
        (&scheduled, "shell", &[GitHub, Gitea], "more than one forge"),
        (
            &json!({ "labels": ["a,b"] }),
            "gitlab_label",
            &[GitLab],
            "comma",
        ),
    ];
    for (keys, tool, set_up, expected) in cases {
        let config: RepositoryConfig = from_value(keys.clone()).unwrap();
        let found = problems(|problems| config.check(&[tool.to_owned()], set_up, problems));
        let said: String = found.into_iter().map(|it| it.message).collect();
        let is_right = said.contains(expected) && said.is_empty() == expected.is_empty();
        assert!(is_right, "{keys} with {tool}: {said:?}");
    }
}

#[tokio::test]
async fn a_trigger_whose_results_could_never_reach_its_forge_is_refused() {
    for (trigger, expected) in [
        (
            "type = 'webhook'\nverify = 'forgejo'\nsecret = 's'\nmin_permission = 'write'",
            "",
        ),
        (
            "type = 'webhook'\nverify = 'github'\nsecret = 's'",
            "this trigger gets none",
        ),
        ("type = 'schedule'\ncron = '0 3 * * *'", "`gitea_comment`"),
        (
            "type = 'webhook'\nverify = 'gitlab'\nsecret = 's'\nmin_permission = 'write'",
            "[gitlab] table",
        ),
    ] {
        let project = Project::new(&format!(
            "[models.default]\nprovider = 'openai'\nmodel = 'any'\napi_key = 'k'\n\
             [gitea]\nurl = 'https://git.example.com'\ntoken = 't'\n[channels.answer]\ntype = 'gitea'\n\
             [agents.a]\ninstructions = 'Help.'\n[triggers.t]\nagent = 'a'\ndeliver = ['answer']\n{trigger}\n"
        ));
        let checked = project.cli(&["check"]).await;
        assert_eq!(checked.code == 0, expected.is_empty(), "{checked:#?}");
        assert!(
            format!("{}{}", checked.stdout, checked.stderr).contains(expected),
            "{checked:#?}"
        );
    }
}

#[test]
fn a_repository_is_an_owner_and_a_name() {
    for wrong in [
        "widgets",
        "a//c",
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
