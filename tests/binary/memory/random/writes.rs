//! The writes of a random client.

use serde_json::{Map, Value, json};

use super::{QUEUES, User, taken};
use crate::memory::rows::{MEDIA_TYPES, Rows};
use crate::memory::size;

impl User {
    /// A number of small rows.
    fn row_count(&mut self) -> usize {
        self.up_to(size(30_000, 900_000))
    }

    /// The size of some large values, and their number.
    fn large_values(&mut self) -> (String, usize) {
        let bytes = self.up_to(1_000_000);
        ("x".repeat(bytes), self.up_to((size(16 << 20, 60 << 20) / bytes).min(10_000)))
    }

    fn write_rows(&mut self, path: &str, columns: Vec<(&'static str, Vec<String>)>) -> Option<Value> {
        let media_type = self.pick(&MEDIA_TYPES);
        let body = Rows { columns }.encode(media_type);
        // A larger body is refused unread, and the client may then miss the reply while it is still sending.
        (body.len() <= 64 << 20).then(|| self.write(path, media_type, body)).flatten().map(|reply| reply.json)
    }

    /// Sends `count` items. The first and the last have ids of their own, to be looked for afterwards.
    fn marked_items(&mut self, count: usize, send: impl FnOnce(&mut Self, Vec<String>) -> bool) {
        let (name, marks) = (self.naming(), [(); 2].map(|()| format!("mark-{}", self.random.u64(..))));
        let ids = [marks[0].clone()].into_iter().chain((0..count).map(name)).chain([marks[1].clone()]);
        let exist = send(self, ids.collect());
        self.marks.extend(marks.map(|mark| (mark, exist)));
    }

    pub fn plain_items(&mut self) {
        let (count, names, name) = (self.row_count(), self.up_to(1_000_000), self.naming());
        self.marked_items(count, |user, ids| {
            let names: Vec<_> = (0..ids.len()).map(|row| name(row % names)).collect();
            let titles = (0..ids.len()).map(|row| format!("Title {row}")).collect();
            let mut columns =
                vec![("id", ids), ("author", names.clone()), ("channel", names), ("title", titles)];
            columns.truncate(user.random.usize(1..=4));
            user.write_rows("/v1/items", columns).is_some()
        });
    }

    pub fn wide_items(&mut self) {
        let (channels, attributes, name) = (self.up_to(256), self.up_to(256), self.naming());
        let (count, spread) =
            (self.row_count() * 2 / (channels + attributes), self.random.usize(..=channels));
        let attrs: Map<_, _> = (0..attributes).map(|name| (format!("a{name}"), name.into())).collect();
        self.marked_items(count, |user, ids| {
            let items = ids.iter().enumerate().map(|(row, id)| {
                let channels: Vec<_> = (0..channels).map(|place| name(row * spread + place)).collect();
                json!({"id": id, "pinned": channels[..row % 2], "channels": channels, "attrs": attrs})
            });
            let body = Value::from_iter(items).to_string();
            body.len() <= 64 << 20 && user.write("/v1/items", "application/json", body.into()).is_some()
        });
    }

    pub fn large_items(&mut self) {
        let (data, count) = self.large_values();
        self.marked_items(count, |user, ids| {
            let data = vec![data; ids.len()];
            user.write_rows("/v1/items", vec![("id", ids), ("data", data)]).is_some()
        });
    }

    pub fn events(&mut self) {
        let (count, items, item, actor) =
            (self.row_count() + 2, self.row_count(), self.naming(), self.naming());
        let kinds = &["view", "like", "share", "comment", "dislike", "favorite"][..self.random.usize(1..=6)];
        let (now, past) = (hotlist_model::Timestamp::now().0, self.up_to(30 * 86_400_000) as i64);
        let mut column = |cell: &mut dyn FnMut(&mut Self) -> String| (0..count).map(|_| cell(self)).collect();
        let mut columns: Vec<(_, Vec<_>)> = vec![
            ("item", column(&mut |user| item(user.random.usize(..items)))),
            ("kind", column(&mut |user| user.pick(kinds).into())),
            ("actor", column(&mut |user| actor(user.random.usize(..count)))),
            ("at", column(&mut |user| (now - user.random.i64(0..past)).to_string())),
        ];
        for row in [0, count - 1] {
            (columns[0].1[row], columns[1].1[row]) = ("tally".into(), "sent".into());
        }
        columns.truncate(self.random.usize(2..=4));
        self.tally += self.write_rows("/v1/events", columns).map_or(0, |_| 2);
    }

    pub fn moderate(&mut self) {
        let path = format!("/v1/items/{}", self.up_to(1000));
        let reply = match self.random.u8(..3) {
            0 => self.server.delete(&path),
            1 => self.server.patch(&path, json!({"hidden": self.random.bool()})),
            _ => {
                let attrs: Map<_, _> =
                    (0..self.up_to(256)).map(|name| (format!("a{name}"), 1.into())).collect();
                let (data, _) = self.large_values();
                self.server.patch(&path, json!({"data": data, "attrs": attrs}))
            }
        };
        taken(&path, reply);
    }

    /// Ids for a fan-out or a blocklist, which may be many more than a request's rows.
    fn many_ids(&mut self) -> Vec<String> {
        let name = self.naming();
        (0..self.row_count() * (40 / name(0).len()).clamp(1, 4)).map(name).collect()
    }

    pub fn blocklist(&mut self) {
        // A request for `tally` may have any actor, so the one list that drops events gets ids of its own.
        let query = self.pick(&["actors?purge=true", "authors", "own", "own?ttl=1s", "own?remove=true"]);
        let prefix = if query.starts_with("actors") { "bot-" } else { "" };
        let ids = self.many_ids().into_iter().map(|id| format!("{prefix}{id}")).collect();
        self.write_rows(&format!("/v1/blocklists/{query}"), vec![("id", ids)]);
    }

    fn queue(&mut self, query: &str, columns: Vec<(&'static str, Vec<String>)>) {
        let queue = self.random.usize(..QUEUES);
        let reply = self.write_rows(&format!("/v1/queues/q{queue}/messages{query}"), columns);
        self.queued[queue] += reply.map_or(0, |reply| reply["accepted"].as_u64().unwrap());
    }

    pub fn send(&mut self) {
        let (body, count) =
            if self.random.bool() { self.large_values() } else { ("x".into(), self.row_count()) };
        let (keys, key) = (self.up_to(count), self.naming());
        let mut columns = vec![
            ("body", vec![body; count]),
            ("key", (0..count).map(|row| key(row % keys)).collect()),
            ("dedupe_id", (0..count).map(self.naming()).collect()),
            ("delay", (0..count).map(|row| format!("{row}ms")).collect()),
        ];
        columns.truncate(self.random.usize(1..=4));
        self.queue("", columns);
    }

    pub fn fan_out(&mut self) {
        let options = self.pick(&["", "&priority=high", "&delay=1s", "&ttl=2s", "&dedupe_id=d"]);
        let keys = self.many_ids();
        self.queue(&format!("?body=1{options}"), vec![("key", keys)]);
    }

    pub fn lease(&mut self) {
        let path = format!("/v1/queues/q{}", self.random.usize(..QUEUES));
        for _ in 0..self.up_to(size(2, 30)) {
            let options = json!({"max": self.up_to(10_000), "duration": self.pick(&["100ms", "1h"])});
            let reply = self.write_json(&format!("{path}/lease"), options);
            let Some(lease) = reply.as_ref().and_then(|reply| reply.json["lease"].as_str()) else { return };
            let (route, body) = match self.random.u8(..6) {
                0 => ("ack", json!({"lease": lease})),
                1 => ("nack", json!({"lease": lease})),
                2 => ("nack", json!({"lease": lease, "delay": "1h"})),
                3 => ("nack", json!({"lease": lease, "dead": true})),
                4 => ("extend", json!({"lease": lease})),
                _ => continue,
            };
            self.write_json(&format!("{path}/{route}"), body);
        }
    }

    pub fn dead_messages(&mut self) {
        let path = format!("/v1/queues/q{}", self.random.usize(..QUEUES));
        taken(&path, self.server.get(&format!("{path}/dead?limit=1000")));
        match self.random.bool() {
            true => self.write_json(&format!("{path}/redrive"), json!({})),
            false => taken(&path, self.server.delete(&format!("{path}/dead"))),
        };
    }

    pub fn checkpoint(&mut self) {
        taken("checkpoint", self.server.post("/v1/checkpoint", json!({})));
    }
}
