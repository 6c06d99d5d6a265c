//! Large commands are done in steps, and reads between the steps are right all the same.

use hotlist_engine::{ACTORS, AUTHORS, BlocklistChange, Command, Entry, ListQuery, State, Turn, prepare};
use hotlist_model::{Change, Event, Id, ItemPatch, Kind, Kinds, OwnedId, Timestamp};

use crate::driver::START;

fn take(state: &mut State, command: Command) {
    assert!(state.take(Entry { time: START, seed: 1, writes: vec![command.into()] })[0].is_ok());
}

/// Ids that are all in one shard, so that no number of threads can share their work.
fn crowded(count: usize) -> Vec<u64> {
    (0..).filter(|&n| Id::Int(n).shard() == 0).take(count).collect()
}

fn posts(ids: &[u64]) -> Command {
    let patch = |&id: &u64| ItemPatch { author: Change::Set(id.into()), ..ItemPatch::new(id.into()) };
    Command::Items(ids.iter().map(patch).collect::<Vec<_>>().into())
}

/// The result of a read, and the number of its turns. `between` comes before each further one.
fn finish<T>(state: &mut State, mut turn: Turn<T>, mut between: impl FnMut(&mut State)) -> (T, usize) {
    for turns in 1..1000 {
        turn = match turn {
            Turn::Done(result) => return (result, turns),
            Turn::Again(next) => {
                between(state);
                next(&mut state.items).unwrap()
            }
            Turn::Aside { work, .. } => work(&|| false).unwrap(),
        };
    }
    panic!("the read does not end");
}

#[test]
fn a_batch_of_items_takes_several_steps_and_holds_its_memory_until_the_last() {
    let (mut state, ids) = (State::default(), crowded(20_000));
    take(&mut state, posts(&ids));
    let mut sizes = vec![state.items.statistics().items];
    while state.items.has_due_work() {
        assert_eq!(state.items.done_until() < Timestamp::MAX, sizes.last() < Some(&ids.len()));
        state.items.step(|| false);
        sizes.push(state.items.statistics().items);
    }
    assert!(sizes.is_sorted_by(|a, b| b - a < 6000), "{sizes:?}");
    assert_eq!((sizes[0], sizes.last(), state.items.done_until()), (0, Some(&ids.len()), Timestamp::MAX));
}

#[test]
fn a_read_holds_every_earlier_task_and_ends_though_more_keep_coming() {
    let (mut state, ids) = (State::default(), crowded(20_000));
    take(&mut state, posts(&ids));
    let turn = state.items.find(vec![ids[ids.len() - 1].into()]).unwrap();
    let (found, turns) = finish(&mut state, turn, |state| take(state, posts(&ids)));
    assert!(found.len() == 1 && (3..8).contains(&turns) && state.items.has_due_work(), "{turns}");
}

#[test]
fn a_digest_is_of_the_moment_at_which_it_was_asked_for() {
    let (mut states, ids) = ([State::default(), State::default()], crowded(20_000));
    states.iter_mut().for_each(|state| take(state, posts(&ids)));
    let ([quiet, busy], mut deleted) = (&mut states, 0..);
    let turn = busy.items.digest().unwrap();
    let (digest, turns) = finish(busy, turn, |state| {
        deleted.by_ref().take(50).for_each(|id: u64| take(state, Command::Delete(id.into())));
        state.items.step(|| false);
    });
    assert!(turns > 1);
    assert_eq!(quiet.read(|items| items.digest()), Ok(digest));
    assert_ne!(busy.read(|items| items.digest()), Ok(digest));
}

#[test]
fn a_purge_of_many_actors_among_many_votes_takes_several_turns() {
    let (mut state, actors) = (State::default(), (0..130_000).map(|n| format!("u{n}")).collect::<Vec<_>>());
    take(&mut state, posts(&[1]));
    let likes = actors
        .iter()
        .map(|actor| Event { actor: Some(Id::Text(actor)), ..Event::new(Id::Int(1), Kind::LIKE) });
    take(&mut state, prepare(likes.collect(), &Kinds::default(), &<_>::default(), START));
    state.items.finish_pending();

    let add = actors[10_000..].iter().map(|actor| Id::Text(actor)).collect();
    take(&mut state, BlocklistChange { list: ACTORS.into(), add, purge: true, ..<_>::default() }.prepare());
    let turn = state.items.find(vec![1.into()]).unwrap();
    let (found, turns) = finish(&mut state, turn, |_| ());
    assert_eq!((found[0].counts["like"], turns >= 5), (10_000, true), "{turns}");
    let mine = |actor: &str| {
        state.read(|items| items.votes_of(actor.parse().unwrap(), vec![OwnedId::from(1)], START))
    };
    assert_eq!(["u9999", "u10000"].map(mine), [Ok(vec![vec!["like".into()]]), Ok(vec![vec![]])]);
}

#[test]
fn a_large_change_to_the_blocked_authors_shows_in_the_next_list() {
    let mut state = State::default();
    take(&mut state, posts(&(0..8000).collect::<Vec<_>>()));
    let total = |state: &mut State| {
        state.read(|items| items.list("top", &ListQuery::default(), START)).unwrap().total
    };
    assert_eq!(total(&mut state), 8000);
    let authors = |from| (from..20_000).map(Id::Int).collect();
    take(&mut state, BlocklistChange { list: AUTHORS.into(), add: authors(100), ..<_>::default() }.prepare());
    assert_eq!(total(&mut state), 100);
    take(
        &mut state,
        BlocklistChange { list: AUTHORS.into(), remove: authors(7000), ..<_>::default() }.prepare(),
    );
    assert_eq!(total(&mut state), 1100);
}
