//! Large fan-outs, held to a hash set.

use std::collections::HashSet;

use hotlist_model::{Delivery, Id, Ids, OwnedId};
use hotlist_queue::{Settings, Verdict};

use crate::rig::{Rig, integers, message};

fn drain(rig: &mut Rig) -> Vec<OwnedId> {
    let mut keys = Vec::new();
    while let lease = rig.lease(10_000)
        && lease.token.is_some()
    {
        keys.extend(lease.messages.iter().map(|message| OwnedId::from(message.key.as_ref().unwrap().id())));
        rig.settle(&lease, Verdict::Ack).unwrap();
    }
    keys
}

fn once(name: &str) -> Delivery {
    Delivery { dedupe_id: name.parse().ok(), ..Delivery::default() }
}

#[test]
fn keys_of_every_shape_come_out_once_each() {
    let shapes: [fn(u64) -> OwnedId; 6] = [
        |n| n.into(),
        |n| (n << 22).into(),
        |n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15).into(),
        |n| (if n % 100 == 0 { (1 << 63) - 1 - n } else { n }).into(),
        |n| format!("用户-{n}").parse().unwrap(),
        |n| format!("{n:x>256}").parse().unwrap(),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for shape in shapes {
        let mut rig = Rig::new(Settings::default());
        rig.blocked.extend((0..100).map(shape));
        let keys: Vec<_> = (0..8000).map(|_| shape(random.u64(..6000))).collect();
        let pieces: Vec<Ids> = keys.chunks(3000).map(|keys| keys.iter().map(OwnedId::id).collect()).collect();
        let blocked = keys.iter().filter(|key| rig.blocked.contains(key)).count();
        let expected: HashSet<_> = keys.iter().filter(|key| !rig.blocked.contains(key)).cloned().collect();

        let sent = rig.fan_out(&pieces, "1", &Delivery::default());
        let counts = [sent.accepted, sent.blocked, sent.duplicates].map(|count| count as usize);
        assert_eq!(counts, [expected.len(), blocked, keys.len() - blocked - expected.len()]);
        rig.restart();
        let drained = drain(&mut rig);
        assert_eq!(drained.len(), expected.len());
        assert_eq!(HashSet::from_iter(drained), expected);
    }
}

/// Enough keys for the radix sort, and for several chunks in each part.
#[test]
fn random_keys_take_under_six_bytes_and_are_all_remembered() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut keys: Vec<u64> = (0..600_000).map(|_| random.u64(..1 << 40)).collect();
    // Some repeats, and a cluster that the radix passes cannot tell apart.
    keys.extend_from_within(..1000);
    keys.extend((0..20_000).rev());
    let distinct = keys.iter().collect::<HashSet<_>>().len() as u64;
    let mut rig = Rig::new(Settings::default());
    assert_eq!(rig.fan_out(&[integers(keys.clone())], "1", &Delivery::default()).accepted, distinct);
    assert!(rig.queues.memory_bytes() < 6 * keys.len());

    rig.fan_out(&[integers(keys.clone())], "1", &once("a"));
    for &key in keys.iter().step_by(5000) {
        assert_eq!(rig.send(&[message(&key.to_string(), "1", once("a"))]).duplicates, 1);
    }
    let again = [integers(keys.into_iter().step_by(7).chain([1 << 41]))];
    assert_eq!(rig.fan_out(&again, "1", &once("a")).accepted, 1);
}

#[test]
fn racing_fan_outs_with_one_dedupe_id_send_each_key_once() {
    let texts: Vec<_> = (0..4000).map(|n| format!("user-{n}")).collect();
    let audience = |from: usize, to: usize| {
        [integers(from as u64..to as u64), texts[from..to].iter().map(|text| Id::Text(text)).collect()]
    };
    let mut rig = Rig::new(Settings::default());
    let first = rig.prepare(rig.sift(&audience(0, 3000)), "1", &once("a"));
    let second = rig.prepare(rig.sift(&audience(2000, 4000)), "1", &once("a"));
    rig.send(&[message("user-3999", "1", once("a")), message("3999", "1", once("other"))]);
    assert_eq!(rig.write(first).accepted, 6000);
    let sent = rig.write(second);
    assert_eq!((sent.accepted, sent.duplicates), (1999, 2001));
    assert_eq!(drain(&mut rig).len(), 8001);

    rig.pass(24 * 3_600_000 - 1);
    assert_eq!(rig.fan_out(&audience(0, 4000), "1", &once("a")).accepted, 0);
    rig.pass(1);
    assert_eq!(rig.fan_out(&audience(0, 4000), "1", &once("a")).accepted, 8000);
}
