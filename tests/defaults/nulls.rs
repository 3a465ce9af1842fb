//! A null, or a field that one item of a list lacks, never passes for a value.

use nightdesk_core::template::{Condition, Scope, Template};
use serde_json::{Value, json};

use crate::harness::{Rig, assert_has};
use crate::support::model::Answer;
use crate::support::problems;

fn scope() -> Scope {
    let lines = json!([{ "amount": 5, "kind": "card" }, { "amt": 500 }]);
    let fields = json!({ "null": null, "text": "Ab", "n": 50, "lines": lines, "some": [3, null] });
    Scope::default().with("p", &fields)
}

fn template(source: &str) -> Template {
    Template(source.to_owned())
}

#[test]
fn a_null_is_an_empty_text_and_no_part_of_a_name() {
    for (source, text) in [
        ("a-{{ p.null }}", "a-"),
        ("{{ p.null | lower }}", ""),
        ("{{ p.null | trim | upper }}a", "a"),
        ("{{ p.null | string }}a", "a"),
        ("{{ 'a-' ~ p.null ~ 1 }}", "a-1"),
        ("{{ p.some | join('-') }}", "3-"),
        ("a-{{ p.null | int }}", "a-"),
        ("a-{{ p.null[:8] }}", "a-"),
        ("a-{{ p.null | float }}", "a-"),
        ("a-{{ p.null | e }}{{ p.null | safe }}", "a-"),
        ("{{ 'a-%s' | format(p.null) }}", "a-"),
    ] {
        assert_eq!(template(source).render(&scope()).unwrap(), text, "{source}");
        assert_eq!(template(source).render_name(&scope()), Ok(None), "{source}");
        assert!(template(source).first_gap(&scope()).is_some(), "{source}");
    }
    let optional = template("{{ p.text | lower ~ p.n }}/{% if p.null %}{{ p.null }}{% endif %}");
    assert_eq!(optional.render_name(&scope()), Ok(Some("ab50/".to_owned())));
    assert!(template("a-{{ p.gone }}").render_name(&scope()).is_err());
}

#[test]
fn a_form_field_that_was_left_empty_is_no_part_of_a_name() {
    let form = Scope::default().with("p", &json!({ "empty": "", "space": " ", "a": "x" }));
    for source in [
        "a-{{ p.empty }}",
        "a-{{ p.space | lower }}",
        "{{ 'a-' ~ p.empty ~ 1 }}",
    ] {
        assert_eq!(template(source).render_name(&form), Ok(None), "{source}");
    }
    let spaced = template("{{ p.a ~ ' ' ~ p.a }}{{ p.empty if p.empty }}");
    assert_eq!(spaced.render_name(&form), Ok(Some("x x".to_owned())));
}

#[test]
fn a_guard_does_not_decide_on_a_null_or_on_a_part_of_a_list() {
    for (source, holds, known) in [
        ("p.null not in ['guest']", true, None),
        ("p.null != 'guest'", true, None),
        ("not p.null", true, None),
        ("p.null | int < 5", false, None),
        ("p.null | int(0) < 5", true, None),
        ("p.gone | int(0) < 5", true, None),
        ("(p.n + 0.99) | int > 50", false, None),
        ("(p.n + 1.0) | int > 50", true, Some(true)),
        ("p.null[:3] != 'ext'", true, None),
        ("p.null | length == 0", true, None),
        ("p.null is startingwith('N')", false, None),
        ("p.text | float(0) < 5", true, None),
        ("p.gone.total | default(0) < 5", true, None),
        ("'b' in p.text ~ p.null", true, None),
        ("p.null is none", true, Some(true)),
        ("p.text != none", true, Some(true)),
        ("p.lines | sum(attribute='amount') < 100", false, None),
        ("p.lines | map(attribute='amount') | max < 100", false, None),
        (
            "p.lines | selectattr('kind', 'eq', 'card') | list",
            true,
            None,
        ),
        ("'cash' in p.lines | map(attribute='kind')", false, None),
        (
            "p.lines | map(attribute='amount', default=0) | sum == 5",
            true,
            Some(true),
        ),
        (
            "p.lines | selectattr('amt', 'defined') | sum(attribute='amt') > 9",
            true,
            Some(true),
        ),
    ] {
        let condition = Condition::Expression(source.to_owned());
        let found = (condition.holds(&scope()), condition.known(&scope()));
        assert_eq!(found, (Ok(holds), known), "{source}");
    }
    for source in [
        "{{ p.lines | sum(attribute='amount') }}",
        "{{ p.some | min }}",
    ] {
        let said = template(source).render(&scope()).unwrap_err().to_string();
        assert_has(&said, "an item of the list has no");
    }
}

