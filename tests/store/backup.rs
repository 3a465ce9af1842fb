//! Backups and migrations, as calls of the library.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicU64, Ordering};

use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Json, NewRun, Op};
use nightdesk_store::{OpenError, backup};

use super::kit::*;

on_both!(
    a_backup_restores_into_either_kind,
    a_migration_keeps_waiting_runs_and_the_order_of_threads,
    a_store_with_data_is_never_overwritten,
    half_a_copy_is_refused,
);

/// Has one of everything. Run 4 was running, and runs 900 down to 300 are one thread.
async fn lived_in(kind: Kind) -> Kit {
    let kit = Kit::new(kind).await;
    kit.complete(run(1), Outcome::Done).await;
    kit.under(kit.start(run(2)).await, [park(Some(kit.after(60)), None)])
        .await;
    kit.under(kit.start(run(3)).await, [park(None, Some("model"))])
        .await;
    let pretty = Json::from_stored("{\n  \"sha256\": \"\\u0000\"\n}".to_owned()).unwrap();
    let half_done = [
        Op::Append(pretty),
        post(4, "read"),
        post(4, "unread"),
        Op::Consume(1),
    ];
    kit.under(kit.start(run(4)).await, half_done).await;
    kit.enqueue((300..=900).rev().map(|id| NewRun {
        records: vec![],
        ..threaded(id, "t")
    }))
    .await;
    kit.apply([
        blob(4, "a/b.bin", noise(100_000)),
        blob(77, "event", "Grüße \"all\"\0".into()),
        hold(77, 1),
        blob(78, "empty", vec![]),
        hold_until(78, kit.after(90)),
        put("cursor/inbox", 17),
        Op::put(key("seen/x"), &1, Some(kit.after(60))),
        Op::PutDelivery(kit.delivery("d")),
    ])
    .await;
    kit
}

async fn assert_resumes(copy: &Kit) {
    assert_eq!(copy.claimed(9).await, [4, 900]);
    assert_eq!(copy.row(4).await.crashes, 0);
    assert_eq!(copy.inbox(RunId(4)).await.unwrap(), [json("unread")]);
    assert_eq!(copy.claimed_deliveries(9).await, ["d"]);
    copy.enqueue([threaded(5, "t")]).await;
    assert_eq!(
        copy.thread(&key("t"), 999).await.unwrap().last(),
        Some(&RunId(5))
    );
    copy.apply([Op::Signal(key("model"))]).await;
    copy.pass(60);
    assert_eq!(copy.claimed(9).await, [3, 2]);
    assert_eq!(copy.value("seen/x").await, None);
    assert_eq!(copy.unfinished(None).await, Ok(605));
    copy.prune_all().await;
    assert!(!copy.has_blobs(77).await && copy.has_blobs(78).await);
    copy.pass(30);
    copy.prune_all().await;
    assert!(!copy.has_blobs(78).await);
}

