//! `search_knowledge`.

use std::fs;
use std::os::unix::fs::symlink;

use axum::Json;
use serde_json::{Value, json};

use super::rig::{Agent, Rig};
use crate::support::{Server, free_port, sample};

const DOCS: &str = "knowledge = ['docs']";
const POLICY: &str = "# Policy\n\n## Refunds\n\nMoney is returned within 14 days.\n\n## Shipping\n\nParcels leave on Mondays.\nThey go by rail.\n";

async fn search(agent: &Agent, query: &str) -> String {
    agent
        .call("search_knowledge", json!({"query": query}))
        .await
        .text
}

async fn best(agent: &Agent, query: &str) -> String {
    search(agent, query)
        .await
        .lines()
        .next()
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn a_passage_comes_with_its_file_and_lines_however_the_file_was_saved() {
    for text in [
        POLICY.to_owned(),
        format!("\u{feff}{}", POLICY.replace('\n', "\r\n")),
    ] {
        let rig = Rig::new().await;
        rig.write("docs/policy.md", text);
        let agent = rig.agent("helper", DOCS);
        let shipping =
            "docs/policy.md:7-10\n## Shipping\n\nParcels leave on Mondays.\nThey go by rail.";
        assert_eq!(search(&agent, "PARCEL shipped?").await, shipping);
        assert!(
            search(&agent, "refund")
                .await
                .starts_with("docs/policy.md:1-5\n# Policy")
        );
        assert_eq!(
            search(&agent, "zebra").await,
            "No passage matches. Try other words."
        );
    }
}

#[tokio::test]
async fn any_script_is_searched() {
    let cases = [
        (
            "退款将在十四天内到账。",
            "退货请先联系客服，款式不限。",
            "怎么退款",
        ),
        (
            "東京の倉庫から発送します。",
            "京都の東にある店です。",
            "東京",
        ),
        (
            "환불은 14일 이내에 처리됩니다.",
            "배송은 월요일에 시작됩니다.",
            "환불을 받고 싶어요",
        ),
        (
            "Возврат денег занимает две недели.",
            "Доставка по понедельникам.",
            "срок возврата",
        ),
        ("การคืนเงินใช้เวลาสิบสี่วัน", "จัดส่งทุกวันจันทร์", "คืนเงิน"),
        (
            "يتم استرداد المبلغ خلال أسبوعين",
            "الشحن يوم الاثنين",
            "استرداد",
        ),
        (
            "Set max_retry_count to 3.",
            "Set the colour to red.",
            "retry",
        ),
    ];
    let rig = Rig::new().await;
    for (number, (wanted, decoy, _)) in cases.iter().enumerate() {
        rig.write(&format!("docs/{number}-a.txt"), decoy);
        rig.write(&format!("docs/{number}-b.txt"), wanted);
    }
    let agent = rig.agent("helper", DOCS);
    for (number, (_, _, query)) in cases.iter().enumerate() {
        assert_eq!(
            best(&agent, query).await,
            format!("docs/{number}-b.txt:1-1"),
            "{query}"
        );
    }
}

#[tokio::test]
async fn changed_new_and_removed_files_count_at_once() {
    let rig = Rig::new().await;
    rig.write("docs/a.md", "We open at nine.");
    let agent = rig.agent("helper", DOCS);
    assert!(search(&agent, "open").await.contains("nine"));
    rig.write("docs/a.md", "We open at eleven.");
    assert!(search(&agent, "open").await.contains("eleven"));
    rig.write("docs/deep/b.md", "We open at noon.");
    fs::remove_file(rig.place.environment.path("docs/a.md")).unwrap();
    assert_eq!(
        search(&agent, "open").await,
        "docs/deep/b.md:1-1\nWe open at noon."
    );
}

#[tokio::test]
async fn an_endless_line_is_cut_into_passages() {
    let rig = Rig::new().await;
    rig.write(
        "docs/dump.txt",
        format!("{} needle {}", "月".repeat(20_000), "hay ".repeat(20_000)),
    );
    let found = search(&rig.agent("helper", DOCS), "needle").await;
    assert!(found.contains("needle") && found.len() < 1300, "{found}");
}

#[tokio::test]
async fn hidden_files_links_that_lead_out_and_the_daemons_data_are_not_knowledge() {
    let (rig, elsewhere) = (Rig::new().await, Rig::new().await);
    elsewhere.write("private.txt", "needle");
    symlink(
        elsewhere.place.environment.path("private.txt"),
        rig.place.environment.path("link.txt"),
    )
    .unwrap();
    rig.write(".env", "needle");
    rig.write("data/workspaces/1/attachment.txt", "needle");
    rig.write("logo.png", b"\x89PNG needle");
    rig.write("notes.txt", "A needle and the token hunter2hunter2.");
    rig.place.environment.secrets.add("hunter2hunter2");
    let agent = rig.agent("helper", "knowledge = ['.']");
    assert_eq!(
        search(&agent, "needle").await,
        "notes.txt:1-1\nA needle and the token [secret]."
    );
    agent.toolset.probe().await.unwrap();
}

#[tokio::test]
async fn a_file_that_is_not_text_is_named_by_the_probe_and_spoils_nothing() {
    let rig = Rig::new().await;
    rig.write("docs/policy.md", POLICY);
    rig.write("docs/old.txt", b"Gr\xfc\xdfe");
    let agent = rig.agent("helper", DOCS);
    assert_eq!(best(&agent, "parcels").await, "docs/policy.md:7-10");
    let error = agent.toolset.probe().await.unwrap_err().to_string();
    assert!(
        error.contains("docs/old.txt") && error.contains("UTF-8"),
        "{error}"
    );
}

#[tokio::test]
async fn a_passage_of_a_document_names_its_page_slide_sheet_or_heading() {
    let rig = Rig::new().await;
    for name in ["handbook.pdf", "talk.pptx", "prices.xlsx", "order.docx"] {
        rig.write(&format!("docs/{name}"), sample(&format!("made/{name}")));
    }
    rig.write(
        "docs/hours.html",
        "<style>p{}</style><h2>Holidays</h2><p>Closed at Easter.",
    );
    let agent = rig.agent("helper", DOCS);
    assert_eq!(
        search(&agent, "broken").await,
        "docs/handbook.pdf, page 2\nA crate that arrives broken is replaced within 14 days."
    );
    for (query, expected) in [
        ("north", "docs/talk.pptx, slide 2"),
        ("postcode", "docs/prices.xlsx, sheet Prices"),
        ("nails", "docs/order.docx, under \"Order\""),
        ("easter", "docs/hours.html, under \"Holidays\""),
    ] {
        assert_eq!(best(&agent, query).await, expected);
    }
    agent.toolset.probe().await.unwrap();

    rig.write("docs/locked.pdf", sample("made/locked.pdf"));
    rig.write("docs/scan.pdf", sample("scan.pdf"));
    let error = agent.toolset.probe().await.unwrap_err().to_string();
    assert!(
        error.contains("locked.pdf: it is protected by a password")
            && error.contains("scan.pdf: it has no text"),
        "{error}"
    );
    assert_eq!(best(&agent, "broken").await, "docs/handbook.pdf, page 2");
}

#[tokio::test]
async fn a_passage_from_the_middle_of_a_table_has_the_names_of_its_columns() {
    for (separator, line_end) in [(",", "\n"), (";", "\r\n"), ("\t", "\r")] {
        let rows = String::from_iter((0..300).map(|number| format!("p{number},{number},7\n")));
        let table = format!("Stock,,\nPart,Price,Left\n{rows}");
        let rig = Rig::new().await;
        rig.write(
            "docs/stock.csv",
            table.replace(',', separator).replace('\n', line_end),
        );
        let found = search(&rig.agent("helper", DOCS), "p299")
            .await
            .replace(separator, ",");
        assert!(
            found.contains("-302\nPart,Price,Left\n…\n") && found.contains("p299,299,7"),
            "{found}"
        );
    }
}

#[tokio::test]
async fn passages_are_preloaded_only_on_request() {
    let rig = Rig::new().await;
    rig.write("docs/policy.md", POLICY);
    for (preload, expected) in [("[]", false), ("['knowledge']", true)] {
        let agent = rig.agent("helper", &format!("{DOCS}\npreload = {preload}"));
        let briefing = agent
            .toolset
            .prepare(&agent.run, "Can I get a refund?")
            .await
            .unwrap();
        assert_eq!(
            (briefing.notes.contains("14 days"), briefing.untrusted),
            (expected, false)
        );
    }
}

fn hybrid(url: &str) -> String {
    format!("{DOCS}\nembedding = 'embed'\n[models.embed]\nbase_url = '{url}/v1'\nmodel = 'e'")
}

#[tokio::test]
async fn embeddings_find_what_shares_no_word_and_are_paid_for_once() {
    let server = Server::start(|request| async move {
        let item = |(index, text): (usize, &Value)| {
            let has = |words: [&str; 2]| words.iter().any(|word| text.as_str().unwrap().contains(word));
            let embedding = [has(["Money", "reimburse"]), has(["Parcels", "courier"]), true].map(u8::from);
            json!({"index": index, "embedding": embedding})
        };
        let input = request.json()["input"].take();
        Json(json!({"data": input.as_array().unwrap().iter().enumerate().rev().map(item).collect::<Vec<_>>()}))
    })
    .await;
    let rig = Rig::new().await;
    rig.write("docs/policy.md", POLICY);
    let agent = rig.agent("helper", &hybrid(&server.url));
    assert_eq!(best(&agent, "courier").await, "docs/policy.md:7-10");
    assert_eq!(best(&agent, "reimburse").await, "docs/policy.md:1-5");

    rig.write("docs/codes.md", "Error E4711 means no paper.");
    let restarted = rig.agent("helper", &hybrid(&server.url));
    assert_eq!(best(&restarted, "E4711").await, "docs/codes.md:1-1");
    let sizes: Vec<_> = server
        .received()
        .iter()
        .map(|sent| sent.json()["input"].as_array().unwrap().len())
        .collect();
    assert_eq!(sizes, [2, 1, 1, 1, 1]);
    assert_eq!(server.received()[0].uri, "/v1/embeddings");
}

#[tokio::test]
async fn words_still_rank_while_the_embedding_model_is_down() {
    let rig = Rig::new().await;
    rig.write("docs/policy.md", POLICY);
    let agent = rig.agent(
        "helper",
        &hybrid(&format!("http://127.0.0.1:{}", free_port())),
    );
    assert_eq!(best(&agent, "parcels").await, "docs/policy.md:7-10");
    assert!(
        agent
            .toolset
            .probe()
            .await
            .unwrap_err()
            .to_string()
            .contains("`embedding`")
    );
}

#[tokio::test]
async fn files_past_the_limits_are_left_out_and_named_by_the_probe() {
    let rig = Rig::new().await;
    rig.write("docs/policy.md", POLICY);
    rig.write("docs/text.txt", "word ".repeat((32 << 20) / 5 + 1));
    let video = fs::File::create(rig.place.environment.path("docs/video.pdf")).unwrap();
    video.set_len((128 << 20) + 1).unwrap();
    let agent = rig.agent("helper", DOCS);
    assert_eq!(best(&agent, "parcels").await, "docs/policy.md:7-10");
    let error = agent.toolset.probe().await.unwrap_err().to_string();
    let named = [
        "text.txt: the knowledge would have more than 32 MiB",
        "video.pdf",
        "128 MiB",
    ];
    crate::harness::assert_has_all(&error, &named);
}
