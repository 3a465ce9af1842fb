//! A template's work, memory and output.

use futures_util::future::join_all;
use nightdesk_core::template::{Condition, Scope, Template};
use serde_json::{Value, json};

use super::peak_mb;
use crate::harness::{Rig, assert_has, text};
use crate::support::model::Answer;

const PAST_FUEL: &str = "limit on work and memory";

fn render(source: &str, value: &Value) -> Result<String, String> {
    let rendered = Template(source.to_owned()).render(&Scope::default().with("it", value));
    rendered.map_err(|error| error.to_string())
}

#[test]
fn every_way_to_blow_a_text_up_is_refused() {
    let given = json!({ "text": "a".repeat(20_000), "n": 90_000 });
    let scope = Scope::default().with("it", &given);
    for expression in [
        "it.text | replace('a', it.text)",
        "it.text * 4000",
        "it.text | list | join(it.text)",
        "it.text | replace('a', '\\n') | indent(it.n, true, true)",
    ] {
        let template = Template(format!("{{{{ {expression} }}}}"));
        for error in [
            template.render(&scope).err(),
            template.render_value(&scope).err(),
            template.render_words(&scope).err(),
            template.first_gap(&scope).map(|gap| gap.error),
            Condition::Expression(format!("({expression}) | length > 0"))
                .holds(&scope)
                .err(),
        ] {
            assert_has(&error.expect(expression).to_string(), PAST_FUEL);
        }
    }
    for source in [
        "{% for _ in it.text %}{{ it.text }}{% endfor %}",
        "{% set all = namespace(text=it.text) %}{% for _ in range(99) %}{% set all.text = all.text ~ all.text %}{% endfor %}",
        "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(20) }}",
    ] {
        assert_has(&render(source, &given).unwrap_err(), PAST_FUEL);
    }
}

#[test]
fn output_stops_at_64_mib() {
    let given = json!("a".repeat(16 << 20));
    assert_eq!(
        render(&"{{ it }}".repeat(4), &given).unwrap().len(),
        64 << 20
    );
    let error = render(&("{{ it }}".repeat(4) + "!"), &given).unwrap_err();
    assert_has(&error, "limit of 64 MiB");
}

#[test]
fn a_large_input_brings_the_fuel_to_print_it_and_to_loop_over_it() {
    let long = json!({ "text": "a".repeat(5_000_000) });
    assert_eq!(render("{{ it }}", &long).unwrap(), long.to_string());
    let many = Value::from_iter(0..200_000);
    let listed = render(
        "{% for n in it %}{% if n > 0 %}{{ n % 2 }}{% endif %}{% endfor %}",
        &many,
    );
    assert_eq!(listed.unwrap().len(), 199_999);
}

#[test]
fn a_table_is_read_as_any_other_map() {
    let given = json!({ "b": 1, "a": { "x": [2.5, null] }, "é": -3 });
    for (source, expected) in [
        ("{{ it }}", r#"{"a":{"x":[2.5,null]},"b":1,"é":-3}"#),
        (
            "{% for name, _ in it | items %}{{ name }}{% endfor %}",
            "abé",
        ),
        (
            "{{ it | last }} {{ it | length }} {{ 'b' in it }} {{ 7 in it }}",
            "é 3 true false",
        ),
        ("{{ it.a == {'x': [2.5, none]} }} {{ it['é'] }}", "true -3"),
        (
            "{{ dict(it.a, y=1) }} {{ it.c | default('no') }}",
            r#"{"x":[2.5,null],"y":1} no"#,
        ),
    ] {
        assert_eq!(render(source, &given).as_deref(), Ok(expected));
    }
}

#[tokio::test]
async fn a_replace_that_explodes_fails_its_run_in_little_memory() {
    let rig = Rig::script([Answer::text("Fine.")]).await;
    let prompt = "prompt = \"{{ event.payload.text | replace('a', event.payload.by) }}\"";
    let daemon = rig.project(prompt, "").serve().await;
    let before = peak_mb(&daemon);
    let event = json!({ "text": "a".repeat(100_000), "by": "b".repeat(2_000) });
    let run = daemon
        .ended(&daemon.post("hook", event).await, "failed")
        .await;
    assert_has(text(&run["reason"]), PAST_FUEL);
    assert!(peak_mb(&daemon) < before + 30);
}

#[tokio::test]
async fn heavy_templates_hold_up_no_other_request() {
    let rig = Rig::script([Answer::text("Fine.")]).await;
    let prompt =
        "prompt = '{% for _ in range(9999) %}{% for _ in range(9999) %}{% endfor %}{% endfor %}'";
    let project = rig.project(prompt, "").env("TOKIO_WORKER_THREADS", "1");
    let daemon = project.serve().await;
    let heavy = join_all((0..4).map(|_| daemon.post("hook", json!({}))));
    let mut answered = 0;
    let ask = async {
        loop {
            let health = daemon.http.get(format!("{}/healthz", daemon.url));
            assert_eq!(health.send().await.unwrap().status(), 200);
            answered += 1;
        }
    };
    tokio::select! {
        _ = heavy => {}
        () = ask => {}
    }
    // On the one thread, about one would get in between two templates.
    assert!(answered >= 20, "{answered}");
}
