//! The keys of an agent's table.

use super::rig::{Rig, config};
use crate::support::problems;

#[test]
fn knowledge_and_skills_bring_their_tools() {
    let implied = |keys| -> Vec<_> {
        let offers = config(keys).offers().into_iter();
        offers
            .filter(|offer| offer.implied)
            .map(|offer| offer.name)
            .collect()
    };
    assert!(implied("").is_empty());
    assert_eq!(
        implied("knowledge = ['docs']\nskills = ['skills']"),
        ["search_knowledge", "load_skill"]
    );
}

#[test]
fn each_mistake_is_reported_with_its_remedy() {
    for (keys, listed, place, words) in [
        (
            "knowledge = ['docs']\nembedding = 'embd'",
            "",
            "embedding",
            "did you mean `embed`",
        ),
        (
            "embedding = 'embed'",
            "",
            "embedding",
            "without `knowledge`",
        ),
        (
            "preload = ['knowledge']",
            "",
            "preload",
            "nothing to preload",
        ),
        ("", "remember", "", "never read"),
        ("", "search_runs", "", "`past_runs`"),
        (
            "past_runs = ['inbx']",
            "search_runs",
            "past_runs.0",
            "did you mean `inbox`",
        ),
        (
            "past_runs = ['inbox']",
            "",
            "past_runs",
            "without `search_runs`",
        ),
    ] {
        let found = problems(|problems| {
            config(keys).check(&[listed.to_owned()], &["embed"], &["inbox"], problems)
        });
        assert_eq!(found.len(), 1, "{keys}: {found:?}");
        assert!(
            found[0].path.join(".") == place && found[0].message.contains(words),
            "{found:?}"
        );
    }
}

#[tokio::test]
async fn a_missing_folder_stops_the_start() {
    let rig = Rig::new().await;
    for key in ["knowledge", "skills"] {
        let error = rig
            .connect("helper", &format!("{key} = ['nowhere']"))
            .err()
            .unwrap()
            .to_string();
        assert!(error.contains("nowhere") && error.contains(key), "{error}");
    }
}
