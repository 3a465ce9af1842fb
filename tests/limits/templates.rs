//! A template's work, memory and output.

use futures_util::future::join_all;
use nightdesk_core::template::{Condition, Scope, Template};
use serde_json::{Value, json};

use super::peak_mb;
use crate::harness::{Rig, assert_has, text};
use crate::support::model::Answer;
use crate::support::problems;

const PAST_FUEL: &str = "limit on work and memory";

fn render(source: &str, value: &Value) -> Result<String, String> {
    let rendered = Template(source.to_owned()).render(&Scope::default().with("it", value));
    rendered.map_err(|error| error.to_string())
}

#[test]
fn every_way_to_blow_a_text_up_is_refused() {
    let long = "a".repeat(20_000);
    let given = json!({ "text": long, "list": [long], "n": 90_000 });
    let scope = Scope::default().with("it", &given);
    for expression in [
        "it.text | replace('a', it.text)",
        "it.text * 4000",
        "it.text | split('a') | join(it.text)",
        "[it.text] * it.n",
        "([it.text] * it.n) | tojson",
        "'Total: ' ~ it.list * it.n * 2",
        "(it.n * it.list) | upper",
        "it.list | tojson(it.n * 9999)",
        "it.list | tojson(indent=it.n * 9999)",
        "[1] | batch(it.n, it.text) | tojson",
        "[1] | batch(it.n, it.text) | pprint",
        "[1] | batch(it.n, it.text) | string",
        "[1] | batch(it.n, it.text) | join",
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
        "{% for _ in range(it.n) %}{{ it.text }}{% endfor %}",
        "{% set all = namespace(text=it.text) %}{% for _ in range(99) %}{% set all.text = all.text ~ all.text %}{% endfor %}",
        "{% set all = namespace(list=it.list) %}{% for _ in range(40) %}{% set all.list = all.list + all.list %}{% endfor %}",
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
    assert_eq!(render("{{ it | tojson }}", &long).unwrap().len(), 5_000_012);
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

#[test]
fn what_is_charged_beforehand_works_as_ever() {
    let given = json!({ "n": 3, "list": [{ "a": "<" }] });
    for (source, expected) in [
        (
            "{{ 1 + it.n * 2 * (it.n * 2) }} {{ [0]*it.n }} {{ 'é' * it.n }}",
            "37 [0, 0, 0] ééé",
        ),
        ("{{ it.list | tojson }}", r#"[{"a": "\u003c"}]"#),
        (
            "{{ [it.n] | tojson(indent=1) }}{{ [1] | tojson(true) }}",
            "[\n 3\n][\n  1\n]",
        ),
        (
            "{{ it.list | join(attribute='a') }} {{ [1, 2] | map('string') | join('-') }}",
            "< 1-2",
        ),
    ] {
        assert_eq!(render(source, &given).as_deref(), Ok(expected));
    }
    assert_has(
        &render("{{ it.n * it.m }}", &given).unwrap_err(),
        "at `it.n * it.m`",
    );
    let circle = "{% set all = namespace() %}{% set all.all = all %}{{ all }}";
    assert_has(&render(circle, &given).unwrap_err(), "more than 128 levels");
}

#[tokio::test]
async fn a_template_that_explodes_fails_its_run_in_little_memory() {
    let rig = Rig::script([Answer::text("Fine.")]).await;
    let prompt = "prompt = \"{% set it = event.payload %}{{ it.text | replace('a', it.by) }}\
        {{ 'Total: ' ~ it.price * it.count }}{{ it.text | batch(it.count, it.by) | tojson }}\"";
    let daemon = rig.project(prompt, "").serve().await;
    let (before, long) = (peak_mb(&daemon), "b".repeat(2_000));
    for event in [
        json!({ "text": "a".repeat(100_000), "by": long }),
        json!({ "text": "", "by": "", "price": [long], "count": 100_000 }),
        json!({ "text": "c", "by": long, "price": 1, "count": 100_000 }),
    ] {
        let id = daemon.post("hook", event).await;
        assert_has(
            text(&daemon.ended(&id, "failed").await["reason"]),
            PAST_FUEL,
        );
        assert!(peak_mb(&daemon) < before + 30);
    }
}

/// Expressions that are so many levels deep, or have a row of so many links.
fn deep_expressions(levels: usize, links: usize) -> [Vec<String>; 2] {
    let nested = [
        ("(", ")"),
        ("[", "]"),
        ("{1: ", "}"),
        ("dict(a=", ")"),
        ("1 | d(", ")"),
    ];
    let rows = [
        ("not ", ""),
        ("- ", ""),
        ("1 if it else ", ""),
        ("", " or it"),
        ("", " and it"),
        ("", " + 1"),
        ("", " ~ 1"),
        ("", " | int"),
        ("", ".a"),
        ("", "[0]"),
    ];
    let around = |count, (before, after): (&str, &str)| {
        format!("{}it{}", before.repeat(count), after.repeat(count))
    };
    [
        nested.map(|it| around(levels, it)).into(),
        rows.map(|it| around(links, it)).into(),
    ]
}

fn deep_templates(levels: usize, links: usize) -> [Vec<String>; 2] {
    let print = |all: Vec<String>| Vec::from_iter(all.iter().map(|it| format!("{{{{ {it} }}}}")));
    let [mut nested, mut rows] = deep_expressions(levels, links).map(print);
    for (open, close) in [
        ("if it", "endif"),
        ("for _ in 'a'", "endfor"),
        ("with", "endwith"),
        ("set a", "endset"),
        ("filter trim", "endfilter"),
    ] {
        let [open, close] = [open, close].map(|tag| format!("{{% {tag} %}}"));
        nested.push(open.repeat(levels) + &close.repeat(levels));
    }
    rows.push(format!(
        "{{% if 0 %}}{}{{% endif %}}",
        "{% elif it %}".repeat(links)
    ));
    [nested, rows]
}

fn complaints(source: &str, is_condition: bool) -> String {
    let scope = Scope::default().with("it", &1);
    let (template, condition) = (
        Template(source.into()),
        Condition::Expression(source.into()),
    );
    let found = if is_condition {
        drop((condition.holds(&scope), condition.paths()));
        problems(|found| condition.check(&["it"], found))
    } else {
        drop((template.render(&scope), template.render_words(&scope)));
        drop((
            template.first_gap(&scope),
            template.paths(),
            template.references(&["it", "event"]),
        ));
        problems(|found| template.check(&["it"], found))
    };
    found.into_iter().map(|it| it.message).collect()
}

/// A test's thread has as much stack as one of the daemon's.
#[test]
fn the_deepest_that_is_allowed_fits_the_stack_and_anything_deeper_is_refused() {
    for (levels, links, expected) in [
        (32, 300, ["", ""]),
        (
            33,
            301,
            ["more than 32 levels deep", "more than 300 operators"],
        ),
        (20_000, 20_000, ["more than", "more than"]),
    ] {
        for (sources, is_condition) in [
            (deep_expressions(levels, links), true),
            (deep_templates(levels, links), false),
        ] {
            for (sources, expected) in sources.iter().zip(expected) {
                for source in sources {
                    let said = complaints(source, is_condition);
                    let is_right =
                        said.contains(expected) && said.is_empty() == expected.is_empty();
                    assert!(is_right, "{source:.60}: {said:.200}");
                }
            }
        }
    }
    let both = format!(
        "{}{}it{}",
        "not ".repeat(268),
        "(".repeat(32),
        ")".repeat(32)
    );
    assert_eq!(complaints(&both, true), "");
    let sum = format!("{}1 + it * 2{}", "(".repeat(32), ")".repeat(32));
    assert_eq!(complaints(&sum, true), "");
    let branches = "{% elif it %}".repeat(268);
    let both = format!(
        "{{% if 0 %}}{branches}{{{{ {}it{} }}}}{{% endif %}}",
        "[".repeat(31),
        "]".repeat(31)
    );
    assert_eq!(complaints(&both, false), "");
    let flat = format!(
        "{{{{ [{}] }}}}{}",
        "it.a.b, ".repeat(999),
        "{% set a = (1) %}".repeat(999)
    );
    assert_eq!(complaints(&flat, false), "");
    let countdown = "{% macro f(n) %}{{ f(n - 1) if n else 'end' }}{% endmacro %}{{ f(it) }}";
    assert_eq!(render(countdown, &json!(40)).as_deref(), Ok("end"));
    for endless in [
        "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
        "{% macro f() %}{{ caller() }}{% endmacro %}{% macro g() %}{% call f() %}{{ g() }}{% endcall %}{% endmacro %}{{ g() }}",
        "{% for _ in [1] recursive %}{{ loop([1]) }}{% endfor %}",
        "{% block a %}{{ self.a() }}{% endblock %}",
    ] {
        assert_has(&render(endless, &json!(1)).unwrap_err(), "recursion limit");
    }
}

#[tokio::test]
async fn check_names_each_key_that_is_nested_too_deeply() {
    let rig = Rig::script([Answer::hang()]).await;
    let deep = format!("{}1{}", "(".repeat(5_000), ")".repeat(5_000));
    let trigger = format!("when = '{deep}'\nprompt = '{{{{ {deep} }}}}'");
    let tables = format!(
        "[tools.get]\ntype = 'http'\ndescription = 'Gets.'\nurl = 'http://localhost/{{{{ {deep} }}}}'\n\
         [workflows.flow]\nsteps = [{{ name = 'a', prompt = 'A', for_each = '{deep}' }}]"
    );
    let checked = rig.project(&trigger, &tables).cli(&["check"]).await;
    let said = checked.stdout + &checked.stderr;
    assert_eq!(checked.code, 2, "{said:.2000}");
    assert_eq!(
        said.matches("nested more than 32 levels deep").count(),
        4,
        "{said:.2000}"
    );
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

#[test]
fn a_text_of_digits_is_not_repeated_or_joined_in_place_of_a_calculation() {
    const ADVICE: &str = "write `| int` or `| float`";
    let form = json!({ "qty": "3", "price": "-1.5", "line": "ab" });
    for source in [
        "{{ it.qty * 2 }}",
        "{{ 2 * it.price }}",
        "{{ it.qty + it.price }}",
        "{{ (it['qty'] + it['qty']) | int }}",
        "{{ it.none | default('0') + it.qty }}",
        "{% set total = it.qty + it.qty + it.qty %}",
        "{% macro twice(n) %}{{ n * 2 }}{% endmacro %}{{ twice(it.qty) }}",
    ] {
        assert_has(&render(source, &form).unwrap_err(), ADVICE);
    }
    let meant = "{{ it.qty | int * 2 }} {{ '0' * 3 }} {{ it.line * 2 }}";
    assert_eq!(render(meant, &form).unwrap(), "6 000 abab");
    let joined = "{{ it.qty ~ it.qty }} {{ it.qty + '-' + it.qty }} {{ it.line + it.qty }} \
        {{ it.qty | string + it.qty }} {{ 1 + it.qty | int * 2 }} {{ 2 * (it.qty | int + 1) - 1 }}";
    assert_eq!(render(joined, &form).unwrap(), "33 3-3 ab3 33 7 7");

    let holds = |source: &str| {
        Condition::Expression(source.to_owned()).holds(&Scope::default().with("it", &form))
    };
    for source in [
        "it.qty * 2 > 30",
        "it.qty * 2 == 6",
        "30 < it.qty + it.qty",
        "it.qty + it.qty == 6",
    ] {
        assert_has(&holds(source).unwrap_err().to_string(), ADVICE);
    }
    assert_eq!(holds("it.qty | int * 2 > 30"), Ok(false));
    assert_eq!(holds("it.qty > 1 + 1"), Ok(true));
}

#[test]
fn a_loop_may_build_a_list_item_by_item() {
    let source = "{% set all = namespace(list=[]) %}\
        {% for n in it %}{% set all.list = all.list + [n] %}{% endfor %}{{ all.list | sum }}";
    let numbers = json!(Vec::from_iter(1..=3000));
    assert_eq!(render(source, &numbers).unwrap(), "4501500");
}
