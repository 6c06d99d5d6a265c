//! Whole nodes on a store that fails, stalls, loses unsynced writes and leaves commits in doubt,
//! held to a naive model. The seed decides the requests and the faults; the threads keep their own time.

mod disk;
mod machine;
mod model;
mod vfs;

use fastrand::Rng;
use futures_util::future::{join, join_all};
use futures_util::{StreamExt, stream};
use hotlist_model::{Duration, Timestamp};
use hotlist_node::{Clock, QueueSettings};
use hotlist_testkit::{PATIENCE, seeds};

use self::disk::Disk;
use self::machine::Machine;
use self::model::{Model, QUEUE};

const ROUNDS: usize = 10;
/// Much of a run is waiting, so several go at once.
const RUNS_AT_ONCE: usize = 8;

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_or_doubled() {
    let run = |seed| async move {
        let outcome = tokio::spawn(tokio::time::timeout(PATIENCE, run(seed))).await;
        assert!(matches!(outcome, Ok(Ok(()))), "failed with HOTLIST_SEEDS={seed}..{}", seed + 1);
    };
    stream::iter(seeds(12)).for_each_concurrent(RUNS_AT_ONCE, run).await;
}

async fn run(seed: u64) {
    let (mut rng, disk) = (Rng::with_seed(seed), Disk::empty());
    let clock = Clock::manual(Timestamp(1_800_000_000_000));
    let (count, mut machines) = (rng.usize(..=3).max(1), Vec::new());
    for _ in 0..count {
        machines.push(Machine::start(disk.clone(), count > 1, clock.clone(), rng.fork()).await);
    }
    machines[0].node().queues.put(QUEUE, QueueSettings::default(), None).await.unwrap();
    machines.iter().for_each(|machine| machine.set_fault_odds(rng.u32(10..200)));

    let mut model = Model::default();
    for _ in 0..ROUNDS {
        // Too little in all to outlast a lease or an idempotency key. The leap of a year would.
        let passing = Duration::seconds(rng.i64(0..2400));
        clock.advance(passing);
        for machine in &machines {
            let errors = [Duration::seconds(rng.i64(-1200..1200)), Duration::days(365), Duration::days(-365)];
            machine.set_clock(passing, clock.now() + errors[rng.usize(..8).saturating_sub(5)]);
        }
        if rng.u8(..3) == 0 {
            machines[rng.usize(..count)].lose_power_after(rng.u8(..30));
        }
        let requests = model.requests(&mut rng, clock.now());
        let sending = requests.iter().map(|request| request.send(&machines, rng.fork()));
        let sending = join_all(sending.collect::<Vec<_>>());
        let checkpointer = (rng.u8(..3) == 0).then(|| machines[rng.usize(..count)].node());
        let checkpoint = async { checkpointer?.checkpoints.write().await.ok() };
        let (answers, _) = join(sending, checkpoint).await;
        requests.into_iter().zip(answers).for_each(|(request, answer)| model.apply(request, answer));
        model.check(&machines, &mut rng).await;
    }

    machines.iter().for_each(|machine| machine.set_fault_odds(u32::MAX));
    machines[0].lose_power_after(0);
    machines[0].revive().await;
    model.drain(&machines, &mut rng).await;
    model.check(&machines, &mut rng).await;
    agree(&machines).await;
    join_all(machines.iter().map(Machine::stop)).await;
}

/// A node writes by itself now and then, so it may take a few tries to catch all at one entry.
async fn agree(machines: &[Machine]) {
    loop {
        let mut digests = Vec::new();
        for machine in machines {
            machine.revive().await;
            digests.extend(machine.node().health.digest().await);
        }
        if digests.len() == machines.len() && digests.iter().all(|(seq, _)| *seq == digests[0].0) {
            return assert!(digests.iter().all(|digest| *digest == digests[0]), "{digests:x?}");
        }
        tokio::time::sleep(machine::PAUSE).await;
    }
}
