//! What a forge or an MCP server sends.

use nightdesk_forges::diff;
use nightdesk_tools::mcp::form::Form;
use nightdesk_tools::mcp::schema;
use serde_json::{Value, json};

use super::{Target, written};
use crate::models::talk::Talk;
use crate::support::model::{Answer, FakeModel, Protocol};

#[tokio::test]
async fn diffs() {
    let target = Target {
        name: "diffs",
        samples: written(&[
            "diff --git a/é b/é\nnew file mode 100644\n--- /dev/null\n+++ b/é\n@@ -0,0 +1,2 @@ fn\n+a\n-b\n c\n\\ No newline\n",
            "diff --git \"a/\\303\\251\\t\" \"b/x\"\nrename from \"\\303\\251\\t\"\nrename to x\ndiff --git a/y b/y\ndeleted file mode 1\n",
        ]),
        words: &[
            "\ndiff --git ",
            "\n@@ ",
            "\\777",
            "\ncopy from ",
            "\ncopy to ",
        ],
        inputs: 2_000,
    };
    let check = async |input: &[u8]| {
        let text = String::from_utf8_lossy(input);
        assert_eq!(diff::lines(&text).count(), text.lines().count());
        !diff::changes(&text).is_empty()
    };
    target.run(check).await;
}

/// A tool's schema is brought up to date, and then rewritten for each protocol.
#[tokio::test]
async fn schemas() {
    let mut talks = Vec::new();
    for protocol in Protocol::ALL {
        let fake =
            FakeModel::script_on(protocol, vec![Answer::call("lookup", json!({ "a": null }))])
                .await;
        talks.push((Talk::new(&fake.config()), fake));
    }
    let old = json!({
        "$schema": "http://json-schema.org/draft-04/schema#",
        "type": "object",
        "properties": {
            "a": { "$ref": "#/definitions/a" },
            "b": { "type": ["integer", "null"], "minimum": 1, "exclusiveMinimum": true, "enum": [2, null] },
            "c": { "type": "array", "items": [{ "$ref": "#/properties/b" }], "additionalItems": false },
        },
        "dependencies": { "a": ["b"] },
        "definitions": { "a": { "anyOf": [{ "$ref": "#" }, { "oneOf": [{ "const": "r", "title": "R" }] }] } },
    });
    let target = Target {
        name: "schemas",
        samples: vec![old.to_string().into()],
        words: &[
            "\"$ref\":\"#\",",
            "\"allOf\":[{}],",
            "\"required\":[\"a\"],",
            "/",
            "~1",
            "a",
        ],
        inputs: 300,
    };
    let check = async |input: &[u8]| {
        let Ok(Value::Object(given)) = serde_json::from_slice(input) else {
            return false;
        };
        let current = schema::current(&given);
        let question = json!({ "requestedSchema": current });
        drop((Form(&question).describe(), Form(&question).read("b = 2")));
        for (talk, _) in &mut talks {
            (talk.tools[0].parameters, talk.output) = (current.clone(), Some(current.clone()));
            drop(talk.ask().await);
        }
        true
    };
    target.run(check).await;
}
