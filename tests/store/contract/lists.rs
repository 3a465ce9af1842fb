use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{NewRun, RunFilter, Status};

use crate::store::kit::*;

on_both!(runs_are_filtered_and_paged, runs_are_counted);

async fn assorted(kind: Kind) -> Kit {
    let kit = Kit::new(kind).await;
    let mail = |id| NewRun {
        trigger: "mail".to_owned(),
        ..run(id)
    };
    let child = |id| NewRun {
        parent: Some(RunId(3)),
        title: "Größe of ÜBER 100%".to_owned(),
        ..run(id)
    };
    kit.complete(run(1), Outcome::Done).await;
    kit.complete(mail(2), Outcome::Failed).await;
    kit.under(kit.start(run(3)).await, [park(None, None)]).await;
    kit.complete(child(4), Outcome::Done).await;
    kit.complete(mail(5), Outcome::Done).await;
    kit.enqueue([child(6)]).await;
    kit.pass(5);
    kit.enqueue([mail(7), run(8)]).await;
    let kit = kit.restart().await;
    kit.seize(8).await;
    kit
}

async fn runs_are_filtered_and_paged(kind: Kind) {
    let kit = assorted(kind).await;
    let ids = async |narrow: &dyn Fn(&mut RunFilter)| {
        let mut filter = RunFilter {
            limit: 99,
            ..RunFilter::default()
        };
        narrow(&mut filter);
        Vec::from_iter(kit.runs(&filter).await.unwrap().iter().map(|row| row.id.0))
    };
    let text = |text: &str| Some(text.to_owned());
    let (done, queued) = (Some(Status::Done), Some(Status::Queued));
    assert_eq!(ids(&|f| f.limit = 3).await, [8, 7, 6]);
    assert_eq!(
        ids(&|f| (f.before, f.limit) = (Some(RunId(6)), 3)).await,
        [5, 4, 3]
    );
    assert!(ids(&|f| f.before = Some(RunId(0))).await.is_empty());
    assert_eq!(ids(&|f| (f.status, f.limit) = (done, 2)).await, [5, 4]);
    assert_eq!(
        ids(&|f| (f.status, f.before) = (done, Some(RunId(5)))).await,
        [4, 1]
    );
    assert_eq!(ids(&|f| f.status = queued).await, [7, 6]);
    assert_eq!(ids(&|f| f.trigger = text("mail")).await, [7, 5, 2]);
    assert_eq!(
        ids(&|f| (f.trigger, f.status) = (text("hook"), done)).await,
        [4, 1]
    );
    assert_eq!(
        ids(&|f| (f.trigger, f.status, f.limit) = (text("hook"), queued, 1)).await,
        [6]
    );
    assert_eq!(ids(&|f| f.parent = Some(RunId(3))).await, [6, 4]);
    assert_eq!(
        ids(&|f| (f.parent, f.status, f.limit) = (Some(RunId(3)), done, 1)).await,
        [4]
    );
}

async fn runs_are_counted(kind: Kind) {
    use Status::{Done, Failed, Queued, Running, Waiting};
    let kit = assorted(kind).await;
    let counts = kit.counts().await.unwrap();
    let expected = [
        (Queued, 2),
        (Running, 1),
        (Waiting, 1),
        (Done, 3),
        (Failed, 1),
    ];
    assert_eq!(counts.runs, expected.into());
    assert_eq!(counts.oldest_queued, Some(kit.row(6).await.created));
    for (trigger, unfinished) in [(None, 4), (Some("mail"), 1), (Some("other"), 0)] {
        assert_eq!(kit.unfinished(trigger).await, Ok(unfinished));
    }
}
