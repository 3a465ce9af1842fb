//! `include`, `extends`, `reload`, and the budget of all agents together.

use serde_json::json;

use super::{Rig, assert_has, assert_has_all, example};
use crate::store::postgres::fresh_database;
use crate::support::model::{Answer, FakeModel};
use crate::support::{Project, eventually};

fn including(project: Project) -> Project {
    let config = project.read("agent.toml");
    project.write(
        "agent.toml",
        format!("include = ['conf.d/*.toml', 'teams/*/agent.toml']\n{config}"),
    );
    project.write("conf.d/.#draft.toml", "not TOML");
    project.write("teams/README", "");
    project
}

#[tokio::test]
async fn paths_and_commands_start_at_the_file_that_names_them_even_when_inherited() {
    let rig = Rig::script([
        Answer::calls([("where", json!({})), ("read_file", json!({"path": "here"}))]),
        Answer::text("Done."),
    ])
    .await;
    let project = including(rig.project("", ""));
    project.write(
        "teams/base/agent.toml",
        "\u{feff}[agents.base]\r\ninstructions = { file = 'prompt.md' }\r\nworkspace = '../../work'\r\n\
         tools = ['where', 'read_file']\r\nhooks.before_run = ['sh', 'hook.sh']\r\nlimits.steps = 1\r\n\
         [tools.where]\ntype = 'command'\ndescription = 'Where.'\neffect = 'read'\n\
         command = ['sh', '-c', 'cat name; echo \" $WORD\" | wc -c']\nenv.WORD = { command = ['cat', 'word'] }\n",
    );
    project.write(
        "conf.d/heir.toml",
        "[agents.heir]\nextends = 'middle'\nlimits.steps = 7\n[agents.middle]\nextends = 'base'\n\
         [triggers.more]\ntype = 'webhook'\nverify = 'none'\nagent = 'heir'\nprecheck = ['cat', 'name']\n",
    );
    for (file, text) in [
        ("teams/base/prompt.md", "Be the base."),
        ("teams/base/hook.sh", "touch hooked"),
        ("teams/base/name", "in base "),
        ("teams/base/word", "twelve bytes"),
        ("conf.d/name", "in conf.d"),
        ("work/here", "in work"),
    ] {
        project.write(file, text);
    }
    let daemon = project.serve().await;
    daemon
        .ended(&daemon.post("more", json!({})).await, "done")
        .await;
    let seen = rig.last();
    assert_has_all(&seen.instructions, &["Be the base.", "7 turns"]);
    assert_has(&seen.task, "in conf.d");
    assert_eq!(seen.results, ["in base 14", "in work"]);
    assert!(daemon.path("teams/base/hooked").exists());
}

#[tokio::test]
async fn a_mistake_names_its_own_file_and_line() {
    let rig = Rig::script([Answer::text("Done.")]).await;
    for (text, said) in [
        (
            "\n[agents.new]\ntols = []",
            "conf.d/a.toml:3: error: agents.new.tols",
        ),
        ("\n\n[agents", "conf.d/a.toml:3: error:"),
        (
            "[agents.worker]",
            "conf.d/a.toml:1: error: `agents.worker` is defined already, at agent.toml:",
        ),
        (
            "[daemon]\nworkers = 1",
            "conf.d/a.toml:1: error: `daemon` is defined already",
        ),
        (
            "[agents.new]\nextends = 'wroker'",
            "conf.d/a.toml:2: error: agents.new.extends",
        ),
        (
            "[agents.a]\nextends = 'b'\n[agents.b]\nextends = 'a'",
            "`a` extends `b` extends `a`",
        ),
        (
            "include = ['gone.toml']",
            "conf.d/a.toml:1: error: cannot include `gone.toml`: there is no such file",
        ),
        (
            "include = ['cnof/*.toml']",
            "cannot include `cnof/*.toml`: No such file",
        ),
        ("include = 'b.toml'", "`include` is a list of paths"),
        (
            "[agents.new]\nworkspace = '.'",
            "a.toml, which tools must not reach",
        ),
        (
            "[agents.new]\nworkspace = '../teams'",
            "an agent could add a file",
        ),
    ] {
        let project = including(rig.project("", ""));
        project.write("conf.d/a.toml", text);
        let checked = project.cli(&["check"]).await;
        assert_eq!(checked.code, 2, "{text}");
        assert_has(&checked.stderr, said);
    }
    let project = including(rig.project("", ""));
    project.write("conf.d/a.toml", "include = ['../agent.toml', '*.toml']");
    assert_eq!(project.json(&["check"]).await["valid"], true);
}

