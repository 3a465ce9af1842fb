//! The part of an Actions runner that reports: it takes a job, sends its log, and says that it failed.

use serde_json::{Value, json};

use crate::support::eventually;
use crate::webhook::rig::client;

const TIME: &str = "2026-05-04T02:59:00Z";

pub async fn fail_next_job(site: &str, registration_token: &Value, log: &[&str]) {
    let call = async |runner: &Value, method: &str, body: Value| -> Value {
        let url = format!("{site}/api/actions/runner.v1.RunnerService/{method}");
        let mut request = client().post(url).json(&body);
        for key in ["uuid", "token"] {
            let value = runner[key].as_str().unwrap_or_default();
            request = request.header(format!("x-runner-{key}"), value);
        }
        let answer = request.send().await.unwrap();
        let (status, text) = (answer.status(), answer.text().await.unwrap());
        assert!(status.is_success(), "{method}: {status} {text}");
        serde_json::from_str(&text).unwrap()
    };
    let registration = json!({ "name": "test", "token": registration_token, "labels": ["here"] });
    let runner = &call(&Value::Null, "Register", registration).await["runner"];
    let id = eventually("a job", async || {
        let fetched = call(runner, "FetchTask", json!({})).await;
        fetched["task"].get("id").cloned()
    })
    .await;
    let rows: Value = log
        .iter()
        .map(|line| json!({ "time": TIME, "content": line }))
        .collect();
    call(
        runner,
        "UpdateLog",
        json!({ "taskId": id, "rows": rows, "noMore": true }),
    )
    .await;
    let state = json!({ "id": id, "result": "RESULT_FAILURE", "stoppedAt": TIME });
    call(runner, "UpdateTask", json!({ "state": state })).await;
}