#[test]
fn a_missing_field_fails_however_it_is_wrapped() {
    for source in [
        "{{ p.gone | tojson }}",
        "{{ {'a': p.gone} | tojson }}",
        "{{ {'a': [p.gone]} }}",
        "a {{ [p.gone] }}",
        "{{ 'a' ~ [p.gone] }}",
        "{{ p.gone | join }}",
        "{{ p.gone[:3] }}",
        "{{ p.lines | map(attribute='amount') | join(',') }}",
        "{{ p.lines | join(',', attribute='amount') }}",
        "{{ p.lines | map(attribute='amount') | list }}",
    ] {
        let said = template(source).render_value(&scope()).unwrap_err();
        assert_has(&said.to_string(), "undefined value");
    }
    for (source, text) in [
        ("{{ p.null | tojson }}", "null"),
        ("{{ ['a' if p.null, 'b'] | join }}", "b"),
        ("{{ p.lines[:1] | join(d=',', attribute='kind') }}", "card"),
    ] {
        assert_eq!(template(source).render(&scope()).unwrap(), text, "{source}");
    }
    for source in ["{{ p.null | tojson }}", "a-{{ p.lines[5:] }}"] {
        assert_eq!(template(source).render_name(&scope()), Ok(None), "{source}");
    }
}

#[test]
fn default_stands_in_for_a_missing_field_a_null_and_an_empty_text() {
    let named = template("Hi {{ p.name | default('there') }}");
    for (fields, text) in [
        (json!({}), "Hi there"),
        (json!({ "name": null }), "Hi there"),
        (json!({ "name": " " }), "Hi there"),
        (json!({ "name": 0 }), "Hi 0"),
        (json!({ "name": false }), "Hi false"),
    ] {
        let scope = Scope::default().with("p", &fields);
        assert_eq!(named.render(&scope).unwrap(), text);
        assert_eq!(named.render_name(&scope), Ok(Some(text.to_owned())));
        assert!(named.first_gap(&scope).is_none(), "{fields}");
    }
}

#[test]
fn a_slice_takes_what_it_says() {
    for (source, value) in [
        ("p.text[:1] ~ p.text[1:]", json!("Ab")),
        ("p.text[::-1]", json!("bA")),
        ("p.text[:][-1:] == 'b'", json!(true)),
        ("p.some[:p.n - 49][0] + 1", json!(4)),
        ("p.lines.0.kind[1:3 * 1] | upper", json!("AR")),
        (
            "{'a': (p.null or 'xyz')[p.some[:1][0] - 2:]}",
            json!({ "a": "yz" }),
        ),
        ("p.null[:3] | default('none')", json!("none")),
        ("'-v' if p.null", json!(null)),
    ] {
        let found = template(&format!("{{{{ {source} }}}}")).render_value(&scope());
        assert_eq!(found, Ok(value), "{source}");
    }
}

#[test]
fn format_drops_no_value() {
    let render = |source| {
        template(source)
            .render(&scope())
            .map_err(|it| it.to_string())
    };
    let text = render("{{ '%s: %.1f%%' | format(p.text, p.n) }}");
    assert_eq!(text.unwrap(), "Ab: 50.0%");
    for (source, why) in [
        ("{{ 'c-{}' | format(p.n) }}", "no place for a value"),
        ("{{ '%s%%' | format(p.n, 1) }}", "no place for a value"),
        ("{{ '%.2f' | format(p.null) }}", "a null is not a number"),
    ] {
        assert_has(&render(source).unwrap_err(), why);
    }
}

#[test]
fn a_sign_that_trims_white_space_is_no_minus() {
    for source in ["{{- p.n }}", "{{- p.n -}}", "{{+ p.n +}}", "{{-p.n}}"] {
        assert_eq!(
            template(source).render_value(&scope()),
            Ok(json!(50)),
            "{source}"
        );
    }
    assert_eq!(
        template("{{ -p.n }}").render_value(&scope()),
        Ok(json!(-50))
    );
}