#[tokio::test]
async fn a_reload_says_what_changed_or_why_nothing_did() {
    let model = FakeModel::script(vec![Answer::text("Done.")]).await;
    let project = example("team", &model).env("TEAM_TOKEN", "a-long-token");
    let config = project.read("agent.toml");
    let price = "[models.default]\nprice = { input = 1, output = 1 }";
    project.write("agent.toml", config.replace("[models.default]", price));
    assert_has(
        &project.cli(&["reload"]).await.stderr,
        "no daemon is running",
    );
    let daemon = project.serve().await;
    assert_has(
        &daemon.cli(&["reload"]).await.stdout,
        "No table has changed",
    );

    daemon.write("conf.d/more.toml", "[agents.more]\nextends = 'support'");
    assert_has(
        &daemon.cli(&["status"]).await.stderr,
        "more.toml has changed",
    );
    daemon.write("conf.d/support.md", "Be brief.");
    std::fs::remove_file(daemon.path("conf.d/billing.toml")).unwrap();
    let reloaded = daemon.cli(&["reload"]).await;
    assert_eq!(
        (&*reloaded.stdout, &*reloaded.stderr),
        (
            "Reloaded:\n- removed agents.billing\n- added agents.more\n\
             - changed agents.support: instructions\n- removed triggers.billing\n",
            ""
        )
    );
    for (text, said) in [
        ("[agents.more]\nmodel = 'none'", "more.toml:2: error"),
        ("[agents.more]\ninstructions = { env = 'UNSET' }", "UNSET"),
    ] {
        daemon.write("conf.d/more.toml", text);
        let refused = daemon.cli(&["reload"]).await;
        assert_eq!(refused.code, 2, "{refused:?}");
        assert_has(&refused.stderr, said);
    }
    let request = daemon.hook("support").bearer_auth("a-long-token");
    request.json(&json!({"text": "Hi"})).send().await.unwrap();
    assert_has(&model.wait_for(1).await[0].instructions, "Be brief.");
}

#[tokio::test]
async fn one_budget_holds_over_all_agents_and_nodes_and_warns_at_four_fifths() {
    crate::support::clear_of_midnight().await;
    let rig = Rig::script([Answer::text("Done.").usage(1_700, 0)]).await;
    let url = fresh_database().await;
    let other = "[agents.other]\nextends = 'worker'\n\
                 [triggers.other]\ntype = 'webhook'\nverify = 'none'\nagent = 'other'";
    let daemon = format!("database = '{url}'\nlimits.tokens_per_day = 10_000\nalert_window = '1s'");
    let node = || {
        let project = rig.project("", other).with("daemon", &daemon);
        project.with("models.default", "max_output = 1_700").serve()
    };
    let nodes = [node().await, node().await];
    let post = async |index: usize| {
        let hook = ["hook", "other"][index % 2];
        nodes[index % 2].post(hook, json!({"text": "Go."})).await
    };
    for index in 0..5 {
        assert!(rig.ops.of_kind("alert").is_empty(), "{index}");
        nodes[0].ended(&post(index).await, "done").await;
    }
    let warning = rig.ops.wait_for_kind("alert", 1).await[0].to_string();
    assert_has(&warning, "8500 tokens of today's 10000 tokens");

    let held = [post(5).await, post(6).await];
    for run in &held {
        let run = nodes[0]
            .run_when(run, |run| run["status"] == "waiting")
            .await;
        assert_has(&run["reason"].to_string(), "the daily budget of all agents");
    }
    let is_told = async || (rig.ops.of_kind("alert").len() == 2).then_some(());
    eventually("one alert that it is spent", is_told).await;
    assert_eq!(rig.model.requests().len(), 5);

    for node in &nodes {
        node.configure(&node.read("agent.toml").replace("10_000", "100_000"));
        node.json(&["reload"]).await;
    }
    for run in &held {
        nodes[0].ended(run, "done").await;
    }
    let unpriced = rig
        .project("", "")
        .with("daemon", "limits.usd_per_day = 5.0");
    assert_has(
        &unpriced.cli(&["check"]).await.stderr,
        "daemon.limits: a dollar limit needs a `price`",
    );
}
