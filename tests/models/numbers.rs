//! A number in a call's arguments keeps every digit.

use serde_json::json;

use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::{Project, Server};

const DIGITS: &str = "123456789012345678901234567890";
const ECHO: &str = "tools = ['echo']\n[tools.echo]\ntype = 'command'\ncommand = ['echo', '{{ id }}']\n\
    description = 'Says an id.'\neffect = 'read'\n\
    parameters = { type = 'object', properties = { id = {} } }\n";

#[tokio::test]
async fn a_long_number_reaches_the_tool_whether_arguments_come_as_text_or_as_an_object() {
    let arguments = format!(r#"{{"id": {DIGITS}}}"#);
    let with_object = |body: String| body.replace(r#""ARGUMENTS""#, &arguments);
    let call = json!({"id": "a", "function": {"name": "echo", "arguments": "ARGUMENTS"}});
    let chunk = json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "stop"}]});
    let block = json!({"type": "tool_use", "id": "a", "name": "echo", "input": "ARGUMENTS"});
    for (protocol, answer) in [
        (Protocol::Responses, Answer::raw_call("echo", &arguments)),
        (
            Protocol::Chat,
            Answer::status(200, with_object(format!("data: {chunk}\n\n")))
                .header("content-type", "text/event-stream"),
        ),
        (
            Protocol::Anthropic,
            Answer::status(200, with_object(json!({"content": [block]}).to_string())),
        ),
    ] {
        let model = FakeModel::script_on(protocol, vec![answer, Answer::text("Done.")]).await;
        let receiver = Server::answering("").await;
        let daemon = Project::basic(&model, &receiver, "", ECHO).serve().await;
        daemon.ended(&daemon.task("Say it.").await, "done").await;
        let result = &model.requests()[1].last;
        assert!(result.contains(DIGITS), "{protocol:?}: {result}");
    }
}
