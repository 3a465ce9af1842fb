//! `examples/coding`

use serde_json::json;

use super::kit::assert_has;
use super::puppet::{assert_results, results};
use crate::support::Project;
use crate::support::model::{Answer, FakeModel};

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
        config["models"]["default"] = toml::Value::Table(model.config().parse().unwrap());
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
