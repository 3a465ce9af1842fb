//! What only the store in PostgreSQL has to get right.

use std::process::Command;
use std::sync::Arc;

use futures_util::future::join_all;
use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{
    Commit, Delivery, DeliveryFilter, DeliveryState, NewRun, Op, RunFilter, Status, StoreError,
};
use nightdesk_host::clock::SystemClock;
use nightdesk_store::{Location, OpenError};

use super::kit::*;
use super::postgres::{Postgres, connect, fresh_database};
use crate::support::{eventually, free_port};

async fn refusal(url: &str) -> Option<OpenError> {
    nightdesk_store::open(&Location::Database(url.to_owned()), Arc::new(SystemClock))
        .await
        .err()
}

#[tokio::test]
async fn nodes_that_start_together_make_the_tables_once() {
    let url = fresh_database().await;
    let nodes = join_all((0..6).map(|_| Kit::on(&url))).await;
    join_all(
        nodes
            .iter()
            .map(|node| node.apply([count("nodes", 1, None)])),
    )
    .await;
    assert_eq!(nodes[0].value("nodes").await, Some(json(6)));

    let newer = "UPDATE nightdesk.format SET version = 99";
    connect(&url)
        .await
        .unwrap()
        .batch_execute(newer)
        .await
        .unwrap();
    assert!(matches!(
        refusal(&url).await,
        Some(OpenError::Newer { found: 99, .. })
    ));
}

#[tokio::test]
async fn a_live_node_keeps_its_leases_and_hears_of_posts_by_others() {
    let url = fresh_database().await;
    let holder = Kit::on(&url).await;
    let lease = holder.start(run(1)).await;
    holder.apply([Op::PutDelivery(holder.delivery("d"))]).await;
    assert_eq!(holder.claimed_deliveries(9).await, ["d"]);
    let mut inbox = holder.wakeups().inbox.subscribe();

    let other = Kit::on(&url).await;
    other.apply([post(1, "cancel")]).await;
    let other = other.restart().await;
    assert_eq!(
        eventually("a ring", async || inbox.try_recv().ok()).await,
        RunId(1)
    );
    assert!(other.claimed(9).await.is_empty());
    assert!(other.claimed_deliveries(9).await.is_empty());
    holder.under(lease, [Op::Consume(1)]).await;
}

#[tokio::test]
async fn a_node_whose_lease_ran_out_cannot_write() {
    let url = fresh_database().await;
    let (late, client) = (Kit::on(&url).await, connect(&url).await.unwrap());
    let lease = late.start(run(1)).await;
    let (other, taken) = eventually("another node to take the run", async || {
        client
            .batch_execute("UPDATE nightdesk.nodes SET expires = now()")
            .await
            .unwrap();
        let other = Kit::on(&url).await;
        other.leases(1).await.pop().map(|taken| (other, taken))
    })
    .await;
    let stale = Commit::under(lease, [Op::Append(json("stale"))]);
    assert_eq!(late.commit(stale).await, Err(StoreError::LeaseLost));
    other.under(taken, [Op::Append(json("fresh"))]).await;
    assert_eq!(late.journal(RunId(1), 1).await.unwrap(), [json("fresh")]);

    late.enqueue([run(2)]).await;
    eventually("the late node to rejoin", async || {
        late.leases(1).await.pop()
    })
    .await;
}

#[tokio::test]
async fn a_commit_that_the_server_refuses_does_not_fail_its_group() {
    let kit = Kit::new(Kind::Postgres).await;
    let submit = |id| {
        let agent = if id == 5 { "nul\0" } else { "a" }.to_owned();
        kit.attempt([Op::Enqueue(NewRun { agent, ..run(id) })])
    };
    let answers = join_all((0..10).map(submit)).await;
    assert_eq!(answers.iter().position(Result::is_err), Some(5));
    assert_eq!(kit.unfinished(None).await, Ok(9));
}

#[tokio::test]
async fn work_goes_on_unaided_after_an_outage() {
    let mut server = Postgres::start(&[]).await;
    let url = server.database().await;
    let (first, second) = (Kit::on(&url).await, Kit::on(&url).await);
    let lease = first.start(run(1)).await;
    server.crash().await;
    assert!(matches!(
        second.attempt([Op::Enqueue(run(2))]).await,
        Err(StoreError::Failing(_))
    ));
    assert!(matches!(second.counts().await, Err(StoreError::Failing(_))));

    server.resume().await;
    eventually("a commit", async || {
        second.attempt([Op::Enqueue(run(2))]).await.ok()
    })
    .await;
    assert_eq!(second.claimed(9).await, [2]);
    first.under(lease, [Op::Append(json("still mine"))]).await;
}

