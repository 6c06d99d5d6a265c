//! `hotlist import`.
//!
//! Each file is read twice. The first pass checks every row, so that a bad one stops the import
//! before anything is sent, and takes a digest of them all. The second sends them, each request with
//! an idempotency key made of that digest and its own number. A rerun thus makes the same keys, while
//! equal stretches of one file, or of two that differ elsewhere, never share one.

use std::io::{self, Read, Seek};

use anyhow::{Context, Result};
use hotlist_formats::write::{self, Body};
use hotlist_formats::{Decoder, InputFile, Mapping};
use hotlist_model::{Change, Code, Counting, Error, ItemPatch, Kinds, Zone};
use indicatif::HumanCount;
use reqwest::Method;
use ring::digest::{self, SHA256};
use serde::Deserialize;

use crate::client::{Client, Server};
use crate::files::{self, Files, OpenFile};
use crate::{Misuse, output};

/// Send files of items and events to a server
///
/// Every row is checked before any is sent. After an interruption, run the same command again
/// within 24 hours: what the server already has is not counted twice.
#[derive(clap::Args)]
pub struct Import {
    #[command(flatten)]
    files: Files,
    /// A mapping in the server's configuration. --column and --kind add to it
    #[arg(long, env = "HOTLIST_MAPPING", value_name = "NAME")]
    mapping: Option<String>,
    /// The zone of times that have none [default: the server's]
    #[arg(long, env = "HOTLIST_TIMEZONE", value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<Zone>,
    /// Tells this import from another of the very same rows, so that both count
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Check the files, and send nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    server: Server,
}

impl Import {
    pub fn run(self) -> Result<()> {
        self.files.check()?;
        let client = Client::new(self.server)?;
        let settings = client.settings()?;
        let mut kinds = Kinds::default();
        settings.kinds.iter().try_for_each(|name| kinds.declare(name, Counting::Every).map(drop))?;
        let mapping = match self.mapping.map(|name| settings.mappings.get(&name).ok_or(name)) {
            None => Mapping::default(),
            Some(Ok(mapping)) => Mapping::clone(mapping),
            Some(Err(name)) => {
                return Err(Misuse(format!("--mapping: the server has no mapping {name:?}")).into());
            }
        };
        let (mapping, zone) = (self.files.mapping(mapping, &kinds)?, self.timezone.or(settings.timezone));
        let decoder = self.files.decoder(&mapping, &kinds, zone.as_ref(), &settings.limits);

        let items = self.files.items.iter().map(|path| (Rows::Items, path));
        let mut checked = Vec::<Checked>::new();
        for (rows, path) in items.chain(self.files.events.iter().map(|path| (Rows::Events, path))) {
            let mut file =
                Checked::new(Source::open(rows, path)?, decoder, self.label.as_deref().unwrap_or_default())?;
            file.twins = checked.iter().filter(|earlier| earlier.digest == file.digest).count();
            checked.push(file);
        }
        let mut report = Vec::new();
        for file in checked {
            let (name, rows) = (output::one_line(&file.source.name), file.source.rows.route());
            report.push(match self.dry_run {
                true => format!("{name}: {} {rows} are valid", HumanCount(file.rows)),
                false => match file.send(&client, decoder).with_context(|| {
                    format!("the import stopped in {name}; the same command will go on without counting anything twice")
                })? {
                    Sent { accepted, blocked: 0 } => format!("{name}: {} {rows} imported", HumanCount(accepted)),
                    Sent { accepted, blocked } => {
                        format!("{name}: {} {rows} imported, {} blocked", HumanCount(accepted), HumanCount(blocked))
                    }
                },
            });
        }
        // Only now, since a reader that has left must not end the import early.
        output::print(report.join("\n"))
    }
}

#[derive(Clone, Copy)]
enum Rows {
    Items,
    Events,
}

impl Rows {
    fn route(self) -> &'static str {
        match self {
            Self::Items => "items",
            Self::Events => "events",
        }
    }
}

/// Rows that can be read again. A file is opened for each pass, so there may be any number of them.
struct Source<'a> {
    rows: Rows,
    name: String,
    path: &'a std::path::Path,
    /// What came through a pipe.
    copy: Option<std::fs::File>,
    /// A log may grow between the passes, and only what was checked is sent.
    bytes: u64,
}