#[test]
fn int_and_float_invent_no_number() {
    let value = |expression: &str, given: Value| {
        template(&format!("{{{{ {expression} }}}}")).render_value(&scope().with("a", &given))
    };
    for (expression, given, number) in [
        ("a | int", json!(null), json!(null)),
        ("a | int(base=16)", json!(null), json!(null)),
        ("a | int(7)", json!(null), json!(7)),
        ("a | float(default=7)", json!("NaN"), json!(7)),
        ("a | int", json!(" 12\r\n"), json!(12)),
        ("a | int(base=16)", json!("1e999"), json!(0x1e999)),
        ("a | float", json!("1.5"), json!(1.5)),
    ] {
        assert_eq!(value(expression, given), Ok(number), "{expression}");
    }
    for text in ["NaN", "-inf", "1e999", "1,299.00", ""] {
        for filter in ["int", "float"] {
            let said = value(&format!("a | {filter}"), json!(text)).unwrap_err();
            assert_has(&said.to_string(), "the text is not a number");
            let guard = Condition::Expression(format!("a | {filter} > 100"));
            assert_eq!(guard.known(&scope().with("a", &text)), None, "{text}");
        }
    }
}

#[test]
fn a_failure_is_placed_in_the_branch_that_ran() {
    let form = Scope::default().with("p", &json!({ "n": "3", "id": "", "q": "" }));
    let url = template("/{% if p.n < 5 %}o/{{ p.id }}{% endif %}?q={{ p.q }}");
    assert_eq!(url.first_gap(&form).unwrap().before, "/o/");
    for (source, end) in [
        ("{{ p.a if p.n > 5 else p.b }}", "else p.b`"),
        ("{{ 1 + 2 }} é {{ p.n ~ p.gone.x }}", "`p.n ~ p.gone.x`"),
        ("{% if 1 < 2 and p.n > [] %}{% endif %}", "and p.n > []`"),
    ] {
        let said = template(source).render(&form).unwrap_err().to_string();
        assert!(said.ends_with(end), "{said}");
    }
}

#[test]
fn check_refuses_an_unknown_filter_test_or_method() {
    let said = |source: &str| -> String {
        let found = problems(|found| template(source).check(&["p"], found));
        found.into_iter().map(|it| it.message).collect()
    };
    for (source, lack) in [
        ("{{ p | lower | shorten(8) }}", "filter `shorten`"),
        ("{{ p is not empty }}", "test `empty`"),
        ("{{ p is null }}", "test `null`"),
        (
            "{{ p.text.lower() }}",
            "method `.lower()`; use the filter `| lower`",
        ),
        (
            "{{ p.text.startswith('a') }}",
            "method `.startswith()`; use `is startingwith(…)`",
        ),
    ] {
        assert_eq!(said(source), format!("MiniJinja has no {lack}"));
    }
    let sound = "{% for a in p if p.is and a is not none %}{{ loop.cycle(1, 2) }}{% endfor %}";
    assert_eq!(said(sound), "");
}

#[tokio::test]
async fn strangers_share_neither_a_thread_nor_a_repeat() {
    let rig = Rig::script([Answer::text("Over.")]).await;
    let trigger = "thread = 'customer-{{ event.payload.email }}'\n\
        sender = '{{ event.payload.user }}'\ndedupe = '{{ event.payload.id }}'";
    let daemon = rig.project(trigger, "").serve().await;
    let mut runs = Vec::new();
    for user in ["ann", "bob", "ann"] {
        let event =
            json!({ "text": format!("I am {user}."), "user": user, "email": null, "id": 1 });
        let answer = daemon.hook("hook").json(&event).send().await.unwrap();
        let answer: Value = answer.json().await.unwrap();
        let run = answer["runs"][0].as_str().unwrap().to_owned();
        daemon.ended(&run, "done").await;
        runs.push(run);
    }
    assert!(runs[0] != runs[1] && runs[0] == runs[2], "{runs:?}");
    let for_bob = rig.model.requests()[1].body.to_string();
    assert!(for_bob.contains("I am bob") && !for_bob.contains("I am ann"));
}

#[test]
fn a_default_stands_in_for_a_missing_table_too() {
    let scope = Scope::default().with("steps", &json!({ "a": { "text": "A" }, "none": null }));
    let render = |source: &str| Template(source.to_owned()).render(&scope).ok();
    for (source, text) in [
        ("{{ steps.b.text | default(steps.a.text) }}", Some("A")),
        ("{{ steps.a.text | default(steps.b.text) }}", Some("A")),
        ("{{ 1 + steps.none.b.0.n | default(2) }}", Some("3")),
        ("{{ steps.b.text | default(steps.c.text) }}", None),
        ("{{ steps.b.text }}", None),
    ] {
        assert_eq!(render(source).as_deref(), text, "{source}");
    }
}
