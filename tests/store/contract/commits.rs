use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Commit, Json, NewRun, Op, Status, StoreError};
use nightdesk_core::usage::{Usage, Usd};

use crate::store::kit::*;

on_both!(
    only_a_stored_record_is_rewritten,
    a_run_keeps_its_journal_and_ending_across_a_restart,
    a_refused_commit_leaves_no_trace,
    only_the_latest_lease_can_write,
    any_text_comes_back_byte_for_byte,
    large_values_come_back_whole_and_can_shrink,
    documents_expire,
    expect_compares_the_exact_value,
    counters_stop_at_their_limit,
    a_scan_finds_only_keys_built_on_its_prefix,
);

async fn a_run_keeps_its_journal_and_ending_across_a_restart(kind: Kind) {
    let kit = Kit::new(kind).await;
    let created = kit.after(0);
    let lease = kit.start(run(1)).await;
    let usage = Usage {
        input_tokens: 30,
        cached_tokens: 20,
        output_tokens: 10,
        usd: Usd(123_456_789_012),
        is_estimate: true,
    };
    kit.under(
        lease,
        [
            Op::Append(json(1)),
            Op::Append(json(2)),
            Op::Progress(usage),
        ],
    )
    .await;
    kit.pass(5);
    kit.under(lease, [finish(Outcome::Skipped)]).await;

    let kit = kit.restart().await;
    let row = kit.row(1).await;
    assert_eq!(
        (row.status, row.reason.as_deref()),
        (Status::Skipped, Some("over"))
    );
    assert_eq!((row.usage, row.records), (usage, 3));
    assert_eq!((row.created, row.ended), (created, Some(kit.after(0))));
    assert_eq!(kit.journal(RunId(1), 1).await.unwrap(), [json(1), json(2)]);
    assert_eq!(kit.journal(RunId(1), 9).await.unwrap(), []);
    assert_eq!(kit.journal(RunId(2), 0).await.unwrap(), []);
    assert_eq!(kit.run(RunId(2)).await, Ok(None));
}

async fn a_refused_commit_leaves_no_trace(kind: Kind) {
    let kit = Kit::new(kind).await;
    let lease = kit.start(run(1)).await;
    let before = (kit.items().await, kit.counts().await);
    let refused = kit.commit(Commit::under(
        lease,
        [
            Op::Append(json("step")),
            Op::Enqueue(run(2)),
            post(2, "hello"),
            put("note", 1),
            blob(1, "file", noise(10)),
            Op::PutDelivery(kit.delivery("d")),
            finish(Outcome::Done),
            Op::Enqueue(run(2)),
        ],
    ));
    assert!(matches!(refused.await, Err(StoreError::Conflict(_))));
    assert_eq!((kit.items().await, kit.counts().await), before);
    assert!(kit.claimed(9).await.is_empty());
    assert!(kit.claimed_deliveries(9).await.is_empty());
}

async fn only_the_latest_lease_can_write(kind: Kind) {
    let kit = Kit::new(kind).await;
    let old = kit.start(run(1)).await;
    let write = async |lease| kit.commit(Commit::under(lease, [put("note", 1)])).await;
    kit.under(old, [Op::Release]).await;
    assert_eq!(write(old).await, Err(StoreError::LeaseLost));
    let new = kit.seize(1).await;
    assert_eq!(write(old).await, Err(StoreError::LeaseLost));
    assert_eq!(
        kit.attempt([Op::Append(json(1))]).await,
        Err(StoreError::LeaseLost)
    );
    assert_eq!(kit.value("note").await, None);
    assert_eq!(write(new).await, Ok(()));
    assert_eq!(kit.row(1).await.crashes, 0);
}

async fn any_text_comes_back_byte_for_byte(kind: Kind) {
    let kit = Kit::new(kind).await;
    let text = "nul \0, 'quote'; \\u0000 %_ \"日本語\" 🌙\r\n";
    let record = "{\n  \"z\": 1.50, \"a\": \"\\u0000\\ud800\", \"z\": 1e400\n}";
    let record = Json::from_stored(record.to_owned()).unwrap();
    let new = NewRun {
        title: text.to_owned(),
        records: vec![record.clone()],
        ..threaded(1, text)
    };
    let mut delivery = kit.delivery("d");
    (delivery.last_error, delivery.message) = (Some(text.to_owned()), record.clone());
    let long_name = text.repeat(200);
    kit.apply([
        Op::Enqueue(new),
        Op::PutDelivery(delivery.clone()),
        put(text, &record),
        blob(1, &long_name, noise(5)),
    ])
    .await;

    assert_eq!(kit.row(1).await.title, text);
    assert_eq!(kit.thread(&key(text), 9).await.unwrap(), [RunId(1)]);
    assert_eq!(kit.value(text).await.as_ref(), Some(&record));
    assert_eq!(kit.journal(RunId(1), 0).await.unwrap(), [record]);
    assert_eq!(
        kit.blob(RunId(1), &long_name).await.unwrap().unwrap(),
        noise(5)
    );
    assert_eq!(
        kit.claim_deliveries("ops", 1).await.unwrap().deliveries,
        [delivery]
    );
}

