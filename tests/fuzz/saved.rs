//! Files that other programs have saved: cases, mailboxes and knowledge.

use nightdesk_control::eval::cases;
use nightdesk_triggers::mail::saved::Collection;
use serde_json::json;

use super::{Target, written};
use crate::recall::rig::Rig;
use crate::support::Project;

#[tokio::test]
async fn tables_of_cases() {
    let project = Project::new("");
    let target = Target {
        name: "cases",
        samples: written(&[
            "sep=;\ntext;order.id;items.0;expect.output.total\n\"a;\"\"b\";007;TRUE;1.234,50 €\nc;12;[1];5%\n",
            "Cases,,\n\ntext,day,expect.output.label\nMüller,31.12.2026,refund\n",
            "{\"text\":\"a\",\"expect\":{\"output\":{\"n\":1}}}\n{\"text\":\"b\"}\n",
        ]),
        words: &[",", ";", "\t", ".", "expect.", "\u{feff}", "(", "e"],
        inputs: 300,
    };
    let check = async |input: &[u8]| {
        let name = if input.starts_with(b"{") {
            "a.jsonl"
        } else {
            "a.csv"
        };
        project.write(name, input);
        cases::read(&project.path(name), Some("hook")).is_ok()
    };
    target.run(check).await;
}

#[tokio::test]
async fn mailboxes() {
    let project = Project::new("");
    let mail = "From ann@example.test Mon May  4 03:00:00 2026\nFrom: ann@example.test\n\n>From here\nFrom there\n\n";
    let target = Target {
        name: "mbox",
        samples: written(&[&mail.repeat(3)]),
        words: &["\nFrom ", "\nFrom \nTo: a", ">"],
        inputs: 300,
    };
    let check = async |input: &[u8]| {
        project.write("a.mbox", input);
        let Ok(Some(all)) = Collection::open(&project.path("a.mbox")) else {
            return false;
        };
        let bytes: usize = all
            .mails
            .iter()
            .map(|mail| mail.read().unwrap().len())
            .sum();
        assert!(bytes <= input.len());
        true
    };
    target.run(check).await;
}

/// A file's charset is found, and its text is cut into passages.
#[tokio::test]
async fn knowledge() {
    let rig = Rig::new().await;
    let text = format!(
        "# A\n\nB\n===\n\n```\n# c\n```\n\n| parcel | é |\n|-|-|\n{}\n## D\n\n{}",
        "| 1 | 包裹 |\n".repeat(90),
        "parcel ".repeat(200)
    );
    let wide = format!("\u{feff}{text}");
    let target = Target {
        name: "knowledge",
        samples: vec![
            text.into(),
            wide.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ],
        words: &["\n# ", "\n\n", "|", "```", "\r"],
        inputs: 60,
    };
    let check = async |input: &[u8]| {
        rig.write("docs/a.md", input);
        let agent = rig.agent("helper", "knowledge = ['docs']");
        let found = agent
            .call("search_knowledge", json!({ "query": "parcel" }))
            .await;
        found.text.contains("docs/a.md")
    };
    target.run(check).await;
}
