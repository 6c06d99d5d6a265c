//! The site's items.

use std::fmt::Write;

use fastrand::Rng;
use hotlist_model::{Duration, Timestamp};
use rayon::prelude::*;

use super::{Shape, Workload, scramble};

const ITEMS_A_REQUEST: usize = 5000;
const ITEMS_AN_AUTHOR: u32 = 20;

/// Where and when an item appeared.
pub struct Posting {
    pub item: u32,
    pub channel: u32,
    pub author: u32,
    pub published_at: Timestamp,
}

impl Workload {
    pub fn authors(&self) -> u32 {
        self.site.items / ITEMS_AN_AUTHOR
    }

    /// Every item, oldest first, over the last five days. Popularity has no part in the order, or
    /// the busiest items would be neighbours in the server's memory.
    pub fn postings(&self) -> Vec<Posting> {
        let mut rng = Rng::with_seed(0);
        let mut items: Vec<u32> = (0..self.site.items).collect();
        rng.shuffle(&mut items);
        let (span, count) = (Duration::days(5).0, i64::from(self.site.items));
        let postings = items.into_iter().zip(1..).map(|(item, place)| Posting {
            item,
            channel: rng.u32(..self.channels),
            author: rng.u32(..self.authors()),
            published_at: Timestamp(self.start.0 - span + span * place / count),
        });
        postings.collect()
    }

    /// Every item, as bodies of NDJSON.
    pub fn item_bodies(&self) -> impl ParallelIterator<Item = String> {
        self.postings().into_par_iter().chunks(ITEMS_A_REQUEST).map(|postings| {
            let mut body = String::new();
            postings.iter().for_each(|posting| self.write_item(posting, &mut body));
            body
        })
    }

    fn write_item(&self, posting: &Posting, out: &mut String) {
        let &Posting { item, channel, author, published_at: Timestamp(published_at) } = posting;
        out.push_str(r#"{"id":"#);
        self.naming.write_json(scramble(item), out);
        let _ = write!(
            out,
            r#","title":"What we learned from post {item}, and what comes next","channel":"c{channel}","author":{author},"published_at":{published_at}"#
        );
        if self.shape == Shape::LargeData {
            let mut rng = Rng::with_seed(item.into());
            out.push_str(r#","data":{"summary":""#);
            out.extend((0..2048).map(|_| rng.alphanumeric()));
            out.push_str(r#""}"#);
        }
        out.push_str("}\n");
    }
}
