//! The backup reader, on seeded damage to a real backup.

use std::fs;

use aws_lc_rs::digest::{SHA256, digest};
use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Commit, Op, StoreError};
use nightdesk_store::backup;

use super::kit::*;
use crate::support::Project;

async fn whole() -> Vec<u8> {
    let kit = Kit::new(Kind::Sled).await;
    kit.complete(run(1), Outcome::Done).await;
    let waiting = [park(Some(kit.after(60)), Some("model"))];
    kit.under(kit.start(threaded(2, "t")).await, waiting).await;
    let unread = [Op::Append(json(1)), post(3, "unread")];
    kit.under(kit.start(threaded(3, "u")).await, unread).await;
    kit.apply([
        blob(3, "file", noise(30)),
        hold(3, 1),
        hold_until(3, kit.after(90)),
        Op::put(key("seen/x"), &1, Some(kit.after(60))),
        Op::PutDelivery(kit.delivery("d")),
    ])
    .await;
    let file = kit.dir.path().join("backup.json");
    backup::write(&*kit, &file).await.unwrap();
    fs::read(file).unwrap()
}

fn damage(bytes: &[u8], dice: &mut fastrand::Rng) -> Vec<u8> {
    let (mut bytes, at) = (bytes.to_vec(), dice.usize(..bytes.len() - 1));
    let stretch = at..dice.usize(at + 1..bytes.len()).min(at + 200);
    let mut lines = Vec::from_iter(bytes.split_inclusive(|byte| *byte == b'\n'));
    let (line, other) = (dice.usize(..lines.len()), dice.usize(..lines.len()));
    match dice.u8(..10) {
        0 => bytes[at] ^= 1 << dice.u8(..8),
        1 => bytes.truncate(at),
        2 => drop(bytes.drain(stretch)),
        3 => bytes[stretch].fill(dice.choice(*b"\0\"[{\xff").unwrap()),
        4 => drop(bytes.splice(at..at, vec![b'['; 100_000])),
        5 => {
            lines.insert(line, lines[other]);
            bytes = lines.concat();
        }
        6 => {
            lines.remove(line);
            bytes = lines.concat();
        }
        _ => {
            let is_number = |at: &usize| bytes[at - 1] == b':' && bytes[*at].is_ascii_digit();
            let numbers = Vec::from_iter((1..bytes.len()).filter(is_number));
            let at = dice.choice(numbers).unwrap();
            let extremes = [
                "0",
                "7",
                "-1",
                "4294967295",
                "18446744073709551615",
                "1e999",
            ];
            bytes.splice(at..=at, dice.choice(extremes).unwrap().bytes());
        }
    }
    bytes
}

#[tokio::test]
async fn damage_of_any_kind_is_refused_and_writes_nothing() {
    let (whole, kit) = (whole().await, Kit::new(Kind::Sled).await);
    let file = kit.dir.path().join("backup.json");
    for seed in 0..1000 {
        let damaged = damage(&whole, &mut fastrand::Rng::with_seed(seed));
        fs::write(&file, &damaged).unwrap();
        if damaged != whole {
            let restored = kit.restore(&file, vec![]).await;
            let error = format!("{:#}", restored.expect_err(&format!("seed {seed}")));
            assert!(
                error.contains("backup") || error.contains("newer"),
                "{error}"
            );
        }
    }
    assert_eq!(kit.items().await, []);
}

/// As when someone edits a backup by hand, and mends its checksum.
#[tokio::test]
async fn damage_under_a_right_checksum_is_refused_or_gives_a_store_that_works() {
    let (whole, mut kit, mut restored) = (whole().await, Kit::new(Kind::Sled).await, 0);
    let trailer = whole.trim_ascii_end().iter().rposition(|it| *it == b'\n');
    for seed in 0..400 {
        let mut bytes = damage(
            &whole[..=trailer.unwrap()],
            &mut fastrand::Rng::with_seed(seed),
        );
        let sum = hex::encode(digest(&SHA256, &bytes));
        bytes.extend(format!("{{\"sha256\":\"{sum}\"}}\n").bytes());
        let file = kit.dir.path().join("backup.json");
        fs::write(&file, bytes).unwrap();
        if kit.restore(&file, vec![]).await.is_ok() {
            restored += 1;
            assert_eq!(work_off(&kit).await, Ok(()), "seed {seed}");
        }
        if !kit.items().await.is_empty() {
            kit = Kit::new(Kind::Sled).await;
        }
    }
    assert!((1..400).contains(&restored), "{restored}");
}

async fn work_off(kit: &Kit) -> Result<(), StoreError> {
    backup::verify(&**kit, |fault| panic!("{fault}")).await?;
    kit.pass(100);
    kit.attempt([Op::Enqueue(run(9))]).await?;
    for lease in kit.leases(9).await {
        kit.journal(lease.run, 0).await?;
        let unread = kit.inbox(lease.run).await?.len();
        let ops = [
            Op::Consume(unread),
            Op::Append(json(2)),
            finish(Outcome::Done),
        ];
        kit.commit(Commit::under(lease, ops)).await?;
    }
    kit.claim_deliveries("ops", 9).await?;
    kit.pass(1);
    while kit.prune(kit.after(0)).await? > 0 {}
    assert_eq!(kit.run(RunId(9)).await?, None);
    Ok(())
}

#[tokio::test]
async fn a_damaged_file_of_any_size_takes_no_memory() {
    let project = Project::new("[models.default]\nbase_url = 'http://127.0.0.1:1'\nmodel = 'm'\n");
    let endless = "x".repeat(96 << 20);
    let trailer = format!("\n{{\"sha256\":\"{}\"}}\n", "0".repeat(64));
    for (start, words) in [
        ("{\"", "not a nightdesk backup"),
        ("{\"nightdesk_backup\":2}\n{\"", "checksum is wrong"),
    ] {
        project.write("backup.json", [start, &endless, &trailer].concat());
        let mut command = project.program("prlimit");
        command.args(["--data=80000000", crate::support::BINARY]);
        command.env("TOKIO_WORKER_THREADS", "2");
        let output = command.args(["restore", "backup.json"]).output();
        let said = String::from_utf8(output.await.unwrap().stderr).unwrap();
        assert!(said.contains(words), "{said}");
    }
}