async fn a_backup_restores_into_either_kind(kind: Kind) {
    let original = lived_in(kind).await;
    let file = original.dir.path().join("backup.json");
    let written = backup::write(&*original, &file).await.unwrap();
    assert_eq!(
        (written.runs, written.unfinished_runs, written.blobs),
        (605, 604, 3)
    );
    let text = fs::read_to_string(&file).unwrap();
    assert!(text.contains(r#""name":"event","text":"Grüße \"all\"\u0000"}"#));
    assert!(text.contains(r#""name":"a/b.bin","content":""#));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);

    for kind in [Kind::Sled, Kind::Postgres] {
        let copy = Kit::new(kind).await;
        assert_eq!(
            copy.restore(&file, vec![put("paused", true)])
                .await
                .unwrap(),
            written
        );
        let copy = copy.restart().await;
        assert_eq!(copy.value("paused").await, Some(json(true)));
        copy.apply([Op::Delete(key("paused"))]).await;
        assert!(copy.items().await == original.items().await);
        assert_resumes(&copy).await;
    }
}

async fn a_migration_keeps_waiting_runs_and_the_order_of_threads(kind: Kind) {
    let (original, copy) = (lived_in(Kind::Sled).await, Kit::new(kind).await);
    let shown = AtomicU64::new(0);
    let progress = |copied| assert!(shown.swap(copied, Ordering::Relaxed) < copied);
    let summary = backup::migrate(&*original, &*copy, &progress, || Ok(()))
        .await
        .unwrap();
    assert_eq!(shown.into_inner(), summary.items());
    assert!(copy.items().await == original.items().await);
    assert_resumes(&copy).await;
}

async fn a_store_with_data_is_never_overwritten(kind: Kind) {
    let (original, target) = (lived_in(Kind::Sled).await, Kit::new(kind).await);
    let file = original.dir.path().join("backup.json");
    backup::write(&*original, &file).await.unwrap();
    target.apply([put("cursor/inbox", 99)]).await;
    let before = target.items().await;
    for refused in [
        target.restore(&file, vec![]).await,
        backup::migrate(&*original, &*target, &|_| {}, || Ok(())).await,
    ] {
        assert!(
            refused
                .unwrap_err()
                .to_string()
                .contains("already has data")
        );
    }
    assert_eq!(target.items().await, before);
}

async fn half_a_copy_is_refused(kind: Kind) {
    let (original, copy) = (lived_in(Kind::Sled).await, Kit::new(kind).await);
    let (begun, mut has_begun) = tokio::sync::watch::channel(false);
    let progress = |_| assert!(begun.send(true).is_ok());
    tokio::select! {
        biased;
        _ = has_begun.changed() => {}
        _ = backup::migrate(&*original, &*copy, &progress, || Ok(())) => panic!("it should take several steps"),
    }
    copy.close().await;
    assert!(matches!(copy.reopen().await, Err(OpenError::HalfFilled)));
}

#[tokio::test]
async fn a_migration_notices_a_copy_that_differs() {
    let (original, copy) = (lived_in(Kind::Sled).await, Kit::new(Kind::Postgres).await);
    let nightdesk_store::Location::Database(url) = &copy.location else {
        unreachable!()
    };
    let tamper = "
        CREATE FUNCTION tamper() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN NEW.value = replace(NEW.value, 'start', 'strat'); RETURN NEW; END $$;
        CREATE TRIGGER tamper BEFORE INSERT ON nightdesk.records FOR EACH ROW EXECUTE FUNCTION tamper()";
    super::postgres::connect(url)
        .await
        .unwrap()
        .batch_execute(tamper)
        .await
        .unwrap();
    let refused = backup::migrate(&*original, &*copy, &|_| {}, || Ok(())).await;
    assert!(
        refused
            .unwrap_err()
            .to_string()
            .contains("the copy differs")
    );
}

#[tokio::test]
async fn a_damaged_backup_is_refused_before_anything_is_written() {
    let (original, target) = (lived_in(Kind::Sled).await, Kit::new(Kind::Sled).await);
    let file = original.dir.path().join("backup.json");
    backup::write(&*original, &file).await.unwrap();
    let whole = fs::read_to_string(&file).unwrap();
    let without = |part: &str| {
        String::from_iter(
            whole
                .split_inclusive('\n')
                .filter(|line| !line.starts_with(part)),
        )
    };
    for (content, cause) in [
        (whole[..whole.len() / 2].to_owned(), "damaged"),
        (without("{\"sha256\""), "its end is missing"),
        (without("{\"delivery\""), "checksum is wrong"),
        (
            whole.replace("\"value\":17", "\"value\":18"),
            "checksum is wrong",
        ),
        (whole.repeat(2), "damaged"),
        (
            whole.replace("{\"nightdesk_backup\":2}", "{\"nightdesk_backup\":3}"),
            "newer nightdesk",
        ),
        (String::new(), "not a nightdesk backup"),
        ("[daemon]\n".to_owned(), "not a nightdesk backup"),
    ] {
        fs::write(&file, content).unwrap();
        let error = target.restore(&file, vec![]).await.unwrap_err();
        assert!(
            format!("{error:#}").contains(cause),
            "{error:#} should say {cause}"
        );
        assert_eq!(target.items().await, []);
    }
}

#[tokio::test]
async fn a_backup_replaces_only_a_backup_and_only_when_it_is_whole() {
    let kit = lived_in(Kind::Sled).await;
    let [config, file] = ["agent.toml", "backup.json"].map(|name| kit.dir.path().join(name));
    fs::write(&config, "[daemon]\n").unwrap();
    let error = backup::write(&*kit, &config).await.unwrap_err();
    assert!(
        format!("{error:#}").contains("is not a backup"),
        "{error:#}"
    );
    assert_eq!(fs::read_to_string(&config).unwrap(), "[daemon]\n");

    backup::write(&*kit, &file).await.unwrap();
    backup::write(&*kit, &file).await.unwrap();
    let whole = fs::read(&file).unwrap();
    kit.close().await;
    assert!(backup::write(&*kit, &file).await.is_err());
    assert!(fs::read(&file).unwrap() == whole);
    assert_eq!(
        kit.dir.path().read_dir().unwrap().count(),
        3,
        "no draft is left"
    );
}
