//! `examples/currency`

use serde_json::{Value, json};

use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Project, records};

fn accountant(seen: &Seen) -> Answer {
    let quarters = seen
        .task
        .lines()
        .filter_map(|line| line.strip_prefix("- ")?.split_once(' '));
    let (dollars, others): (Vec<_>, Vec<_>) =
        quarters.partition(|(_, currency)| *currency == "USD");
    let number = |text: &str| text.trim().parse::<f64>().unwrap();
    match seen.turn {
        0 => Answer::calls(others.iter().map(|(amount, currency)| {
            (
                "convert",
                json!({ "amount": number(amount), "currency": currency }),
            )
        })),
        1 => {
            let amounts = seen
                .results
                .iter()
                .map(|result| number(result))
                .chain([number(dollars[0].0)]);
            Answer::call("sum", json!({ "amounts": amounts.collect::<Vec<_>>() }))
        }
        _ => Answer::text(format!("The total is {} USD.", seen.results[3].trim())),
    }
}

async fn example() -> (FakeModel, Project) {
    let model = FakeModel::start(Protocol::Chat, accountant).await;
    let project = super::example("currency", &model);
    (model, project)
}

#[tokio::test]
async fn three_parallel_conversions_one_sum_and_an_answer() {
    let (model, project) = example().await;
    let daemon = project.env("HOOK_TOKEN", "open-sesame").serve().await;
    let request = daemon
        .hook("revenue")
        .bearer_auth("open-sesame")
        .header("content-type", "application/json");
    let accepted: Value = request
        .body(daemon.read("quarters.json"))
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    let run = daemon
        .ended(accepted["runs"][0].as_str().unwrap(), "done")
        .await;

    assert_eq!(run["text"], "The total is 9488000.00 USD.");
    let requests = model.requests();
    assert_eq!(requests.len(), 3);
    assert_eq!(requests[0].tools, ["convert", "sum", "finish"]);
    let converted: Vec<&str> = requests[1]
        .results
        .iter()
        .map(|result| result.trim())
        .collect();
    assert_eq!(converted, ["2268000.00", "2250000.00", "2470000.00"]);
    let kinds: Vec<&str> = run["journal"]
        .as_array()
        .unwrap()
        .iter()
        .map(|record| record["type"].as_str().unwrap())
        .collect();
    assert_eq!(
        kinds.join(" "),
        "arrived began asking replied call_started call_started call_started call_finished call_finished call_finished \
         asking replied call_started call_finished asking replied ended"
    );
    let tokens: u64 = records(&run, "replied")
        .iter()
        .map(|reply| reply["usage"]["input_tokens"].as_u64().unwrap())
        .sum();
    assert_eq!(run["usage"]["input_tokens"], tokens);
}

#[tokio::test]
async fn it_runs_as_its_first_line_says_without_a_daemon_or_the_hook_secret() {
    let (_model, project) = example().await;
    let ran = project
        .cli(&["run", "revenue", "--event", "quarters.json"])
        .await;

    assert_eq!(ran.code, 0, "{ran:#?}");
    assert!(
        ran.stdout
            .contains("-> convert {\"amount\":2100000.0,\"currency\":\"EUR\"}"),
        "{}",
        ran.stdout
    );
    assert!(
        ran.stderr.contains("The total is 9488000.00 USD."),
        "the log channel got nothing: {}",
        ran.stderr
    );
    assert_eq!(project.json(&["outbox", "list"]).await[0]["state"], "sent");
}

#[tokio::test]
async fn a_quarter_with_a_loss_is_taken_off() {
    let (model, project) = example().await;
    let quarters = [(-100, "EUR"), (1000, "USD"), (-8, "GBP"), (0, "JPY")]
        .map(|(amount, currency)| json!({ "amount": amount, "currency": currency }));
    project.write("loss.json", json!({ "quarters": quarters }).to_string());
    let ran = project
        .cli(&["run", "revenue", "--event", "loss.json"])
        .await;
    assert_eq!(ran.code, 0, "{ran:#?}");
    assert_eq!(
        model.requests()[2].results,
        ["-108.00", "-10.00", "0.00", "882.00"]
    );
}
