//! `load_skill`.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::rig::{Agent, Rig};

const SKILLS: &str = "skills = ['skills']";
const REFUNDS: &str = "---\nname: refunds\ndescription: >\n  How to refund\n  an order.\nlicense: MIT\n---\n\nAsk for the receipt.\n\n---\nThen pay.\n";

async fn catalogue(agent: &Agent) -> Vec<String> {
    let briefing = agent.toolset.prepare(&agent.run, "").await.unwrap();
    briefing
        .instructions
        .lines()
        .skip(1)
        .map(str::to_owned)
        .collect()
}

#[tokio::test]
async fn only_names_and_descriptions_are_in_the_prompt_until_one_is_loaded() {
    for text in [
        REFUNDS.to_owned(),
        format!("\u{feff}{}", REFUNDS.replace('\n', "\r\n")),
    ] {
        let rig = Rig::new().await;
        rig.write("skills/refunds/SKILL.md", text);
        rig.write("skills/refunds/references/rates.md", "Ten percent.");
        rig.write("skills/README.md", "Not a skill.");
        for keys in [SKILLS, "skills = ['skills/refunds/']"] {
            let agent = rig.agent("helper", keys);
            assert_eq!(
                catalogue(&agent).await,
                ["- refunds: How to refund an order."]
            );
            let loaded = agent
                .call("load_skill", json!({"name": "refunds"}))
                .await
                .text;
            assert!(
                loaded.starts_with("Ask for the receipt.\n\n---\nThen pay.")
                    && loaded.ends_with(": references/rates.md")
            );
            let file = json!({"name": "refunds", "file": "references/rates.md"});
            assert_eq!(agent.call("load_skill", file).await.text, "Ten percent.");
            agent.toolset.probe().await.unwrap();
        }
    }
}

#[tokio::test]
async fn nothing_outside_a_skills_folder_can_be_loaded() {
    let rig = Rig::new().await;
    rig.write("skills/refunds/SKILL.md", REFUNDS);
    rig.write("private.txt", "Not for the model.");
    let private = rig.place.environment.path("private.txt");
    symlink(&private, rig.place.environment.path("skills/refunds/link")).unwrap();
    let agent = rig.agent("helper", SKILLS);
    for file in ["../../private.txt", "link", private.to_str().unwrap()] {
        agent
            .try_call("load_skill", json!({"name": "refunds", "file": file}))
            .await
            .unwrap_err();
    }
    let error = agent
        .try_call("load_skill", json!({"name": "../refund"}))
        .await
        .unwrap_err();
    assert!(error.contains("did you mean `refunds`"), "{error}");
}

#[tokio::test]
async fn a_broken_skill_is_named_by_the_probe_and_an_edit_applies_at_once() {
    let rig = Rig::new().await;
    rig.write("skills/refunds/SKILL.md", REFUNDS);
    let agent = rig.agent("helper", SKILLS);
    for (text, why) in [
        ("Just text.", "two lines of ---"),
        ("---\nname: tax\ndescription: Open.", "two lines of ---"),
        ("---\nname: tax\n---\n", "description"),
        (REFUNDS, "another skill is named refunds"),
    ] {
        rig.write("skills/tax/SKILL.md", text);
        assert_eq!(catalogue(&agent).await.len(), 1);
        let error = agent.toolset.probe().await.unwrap_err().to_string();
        assert!(
            error.contains("tax/SKILL.md") && error.contains(why),
            "{error}"
        );
    }
    rig.write(
        "skills/tax/SKILL.md",
        "---\nname: tax\ndescription: Rates.\n---\n",
    );
    assert_eq!(catalogue(&agent).await[1], "- tax: Rates.");
}