async fn large_values_come_back_whole_and_can_shrink(kind: Kind) {
    let mut kit = Kit::new(kind).await;
    for length in [25 << 20, 8001, 8000, 0, 4001] {
        kit.apply([
            blob(1, "file", noise(length)),
            put("text", "x".repeat(length / 8)),
        ])
        .await;
        kit = kit.restart().await;
        assert!(kit.blob(RunId(1), "file").await.unwrap().unwrap() == noise(length));
        assert!(kit.value("text").await == Some(json("x".repeat(length / 8))));
    }
    assert_eq!(kit.blob(RunId(1), "other").await, Ok(None));
    assert_eq!(kit.blob(RunId(2), "file").await, Ok(None));
}

async fn documents_expire(kind: Kind) {
    let kit = Kit::new(kind).await;
    let seen = |value: u32, seconds| Op::insert(key("seen/x"), &value, Some(kit.after(seconds)));
    kit.apply(seen(1, 10)).await;
    kit.pass(9);
    assert_eq!(
        kit.attempt(seen(2, 10)).await,
        Err(StoreError::Conflict(key("seen/x")))
    );
    let keys = ["seen/x", "absent", "seen/x"].map(key);
    assert_eq!(
        kit.get(&keys).await.unwrap(),
        [Some(json(1)), None, Some(json(1))]
    );
    kit.pass(1);
    assert_eq!(kit.value("seen/x").await, None);
    assert_eq!(kit.scan(&key("seen"), 9).await.unwrap(), []);
    kit.apply(seen(3, 1000 * 365 * 86400)).await;
    assert_eq!(kit.value("seen/x").await, Some(json(3)));
}

async fn expect_compares_the_exact_value(kind: Kind) {
    let kit = Kit::new(kind).await;
    let expect = |value: Option<u32>| Op::Expect {
        key: key("cursor"),
        value: value.map(json),
    };
    kit.apply([expect(None), put("cursor", 1), expect(Some(1))])
        .await;
    for wrong in [None, Some(2)] {
        assert_eq!(
            kit.attempt([expect(wrong)]).await,
            Err(StoreError::Conflict(key("cursor")))
        );
    }
    kit.apply([expect(Some(1)), Op::Delete(key("cursor")), expect(None)])
        .await;
    assert_eq!(kit.value("cursor").await, None);
}

async fn counters_stop_at_their_limit(kind: Kind) {
    let kit = Kit::new(kind).await;
    let first = Op::Count {
        key: key("day"),
        by: 4,
        limit: Some(10),
        expires: Some(kit.after(60)),
    };
    kit.apply([first, count("day", 6, Some(10))]).await;
    let refused = kit.attempt([count("day", 1, Some(10))]).await;
    assert_eq!(refused, Err(StoreError::OverLimit(key("day"))));
    kit.apply([count("day", 5, None), count("day", -1, Some(10))])
        .await;
    assert_eq!(kit.value("day").await, Some(json(14)));
    kit.pass(60);
    kit.apply([count("day", 1, Some(10))]).await;
    assert_eq!(kit.value("day").await, Some(json(1)));
}

async fn a_scan_finds_only_keys_built_on_its_prefix(kind: Kind) {
    let kit = Kit::new(kind).await;
    let names = [
        "m/ann/b",
        "m/ann/Z",
        "m/ann/~",
        "m/ann/a/deep",
        "m/anna/a",
        "m/an/a",
        "n/ann/a",
    ];
    kit.apply(names.map(|name| put(name, name))).await;
    let found = async |limit| kit.documents::<String>(&key("m/ann"), limit).await.unwrap();
    assert_eq!(
        found(9).await,
        ["m/ann/Z", "m/ann/a/deep", "m/ann/b", "m/ann/~"]
    );
    assert_eq!(found(1).await, ["m/ann/Z"]);
    assert!(found(0).await.is_empty());

    kit.apply(Vec::from_iter(
        (0..150).map(|n| put(&format!("many/{n:03}"), n)),
    ))
    .await;
    let many = kit
        .documents::<u32>(&key("many"), usize::MAX)
        .await
        .unwrap();
    assert_eq!(many, Vec::from_iter(0..150));
}

async fn only_a_stored_record_is_rewritten(kind: Kind) {
    let kit = Kit::new(kind).await;
    let rewrite = |id, index, text| Op::Rewrite {
        run: RunId(id),
        index,
        record: json(text),
    };
    let lease = kit.start(run(1)).await;
    kit.under(lease, [Op::Append(json("old")), rewrite(1, 1, "new")])
        .await;
    kit.apply([
        rewrite(1, 0, "first"),
        rewrite(1, 0, "again"),
        rewrite(1, 2, "beyond"),
        rewrite(2, 0, "no run"),
    ])
    .await;
    kit.under(lease, [Op::Append(json("last"))]).await;
    let kit = kit.restart().await;
    assert_eq!(
        kit.journal(RunId(1), 0).await.unwrap(),
        ["again", "new", "last"].map(json)
    );
    assert_eq!(kit.items().await.len(), 4, "the run and its records");
}