/// Some requests, and whether it would do harm to apply them twice.
struct Requests {
    bodies: Vec<Body>,
    once: bool,
}

impl<'a> Source<'a> {
    fn open(rows: Rows, path: &'a std::path::Path) -> Result<Self> {
        let file = OpenFile::new(path)?;
        let (copy, bytes) = match file.bytes {
            Some(bytes) if path != "-" => (None, bytes),
            _ => {
                let failed = || format!("cannot keep a copy of {} in TMPDIR", file.name);
                let mut copy = tempfile::tempfile().with_context(failed)?;
                let bytes = io::copy(&mut file.progress("Reading").wrap_read(&file.file), &mut copy);
                (Some(copy), bytes.with_context(failed)?)
            }
        };
        Ok(Self { rows, name: file.name, path, copy, bytes })
    }

    /// One pass. `digest` runs on any thread, and `each` gets its results in order.
    fn read<T: Send>(
        &self,
        work: &str,
        decoder: Decoder,
        digest: impl Fn(Requests) -> T + Sync,
        each: impl FnMut(T) -> hotlist_model::Result<()> + Send,
    ) -> Result<()> {
        let mut file = match &self.copy {
            Some(copy) => {
                OpenFile { name: self.name.clone(), file: copy.try_clone()?, bytes: Some(self.bytes) }
            }
            None => OpenFile::new(self.path)?,
        };
        file.file.rewind()?;
        let input = InputFile {
            name: &self.name,
            input: file.progress(work).wrap_read((&file.file).take(self.bytes)),
            decoder,
        };
        let Decoder { kinds, limits, .. } = decoder;
        // Items may be sent again, to put back what was changed since. `counts` would erase events.
        let items = |items: Vec<ItemPatch>| {
            let once = items.iter().any(|item| item.counts != Change::Keep);
            digest(Requests { bodies: write::items(items, kinds, limits), once })
        };
        let events = |events| digest(Requests { bodies: write::events(&events, kinds, limits), once: true });
        let read = match self.rows {
            Rows::Items => input.items(items, each),
            Rows::Events => input.events(events, each),
        };
        read.map_err(|error| files::advise(error, "declare it in the server's configuration"))
    }
}

struct Checked<'a> {
    source: Source<'a>,
    rows: u64,
    digest: String,
    /// How many files before this one have the same rows.
    twins: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sent {
    accepted: u64,
    blocked: u64,
}

impl<'a> Checked<'a> {
    fn new(source: Source<'a>, decoder: Decoder, label: &str) -> Result<Self> {
        let (mut whole, mut rows) = (digest::Context::new(&SHA256), 0);
        whole.update(label.as_bytes());
        let digests = |requests: Requests| -> Vec<_> {
            requests
                .bodies
                .iter()
                .map(|body| (digest::digest(&SHA256, body.ndjson.as_bytes()), body.rows))
                .collect()
        };
        source.read("Checking", decoder, digests, |digests| {
            for (digest, count) in digests {
                whole.update(digest.as_ref());
                rows += count;
            }
            Ok(())
        })?;
        let digest = whole.finish().as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Self { source, rows, digest, twins: 0 })
    }

    /// One request at a time, since between equal times the later arrival stands.
    fn send(&self, client: &Client, decoder: Decoder) -> Result<Sent> {
        let (mut total, mut number) = (Sent::default(), 0);
        let mut post = |body: Body, once: bool| {
            number += 1;
            let request = || {
                let request = client.request(Method::POST, &[self.source.rows.route()]);
                let key = once.then(|| format!("import-{}-{}-{number}", self.digest, self.twins));
                let request =
                    key.into_iter().fold(request, |request, key| request.header("idempotency-key", key));
                request.header("content-type", "application/x-ndjson").body(body.ndjson.clone())
            };
            let sent: Sent = client.insist(request)?.json()?;
            total = Sent { accepted: total.accepted + sent.accepted, blocked: total.blocked + sent.blocked };
            anyhow::Ok(())
        };
        let post_all = |Requests { bodies, once }| -> Result<(), Error> {
            bodies
                .into_iter()
                .try_for_each(|body| post(body, once))
                .map_err(|error| Code::Unavailable.error(error))
        };
        self.source.read("Sending", decoder, |requests| requests, post_all)?;
        Ok(total)
    }
}