#[tokio::test]
async fn a_claim_whose_answer_was_lost_is_given_back() {
    let url = fresh_database().await;
    let (kit, client) = (Kit::on(&url).await, connect(&url).await.unwrap());
    kit.apply([Op::Enqueue(run(1)), Op::PutDelivery(kit.delivery("d"))])
        .await;
    // The claims wait at the tables' locks until their callers have gone away.
    client
        .batch_execute("BEGIN; LOCK nightdesk.runs, nightdesk.deliveries IN SHARE MODE")
        .await
        .unwrap();
    let waiting =
        "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'nightdesk.runs'::regclass
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    let is_stuck = async || {
        (client
            .query_one(waiting, &[])
            .await
            .unwrap()
            .get::<_, i64>(0)
            > 0)
        .then_some(())
    };
    tokio::select! {
        _ = async { tokio::join!(kit.claimed(1), kit.claimed_deliveries(1)) } => panic!("the tables are locked"),
        () = eventually("the claim to wait", is_stuck) => {}
    }
    client.batch_execute("COMMIT").await.unwrap();
    eventually("the lost claim", async || {
        (kit.row(1).await.status == Status::Running).then_some(())
    })
    .await;

    eventually("the run", async || kit.leases(1).await.pop()).await;
    assert_eq!(kit.row(1).await.crashes, 0);
    eventually("the delivery", async || {
        kit.claimed_deliveries(1).await.pop()
    })
    .await;
}

#[tokio::test]
async fn tls_is_verified() {
    let dir = tempfile::tempdir().unwrap();
    let [key, certificate] = ["server.key", "server.crt"].map(|name| dir.path().join(name));
    let mut openssl = Command::new("openssl");
    openssl.args(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db".split(' '),
    );
    openssl.args([
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-addext",
        "basicConstraints=CA:FALSE",
    ]);
    assert!(
        openssl
            .arg("-keyout")
            .arg(&key)
            .arg("-out")
            .arg(&certificate)
            .output()
            .unwrap()
            .status
            .success()
    );

    let mut server = Postgres::start(&["fsync=off"]).await;
    let url = server.database().await;
    let says = async |url: String, cause: &str| {
        let refusal = refusal(&url).await.expect(&url).to_string();
        assert!(refusal.contains(cause), "{refusal}");
    };
    says(format!("{url}?sslmode=require"), "does not support TLS").await;
    says(format!("{url}?channel_binding=require"), "that needs TLS").await;

    server.crash().await;
    server.install("server.key", &std::fs::read(key).unwrap());
    server.install("server.crt", &std::fs::read(&certificate).unwrap());
    server.install("postgresql.auto.conf", b"ssl = on");
    server.install(
        "pg_hba.conf",
        b"host postgres all all trust\nhostssl all bound all scram-sha-256\nhostssl all all all trust\n",
    );
    server.resume().await;
    let trusting = format!(
        "{url}?sslmode=verify-full&sslrootcert={}",
        certificate.display()
    );
    let kit = Kit::on(&trusting).await;
    kit.enqueue([run(1)]).await;
    assert_eq!(kit.claimed(1).await, [1]);
    let owner = connect(&server.url("postgres")).await.unwrap();
    let role = "CREATE ROLE bound LOGIN SUPERUSER PASSWORD 'secret'";
    owner.batch_execute(role).await.unwrap();
    let bound = trusting.replace("desk@", "bound:secret@") + "&channel_binding=require";
    assert!(refusal(&bound).await.is_none());
    says(format!("{url}?sslmode=require"), "invalid peer certificate").await;
    says(
        trusting.replace("127.0.0.1", "localhost"),
        "not valid for name",
    )
    .await;
    let by_name = trusting.replace("127.0.0.1", "localhost");
    let chain_only = by_name.replace("verify-full", "verify-ca");
    for url in [&chain_only, &format!("{url}?sslmode=no-verify")] {
        assert!(refusal(url).await.is_none(), "{url}");
    }
    let other = dir.path().join("other.crt");
    let mut openssl = Command::new("openssl");
    openssl
        .args("req -x509 -newkey rsa:2048 -nodes -keyout /dev/null -subj /CN=db -out".split(' '));
    assert!(openssl.arg(&other).output().unwrap().status.success());
    says(
        chain_only.replace("server.crt", "other.crt"),
        "invalid peer certificate",
    )
    .await;
    says(format!("{url}?sslmode=verify-ca"), "sslrootcert=FILE").await;
    says(url, "no encryption").await;
}

