//! `examples/coding`

use serde_json::json;

use super::kit::assert_has;
use super::puppet::{assert_results, results};
use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::{Project, Server};

const FAULTY: &str = "    share = cents // people\n    return [share] * people";
const MENDED: &str = "    share, rest = divmod(cents, people)\n    return [share + (index < rest) for index in range(people)]";

fn edit(old: &str, new: &str) -> Answer {
    Answer::call(
        "edit_file",
        json!({"path": "bills.py", "old": old, "new": new}),
    )
}

fn example(model: &FakeModel) -> Project {
    Project::example("coding", |config| {
        let table =
            model.config() + "context = 200000\nprice = { input = 2, cached = 0.2, output = 12 }";
        config["models"]["default"] = toml::Value::Table(table.parse().unwrap());
    })
}

#[tokio::test]
async fn the_agent_mends_the_failing_test() {
    let test = || Answer::call("shell", json!({"command": "python3 -m unittest"}));
    let model = FakeModel::script(vec![
        test(),
        Answer::calls([
            ("search", json!({"pattern": "def split"})),
            ("read_file", json!({"path": "bills.py"})),
        ]),
        edit(FAULTY, MENDED),
        test(),
        Answer::text("The remainder was dropped."),
    ])
    .await;
    let project = example(&model);
    assert_eq!(project.cli(&["check"]).await.code, 0);
    let ran = project.cli(&["run", "mend"]).await;
    assert_eq!(ran.code, 0, "{ran:#?}");

    let id = project.json(&["runs", "list"]).await[0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let mut got = results(&project.json(&["runs", "show", &id]).await);
    got[1..3].sort();
    assert_results(
        &got,
        &[
            "failed: test_no_cent_is_lost",
            "worked: cents // people",
            "worked: bills.py:4:def split",
            "worked: Saved",
            "worked: OK",
        ],
    );
    assert_has(&project.read("project/bills.py"), MENDED);
    assert_has(
        &project.cli(&["runs", "show", &id]).await.stdout,
        "\n+    share, rest = divmod",
    );
}

#[tokio::test]
async fn a_false_claim_fails_the_run_and_its_edit_is_undone() {
    let model = FakeModel::script(vec![
        edit("cents // people", "334"),
        Answer::text("Mended!"),
    ])
    .await;
    let project = example(&model);
    let original = project.read("project/bills.py");
    assert_eq!(project.cli(&["run", "mend"]).await.code, 1);
    assert_has(&model.requests()[2].last, "test_even_bill");
    assert_eq!(project.read("project/bills.py"), original);
}

#[tokio::test]
async fn a_test_that_is_bent_to_pass_does_not_count_and_the_edit_is_kept_aside() {
    let bent = json!({"path": "test_bills.py", "old": "334, 334", "new": "333, 333"});
    let model = FakeModel::script(vec![
        Answer::call("edit_file", bent),
        Answer::text("Mended!"),
    ])
    .await;
    let project = example(&model);
    assert_eq!(project.cli(&["run", "mend"]).await.code, 1);
    assert_has(&model.requests()[2].last, "test_bills.py: FAILED");
    assert_has(&project.read("project/test_bills.py"), "334, 334");
    let id = project.json(&["runs", "list"]).await[0]["id"].clone();
    let kept = format!("data/rolled-back/{}/1/test_bills.py", id.as_str().unwrap());
    assert_has(&project.read(&kept), "333, 333, 333");
}

#[tokio::test]
async fn the_agent_is_told_the_guidance_its_check_and_its_limits_and_is_warned_in_time() {
    let model = FakeModel::start(Protocol::Chat, |seen| match seen.turn {
        0 => Answer::call("read_file", json!({"path": "bills.py", "start_line": 3})),
        _ if seen.last.contains("near a limit") => edit(FAULTY, MENDED),
        _ if seen.last.contains("Saved") => Answer::text("Mended."),
        turn => Answer::call("search", json!({"pattern": format!("x{turn}")})),
    })
    .await;
    let project = example(&model);
    project.configure(&(project.read("agent.toml")).replace("steps = 150", "steps = 10"));
    project.write("project/AGENTS.md", "Use tabs.\r\nNever round.\r\n");
    let ran = project.cli(&["run", "mend"]).await;
    assert_eq!(ran.code, 0, "{ran:#?}");

    let seen = model.requests();
    assert_has(&seen[0].task, "> Use tabs.\n> Never round.");
    assert!(!seen[0].instructions.contains("Use tabs"));
    assert_has(&seen[0].instructions, "python3 -m unittest");
    assert_has(&seen[0].instructions, "10 turns, 1h of work and $5.00");
    assert_has(&seen[1].last, "start_line");
    assert!(!seen[1].last.contains("def split"));
    assert_has(&seen[8].last, "2 of your 10 turns");
    assert_eq!(seen[9].text.matches("near a limit").count(), 1);
}

#[tokio::test]
async fn a_long_run_on_cached_tokens_fits_the_examples_limits() {
    let model = FakeModel::start(Protocol::Chat, |seen| {
        let answer = match seen.turn {
            0 => edit(FAULTY, MENDED),
            60 => Answer::text("Mended."),
            turn => Answer::call("search", json!({"pattern": format!("x{turn}")})),
        };
        answer.usage(20_000, 300).cached(19_000)
    })
    .await;
    let ran = example(&model).cli(&["run", "mend"]).await;
    assert_eq!((ran.code, model.requests().len()), (0, 61), "{ran:#?}");
}

#[tokio::test]
async fn a_declared_command_can_work_on_a_file_in_the_workspace() {
    let count = "type = 'command'\ndescription = 'Count.'\neffect = 'read'\n\
                 command = ['sh', '-c', 'wc -c < \"$NIGHTDESK_WORKSPACE/note\"']";
    let model = FakeModel::script(vec![
        Answer::call("write_file", json!({"path": "note", "content": "12345"})),
        Answer::call("count", json!({})),
        Answer::text("Counted."),
    ])
    .await;
    let agent = format!("tools = ['write_file', 'count']\n[tools.count]\n{count}");
    let project = Project::basic(&model, &Server::answering("").await, "", &agent);
    let daemon = project.serve().await;
    daemon.ended(&daemon.task("Count.").await, "done").await;
    assert_eq!(model.requests()[2].last, "5");
}

#[tokio::test]
async fn the_warning_comes_before_a_large_reservation_ends_the_run() {
    for limit in ["usd = 1.0", "tokens = 80_000"] {
        let model = FakeModel::start(Protocol::Chat, |seen| {
            let search = Answer::call("search", json!({"pattern": format!("x{}", seen.turn)}));
            match seen.last.contains("near a limit") {
                true => Answer::text("I stop here."),
                false => search.usage(9_000, 3_000),
            }
        })
        .await;
        let agent = format!("tools = ['search']\nlimits.{limit}");
        let dear = "context = 200_000\nmax_output = 32_000\nprice = { input = 3, output = 15 }";
        let project = Project::basic(&model, &Server::answering("").await, "", &agent);
        let daemon = project.with("models.default", dear).serve().await;
        daemon.ended(&daemon.task("Search.").await, "done").await;
        assert!(model.requests().len() > 2, "{limit}");
    }
}
