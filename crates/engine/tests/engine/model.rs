//! Counting and ranking as the manual words them, with no regard for speed.

use std::collections::{BTreeMap, BTreeSet};

use hotlist_engine::BoardSpec;
use hotlist_model::{Kind, Timestamp};

#[derive(Clone, Debug)]
pub struct Event {
    pub item: String,
    pub kind: Kind,
    pub actor: Option<String>,
    pub at: Timestamp,
    pub delta: i64,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub channels: Vec<String>,
    pub author: String,
    pub published: Timestamp,
    pub hidden: bool,
    pub pinned: bool,
}

#[derive(Default)]
pub struct Model {
    pub items: BTreeMap<String, Item>,
    /// In order of arrival.
    pub events: Vec<Event>,
    pub deleted: BTreeSet<String>,
    pub blocked_actors: BTreeSet<String>,
    pub blocked_authors: BTreeSet<String>,
}

impl Model {
    pub fn event(&mut self, event: &Event, now: Timestamp) {
        let blocked = event.actor.as_ref().is_some_and(|actor| self.blocked_actors.contains(actor));
        if !blocked && !self.deleted.contains(&event.item) && event.delta != 0 {
            self.events.push(Event { at: event.at.min(now), ..event.clone() });
        }
    }

    pub fn delete(&mut self, id: &str) {
        self.items.remove(id);
        self.events.retain(|event| event.item != id);
        self.deleted.insert(id.into());
    }

    pub fn purge(&mut self, actor: &str) {
        let items: BTreeSet<_> = self.events.iter().map(|event| event.item.clone()).collect();
        let votes = items.iter().flat_map(|item| self.counted(item));
        let undos: Vec<_> =
            votes.filter(|vote| is_vote(vote) && vote.actor.as_deref() == Some(actor)).collect();
        self.events.extend(undos.into_iter().map(|vote| Event { delta: -1, ..vote }));
    }

    /// The events of an item that count, found by going through them in order of time.
    fn counted(&self, item: &str) -> Vec<Event> {
        let mut events: Vec<_> = self.events.iter().filter(|event| event.item == item).cloned().collect();
        events.sort_by_key(|event| event.at);
        let mut counted: Vec<Event> = Vec::new();
        for event in events {
            if !is_vote(&event) {
                counted.push(event);
                continue;
            }
            let rivals = |old: Kind| {
                event.delta > 0 && [old, event.kind].iter().all(|k| [Kind::LIKE, Kind::DISLIKE].contains(k))
            };
            counted.retain(|old| old.actor != event.actor || (old.kind != event.kind && !rivals(old.kind)));
            if event.delta > 0 {
                counted.push(Event { delta: 1, ..event });
            }
        }
        counted
    }

    pub fn count(&self, item: &str, kind: Kind, since: Timestamp) -> i64 {
        let events = self.counted(item).into_iter().filter(|event| event.kind == kind && event.at >= since);
        events.map(|event| event.delta).sum::<i64>().max(0)
    }

    /// The ids and scores of one board. `score` also says whether its `where` is true.
    pub fn list(
        &self,
        spec: &BoardSpec,
        channels: &[String],
        now: Timestamp,
        score: impl Fn(&str) -> (f64, bool),
    ) -> Vec<(String, f64)> {
        let mut waiting: Vec<_> = (self.items.iter())
            .filter(|(_, item)| {
                !item.hidden && item.published <= now && !self.blocked_authors.contains(&item.author)
            })
            .filter(|(_, item)| {
                channels.is_empty() || channels.iter().any(|channel| item.channels.contains(channel))
            })
            .map(|(id, item)| (id, item, spec.pins && item.pinned, score(id)))
            .filter(|&(_, _, pinned, (score, passes))| score.is_finite() && (pinned || passes))
            .collect();
        waiting.sort_by(|a, b| {
            (b.2, b.3.0, b.1.published, a.0).partial_cmp(&(a.2, a.3.0, a.1.published, b.0)).unwrap()
        });

        let (mut list, mut run) = (Vec::new(), Vec::<&Item>::new());
        while !waiting.is_empty() {
            if list.len() % 30 == 0 {
                run.clear();
            }
            let fits = |item: &Item| {
                let authored = run.iter().filter(|other| other.author == item.author).count();
                let alike =
                    run.iter().filter(|other| other.channels.first() == item.channels.first()).count();
                let channel_cap =
                    spec.max_per_channel.filter(|_| channels.len() != 1 && !item.channels.is_empty());
                spec.max_per_author.is_none_or(|cap| authored < cap.get() as usize)
                    && channel_cap.is_none_or(|cap| alike < cap.get() as usize)
            };
            let next = waiting.iter().position(|&(_, item, pinned, _)| pinned || fits(item));
            let (id, item, pinned, (score, _)) = waiting.remove(next.unwrap_or(0));
            run.extend((!pinned).then_some(item));
            list.push((id.clone(), score));
        }
        list.truncate(spec.size.map_or(usize::MAX, |size| size.get() as usize));
        list
    }
}

fn is_vote(event: &Event) -> bool {
    event.actor.is_some() && [Kind::LIKE, Kind::DISLIKE, Kind::FAVORITE].contains(&event.kind)
}
