//! Blocklists against a plain map, whenever their layers are merged.

use std::collections::BTreeMap;

use fastrand::Rng;
use hotlist_engine::{BlocklistChange, Entry, Sequencer};
use hotlist_model::{Duration, Id, Ids, Timestamp};

use crate::driver::START;
use crate::properties::for_seeds;

fn apply(sequencer: &mut Sequencer, time: Timestamp, change: BlocklistChange) {
    let writes = vec![BlocklistChange { list: "a".into(), ..change }.prepare().into()];
    sequencer.apply(Entry { time, seed: 1, writes });
}

fn merge_all(sequencer: &mut Sequencer) {
    while let Some(merge) = sequencer.next_merge() {
        sequencer.install(merge.run());
    }
}

#[test]
fn a_list_holds_what_a_map_holds_and_an_old_copy_never_changes() {
    const IDS: u64 = 8000;
    let texts: Vec<_> = (0..IDS).map(|n| if n % 3 == 0 { format!("t{n}") } else { n.to_string() }).collect();
    let id = |n: u64| Id::new(&texts[n as usize]).unwrap();
    let all: Ids = (0..IDS).map(id).collect();
    for_seeds(4, |seed| {
        let (mut random, mut now, mut model) = (Rng::with_seed(seed), START, BTreeMap::new());
        let (mut sequencer, mut unmerged, mut merge) = (Sequencer::default(), Sequencer::default(), None);
        let mut before = None;
        for _ in 0..25 {
            now = now + Duration(random.i64(1..100));
            let ttl = random.bool().then(|| Duration(random.i64(0..400)));
            let mut some = || -> Vec<_> {
                (0..[0, 3, 700, 1500, 5000][random.usize(..5)]).map(|_| random.u64(..IDS)).collect()
            };
            let changed = [some(), some()];
            model.extend(changed[0].iter().map(|&n| (n as u32, ttl.map_or(Timestamp::MAX, |ttl| now + ttl))));
            changed[1].iter().for_each(|&n| _ = model.remove(&(n as u32)));
            model.retain(|_, until| *until > now);
            for sequencer in [&mut sequencer, &mut unmerged] {
                let [add, remove] =
                    changed.each_ref().map(|numbers| numbers.iter().map(|&n| id(n)).collect());
                apply(sequencer, now, BlocklistChange { add, remove, ttl, ..<_>::default() });
            }
            // A merge ends one change after it began.
            match merge.take() {
                Some(merged) => sequencer.install(merged),
                None => merge = sequencer.next_merge().filter(|_| random.bool()).map(|merge| merge.run()),
            }

            let list = sequencer.blocklists().get("a").unwrap().clone();
            let found = list.find(&all, now);
            assert!(found.iter().eq(model.keys()) && list.size(now) == model.len());
            assert!(model.iter().all(|(&n, &until)| list.until(id(n.into())) == until));
            if let Some((old, then, found)) = before.replace((list, now, found)) {
                assert_eq!(old.find(&all, then), found);
            }
        }
        merge_all(&mut sequencer);
        assert_eq!(sequencer.snapshot().digest(), unmerged.snapshot().digest());
        assert!(sequencer.memory().blocklists < unmerged.memory().blocklists / 3);
    });
}

#[test]
fn ended_blocks_are_freed_and_the_rest_stay() {
    let (mut sequencer, ids) = (Sequencer::default(), |count| (0..count).map(Id::Int).collect::<Ids>());
    apply(
        &mut sequencer,
        START,
        BlocklistChange { add: ids(60_000), ttl: Some(Duration(10)), ..<_>::default() },
    );
    apply(&mut sequencer, START, BlocklistChange { add: ids(100), ..<_>::default() });
    assert!(sequencer.next_merge().is_none());
    let (bytes, later) = (sequencer.memory().blocklists, START + Duration(10));
    apply(&mut sequencer, later, BlocklistChange::default());
    merge_all(&mut sequencer);
    assert!(sequencer.memory().blocklists < bytes / 100);
    assert!(sequencer.blocklists().get("a").unwrap().find(&ids(60_000), later).into_iter().eq(0..100));
}