#[tokio::test]
async fn a_database_is_reached_by_a_unix_socket_or_a_bare_address() {
    let server = Postgres::start(&["fsync=off", "unix_socket_directories=."]).await;
    let url = server.database().await;
    let (port, name) = url.rsplit_once(':').unwrap().1.split_once('/').unwrap();
    let socket = format!("host={}", server.data_dir().display());
    for place in [&socket, "hostaddr=127.0.0.1"] {
        let url = format!("postgres:///{name}?user=desk&port={port}&{place}");
        let refusal = refusal(&url).await.map(|error| error.to_string());
        assert_eq!(refusal, None, "{url}");
    }
}

#[tokio::test]
async fn a_pooler_that_cannot_keep_a_session_is_refused_with_the_fix_and_left_as_it_was() {
    let server = Postgres::start(&["fsync=off"]).await;
    for settings in [
        "pool_mode = transaction",
        "pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 3",
        "pool_mode = statement",
    ] {
        let bouncer = super::postgres::Bouncer::before(&server, settings).await;
        let url = bouncer.url(&server.database().await);
        let refusal = refusal(&url).await.expect(settings).to_string();
        assert!(refusal.contains("`pool_mode = session`"), "{refusal}");
        let client = connect(&url).await.unwrap();
        let shown = client.simple_query("SHOW search_path").await.unwrap();
        let is_default = |message: &_| matches!(message, tokio_postgres::SimpleQueryMessage::Row(row) if row.get(0).unwrap().contains("public"));
        assert!(shown.iter().any(is_default));
    }
}

#[tokio::test]
async fn a_wrong_url_is_explained_without_its_password() {
    let closed = format!("postgres://desk:hunter2@127.0.0.1:{}/desk", free_port());
    for (url, cause) in [
        (closed.clone(), "Connection refused"),
        (format!("{closed}?sslmode=yes"), "`sslmode=yes` is unknown"),
        (format!("{closed}?sslrootcert=/missing.pem"), "/missing.pem"),
        (format!("{closed}?colour=red"), "colour"),
        (closed.replace("postgres:", "mysql:"), "postgres://USER"),
        (fresh_database().await + "x", "does not exist"),
    ] {
        let refusal = refusal(&url).await.unwrap().to_string();
        assert!(
            refusal.contains(cause) && !refusal.contains("hunter2"),
            "{refusal}"
        );
    }
}

/// Calls everything that the daemon calls while it works.
async fn work(kit: &Kit, id: u128) {
    kit.apply([
        Op::Enqueue(threaded(id, "t")),
        count("budget", 1, None),
        post(id, "hello"),
    ])
    .await;
    let lease = kit.leases(1).await[0];
    kit.inbox(lease.run).await.unwrap();
    kit.journal(lease.run, 0).await.unwrap();
    let result = Delivery {
        run: Some(lease.run),
        ..kit.delivery(&id.to_string())
    };
    let ending = [
        Op::Consume(1),
        finish(Outcome::Failed),
        Op::Signal(key("s")),
        Op::PutDelivery(result.clone()),
    ];
    kit.under(lease, ending).await;
    kit.pending_channels().await.unwrap();
    kit.claimed_deliveries(9).await;
    kit.apply([Op::PutDelivery(Delivery {
        state: DeliveryState::Sent,
        ..result
    })])
    .await;
    kit.counts().await.unwrap();
    for status in [None, Some(Status::Cancelled)] {
        kit.runs(&RunFilter {
            status,
            limit: 2,
            ..RunFilter::default()
        })
        .await
        .unwrap();
    }
    kit.deliveries(&DeliveryFilter {
        limit: 2,
        ..DeliveryFilter::default()
    })
    .await
    .unwrap();
    assert_eq!(kit.prune(kit.after(1)).await, Ok(1));
}

