//! A form has only texts. Those that stand for a list or a switch work as they would in JSON.

use nightdesk_core::template::{Condition, Scope, Template};
use serde_json::json;

fn form() -> Scope {
    let fields = json!({
        "tag": "not-urgent", "tags": ["a", "b"], "n": "10", "empty": "",
        "yes": "True", "no": "false", "zero": "0",
    });
    Scope::default().with("p", &fields)
}

#[test]
fn a_field_that_was_given_once_is_a_list_of_one() {
    for (source, text) in [
        ("{{ p.tag | join(', ') }}", "not-urgent"),
        ("{{ p.tags | join(', ') }}", "a, b"),
        ("{{ p.tag | list | length }} {{ p.empty | list }}", "1 []"),
        ("{{ 'urgent' in p.tag | list }}", "false"),
        ("{{ p.n | max }} {{ p.n | map('int') | sum }}", "10 10"),
        ("{{ p.tag | unique | sort | first }}", "not-urgent"),
        (
            "{% for it in p.tag %}<{{ it }}>{% endfor %}",
            "<not-urgent>",
        ),
        (
            "{% for it in p.gone or p.tags if it in ['b'] %}{{ it }}{% endfor %}",
            "b",
        ),
        (
            "{% for k, v in {'a': 1} | items %}{{ k ~ v }}{% endfor %}",
            "a1",
        ),
    ] {
        let rendered = Template(source.to_owned()).render(&form());
        assert_eq!(rendered.unwrap(), text, "{source}");
    }
}

#[test]
fn a_text_that_spells_true_or_false_is_that() {
    for (source, truth) in [
        ("p.yes == true", true),
        ("p.yes != true", false),
        ("p.no == false and p.zero is false", true),
        ("p.no", false),
        ("p.zero", false),
        ("not p.no and p.yes and p.tag", true),
        ("p.no | bool == true", false),
        ("p.tag == true", false),
        ("p.yes == 'true'", false),
    ] {
        let condition = Condition::Expression(source.to_owned());
        let found = (condition.holds(&form()), condition.known(&form()));
        assert_eq!(found, (Ok(truth), Some(truth)), "{source}");
    }
}

#[test]
fn a_no_passes_no_guard() {
    let form = Scope::default().with("answer", &"No");
    let known = |source: &str| Condition::Expression(source.to_owned()).known(&form);
    assert_eq!(
        (known("answer"), known("answer | bool")),
        (None, Some(false))
    );
}

#[test]
fn an_if_takes_false_for_a_no_unless_it_only_asks_for_a_value() {
    for (source, text) in [
        (
            "{% if p.no %}a{% elif p.zero %}b{% else %}c{% endif %}",
            "c",
        ),
        ("{% if p.yes and not (p.no or p.gone) %}a{% endif %}", "a"),
        ("{{ 'a' if p.no else 'b' }}", "b"),
        ("{% if p.no | default(false) | lower %}a{% endif %}", ""),
        ("{% set it = p.no %}{% if it %}a{% endif %}", ""),
        ("{% if p.no %}a{% else %}b{% endif %} {{ p.no }}", "b false"),
        ("{% if p.gone.deep %}a{% else %}b{% endif %}", "b"),
        ("{% if p.zero %}limit {{ p.zero }}{% endif %}", "limit 0"),
        ("{{ p.no if p.no }} {{ p.gone or p.no }}", "false false"),
    ] {
        let rendered = Template(source.to_owned()).render(&form());
        assert_eq!(rendered.unwrap(), text, "{source}");
    }
}

#[test]
fn digits_can_be_summed_and_rounded() {
    let source =
        "{{ [p.n, '0.5'] | sum }} {{ '2.26' | round(1) }} {{ [p] | sum(attribute='n', start=1) }}";
    let rendered = Template(source.to_owned()).render(&form());
    assert_eq!(rendered.unwrap(), "10.5 2.3 11");
}
