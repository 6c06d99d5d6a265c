use std::path::Path;

use hotlist_model::{Code, Duration, Timestamp};
use hotlist_node::jobs::{Job, JobState, JobStatus, Run, RunStatus, Schedule, Timer, Trigger};
use hotlist_node::{Clock, Location, Node, Options};
use hotlist_testkit::{PATIENCE, Postgres, Proxy};
use tempfile::TempDir;
use tokio::sync::{mpsc, oneshot};

fn time(text: &str) -> Timestamp {
    Timestamp::parse(text, None).unwrap()
}

fn timer(schedule: Schedule) -> Timer {
    Timer { schedule, timeout: Duration::hours(1), eager: false, subject: 0 }
}

fn hourly() -> Timer {
    timer(Schedule::every(Duration::hours(1)).unwrap())
}

/// A node with one job, each of whose runs lasts until the test ends it.
struct Rig {
    node: Node,
    started: mpsc::UnboundedReceiver<(Run, oneshot::Sender<Result<(), String>>)>,
}

impl Rig {
    async fn open(directory: &Path, clock: &Clock, timer: Timer) -> Self {
        let mut options =
            Options { clock: clock.clone(), ..Options::new(Location::Directory(directory.into())) };
        options.settings.timezone = "America/New_York".parse().ok();
        Self::with(options, timer).await
    }

