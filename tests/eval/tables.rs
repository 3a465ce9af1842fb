//! Many cases in one file, as spreadsheets and scripts save them.

use nightdesk_control::eval::cases;
use serde_json::{Value, json};

use super::shop::{Shop, eval};
use crate::support::Project;
use crate::support::model::Answer;

/// The cases in the order of their names, or the complaint.
fn read(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<Value>, String> {
    let project = Project::new("");
    project.write(name, content);
    let read = cases::read(&project.path(name), Some("hook"));
    let read = read.map_err(|error| format!("{error:#}"))?;
    Ok(read.values().map(|case| json!(case)).collect())
}

const CLEAN: &str =
    "text,order,expect.output.label\n\"Twice, \"\"really\"\"\nhelp\",007,refund\nMüller,12,other\n";

#[test]
fn every_way_of_saving_a_table_gives_the_same_cases() {
    let clean = read("a.csv", CLEAN).unwrap();
    let payload = json!({ "text": "Twice, \"really\"\nhelp", "order": "007" });
    assert_eq!(clean[0]["event"]["payload"], payload);
    assert_eq!(clean[1]["expect"]["output"], json!({ "label": "other" }));

    let with = |separator| {
        CLEAN
            .replace(", ", "\0")
            .replace(',', separator)
            .replace('\0', ", ")
    };
    let utf16 = format!("\u{feff}{}", with("\t"));
    for saved in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into_bytes(),
        CLEAN.replace('\n', "\r").into_bytes(),
        format!("sep=;\n{}", with(";")).into_bytes(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("Test cases,,\n\n{CLEAN},,\n,,\n").into_bytes(),
        CLEAN
            .replace("label\n", "label,,\n")
            .replace("other\n", " other ,,")
            .into_bytes(),
        CLEAN
            .replace("expect.output", " Expect.Output")
            .into_bytes(),
        format!(
            ",{}",
            CLEAN.replace("\n\"", "\n0,\"").replace("\nM", "\n1,M")
        )
        .into_bytes(),
    ] {
        assert_eq!(
            read("a.CSV", &saved).as_ref(),
            Ok(&clean),
            "{}",
            String::from_utf8_lossy(&saved)
        );
    }

    let flat = json!({ "text": payload["text"], "order": "007", "expect.output.label": "refund", "expect.contains": null });
    let nested = json!({ "event": { "payload": { "text": "Müller", "order": "12" } }, "expect": { "output": { "label": "other" } } });
    for saved in [
        format!("{flat}\n{nested}"),
        format!("\u{feff}{flat}\r\n\r\n{nested:#}\r\n"),
    ] {
        assert_eq!(read("a.jsonl", saved).as_ref(), Ok(&clean));
    }
}

#[test]
fn a_cell_is_read_as_the_spreadsheet_showed_it() {
    for (separator, cells, first) in [
        (",", &["1284.50"][..], json!(1284.5)),
        (",", &["1.284"], json!(1.284)),
        (",", &["$1,284.50"], json!(1284.5)),
        (",", &["1,284", "2.5"], json!(1284)),
        (",", &["(12.00)"], json!(-12.0)),
        (",", &["19%"], json!(0.19)),
        (",", &["1.5E+03"], json!(1500.0)),
        (";", &["1.284,50 €"], json!(1284.5)),
        (";", &["1\u{202f}284,5"], json!(1284.5)),
        (";", &["1.284", "2,5"], json!(1284)),
        (",", &["TRUE"], json!(true)),
        (",", &["03/11/2026", "24/12/2026"], json!("2026-11-03")),
        (",", &["3/11/26", "12/24/26"], json!("2026-03-11")),
        (";", &["03.11.2026"], json!("2026-11-03")),
        (",", &["3-Nov-26"], json!("2026-11-03")),
    ] {
        let rows = cells.iter().map(|cell| format!("x{separator}\"{cell}\"\n"));
        let table = format!(
            "text{separator}expect.output.a\n{}",
            rows.collect::<String>()
        );
        let wanted = &read("a.csv", table).unwrap()[0]["expect"]["output"]["a"];
        assert_eq!(*wanted, json!({ "any_of": [first, cells[0]] }), "{cells:?}");
    }

    let table = "amount;vip;zip;note;expect.contains\n12,5;TRUE;01067;;[1]\n7;FALSE;20095;x;b\n";
    let case = read("a.csv", table).unwrap().remove(0);
    assert_eq!(
        case["event"]["payload"],
        json!({ "amount": 12.5, "vip": true, "zip": "01067", "note": "" })
    );
    assert_eq!(case["expect"]["contains"], json!(["[1]"]));
}

#[test]
fn a_table_that_could_mislead_is_refused_with_its_line() {
    for (name, content, complaint) in [
        (
            "a.csv",
            &b"text,label\nx,y\n"[..],
            "no column says what to expect",
        ),
        (
            "a.csv",
            b"text,expected,expect.status\nx,y,done\n",
            "`expected` is no expectation",
        ),
        (
            "a.csv",
            b"text,expect.contain\nx,y\n",
            "a.csv:2: unknown field `contain`",
        ),
        (
            "a.csv",
            b"text,expect.contains\nx,y\n\nz,\n",
            "a.csv:4: it expects nothing",
        ),
        (
            "a.csv",
            b"text,expect.contains\nx,y\nwell, no,y\n",
            "line 3: `y` is in a column without a name",
        ),
        (
            "a.csv",
            b"text,expect.contains\nx,\"y\nz,y\n",
            "line 2: a quote is never closed",
        ),
        (
            "a.csv",
            b"text,text,expect.contains\nx,y,z\n",
            "two columns give `event.payload.text`",
        ),
        (
            "a.csv",
            b"case,expect.contains\nx,y\nx,z\n",
            "the same name",
        ),
        (
            "a.csv",
            b"text,expect.output.n\nx,\"1,284\"\n",
            "line 2: `1,284` may be 1284 or 1.284",
        ),
        (
            "a.csv",
            b"text;expect.output.n\nx;1.284\n",
            "may be 1.284 or 1284",
        ),
        (
            "a.csv",
            b"text,expect.output.d\nx,03/11/2026\n",
            r#"may be "2026-03-11" or "2026-11-03""#,
        ),
        (
            "a.csv",
            b"text,expect.max_steps\nx,few\n",
            "line 2: `few`: is not a number",
        ),
        (
            "a.csv",
            b"text,expect.contains\nM\xfcller,y\n",
            "save it as \"CSV UTF-8\"",
        ),
        (
            "a.jsonl",
            b"{\"expect\": {}}\n{\"text\": \"x\"}\n",
            "a.jsonl:2: it expects nothing",
        ),
        ("a.jsonl", b"{\"expect\": {}}\n{\"text\": x}\n", "line 2"),
        ("a.jsonl", b"[{\"expect\": {}}]", "line 1 is not an object"),
    ] {
        let refusal = read(name, content).unwrap_err();
        assert!(refusal.contains(complaint), "{complaint}: {refusal}");
    }
}

#[tokio::test]
async fn the_rows_of_a_table_in_a_folder_are_scored() {
    let shop = Shop::with(|_| Answer::text(r#"{"total": 1284.5, "number": "0042"}"#)).await;
    let flow = "[workflows.flow]\nsteps = [{ name = 'read', prompt = '{{ event.payload.text }}' }]";
    let project = shop.project("workflow = 'flow'", flow);
    project.write("cases/prices.csv", "lamp;12\n");
    project.write(
        "cases/bills.csv",
        "case;text;files;expect.output.total;expect.steps.read.output.number\n\
         right;First;\"{}\";1.284,50;0042\nwrong;Second;;12,50;\n"
            .replace("{}", r#"[{""name"": ""a.csv"", ""path"": ""prices.csv""}]"#),
    );

    let (code, sheets) = eval(&project, &["cases"]).await;
    let failures = |name: &str| sheets[0]["cases"][name][0]["failures"].to_string();
    assert_eq!((code, &*failures("bills.csv:right")), (1, "[]"));
    assert!(failures("bills.csv:wrong").contains("total is 1284.5, not 12.5"));
    let has_file = |task: &str| task.starts_with("First") && task.contains("a.csv");
    assert!(
        shop.model
            .requests()
            .iter()
            .any(|seen| has_file(&seen.task))
    );
}

#[test]
fn a_code_with_digits_is_no_amount() {
    for code in ["INV-2041", "INV 2041", "ORD7", "12 PCS"] {
        let cases = read("a.csv", format!("text,expect.output.v\nx,{code}\n")).unwrap();
        assert_eq!(cases[0]["expect"]["output"]["v"], code);
    }
}