/// Plans are made while the tables are empty, and again once the server knows them.
#[tokio::test]
async fn no_call_reads_through_the_ended_runs() {
    const ENDED: i64 = 20_000;
    let url = fresh_database().await;
    let (kit, client) = (Kit::on(&url).await, connect(&url).await.unwrap());
    work(&kit, 0).await;
    let row = kit.start(run(1)).await;
    kit.pass(9);
    kit.under(
        row,
        [
            finish(Outcome::Done),
            Op::PutDelivery(Delivery {
                state: DeliveryState::Sent,
                ..kit.delivery("d")
            }),
        ],
    )
    .await;
    kit.clock.set("2027-01-01T00:00:00Z");
    let multiply = format!(
        "SET search_path = nightdesk;
        INSERT INTO runs (id, agent, trigger, thread, status, ready, created, ended, unread, has_turn, saved)
        SELECT lpad(n::text, 26, '0'), agent, trigger, 't/', status, n, created, ended, false, false, saved
        FROM runs, generate_series(2, {ENDED}) n;
        INSERT INTO records SELECT lpad(n::text, 26, '0'), 0, '1' FROM generate_series(2, {ENDED}) n;
        INSERT INTO deliveries SELECT 'd' || n, lpad(n::text, 26, '0'), channel, state, due, created, NULL, NULL, saved
        FROM deliveries, generate_series(2, {ENDED}) n"
    );
    client.batch_execute(&multiply).await.unwrap();
    work(&kit, 1 << 100).await;
    client.batch_execute("ANALYZE").await.unwrap();
    work(&kit, 2 << 100).await;
    let read = rows_read(&kit, &client).await;
    assert!((1..ENDED / 10).contains(&read), "{read} rows were read");
}

/// Closes the store, and says how many rows have been read in its database.
async fn rows_read(kit: &Kit, client: &tokio_postgres::Client) -> i64 {
    kit.close().await;
    // A session reports what it has read when it ends.
    let number = async |query| client.query_one(query, &[]).await.unwrap().get::<_, i64>(0);
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name <> ''";
    eventually("the sessions to end", async || {
        (number(sessions).await == 0).then_some(())
    })
    .await;
    let read = "SELECT ((SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)
        + (SELECT sum(seq_tup_read) FROM pg_stat_user_tables))::bigint";
    number(read).await
}

#[tokio::test]
async fn no_claim_reads_through_the_backlog_and_no_hold_through_the_other_holds() {
    const MANY: i64 = 20_000;
    let url = fresh_database().await;
    let (kit, client) = (Kit::on(&url).await, connect(&url).await.unwrap());
    let work = async |id| {
        let quiet = NewRun {
            trigger: "quiet".to_owned(),
            ..run(id)
        };
        kit.apply([
            Op::Enqueue(quiet),
            blob(id, "file", vec![]),
            hold(7, id),
            hold_until(7, kit.after(1)),
        ])
        .await;
        let leases = kit.leases(2).await;
        let own = leases.iter().find(|lease| lease.run == RunId(id));
        kit.under(*own.unwrap(), [finish(Outcome::Done)]).await;
        kit.pass(1);
        kit.prune_all().await;
    };
    work(1 << 100).await;
    kit.enqueue([run(1)]).await;
    let multiply = format!(
        "SET search_path = nightdesk;
        INSERT INTO runs (id, agent, trigger, status, ready, created, unread, has_turn, saved)
        SELECT copy, agent, trigger, status, ready + n, created, false, true, replace(saved, id, copy)
        FROM runs, generate_series(10, {MANY}) n, lpad(n::text, 26, '0') copy;
        INSERT INTO run_holds SELECT lpad('7', 26, '0'), lpad(n::text, 26, '0') FROM generate_series(10, {MANY}) n"
    );
    client.batch_execute(&multiply).await.unwrap();
    work(2 << 100).await;
    client.batch_execute("ANALYZE").await.unwrap();
    work(3 << 100).await;
    let read = rows_read(&kit, &client).await;
    assert!((1..MANY / 10).contains(&read), "{read} rows were read");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_hold_that_races_with_pruning_on_other_nodes_loses_and_leaks_nothing() {
    let url = fresh_database().await;
    let nodes = [
        Kit::on(&url).await,
        Kit::on(&url).await,
        Kit::on(&url).await,
    ];
    let [kit, others @ ..] = &nodes;
    let prune = async || {
        futures_util::future::join_all(others.iter().map(Kit::prune_all)).await;
    };
    others.iter().for_each(|other| other.pass(1));
    let keeper = kit.start(run(0)).await;
    for owner in 1..=100 {
        if owner % 2 == 0 {
            kit.complete(run(owner), Outcome::Done).await;
        }
        kit.apply([blob(owner, "file", vec![1])]).await;
        tokio::join!(
            prune(),
            kit.apply([blob(owner, "file", vec![2]), hold(owner, 0)])
        );
        assert!(kit.has_blobs(owner).await, "owner {owner}");
    }
    kit.under(keeper, [finish(Outcome::Done)]).await;
    prune().await;
    assert_eq!(kit.items().await, []);
}
