//! An exported case expects the changes that were made, as people decided them.

use serde_json::{Value, json};

use super::shop::{Shop, case, eval, instructed, run};
use crate::support::Project;
use crate::support::model::Answer;

/// It refunds the orders in its instructions, or else order 7, and never gives the same reason twice.
async fn shop() -> Shop {
    Shop::with(|seen| {
        let orders = seen
            .instructions
            .lines()
            .next()
            .unwrap()
            .strip_prefix("Orders:");
        let refund = |order: &str| {
            let why = format!("The lamp came broken, see note {}.", seen.index);
            (
                "refund",
                json!({ "order": order.parse::<u8>().unwrap(), "why": why }),
            )
        };
        let calls = Vec::from_iter(orders.unwrap_or("7").split_whitespace().map(refund));
        match seen.turn {
            0 if !calls.is_empty() => Answer::calls(calls),
            _ => Answer::text("Over."),
        }
    })
    .await
}

/// Of the newest run's case, which must pass under the config that made it.
async fn failures_under(project: &Project, config: String) -> String {
    project.write("other.toml", config);
    let (_, sheets) = eval(project, &["--last", "1", "--against", "other.toml"]).await;
    assert_eq!(sheets[0]["score"]["rate"], 1.0, "{sheets:#}");
    let trials = sheets[1]["cases"].as_object().unwrap().values().next();
    let failures = trials.unwrap()[0]["failures"].as_array().unwrap().iter();
    Vec::from_iter(failures.filter_map(Value::as_str)).join("\n")
}

const ASK: &str = "ask = ['refund']";

#[tokio::test]
async fn a_denied_call_need_not_be_tried_and_must_not_go_unasked() {
    let shop = shop().await;
    let daemon = shop.project("", ASK).serve().await;
    let id = daemon.task("Refund me").await;
    let request = daemon.request_of(&id).await;
    daemon
        .json(&["deny", request["id"].as_str().unwrap(), "Fraud."])
        .await;
    daemon.ended(&id, "done").await;

    assert_eq!(
        failures_under(&daemon, instructed(&daemon, "Orders:")).await,
        ""
    );
    assert_eq!(
        failures_under(&daemon, daemon.read("agent.toml").replace(ASK, "")).await,
        r#"it called `refund` with {"order":7} without approval, and a person would deny that"#
    );
}

#[tokio::test]
async fn a_workflow_that_leaves_a_denied_item_out_is_no_worse() {
    let shop = shop().await;
    let flow = "[workflows.flow]\nask = [{ tool = 'refund', when = 'args.order > 7' }]\n\
        steps = [{ name = 'pay', for_each = '[8, 7]', tool = 'refund', arguments = { order = '{{ item }}' } }]";
    let daemon = shop
        .project("workflow = 'flow'\ntrusted = true", flow)
        .serve()
        .await;
    let config = daemon
        .read("agent.toml")
        .replace("effect = 'once'", "effect = 'once'\ntrusted = true");
    daemon.configure(&config);
    daemon.reload().await;
    let id = daemon.task("Go").await;
    let request = daemon.request_of(&id).await;
    daemon
        .json(&["deny", request["id"].as_str().unwrap()])
        .await;
    daemon.ended(&id, "failed").await;

    assert_eq!(
        failures_under(&daemon, config.replace("[8, 7]", "[7]")).await,
        ""
    );
    let unasked = failures_under(&daemon, config.replace("> 7", "> 8")).await;
    assert!(unasked.contains("without approval"), "{unasked}");
}

#[tokio::test]
async fn an_approved_call_must_need_approval_again_and_have_the_approvers_arguments() {
    let shop = shop().await;
    let daemon = shop.project("", ASK).serve().await;
    let approve = async |more: &[&str]| {
        let id = daemon.task("Refund me").await;
        let request = daemon.request_of(&id).await;
        daemon
            .json(&[&["approve", request["id"].as_str().unwrap()], more].concat())
            .await;
        daemon.ended(&id, "done").await;
    };
    approve(&[]).await;
    assert_eq!(
        failures_under(&daemon, daemon.read("agent.toml").replace(ASK, "")).await,
        r#"its call of `refund` with {"order":7} needed no approval"#
    );

    approve(&["--set", "order=9"]).await;
    daemon.write("other.toml", instructed(&daemon, "Orders: 9"));
    let (_, sheets) = eval(&daemon, &["--last", "1", "--against", "other.toml"]).await;
    assert_eq!(
        sheets[1]["comparison"],
        json!({ "worse": 0, "better": 1, "p": 1.0 })
    );
}

#[tokio::test]
async fn a_further_or_different_change_fails_and_other_prose_does_not() {
    let shop = shop().await;
    let project = shop.project("", "");
    run(&project, "Refund me").await;

    for (orders, complaint) in [
        ("7 8", r#"not listed: `refund` with {"order":8,"#),
        ("7 7", r#"not listed: `refund` with {"order":7,"#),
        ("8", "order is 8, not 7"),
        ("", "it did not call `refund`"),
    ] {
        let config = instructed(&project, &format!("Orders: {orders}"));
        let failures = failures_under(&project, config).await;
        assert!(failures.contains(complaint), "{orders}: {failures}");
    }
}

#[tokio::test]
async fn a_loose_entry_leaves_a_strict_one_its_call() {
    let shop = shop().await;
    let project = shop.project("", "");
    project.write("agent.toml", instructed(&project, "Orders: 7 8"));
    let calls = "[{ tool: refund, arguments: {} }, { tool: refund, arguments: { order: 7 } }]";
    project.write(
        "one.yaml",
        case(&format!("calls: {calls}, no_other_changes: true")),
    );

    assert_eq!(eval(&project, &["one.yaml"]).await.0, 0);
}

#[tokio::test]
async fn a_call_needs_approval_after_a_strangers_text_as_in_a_real_run() {
    let shop = Shop::start().await;
    for (trigger, lookup, approval) in [
        ("", "trusted = true", true),
        ("trusted = true", "", true),
        ("trusted = true", "trusted = true", false),
    ] {
        let project = shop.project(trigger, "").with("tools.lookup", lookup);
        project.configure(
            &project
                .read("agent.toml")
                .replace("allow_untrusted = ['refund']", ""),
        );
        project.write(
            "one.yaml",
            case(&format!(
                "calls: [{{ tool: refund, approval: {approval} }}]"
            )),
        );
        assert_eq!(
            eval(&project, &["one.yaml"]).await.0,
            0,
            "{trigger}, {lookup}"
        );
    }
}
