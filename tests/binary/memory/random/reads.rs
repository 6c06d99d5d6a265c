//! The reads of a random client.

use serde_json::json;

use super::{User, taken};
use crate::memory::{size, stalled_reader};

const BOARDS: [&str; 5] = ["hot", "news", "new", "trending", "top"];

impl User {
    fn page_query(&mut self) -> String {
        let mut query = format!("limit={}&fresh={}", self.up_to(1000), self.random.bool());
        if self.random.bool() {
            query += &format!("&offset={}", self.up_to(1_000_000));
        }
        let (name, parameter) = (self.naming(), self.pick(&["", "", "actor", "channel", "exclude_author"]));
        let count = match parameter {
            "" => 0,
            "actor" => 1,
            _ => self.up_to(50_000 / (name(0).len() + 20)),
        };
        (0..count).fold(query, |query, number| format!("{query}&{parameter}={}", name(number)))
    }

    /// A path whose reply may be large.
    fn large_read(&mut self) -> String {
        match self.random.u8(..3) {
            0 => {
                (0..self.up_to(1000)).fold("/v1/items?id=tally".into(), |path, id| format!("{path}&id={id}"))
            }
            _ => format!("/v1/boards/{}/items?{}", self.pick(&BOARDS), self.page_query()),
        }
    }

    pub fn page(&mut self) {
        let path = self.large_read();
        taken(&path, self.server.get(&path));
    }

    pub fn preview(&mut self) {
        let terms = (1..=self.up_to(size(20, 200))).map(|hours| match self.random.u8(..3) {
            0 => format!("decayed(events, {hours}h)"),
            1 => format!("events[{hours}h]"),
            _ => format!("view[{hours}m] * attr.a{hours}"),
        });
        let mut board = json!({"formula": terms.collect::<Vec<_>>().join(" + "), "pins": self.random.bool()});
        if self.random.bool() {
            board[self.pick(&["max_per_author", "max_per_channel"])] = 2.into();
        }
        let path = format!("/v1/preview?{}", self.page_query());
        taken(&path, self.server.post(&path, board));
    }

    pub fn look_up(&mut self) {
        let paths = [
            "/v1/status?digest=true",
            "/metrics",
            "/v1/channels?limit=1000",
            "/v1/queues",
            "/v1/boards/hot/items/1",
            "/v1/items/1/activity?window=31d",
        ];
        let path = self.pick(&paths);
        taken(path, self.server.get(path));
    }

    /// Opens pages and streams, and reads none of them.
    pub fn stop_reading(&mut self) {
        for _ in 0..self.up_to(size(8, 40)) {
            let path = match self.random.bool() {
                true => self.large_read(),
                false => format!("/v1/boards/{}/stream?{}", self.pick(&BOARDS), self.page_query()),
            };
            self.stalled.push(stalled_reader(&self.server, &path));
        }
        // The oldest give up, or the other clients would soon do nothing but wait for memory.
        self.stalled.drain(..self.stalled.len().saturating_sub(size(8, 40)));
    }

    pub fn leave(&mut self) {
        self.stalled.clear();
    }
}
