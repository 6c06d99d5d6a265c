//! The heaviest changes to a blocklist.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{FRESH_LIST, longest, longest_row};
use crate::bench::Bench;
use crate::rows::arrow::CONNECTIONS;
use crate::rows::{Family, Row};
use crate::server::{Receipt, Server};
use crate::wire::{Flood, http};
use crate::workload::{ARROW_ROWS, Format, is_blocked, scramble};

pub const UPLOAD_FAMILY: Family = Family { rows: &[&UPLOAD], run: upload };
pub const PURGE_FAMILY: Family = Family { rows: &[&PURGE], run: purge };

static UPLOAD: Row = longest_row("stall-blocklist", "The same, during a blocklist upload of 20 M ids");
static PURGE: Row =
    longest_row("stall-purge", "The same, during a purge of 200,000 actors among 100 M votes");

const ACTORS: &str = "/v1/blocklists/actors";
/// Without repeats and the events of blocked actors, the batches of all rounds hold 100 M votes.
/// One round is built at a time, to save memory.
const VOTE_ROUNDS: usize = 6;
const BATCHES_A_ROUND: usize = 265;

fn upload(bench: &Bench) -> Result<()> {
    let (server, ids) = (Server::empty(bench, &[])?, bench.scaled(20_000_000));
    server.send_items(Format::Arrow)?;
    let request =
        http::request("POST", ACTORS, Format::Arrow.content_type(), &server.workload.id_stream("id", ids)?);
    let mut client = server.client()?;
    let receipt: Receipt = longest(bench, &UPLOAD, &server, || http::parse(client.send(&request)?))?;
    ensure!(receipt.accepted == ids, "expected {ids} ids to be accepted, found {receipt:?}");

    // Half of these were sent, and half were not.
    for n in (0..2 * ids).step_by(ids.div_ceil(500)) {
        let id = server.workload.naming.text(scramble(n as u32));
        let reply: Value = client.get(&format!("{ACTORS}/{}", http::escape(&id)))?;
        ensure!(reply["blocked"] == (n < ids), "{id}: expected `blocked` to be {}, found {reply}", n < ids);
    }
    Ok(())
}

fn purge(bench: &Bench) -> Result<()> {
    let mut server = Server::start(bench)?;
    server.workload.votes_only = true;
    for _ in 0..VOTE_ROUNDS {
        let load = server.load(Format::Arrow, bench.scaled(BATCHES_A_ROUND), ARROW_ROWS);
        load.send(Flood::new(server.address, CONNECTIONS))?;
    }
    let actors: Vec<_> = (0..).filter(|&actor| !is_blocked(actor)).take(bench.scaled(200_000)).collect();
    let ids: Vec<_> = actors.iter().map(|&actor| server.workload.naming.text(actor.into())).collect();
    let request = http::post_json(ACTORS, &json!({ "add": ids, "purge": true }).to_string());

    // The votes may be withdrawn after the reply, but a fresh list has to wait for that.
    let mut client = server.client()?;
    longest(bench, &PURGE, &server, || {
        client.send(&request)?;
        client.get_bytes(FRESH_LIST).map(drop)
    })?;
    server.tally.lock().purge(actors.last().map_or(0, |last| last + 1));
    server.check_totals()
}