    async fn with(options: Options, timer: Timer) -> Self {
        let (node, (starts, started)) = (Node::open(options).await.unwrap(), mpsc::unbounded_channel());
        let work = move |run| {
            let (end, ended) = oneshot::channel();
            starts.send((run, end)).ok();
            async { ended.await.unwrap_or(Err("abandoned".into())) }
        };
        let job = Job { name: "job".into(), role: "sink", r#type: "test", target: String::new() };
        node.jobs.schedule(job, timer, work).await.unwrap();
        Self { node, started }
    }

    async fn next(&mut self) -> (Run, oneshot::Sender<Result<(), String>>) {
        tokio::time::timeout(PATIENCE, self.started.recv()).await.expect("a run starts").unwrap()
    }

    /// Waits for the next run, ends it so, and waits until that is logged.
    async fn run(&mut self, end: Result<(), &str>) -> JobStatus {
        let (run, ending) = self.next().await;
        ending.send(end.map_err(String::from)).unwrap();
        self.ended(run.number()).await
    }

    async fn ended(&self, number: u64) -> JobStatus {
        let poll = async {
            loop {
                let job = self.node.jobs.status("job").await.unwrap();
                if job.runs.iter().any(|run| run.number == number && run.ended_at.is_some()) {
                    return job;
                }
                tokio::time::sleep(Duration(2).into()).await;
            }
        };
        tokio::time::timeout(PATIENCE, poll).await.expect("the run ends")
    }

    async fn request(&self, afresh: bool) {
        drop(self.node.jobs.request_run("job", afresh, None).await.unwrap());
    }
}

fn setup(start: &str) -> (TempDir, Clock) {
    (TempDir::new().unwrap(), Clock::manual(time(start)))
}

#[tokio::test]
async fn firings_missed_while_down_come_to_one_run() {
    let (directory, clock) = setup("2026-01-01T00:00:00Z");
    Rig::open(directory.path(), &clock, hourly()).await.node.close().await;
    clock.advance(Duration::minutes(330));
    let mut rig = Rig::open(directory.path(), &clock, hourly()).await;
    let job = rig.run(Ok(())).await;
    assert_eq!((job.runs.len(), job.runs[0].trigger, job.state), (1, Trigger::Schedule, JobState::Waiting));
    assert_eq!(job.next_run_at, Some(time("2026-01-01T06:00:00Z")));
    assert_eq!(job.next_firings[..2], [time("2026-01-01T06:00:00Z"), time("2026-01-01T07:00:00Z")]);
}

#[tokio::test]
async fn the_night_that_repeats_an_hour_has_one_run() {
    let (directory, clock) = setup("2026-11-01T01:00:00-04:00");
    let mut rig = Rig::open(directory.path(), &clock, timer(Schedule::cron("0 30 1 * * ?").unwrap())).await;
    clock.advance(Duration::minutes(30));
    rig.run(Ok(())).await;
    clock.advance(Duration::hours(1));
    let job = rig.node.jobs.status("job").await.unwrap();
    assert_eq!((job.runs.len(), job.next_run_at), (1, Some(time("2026-11-02T01:30:00-05:00"))));
}

#[tokio::test]
async fn the_night_that_skips_an_hour_has_one_run() {
    let (directory, clock) = setup("2026-03-08T01:59:00-05:00");
    let mut rig = Rig::open(directory.path(), &clock, timer(Schedule::cron("0 30 2 * * ?").unwrap())).await;
    clock.advance(Duration::minutes(1));
    let job = rig.run(Ok(())).await;
    assert_eq!(job.runs[0].started_at, time("2026-03-08T03:00:00-04:00"));
    assert_eq!(job.next_run_at, Some(time("2026-03-09T02:30:00-04:00")));
}

#[tokio::test]
async fn failures_are_retried_ever_later_and_show_until_one_succeeds() {
    let (directory, clock) = setup("2026-01-01T00:00:00Z");
    let mut rig = Rig::open(directory.path(), &clock, Timer { eager: true, ..hourly() }).await;
    for seconds in [1, 2, 4, 8, 16, 32, 60, 60] {
        let job = rig.run(Err("no route to host")).await;
        assert_eq!((job.state, job.error.as_deref()), (JobState::Failing, Some("no route to host")));
        assert_eq!(job.next_run_at, Some(clock.now() + Duration::seconds(seconds)));
        clock.advance(Duration::seconds(seconds));
    }
    let job = rig.run(Ok(())).await;
    assert_eq!((job.state, job.error, job.runs[0].trigger), (JobState::Waiting, None, Trigger::Retry));
    assert!(rig.node.scrape().await.contains(r#"hotlist_job_runs_total{name="job",status="failed"} 8"#));
}

#[tokio::test]
async fn what_comes_due_during_a_run_is_one_run_after_it() {
    let (directory, clock) = setup("2026-01-01T00:00:00Z");
    let mut rig = Rig::open(directory.path(), &clock, Timer { eager: true, ..hourly() }).await;
    let (_, ending) = rig.next().await;
    clock.advance(Duration::hours(3));
    rig.request(false).await;
    rig.request(false).await;
    assert_eq!(rig.node.jobs.status("job").await.unwrap().runs.len(), 1);
    ending.send(Ok(())).unwrap();
    let job = rig.run(Ok(())).await;
    assert_eq!((job.runs.len(), job.next_run_at), (2, Some(time("2026-01-01T04:00:00Z"))));
}

#[tokio::test]
async fn a_run_past_its_time_limit_fails_and_can_log_nothing_more() {
    let (directory, clock) = setup("2026-01-01T00:00:00Z");
    let mut rig =
        Rig::open(directory.path(), &clock, Timer { eager: true, timeout: Duration(20), ..hourly() }).await;
    let (stalled, _ending) = rig.next().await;
    assert_eq!(rig.ended(1).await.error.unwrap(), "timed out after 20ms");
    stalled.remember(&7_u8);
    assert_eq!(stalled.confirm().await.unwrap_err().code, Code::Conflict);
    rig.request(false).await;
    let (next, _) = rig.next().await;
    assert_eq!((next.recall::<u8>(), next.follows_success()), (0, false));
}

#[tokio::test]
async fn a_run_that_is_cut_off_goes_on_from_what_it_confirmed() {
    let (directory, clock) = setup("2026-01-01T00:00:00Z");
    let mut rig = Rig::open(directory.path(), &clock, Timer { eager: true, ..hourly() }).await;
    let (run, _ending) = rig.next().await;
    run.remember(&1_u8);
    run.confirm().await.unwrap();
    run.remember(&2_u8);
    rig.node.close().await;

    let mut rig = Rig::open(directory.path(), &clock, hourly()).await;
    let (run, _ending) = rig.next().await;
    assert_eq!(run.recall::<u8>(), 1);
    let runs = rig.node.jobs.status("job").await.unwrap().runs;
    assert_eq!((runs[0].trigger, runs[1].status), (Trigger::Retry, RunStatus::Interrupted));
    rig.node.close().await;

    let mut rig = Rig::open(directory.path(), &clock, Timer { subject: 1, ..hourly() }).await;
    assert_eq!(rig.next().await.0.recall::<u8>(), 0, "its settings have changed");
}

#[tokio::test]
async fn nodes_that_share_a_job_take_turns_even_when_their_database_fails() {
    let postgres = Postgres::start();
    let proxy = Proxy::start(postgres.port());
    let options = || Options::new(Location::Url(Postgres::url_at(&[proxy.port()])));
    let (mut one, mut other) = (Rig::with(options(), hourly()).await, Rig::with(options(), hourly()).await);
    one.request(false).await;
    let (run, ending) = tokio::select! { run = one.next() => run, run = other.next() => run };
    other.request(false).await;
    assert_eq!(other.node.jobs.status("job").await.unwrap().runs.len(), 1);
    ending.send(Ok(())).unwrap();
    one.ended(run.number()).await;

    let (run, ending) = tokio::select! { run = one.next() => run, run = other.next() => run };
    proxy.refuse();
    let failure = run.confirm().await.unwrap_err();
    ending.send(Err(failure.message)).unwrap();
    proxy.resume();
    let (run, ending) = tokio::select! { run = one.next() => run, run = other.next() => run };
    ending.send(Ok(())).unwrap();
    let job = other.ended(run.number()).await;
    assert_eq!((job.runs.len(), job.runs[0].trigger, job.state), (3, Trigger::Retry, JobState::Waiting));
}

#[tokio::test]
async fn a_node_that_is_cut_off_stops_its_run_before_another_takes_over() {
    let postgres = Postgres::start();
    let proxy = Proxy::start(postgres.port());
    let options = |port| Options::new(Location::Url(Postgres::url_at(&[port])));
    let mut cut_off = Rig::with(options(proxy.port()), Timer { eager: true, ..hourly() }).await;
    let (_, first) = cut_off.next().await;
    proxy.stall();
    Rig::with(options(postgres.port()), hourly()).await.next().await;
    assert!(first.is_closed());
}
