//! Writes that are repeated with an idempotency key.

use hotlist_model::{Code, Delivery, Idempotency, Priority};
use hotlist_queue::{Action, Lease, Outcome, Settings, Verdict};

use crate::rig::{Rig, bodies, lease_action, message};

fn key(number: u32, request: &str) -> Idempotency {
    Idempotency::new(&number.to_le_bytes(), &[request.as_bytes()])
}

fn lease(rig: &mut Rig, max: u32, number: u32) -> Lease {
    match rig.apply_write(vec![lease_action(max)], Some(key(number, "lease"))) {
        Ok(Outcome::Leased(lease)) => lease.map_body(|body| rig.read(body)),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_repeated_lease_has_what_the_lease_still_holds() {
    let mut rig = Rig::new(Settings::default());
    assert_eq!(lease(&mut rig, 3, 1).token, None);
    rig.send_plain(&[("a", "1"), ("b", "2"), ("d", "4")]);
    rig.send(&[message("c", "3", Delivery { priority: Priority::High, ..Delivery::default() })]);
    let first = lease(&mut rig, 3, 1);
    assert_eq!(bodies(&first), ["3", "1", "2"]);
    rig.restart();
    assert_eq!(lease(&mut rig, 3, 1), first);
    rig.settle_some(&first, &[1], Verdict::Ack).unwrap();
    assert_eq!(bodies(&lease(&mut rig, 3, 1)), ["3", "2"]);
    rig.pass(30_000);
    assert_eq!(lease(&mut rig, 3, 1), Lease { token: first.token, messages: Vec::new() });
}

#[test]
fn a_send_is_remembered_for_a_day() {
    let mut rig = Rig::new(Settings::default());
    let (send, _) = Action::send(&[message("a", "1", Delivery::default())]).unwrap();
    let sent = rig.apply_write(vec![send.clone()], Some(key(1, "send")));
    rig.pass(86_399_999);
    assert_eq!(rig.apply_write(vec![send], Some(key(1, "send"))), sent);
    assert_eq!(rig.stats().waiting, 1);
    let reused = rig.queues.receipt("q", key(1, "other"), rig.now);
    assert_eq!(reused.unwrap().unwrap_err().code, Code::IdempotencyKeyReused);
    rig.pass(1);
    assert_eq!(rig.queues.receipt("q", key(1, "send"), rig.now), None);
    rig.pass(60_000);
    assert_eq!(rig.catch_up(), 1);
    assert_eq!(rig.queues.memory_bytes(), rig.queue().memory_bytes());
}

#[test]
fn receipts_hold_no_bodies() {
    let mut rig = Rig::new(Settings::default());
    let body = "1".repeat(100_000);
    for number in 0..300 {
        rig.send_plain(&[("k", &body)]);
        let leased = lease(&mut rig, 1, number);
        assert_eq!(leased.messages[0].body, body);
        rig.settle(&leased, Verdict::Ack).unwrap();
    }
    assert!(rig.queues.memory_bytes() < 300 * 100);
    assert_eq!(rig.queues.snapshot().blobs(), []);
}
