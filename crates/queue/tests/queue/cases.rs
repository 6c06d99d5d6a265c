//! The rules, one at a time. The first four are mistakes that other queues have shipped.

use hotlist_model::{Code, Delivery, Duration, Priority};
use hotlist_queue::{Action, Cause, MessageId, Settings, Verdict};

use crate::rig::{NACK, Rig, bodies, integers, message};

fn rig() -> Rig {
    Rig::new(Settings::default())
}

fn at(priority: Priority, boost: u8) -> Delivery {
    Delivery { priority, boost, ..Delivery::default() }
}

#[test]
fn a_nacked_message_stays_first_in_its_key() {
    let mut rig = rig();
    rig.send_plain(&[("k", "A"), ("k", "B"), ("k", "C")]);
    let first = rig.lease(10);
    assert_eq!(bodies(&first), ["A"]);
    rig.settle(&first, NACK).unwrap();
    assert_eq!(rig.lease(10).token, None);
    rig.pass(1000);
    for expected in ["A", "B", "C"] {
        let lease = rig.lease(10);
        assert_eq!(bodies(&lease), [expected]);
        rig.settle(&lease, Verdict::Ack).unwrap();
    }
}

#[test]
fn a_nacked_message_keeps_its_priority() {
    let mut rig = rig();
    rig.send(&[message("a", "low", at(Priority::Low, 0)), message("b", "urgent", at(Priority::Critical, 0))]);
    let lease = rig.lease(1);
    rig.settle(&lease, NACK).unwrap();
    rig.pass(1000);
    let again = rig.lease(2);
    assert_eq!(bodies(&again), ["urgent", "low"]);
    assert_eq!((again.messages[0].priority, again.messages[0].attempt), (Priority::Critical, 2));
}

#[test]
fn a_key_with_100_000_waiting_holds_up_no_other() {
    let mut rig = rig();
    rig.send_plain(&vec![("busy", "0"); 100_001]);
    rig.send_plain(&[("a", "1"), ("b", "2")]);
    assert_eq!(bodies(&rig.lease(10)), ["0"]);
    assert_eq!(bodies(&rig.poll(10).unwrap()), ["1", "2"]);
    // Nothing is left to look through: the queue sleeps until the lease ends.
    assert_eq!(rig.queue().ready_at(), Some(rig.now + Duration::seconds(30)));
    rig.send_plain(&[("c", "3")]);
    assert_eq!(bodies(&rig.lease(10)), ["3"]);
}

#[test]
fn a_boosted_message_overtakes_50_million() {
    let mut rig = rig();
    let million = rig.prepare(rig.sift(&[integers(0..1_000_000)]), "bulk", &at(Priority::Critical, 0));
    (0..50).for_each(|_| drop(rig.write(million.clone())));
    assert_eq!(rig.stats().depth.critical, 50_000_000);
    rig.send(&[message("7", "first", at(Priority::Critical, 9))]);
    assert_eq!(bodies(&rig.lease(2)), ["first", "bulk"]);
}

#[test]
fn a_long_stretch_of_blocked_keys_is_worked_off_over_several_leases() {
    let mut rig = rig();
    rig.fan_out(&[integers(0..140_000)], "bulk", &Delivery::default());
    rig.send_plain(&[("kept", "last")]);
    rig.blocked.extend((0..140_000).map(Into::into));
    assert_eq!(rig.lease(1).token, None);
    assert!(rig.queue().ready_at().is_some_and(|at| at <= rig.now));
    assert_eq!(bodies(&rig.poll(1).unwrap()), ["last"]);
    assert_eq!(rig.stats().totals.blocked, 140_000);
}

#[test]
fn backoff_doubles_to_five_minutes_and_then_the_message_dies() {
    let mut rig =
        Rig::new(Settings { backoff: Duration::minutes(2), max_attempts: 4, ..Settings::default() });
    rig.send_plain(&[("k", "A"), ("k", "B")]);
    for minutes in [2, 4, 5] {
        let lease = rig.lease(2);
        rig.settle(&lease, NACK).unwrap();
        assert_eq!(rig.queue().ready_at(), Some(rig.now + Duration::minutes(minutes)));
        rig.pass(minutes * 60_000);
    }
    assert_eq!(rig.lease(1).messages[0].attempt, 4);
    rig.pass(30_000);
    assert_eq!(bodies(&rig.lease(1)), ["B"]);
    let dead = rig.queue().dead_page(None, 10, 100).map_body(|body| rig.read(body)).messages;
    assert_eq!((dead.len(), dead[0].cause, &dead[0].message.body[..]), (1, Cause::LeaseExpired, &b"A"[..]));
}

#[test]
fn dead_messages_come_in_pages() {
    let mut rig = rig();
    rig.send_plain(&[("a", "1"), ("b", "2"), ("c", "3")]);
    let lease = rig.lease(3);
    rig.settle(&lease, Verdict::Nack { delay: None, dead: true }).unwrap();
    let first = rig.queue().dead_page(None, 2, 100);
    let second = rig.queue().dead_page(first.next, 2, 100);
    assert_eq!(rig.queue().dead_page(None, 3, 2), first);
    assert_eq!((first.messages.len(), first.total, second.messages.len(), second.next), (2, 3, 1, None));
}

