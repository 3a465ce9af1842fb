//! A form gives its numbers as text. They compare as numbers, in conditions and templates alike.

use nightdesk_core::template::{Condition, Scope, Template};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::harness::{Rig, assert_has};
use crate::support::model::Answer;

fn form() -> Scope {
    let rows = json!([{ "n": "10" }, { "n": "9" }, { "n": "100" }]);
    let fields = json!({
        "ten": "10", "nine": "9", "price": " 9.50", "empty": "", "nan": "NaN", "null": null,
        "twice": ["10", "20"], "table": { "value": 5 }, "day": "2026-03-01", "rows": rows,
        "long": "89440000000000000002", "is": "10", "not": "10",
    });
    Scope::default().with("p", &fields)
}

fn render(source: &str, scope: &Scope) -> Result<String, String> {
    (Template(source.to_owned()).render(scope)).map_err(|error| error.to_string())
}

#[test]
fn a_text_of_digits_compares_as_its_number() {
    let scope = form();
    for (source, expected) in [
        ("p.ten > p.nine", true),
        ("p.ten < p.nine", false),
        ("p.nine > 100", false),
        ("p.nine\n  >= 100", false),
        ("9 < p.ten < 100", true),
        ("p.nine < p.price <= p.ten", true),
        ("p.ten == 10", true),
        ("p.ten != 10", false),
        ("p.ten == '10.0'", false),
        ("p.ten in [10, 20]", true),
        ("p.ten not in [10, 20]", false),
        ("20 in p.twice", true),
        ("p.long > '89440000000000000001'", true),
        ("p.day < '2026-10-01'", true),
        ("p.is and p.is > 9", true),
        ("p.not in [10]", true),
        (
            "not p.nine > 100 and (p.ten > 9 if p.nine < 10 else false)",
            true,
        ),
        ("p.nine is gt 100", false),
        (
            "p.ten is even and p.nine is odd and p.ten is divisibleby(5)",
            true,
        ),
        ("p.ten is not in [10]", false),
        ("[p.nine, p.ten] | max == '10'", true),
        ("[p.nine, p.ten] | min == '9'", true),
        ("p.twice | select('>', 15) | list == ['20']", true),
        (
            "p.rows | selectattr('n', 'lt', p.ten) | list | length == 1",
            true,
        ),
        (
            "p.rows | sort(attribute='n', reverse=true) | map(attribute='n') | join == '100109'",
            true,
        ),
    ] {
        let condition = Condition::Expression(source.to_owned());
        assert_eq!(condition.known(&scope), Some(expected), "{source}");
        for template in [
            format!("{{{{ {source} }}}}"),
            format!("{{% if {source} %}}true{{% else %}}false{{% endif %}}"),
            format!("{{% for _ in [1] if {source} %}}true{{% else %}}false{{% endfor %}}"),
        ] {
            assert_eq!(
                render(&template, &scope),
                Ok(expected.to_string()),
                "{template}"
            );
        }
    }
}

#[test]
fn what_has_no_order_is_an_error_and_not_an_answer() {
    let scope = form();
    for (source, why) in [
        ("p.table > 100", "a table with a number"),
        ("p.twice > 100", "a list with a number"),
        ("p.empty > p.ten", "a text with a number"),
        ("p.nan > 100", "a text with a number"),
        ("p.null > 100", "a null"),
        ("p.gone > 100", "at `p.gone"),
    ] {
        let said = render(&format!("{{{{ {source} }}}}"), &scope).unwrap_err();
        assert_has(&said, why);
        let condition = Condition::Expression(source.to_owned());
        assert_eq!(condition.known(&scope), None, "{source}");
    }
}

#[test]
fn an_error_in_one_branch_does_not_lead_into_the_other() {
    let source = "{% if p.nine < 100 %}{{ p.gone }}{% else %}large{% endif %}";
    assert_has(&render(source, &form()).unwrap_err(), "undefined value");
    assert_eq!(render("{{ (1 if false) == 1 }}", &form()).unwrap(), "false");
}

#[test]
fn a_flag_that_a_template_joins_is_still_its_own() {
    let template = Template("{{ '--limit=' + p.ten if p.ten > 9 else '' }}{{ '' }}".to_owned());
    let [word] = &template.render_words(&form()).unwrap()[..] else {
        panic!("it is one word");
    };
    assert_eq!((&*word.text, word.starts_with_value), ("--limit=10", false));
}

fn number() -> impl Strategy<Value = String> {
    let leaf = prop::sample::select(&["a", "b", "2", "-a", "b | abs", "[a, b][1]", "p.in"][..]);
    leaf.prop_map(String::from)
        .prop_recursive(3, 12, 2, |inner| {
            let forms = [
                "# + #",
                "# - #",
                "#*#",
                "# // 2 * #",
                "# *\n#",
                "(# + #)",
                "[#, #] | max",
                "((#) ~ (#) * 2 ~ a) | length",
            ];
            (prop::sample::select(forms.to_vec()), inner.clone(), inner).prop_map(fill)
        })
}

fn truth() -> impl Strategy<Value = String> {
    let forms = [
        "#<#",
        "# >= #",
        "# == #",
        "0 < # != #",
        "# in [#, 2]",
        "# not in (#, 2)",
    ];
    let leaf = (prop::sample::select(forms.to_vec()), number(), number()).prop_map(fill);
    leaf.prop_recursive(2, 6, 2, |inner| {
        let forms = [
            "# and #",
            "# or not #",
            "(#) == (#)",
            "(# if # else a is not odd)",
        ];
        (prop::sample::select(forms.to_vec()), inner.clone(), inner).prop_map(fill)
    })
}

fn fill((form, left, right): (&str, String, String)) -> String {
    form.replacen('#', &left, 1).replacen('#', &right, 1)
}

#[test]
fn on_numbers_every_operator_gives_what_minijinja_gives() {
    let table = json!({ "in": 4 });
    let scope = Scope::default()
        .with("a", &3)
        .with("b", &-5)
        .with("p", &table);
    let variables = minijinja::context! { a => 3, b => -5, p => minijinja::context! { in => 4 } };
    let plain = minijinja::Environment::new();
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let outcome = runner.run(&prop_oneof![number(), truth()], |source| {
        let compiled = plain.compile_expression(&source).unwrap();
        let expected: Value = json!(compiled.eval(variables.clone()).unwrap());
        let found = Template(format!("{{{{ {source} }}}}")).render_value(&scope);
        prop_assert_eq!(found, Ok(expected));
        Ok(())
    });
    outcome.unwrap();
}

#[tokio::test]
async fn an_amount_from_a_form_does_not_slip_under_an_approval_limit() {
    let rig = Rig::script([
        Answer::call("pay", json!({ "amount": 1000 })),
        Answer::text("Over."),
    ])
    .await;
    let ask = "ask = [{ tool = 'pay', when = 'event.payload.amount > event.payload.limit' }]";
    let daemon = rig.serve(ask).await;
    let fields = [("text", "Pay it."), ("amount", "1000"), ("limit", "200")];
    let answer = daemon.hook("hook").form(&fields).send().await.unwrap();
    let answer: Value = answer.json().await.unwrap();
    daemon.request_of(answer["runs"][0].as_str().unwrap()).await;
    assert!(rig.paths().is_empty());
}
