//! What `doctor` says of the sandbox, and of an agent's `check`.

use nightdesk_tools::sandbox::Machine;

use super::kit::assert_has;
use super::layers::Layers;
use super::puppet::Stage;

#[tokio::test]
async fn a_check_is_tried_on_a_copy_of_the_workspace() {
    let stage = Stage::new().await;
    let script = "cat plan ../notes && rm plan";
    for (keys, code, expected) in [
        ("sandbox.readable = ['notes']", 0, "`check` passed."),
        (
            "",
            0,
            "`check` failed: [Sandbox: ../notes is closed unless `sandbox.readable`",
        ),
        (
            "sandbox.network = true",
            0,
            "`check` was not run, as its sandbox reaches beyond",
        ),
    ] {
        let agent = format!("workspace = 'desk'\ncheck = ['sh', '-c', '{script}']\n{keys}");
        let project = Layers::Both.project(&stage, &agent);
        project.write("desk/plan", "old");
        project.write("notes", "");
        let said = project.cli(&["doctor"]).await;
        assert_has(&said.stdout, expected);
        assert_has(&said.stdout, "ok      sandbox\n");
        assert_eq!((said.code, &*project.read("desk/plan")), (code, "old"));
    }
}

#[tokio::test]
async fn a_check_that_cannot_start_is_a_problem_and_one_that_fails_is_not() {
    let stage = Stage::new().await;
    for (agent, code, expected) in [
        ("check = ['false']", 0, "and failed: exit status: 1"),
        (
            "check = ['no-such-program']",
            1,
            "`check`: cannot start `no-such-program`",
        ),
        (
            "check = ['no-such-program']\nsandbox.network = true",
            1,
            "`check`: cannot start `no-such-program`",
        ),
    ] {
        let said = stage.project("", agent).cli(&["doctor"]).await;
        assert_has(&said.stdout, expected);
        assert_eq!(said.code, code, "{said:#?}");
    }
}

#[test]
fn each_obstacle_to_namespaces_has_its_advice() {
    let advice = |change: fn(&mut Machine)| {
        let mut machine = Machine::default();
        change(&mut machine);
        let [step] = machine.advice()[..] else {
            panic!("{machine:?}");
        };
        step
    };
    assert!(Machine::default().advice().is_empty());
    assert_has(advice(|it| it.lacks_bubblewrap = true), "`bubblewrap`");
    assert_has(advice(|it| it.is_container = true), "--security-opt");
    assert_has(advice(|it| it.is_restricted_by_apparmor = true), "userns,");
    assert_has(
        advice(|it| it.has_user_namespaces_off = true),
        "max_user_namespaces",
    );
    assert_has(advice(|it| it.is_systemd_unit = true), "RestrictNamespaces");
}
