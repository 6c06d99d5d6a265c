//! Heavy loads, at a small scale: the bytes that they take, and the work of each command.

use hotlist_model::{Delivery, Duration, Ids, Message};
use hotlist_queue::{Action, Bounds, Cause, Outcome, Settings, Verdict};

use crate::rig::{Rig, bodies, integers, message};

const WORK: usize = 2000;
/// A command may do a share of what is due and a share of skipping. Each can end a segment late.
const WORK_MAX: usize = 2 * (WORK + 1100);
const RETRY: Verdict = Verdict::Nack { delay: Some(Duration::minutes(1)), dead: false };

fn rig(max_attempts: u32) -> Rig {
    let bounds = Bounds { work: WORK, hashed_keys: 1000, ..Bounds::default() };
    Rig::with_bounds(Settings { max_attempts, ..Settings::default() }, bounds)
}

/// Keys that fill whole chunks, as those of a very large fan-out do. Small fan-outs have small
/// chunks, because keys are spread over 256 parts. These all lie in the first.
fn dense_keys(count: usize) -> Ids {
    integers((0..count as u64).map(|high| high << 8 | high.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56))
}

fn rows(count: u64, delivery: impl Fn(u64) -> Delivery) -> Vec<Message> {
    let mut random = fastrand::Rng::with_seed(1);
    let key = |_| random.u64(..1 << 40).to_string();
    (0..count)
        .map(key)
        .zip(0..)
        .map(|(key, row)| message(&key, &format!("{row:100}"), delivery(row)))
        .collect()
}

/// Passes `verdict` on all that can be leased, with a millisecond between leases, and counts it.
fn drain(rig: &mut Rig, max: u32, verdict: Verdict) -> usize {
    let mut count = 0;
    while let Some(lease) = rig.poll(max) {
        count += rig.settle(&lease, verdict).unwrap() as usize;
        rig.pass(1);
    }
    count
}

#[test]
fn a_waiting_message_takes_its_key_and_little_more() {
    let mut rig = rig(5);
    rig.send(&rows(20_000, |_| Delivery::default()));
    assert!(rig.queues.memory_bytes() < 6 * 20_000);
    assert!(rig.blobs.values().all(|blob| (16 << 10..=256 << 10).contains(&blob.len())));
    rig.restart();
    assert_eq!(bodies(&rig.lease(10_000))[9999].trim(), "9999");
}

#[test]
fn a_fan_out_that_is_nacked_until_it_is_dead_stays_packed() {
    for (keys, max) in [(2048, 1), (20_480, 70), (20_480, 10_000)] {
        let mut rig = rig(3);
        rig.fan_out(&[dense_keys(keys)], "1", &Delivery::default());
        rig.send(&[message("0", "later", Delivery::default())]);
        // The table of leased keys and the record of leases that ended badly have their own bounds.
        let bytes_max = rig.queues.memory_bytes() + 5 * keys + 20_000;
        for round in 1..=3 {
            // The later message waits until the first of its key is dead.
            assert_eq!(drain(&mut rig, max, RETRY), keys + usize::from(round == 3));
            let leases = round * keys.div_ceil(max as usize);
            assert!(rig.queues.memory_bytes() < bytes_max + 104 * leases);
            rig.restart();
            rig.pass(60_000);
        }
        assert_eq!((rig.stats().dead, rig.stats().waiting), (keys as u64, 1));
    }
}

#[test]
fn messages_that_were_sent_as_rows_back_off_in_16_bytes() {
    let mut rig = rig(5);
    rig.send(&rows(20_000, |_| Delivery::default()));
    let before = rig.queues.memory_bytes();
    assert_eq!(drain(&mut rig, 500, RETRY), 20_000);
    assert!(rig.queues.memory_bytes() - before < 16 * 20_000);
}

#[test]
fn a_few_dead_messages_do_not_keep_their_fan_out_in_memory() {
    let mut rig = rig(5);
    let keys: Vec<_> = (0..20_000).map(|n| format!("{n:x>200}")).collect();
    rig.fan_out(&[keys.iter().map(|key| hotlist_model::Id::Text(key)).collect()], "1", &Delivery::default());
    while let Some(lease) = rig.poll(100) {
        rig.settle_some(&lease, &[7], Verdict::Nack { delay: None, dead: true }).unwrap();
        rig.settle(&lease, Verdict::Ack).unwrap();
    }
    assert!(rig.queues.memory_bytes() < 200 * 1000);
    let page = rig.queue().dead_page(None, 1000, 1000);
    assert_eq!(page.messages.len(), 200);
    assert!(
        page.messages.iter().all(|dead| keys.contains(&dead.message.key.as_ref().unwrap().id().to_string()))
    );
}

#[test]
fn busy_keys_are_skipped_once_in_bounded_steps_and_without_memory() {
    const KEYS: usize = 5120;
    let mut rig = rig(5);
    rig.fan_out(&[dense_keys(KEYS)], "0", &Delivery::default());
    drain(&mut rig, 500, RETRY);
    (1..=20).for_each(|body| drop(rig.fan_out(&[dense_keys(KEYS)], &body.to_string(), &Delivery::default())));
    rig.send_plain(&[("free", "behind")]);
    let before = rig.queues.memory_bytes();
    let leases = (1..).find(|_| bodies(&rig.lease(100)) == ["behind"]).unwrap();
    assert!(leases <= 3 * 20 * KEYS / WORK && rig.most_work < WORK_MAX);
    assert!(rig.queues.memory_bytes().saturating_sub(before) < 20 * KEYS);
    assert!(!rig.is_ready());

    rig.restart();
    rig.pass(61_000);
    rig.catch_up();
    for body in 0..3 {
        let lease = rig.lease(KEYS as u32);
        assert_eq!(bodies(&lease), vec![body.to_string(); KEYS]);
        rig.settle(&lease, Verdict::Ack).unwrap();
    }
}

