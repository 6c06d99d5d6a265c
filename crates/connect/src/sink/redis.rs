//! The `redis` sink: the first page of each channel, as JSON under a key of its own.
//!
//! Pages are compared with what Redis holds, so one that has lost its data gets them back. The keys
//! are watched from before the run is confirmed, so a stalled run's write fails after a newer one's.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hotlist_model::OwnedId;
use hotlist_model::limits::ID_BYTES_MAX;
use hotlist_node::Row;
use hotlist_node::jobs::Run;
use redis::aio::MultiplexedConnection;
use serde::Serialize;

use crate::redis::Redis;
use crate::settings::TIMER;
use crate::{Connector, Mistake, Names, Settings, Timed};

const BATCH_PAGES: usize = 64;

struct PageSink {
    redis: Redis,
    board: String,
    prefix: String,
}

pub fn configure(settings: &Settings, names: &Names) -> Result<Connector, Mistake> {
    settings.allow(&[&["board", "prefix"], TIMER])?;
    let (address, redis) = settings.url(crate::redis::SCHEMES, Redis::new)?;
    let board = settings.required("board", |board| names.board(board))?;
    let prefix = settings
        .optional("prefix", crate::settings::check_name)?
        .unwrap_or_else(|| format!("hotlist:{board}:"));
    Ok(Connector::Timed(address, settings.timer()?, Arc::new(PageSink { redis, board, prefix })))
}

impl Timed for PageSink {
    fn check(&self) -> BoxFuture<'_, Result<()>> {
        // It fails as a write would on a replica, or for a user with no right to the key. `XX` lets it
        // only replace a key, and no page has this one, which is too long for a channel.
        let mut write = redis::cmd("SET");
        write.arg((format!("{}{}", self.prefix, "-".repeat(ID_BYTES_MAX + 1)), "", "XX"));
        async move { Ok(write.exec_async(&mut self.redis.connect().await?).await?) }.boxed()
    }

    fn run<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, Result<()>> {
        async {
            let mut connection = self.redis.connect().await?;
            let channels = run.context().items.channels(String::new(), usize::MAX).await?;
            // A channel is forgotten with its last item, but its page must be emptied first.
            let written: BTreeSet<OwnedId> = run.recall();
            let all: BTreeSet<_> = written.into_iter().chain(channels.iter().cloned()).collect();
            run.remember(&all);
            // No channel's name is empty, so the bare prefix is free for the list over all.
            let lists: Vec<_> = [None].into_iter().chain(all.into_iter().map(Some)).collect();
            for lists in lists.chunks(BATCH_PAGES) {
                self.write(run, &mut connection, lists).await?;
            }
            run.remember(&BTreeSet::from_iter(channels));
            Ok(())
        }
        .boxed()
    }
}

/// A page without its time and cursor, which would make it differ on every run.
#[derive(Serialize)]
struct Page<'a> {
    items: &'a [Row],
    total: usize,
}

impl PageSink {
    async fn write(
        &self,
        run: &Run,
        connection: &mut MultiplexedConnection,
        lists: &[Option<OwnedId>],
    ) -> Result<()> {
        let (mut keys, mut pages) = (Vec::new(), Vec::new());
        for channel in lists {
            let first = super::first_page(run.context(), &self.board, channel.as_ref()).await?;
            keys.push(
                channel.as_ref().map_or(self.prefix.clone(), |channel| format!("{}{channel}", self.prefix)),
            );
            pages.push(serde_json::to_vec(&Page { items: &first.page.items, total: first.page.total })?);
        }
        let mut read = redis::pipe();
        read.cmd("UNWATCH").ignore().cmd("WATCH").arg(&keys).ignore().cmd("MGET").arg(&keys);
        let (held,): (Vec<Option<Vec<u8>>>,) = read.query_async(connection).await?;

        let mut write = redis::pipe();
        for ((key, page), held) in keys.iter().zip(&pages).zip(&held) {
            // An unfinished run may have a write under way that only ours can cancel.
            if held.as_ref() != Some(page) || !run.follows_success() {
                write.set(key, page).ignore();
            }
        }
        if !write.is_empty() {
            run.confirm().await?;
            let done: Option<()> = write.atomic().query_async(connection).await?;
            done.context("something else wrote to a key under the prefix meanwhile")?;
            run.count(write.len(), 0);
        }
        Ok(())
    }
}
