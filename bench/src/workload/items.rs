//! The site's items.

use std::fmt::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use fastrand::Rng;
use hotlist_model::Timestamp;
use rayon::prelude::*;

use super::{Format, Shape, Workload, arrow_stream};

const ITEMS_A_REQUEST: usize = 5000;
const ITEMS_AN_AUTHOR: u32 = 20;

/// Where and when an item appeared.
pub struct Posting {
    pub item: u32,
    pub channel: u32,
    pub author: u32,
    pub published_at: Timestamp,
}

impl Posting {
    fn title(&self) -> String {
        format!("What we learned from post {}, and what comes next", self.item)
    }
}

impl Workload {
    pub fn authors(&self) -> u32 {
        self.site.items / ITEMS_AN_AUTHOR
    }

    /// Every item, oldest first. Popularity has no part in the order, or
    /// the busiest items would be neighbours in the server's memory.
    pub fn postings(&self) -> Vec<Posting> {
        let mut rng = Rng::with_seed(0);
        let mut items: Vec<u32> = (0..self.site.items).collect();
        rng.shuffle(&mut items);
        let (span, count) = (self.span.0, i64::from(self.site.items));
        let postings = items.into_iter().zip(1..).map(|(item, place)| Posting {
            item,
            channel: match self.has_large_channel {
                true if rng.bool() => 0,
                true => rng.u32(1..self.channels),
                false => rng.u32(..self.channels),
            },
            author: rng.u32(..self.authors()),
            published_at: Timestamp(self.start.0 - span + span * place / count),
        });
        postings.collect()
    }

    /// Every item, as the bodies of requests.
    pub fn item_bodies(&self, format: Format) -> impl ParallelIterator<Item = Vec<u8>> {
        self.postings().into_par_iter().chunks(ITEMS_A_REQUEST).map(move |postings| {
            let objects = || Vec::from_iter(postings.iter().map(|posting| self.item_object(posting)));
            match format {
                Format::Ndjson => (objects().join("\n") + "\n").into(),
                Format::Json => format!("[{}]", objects().join(",")).into(),
                Format::Csv => self.items_csv(&postings).into(),
                Format::Arrow => self.items_arrow(&postings),
            }
        })
    }

    fn item_object(&self, posting: &Posting) -> String {
        let &Posting { item, channel, author, published_at: Timestamp(published_at) } = posting;
        let (mut out, title) = (String::from(r#"{"id":"#), posting.title());
        self.naming.write_json(self.item_number(item), &mut out);
        let _ = write!(
            out,
            r#","title":"{title}","channel":"c{channel}","author":{author},"published_at":{published_at}"#
        );
        if self.shape == Shape::LargeData {
            let mut rng = Rng::with_seed(item.into());
            out.push_str(r#","data":{"summary":""#);
            out.extend((0..2048).map(|_| rng.alphanumeric()));
            out.push_str(r#""}"#);
        }
        out + "}"
    }

    fn items_csv(&self, postings: &[Posting]) -> String {
        let mut out = String::from("id,title,channel,author,published_at\n");
        for posting @ Posting { item, channel, author, published_at } in postings {
            let (id, title) = (self.item_id(*item), posting.title());
            let _ = writeln!(out, r#"{id},"{title}",c{channel},{author},{}"#, published_at.0);
        }
        out
    }

    fn items_arrow(&self, postings: &[Posting]) -> Vec<u8> {
        let texts = |text: fn(&Posting) -> String| -> ArrayRef {
            Arc::new(StringArray::from_iter_values(postings.iter().map(text)))
        };
        let numbers = |number: fn(&Posting) -> i64| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(postings.iter().map(number)))
        };
        let columns = [
            ("id", self.naming.column(postings.iter().map(|posting| self.item_number(posting.item)))),
            ("title", texts(Posting::title)),
            ("channel", texts(|posting| format!("c{}", posting.channel))),
            ("author", numbers(|posting| posting.author.into())),
            ("published_at", numbers(|posting| posting.published_at.0)),
        ];
        let mut bytes = Vec::new();
        arrow_stream(RecordBatch::try_from_iter(columns), &mut bytes).expect("memory takes any write");
        bytes
    }
}
