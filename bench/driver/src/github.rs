//! An event in the shape of GitHub's, which is mostly links: 30 kB in some 400 values.

use serde_json::{Value, json};

const API: &str = "https://api.github.com";
const REPOSITORY: &str = "example-organization/parcel-tracking-service";
const USER_LINKS: &str = "avatar html followers following gists starred subscriptions \
    organizations repos events received_events";
const REPOSITORY_LINKS: &str = "html forks keys collaborators teams hooks issue_events events \
    assignees branches tags blobs git_tags git_refs trees statuses languages stargazers \
    contributors subscribers subscription commits git_commits comments issue_comment contents \
    compare merges archive downloads issues pulls milestones notifications labels releases \
    deployments git ssh clone svn";
const ISSUE_LINKS: &str = "repository labels comments events html timeline";

pub fn issue_opened(number: usize, title: &str, body: &str) -> Value {
    let home = format!("{API}/repos/{REPOSITORY}");
    let label = |id| {
        let fields =
            json!({ "id": id, "name": format!("area-{id}"), "color": "d73a4a", "default": false });
        linked(fields, &format!("{home}/labels/area-{id}"), "")
    };
    let issue = json!({
        "number": number,
        "state": "open",
        "title": title,
        "body": body,
        "user": user(number),
        "labels": Value::from_iter((0..20).map(label)),
        "assignee": user(0),
        "assignees": Value::from_iter((0..10).map(user)),
        "milestone": { "number": 1, "title": "Next release", "creator": user(1) },
    });
    let repository =
        json!({ "id": 1, "full_name": REPOSITORY, "private": false, "owner": user(2) });
    json!({
        "action": "opened",
        "issue": linked(issue, &format!("{home}/issues/{number}"), ISSUE_LINKS),
        "repository": linked(repository, &home, REPOSITORY_LINKS),
        "organization": user(2),
        "sender": user(number),
    })
}

fn user(id: usize) -> Value {
    let login = format!("example-contributor-{id}");
    let fields = json!({
        "login": login,
        "id": id,
        "node_id": format!("MDQ6VXNlcj{id:010}"),
        "gravatar_id": "",
        "type": "User",
        "user_view_type": "public",
        "site_admin": false,
    });
    linked(fields, &format!("{API}/users/{login}"), USER_LINKS)
}

fn linked(mut object: Value, url: &str, links: &str) -> Value {
    object["url"] = url.into();
    for link in links.split_whitespace() {
        object[format!("{link}_url")] = format!("{url}/{link}{{/id}}").into();
    }
    object
}