#[test]
fn a_repeated_ack_succeeds_and_a_late_one_does_not() {
    let mut rig = rig();
    rig.send_plain(&[("a", "1"), ("b", "2"), ("c", "3")]);
    let (acked, late, nacked) = (rig.lease(1), rig.lease(1), rig.lease(1));
    assert_eq!(rig.settle(&acked, Verdict::Ack), Ok(1));
    assert_eq!(rig.settle(&nacked, NACK), Ok(1));
    rig.pass(30_000);
    rig.restart();
    assert_eq!(rig.settle(&acked, Verdict::Ack), Ok(0));
    assert_eq!(rig.settle(&nacked, NACK), Ok(0));
    assert_eq!(rig.settle(&nacked, Verdict::Ack).unwrap_err().code, Code::Conflict);
    for verdict in [Verdict::Ack, NACK, Verdict::Extend(None)] {
        assert_eq!(rig.settle(&late, verdict).unwrap_err().code, Code::Conflict);
    }
}

#[test]
fn part_of_a_lease_can_be_settled_or_extended() {
    let mut rig = rig();
    rig.send_plain(&[("a", "1"), ("b", "2"), ("c", "3")]);
    let lease = rig.lease(3);
    assert_eq!(rig.settle_some(&lease, &[], Verdict::Ack), Ok(0));
    assert_eq!(rig.settle_some(&lease, &[0, 0], Verdict::Ack), Ok(1));
    assert_eq!(rig.settle_some(&lease, &[1], Verdict::Extend(Some(Duration::minutes(1)))), Ok(1));
    rig.pass(45_000);
    assert_eq!(bodies(&rig.lease(3)), ["3"]);
    assert_eq!(rig.settle_some(&lease, &[1, 2], Verdict::Ack).unwrap_err().code, Code::Conflict);
    assert_eq!(rig.settle_some(&lease, &[0, 1], Verdict::Ack), Ok(1));
    assert_eq!(rig.settle_some(&lease, &[0, 1], Verdict::Ack), Ok(0));
}

#[test]
fn names_that_the_queue_never_gave_out_are_refused() {
    let mut rig = rig();
    let batch = rig.send_plain(&[("a", "1")]).batch;
    let lease = rig.lease(1);
    let token = lease.token.clone().unwrap();
    let stray = Action::Settle { lease: token.clone(), ids: Some(vec![MessageId(9)]), verdict: Verdict::Ack };
    assert_eq!(rig.count(stray).unwrap_err().code, Code::InvalidInput);
    for batch in [token, String::new(), format!("2{batch}")] {
        assert_eq!(rig.count(Action::Recall { batch }).unwrap_err().code, Code::NotFound);
    }
    rig.apply(Action::Delete).unwrap();
    assert_eq!(rig.queues.memory_bytes(), 0);
    assert_eq!(rig.apply(Action::Tick).unwrap_err().code, Code::NotFound);
    rig.pass(1);
    rig.apply(Action::Define(Settings { blocklist: Some("typo".into()), ..Settings::default() })).unwrap();
    assert_eq!(rig.settle(&lease, Verdict::Ack).unwrap_err().code, Code::NotFound);
    assert_eq!(rig.apply(Action::send(&[]).unwrap().0).unwrap_err().code, Code::NotFound);
}

#[test]
fn a_rate_allows_a_second_at_once_and_then_an_even_flow() {
    let mut rig = Rig::new(Settings { rate: Some(3.0), ..Settings::default() });
    rig.send_plain(&[("", "0"); 100]);
    let start = rig.now;
    assert_eq!(rig.lease(100).messages.len(), 3);
    assert_eq!(rig.lease(100).token, None);
    for _ in 0..30 {
        rig.now = rig.queue().ready_at().unwrap();
        assert_eq!(rig.lease(100).messages.len(), 1);
    }
    assert!((10_000..=10_001).contains(&(rig.now - start).0));
}

#[test]
fn a_rate_below_one_a_second_still_lets_messages_through() {
    let mut rig = Rig::new(Settings { rate: Some(0.1), ..Settings::default() });
    rig.send_plain(&[("", "0"); 2]);
    assert_eq!(rig.lease(2).messages.len(), 1);
    assert_eq!(rig.queue().ready_at(), Some(rig.now + Duration::seconds(10)));
}

#[test]
fn a_lease_of_large_bodies_is_cut_short() {
    let mut rig = rig();
    rig.fan_out(&[integers(0..1000)], &"1".repeat(1 << 20), &Delivery::default());
    assert_eq!(rig.lease(1000).messages.len(), 64);
    assert!(rig.queues.memory_bytes() < 64 << 10);
}

#[test]
fn terms_that_could_never_be_met_are_refused() {
    let late =
        Delivery { delay: Some(Duration::hours(1)), ttl: Some(Duration::minutes(5)), ..Delivery::default() };
    let error = Action::send(&[message("a", "1", Delivery::default()), message("a", "1", late)]).unwrap_err();
    assert_eq!(
        error.message,
        "row 2: ttl: it runs from sending, so expected more than the delay of 1h, found 5m"
    );
    assert!(Action::send(&[message("a", "1", at(Priority::Low, 10))]).is_err());
}
