//! Gives an agent the keys of the one that it `extends`.

use nightdesk_core::problems::Problems;
use serde_json::Value;

use super::source::Places;

/// An inherited key keeps its place, so its paths start at the file that it is written in.
pub fn apply(file: &mut Value, places: &mut Places, problems: &mut Problems) {
    let Some(Value::Object(agents)) = file.get_mut("agents") else {
        return;
    };
    let written = agents.clone();
    let names = Vec::from_iter(written.keys());
    for (name, agent) in agents {
        let (mut line, mut problems) = (vec![&**name], problems.at("agents"));
        let mut problems = problems.at(name);
        let mut next = written[name]["extends"].as_str();
        while let (Some(base), Some(agent)) = (next, agent.as_object_mut()) {
            let is_circle = line.contains(&base);
            line.push(base);
            if is_circle {
                let circle = line.join("` extends `");
                (problems.at("extends")).error(format!("it goes in a circle: `{circle}`"));
                break;
            }
            let Some(Value::Object(keys)) = written.get(base) else {
                (problems.at("extends")).require_known("agent", base, &names);
                break;
            };
            for (key, value) in keys {
                if !agent.contains_key(key) {
                    agent.insert(key.clone(), value.clone());
                    let path = |owner: &str| ["agents", owner, key].map(str::to_owned);
                    places.add(places.copy(&path(base), &path(name)));
                }
            }
            next = keys.get("extends").and_then(Value::as_str);
        }
    }
}