#[test]
fn texts_that_are_skipped_are_found_again() {
    let mut rig = rig(5);
    let keys: Vec<_> = (0..20_000).map(|n| format!("user-{n}")).collect();
    let keys: Ids = keys.iter().map(|key| hotlist_model::Id::Text(key)).collect();
    rig.fan_out(std::slice::from_ref(&keys), "1", &Delivery::default());
    rig.fan_out(&[keys], "2", &Delivery::default());
    assert_eq!(drain(&mut rig, 1000, RETRY), 20_000);
    rig.pass(60_000);
    assert_eq!(drain(&mut rig, 1000, Verdict::Ack), 40_000);
}

#[test]
fn distinct_delays_are_filed_and_end_in_bounded_steps() {
    let mut rig = rig(5);
    let delay = |row| Duration(1 + (row * 7919 % 30_000) as i64);
    rig.send(&rows(30_000, |row| Delivery { delay: Some(delay(row)), ..Delivery::default() }));
    assert!(rig.catch_up() > 5 && !rig.is_ready());
    assert!(rig.queues.memory_bytes() < 24 * 30_000);
    rig.pass(10_000);
    assert_eq!(rig.lease(1).token, None);
    let first = rig.poll(500).unwrap();
    let expected = (0..).filter(|&row| delay(row) <= Duration(10_000)).take(500);
    assert!(bodies(&first).iter().map(|body| body.trim().parse::<u64>().unwrap()).eq(expected));
    assert!(rig.most_work < WORK_MAX);
}

#[test]
fn leases_that_run_out_together_are_taken_back_in_bounded_steps() {
    const KEYS: usize = 30_720;
    let mut rig = rig(2);
    rig.fan_out(&[dense_keys(KEYS)], "1", &Delivery::default());
    let before = rig.queues.memory_bytes();
    for attempt in 1..=2 {
        let leases: Vec<_> = std::iter::from_fn(|| rig.poll(1000)).collect();
        assert!(leases.iter().flat_map(|lease| &lease.messages).map(|it| it.attempt).eq(vec![attempt; KEYS]));
        rig.pass(30_000);
        assert!(rig.settle(&leases[leases.len() - 1], Verdict::Ack).is_err());
        assert!(rig.queue().stats(rig.now).leased > 0 && rig.stats().leased == 0);
        assert!(rig.catch_up() > 5 && rig.most_work < WORK_MAX);
        assert!(rig.queues.memory_bytes() < before + 4 * KEYS + 20_000);
    }
    let dead = rig.queue().dead_page(None, 1, 1);
    assert_eq!((dead.total, dead.messages[0].cause), (KEYS as u64, Cause::LeaseExpired));
}

#[test]
fn a_large_batch_is_recalled_or_expires_in_bounded_steps() {
    for is_recalled in [true, false] {
        let mut rig = rig(5);
        let sent =
            rig.send(&rows(30_000, |_| Delivery { ttl: Some(Duration::seconds(50)), ..Delivery::default() }));
        drain(&mut rig, 1000, RETRY);
        rig.send(&rows(1, |_| Delivery::default()));
        if is_recalled {
            assert_eq!(rig.count(Action::Recall { batch: sent.batch }), Ok(30_000));
        } else {
            rig.pass(50_000);
        }
        assert_eq!(rig.stats().waiting, 1);
        assert!(rig.catch_up() > 5 && rig.most_work < WORK_MAX);
        assert_eq!(drain(&mut rig, 1000, Verdict::Ack), 1);
        assert!(rig.queues.memory_bytes() < 10_000);
    }
}

#[test]
fn dedupe_ids_are_packed_and_expire_in_bounded_steps() {
    let mut rig = rig(5);
    let messages = rows(20_000, |row| Delivery { dedupe_id: Some(row.into()), ..Delivery::default() });
    rig.send(&messages);
    assert!(rig.queues.memory_bytes() < 32 * 20_000);
    assert_eq!(rig.send(&messages).duplicates, 20_000);
    rig.pass(86_400_000);
    assert_eq!(rig.send(&messages).duplicates, 0);
    assert!(rig.catch_up() > 5 && rig.most_work < WORK_MAX);
    assert_eq!(rig.send(&messages).duplicates, 20_000);
}

#[test]
fn a_damaged_send_is_refused_or_applied_but_never_panics() {
    let mut random = fastrand::Rng::with_seed(1);
    let delivery = Delivery { dedupe_id: Some(1.into()), delay: Some(Duration(5)), ..Delivery::default() };
    let mut writes = vec![vec![Action::send(&rows(2, |_| delivery.clone())).unwrap().0]];
    let mut scratch = rig(5);
    writes.push(scratch.prepare(scratch.sift(&[dense_keys(40)]), "1", &delivery));
    for round in 0..2000 {
        let mut bytes = postcard::to_stdvec(&writes[round % 2]).unwrap();
        let place = random.usize(..bytes.len());
        bytes[place] = random.u8(..);
        let Ok(actions) = postcard::from_bytes(&bytes) else { continue };
        let mut rig = rig(1);
        let accepted =
            if let Ok(Outcome::Sent(sent)) = rig.apply_write(actions, None) { sent.accepted } else { 0 };
        rig.pass(5);
        if rig.apply(crate::rig::lease_action(100)).is_ok() {
            rig.pass(30_000);
            let stats = rig.stats();
            assert_eq!(stats.waiting + stats.dead + stats.totals.expired, accepted);
        }
    }
}
