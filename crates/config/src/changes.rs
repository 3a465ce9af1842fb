//! The lines of a config that the last release read differently. `CHANGELOG.md` has the upgrade steps.

use nightdesk_core::problems::Problems;
use nightdesk_core::template::Condition;
use serde_json::Value;

use super::{AgentConfig, Config, TriggerConfig, TriggerKind};
use nightdesk_core::policy::OnNew;

const MISSING_FIELD: &str = "a missing field used to make all of this false; now only its own term is, \
                             so `not`, `!=` and `or` can hold without it";

/// `file` is the config as it is written.
pub fn note(config: &Config, file: &Value, problems: &mut Problems) {
    for (name, trigger) in &config.triggers {
        note_trigger(trigger, config, &mut problems.at("triggers").at(name));
    }
    for (section, name, table) in ["agents", "workflows"]
        .into_iter()
        .flat_map(|section| tables(file, section).map(move |(name, table)| (section, name, table)))
    {
        if let Some(agent) = config.agents.get(name) {
            note_agent(agent, table, &mut problems.at(section).at(name));
        }
    }
    for (name, tool) in tables(file, "tools") {
        if tool["effect"].as_str().unwrap_or("once") == "once" {
            changed(
                &mut problems.at("tools").at(name),
                "after a failure that may have taken effect, such as a 5xx or an exit status of 1, \
                 the same call needs approval",
            );
        }
    }
    for (name, table) in tables(file, "models") {
        let from_catalogue = config
            .models
            .get(name)
            .is_some_and(|it| it.is_in_catalogue());
        if from_catalogue && (table["max_output"].is_null() || table["context"].is_null()) {
            changed(
                &mut problems.at("models").at(name),
                "`context` and `max_output` default to this model's own figures, so prompts and answers may be longer",
            );
        }
    }
}

fn tables<'a>(file: &'a Value, section: &str) -> impl Iterator<Item = (&'a String, &'a Value)> {
    file[section].as_object().into_iter().flatten()
}

fn changed(problems: &mut Problems, what: &str) {
    problems.warning(format!("changed in this release: {what}"));
}

fn note_filter(when: Option<&Condition>, problems: &mut Problems) {
    if when.is_some_and(Condition::can_hold_on_a_missing_field) {
        changed(&mut problems.at("when"), MISSING_FIELD);
    }
}

fn note_trigger(trigger: &TriggerConfig, config: &Config, problems: &mut Problems) {
    note_filter(trigger.when.as_ref(), problems);
    let tools = config.agents.get(trigger.agent());
    let tools = tools.map(|it| it.permissions.listed()).unwrap_or_default();
    let speaks_early = tools.iter().any(|it| it == "notify" || it == "ask_user");
    for (index, entry) in trigger.deliver().iter().enumerate() {
        let mut problems = problems.at("deliver");
        let mut problems = problems.at(index);
        note_filter(entry.when.as_ref(), &mut problems);
        if speaks_early && entry.when.is_some() {
            changed(
                &mut problems.at("when"),
                "notices and questions go to this channel only if this already holds",
            );
        }
    }
    if trigger.debounce.is_some() || trigger.on_new == OnNew::Steer {
        changed(
            &mut problems.at(trigger.debounce.map_or("on_new", |_| "debounce")),
            "an event joins a run only if it has the same sender, and agrees in each `bind` and `when`",
        );
    }
    if matches!(&trigger.kind, TriggerKind::Schedule(it) if it.discovers()) {
        changed(
            &mut problems.at("discover"),
            "an item's `files`, if it is a text or a list of texts, names files to attach",
        );
    }
    if matches!(trigger.kind, TriggerKind::Mail(_)) {
        changed(
            problems,
            "mail over the rate limit waits instead of being skipped, and a mail's `text` keeps a quote \
             that the thread's history lacks",
        );
    }
}

fn note_agent(agent: &AgentConfig, table: &Value, problems: &mut Problems) {
    for (index, step) in agent.steps.iter().enumerate() {
        note_filter(step.when.as_ref(), &mut problems.at("steps").at(index));
    }
    let permissions = &agent.permissions;
    let changes = [
        (
            "steps",
            !agent.steps.is_empty(),
            "a step fails if it gets only a part of a text, and a command's result is its stdout alone",
        ),
        (
            "tools",
            permissions
                .recall
                .keeps_memories_apart(&permissions.listed()),
            "a memory from a run without a sender stays in its thread, and a group sees only the memories made in it",
        ),
        (
            "past_runs",
            permissions.recall.sees_past_runs(),
            "a run that has a sender or a thread finds only runs with the same owner",
        ),
        (
            "embedding",
            permissions.recall.embedding_model().is_some(),
            "embedding calls count toward limits and budgets",
        ),
        (
            "hooks",
            !permissions.hooks.before_deliver.is_empty(),
            "`before_deliver` is also called for a result's output, subject and files, with `part` set",
        ),
        (
            "workspace",
            permissions.needs_workspace_alone(),
            "because of `rollback` or `attach`, all runs in this folder take turns",
        ),
        (
            "sandbox",
            table["sandbox"]["network"] == true,
            "`network = true` reaches only public hosts, and only through a proxy",
        ),
        (
            "setup",
            !table["setup"].is_null()
                && table["sandbox"] != "none"
                && table["sandbox"]["setup_network"].is_null(),
            "it reaches only public hosts, through a proxy, unless `sandbox.setup_network` names others",
        ),
        (
            "rollback",
            permissions.rollback,
            "what a rollback undoes is kept in `rolled-back` in `data_dir`",
        ),
        (
            "output",
            !table["output"].is_null()
                && permissions.listed().is_empty()
                && agent.delegates.is_empty(),
            "an agent without tools has no `finish`, and skips by answering with `nothing_to_do`",
        ),
    ];
    for (key, applies, what) in changes {
        if applies {
            changed(&mut problems.at(key), what);
        }
    }
}
