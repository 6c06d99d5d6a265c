//! Request bodies: read whole, or streamed, and in either case bounded in size and in time.

use std::io::{self, BufReader, Read};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::header;
use axum::http::request::Parts;
use bytes::{Buf, Bytes};
use hotlist_model::{Code, Error, Result};
use hotlist_node::{Idempotency, Reservation, offload};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;

use super::meter::Meter;
use crate::App;
use crate::error::Failure;

/// A client that sends nothing for this long is given up on.
const STALL_TIME_MAX: Duration = Duration::from_secs(30);
/// No more than this is set aside on the word of `Content-Length` alone.
const BLOCK_BYTES: usize = 2 << 20;
/// A body of a known length up to this is not worth a thread that waits for it.
const UNSTREAMED_BYTES_MAX: u64 = 1 << 20;
const INFLATE_STEP_BYTES: u64 = 1 << 20;

/// A request with its whole body, decompressed.
pub struct Upload {
    pub parts: Parts,
    pub bytes: Bytes,
    pub idempotency: Option<Idempotency>,
    /// Held until the reply, for as long as what was made of the bytes is in memory.
    pub reservation: Reservation,
}

impl FromRequest<App> for Upload {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &App) -> Result<Self, Failure> {
        let (parts, body) = request.into_parts();
        let (limit, coding) = (app.node.limits().request_bytes, Coding::of(&parts)?);
        let (mut frames, mut reservation) = (Frames::new(body, limit)?, app.node.memory.reservation());
        let mut bytes = frames.next().await?.unwrap_or_default();
        reservation.grow_upload(bytes.len())?;
        if !frames.body.is_end_stream() {
            let expected = bytes.len().saturating_add(frames.body.size_hint().lower() as usize);
            // One buffer that doubles would hold up to three times what is counted.
            let (mut full, mut block) = (Vec::new(), Vec::with_capacity(expected.min(BLOCK_BYTES)));
            block.extend_from_slice(&std::mem::take(&mut bytes));
            while let Some(frame) = frames.next().await? {
                reservation.grow_upload(frame.len())?;
                if block.len() + frame.len() > BLOCK_BYTES {
                    full.push(std::mem::replace(&mut block, Vec::with_capacity(BLOCK_BYTES)));
                }
                block.extend_from_slice(&frame);
            }
            full.push(block);
            let _copy =
                app.node.memory.reserve_more(if full.len() == 1 { 0 } else { reservation.bytes() }).await?;
            bytes = if full.len() == 1 { full.remove(0) } else { full.concat() }.into();
        }
        if coding != Coding::Identity {
            (bytes, reservation) =
                offload(usize::MAX, move || inflate(coding, bytes, limit, reservation)).await?;
        }
        let idempotency = super::idempotency(&parts)?.map(|so_far| so_far.and(&bytes));
        Ok(Self { parts, bytes, idempotency, reservation })
    }
}

impl Upload {
    /// The same as [`json`](Self::json) for a route with no query. Ids that were put there by
    /// mistake must not be taken for "all".
    pub fn json_alone<T: DeserializeOwned>(&mut self) -> Result<T> {
        super::Query::of(&self.parts.uri).finish()?;
        self.json()
    }

    /// The body of a route that takes one JSON object. No body at all stands for `{}`.
    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        /// The most that a byte of such an object comes to, as when it is a list of small numbers.
        const PARSED_BYTES_PER_BYTE: usize = 16;
        self.reservation.grow(self.bytes.len() * PARSED_BYTES_PER_BYTE)?;
        let text = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes).trim_ascii();
        match text {
            [] => from_json(b"{}"),
            [b'{', ..] => from_json(text),
            _ => Err(Error::expected("a JSON object", &String::from_utf8_lossy(&text[..text.len().min(64)]))),
        }
    }
}

/// Reads one JSON value, with the path of the field in any error.
pub fn from_json<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    let mut json = serde_json::Deserializer::from_slice(text);
    let value = serde_path_to_error::deserialize(&mut json).map_err(Error::invalid)?;
    json.end().map(|()| value).map_err(Error::invalid)
}

fn inflate(
    coding: Coding,
    bytes: Bytes,
    limit: u64,
    mut reservation: Reservation,
) -> Result<(Bytes, Reservation)> {
    // One buffer that doubles would hold up to three times what is counted.
    let (mut plain, mut blocks, mut total) = (coding.decode(bytes.reader())?, Vec::new(), 0);
    loop {
        let mut block = Vec::with_capacity(if blocks.is_empty() { 0 } else { INFLATE_STEP_BYTES as usize });
        let added = plain.by_ref().take(INFLATE_STEP_BYTES).read_to_end(&mut block).map_err(unreadable)?;
        total += added;
        check_size(total as u64, limit)?;
        reservation.grow_upload(added)?;
        blocks.push(block);
        if added < INFLATE_STEP_BYTES as usize {
            break;
        }
    }
    if blocks.len() == 1 {
        return Ok((blocks.remove(0).into(), reservation));
    }
    reservation.grow(total)?;
    let _copy = reservation.split_off(total);
    Ok((blocks.concat().into(), reservation))
}

/// A request whose body may be far larger than memory should hold at once.
pub struct Streamed {
    pub parts: Parts,
    /// The body is still to be added.
    pub idempotency: Option<Idempotency>,
    body: Body,
}

impl FromRequest<App> for Streamed {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &App) -> Result<Self, Failure> {
        let (parts, body) = request.into_parts();
        Ok(Self { idempotency: super::idempotency(&parts)?, parts, body })
    }
}

impl Streamed {
    /// Runs `read` over the decompressed body as it arrives, on a thread that may block. If the
    /// body breaks off, stalls or runs past its limit, that is the error, whatever `read` made of it.
    pub async fn read<T: Send + 'static>(
        self,
        app: &App,
        read: impl FnOnce(&mut dyn io::BufRead) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (limit, coding) = (app.node.limits().stream_bytes, Coding::of(&self.parts)?);
        let mut source = Blocking {
            frames: Frames::new(self.body, limit)?,
            runtime: Handle::current(),
            frame: Bytes::new(),
            error: None,
        };
        let task = tokio::task::spawn_blocking(move || {
            let mut plain = BufReader::with_capacity(
                256 << 10,
                coding.decode(&mut source)?.take(limit.saturating_add(1)),
            );
            let result = read(&mut plain);
            check_size(limit.saturating_add(1) - plain.into_inner().limit(), limit)?;
            source.error.map_or(result, Err)
        });
        task.await.map_err(|error| Code::Unavailable.error(error))?
    }

    /// The same for a body that may instead be ordinary rows, and is often small. What is read is
    /// added to the idempotency key, and up to one request's worth to the bytes in flight.
    pub async fn read_counted<T: Send + 'static>(
        self,
        app: &App,
        read: impl FnOnce(&mut dyn Read) -> Result<T> + Send + 'static,
    ) -> Result<(T, Option<Idempotency>, Reservation)> {
        let (idempotency, request_bytes) = (self.idempotency, app.node.limits().request_bytes);
        let metered = move |body: &mut dyn Read, reservation, held_max| {
            let mut meter = Meter::new(body, idempotency, reservation, held_max);
            let value = read(&mut meter)?;
            let (idempotency, reservation) = meter.finish();
            Ok((value, idempotency, reservation))
        };
        let is_small = self
            .body
            .size_hint()
            .upper()
            .is_some_and(|bytes| bytes <= UNSTREAMED_BYTES_MAX.min(request_bytes));
        if is_small && Coding::of(&self.parts)? == Coding::Identity {
            let request = Request::from_parts(self.parts, self.body);
            let Upload { bytes, reservation, .. } =
                Upload::from_request(request, app).await.map_err(|failure| failure.0)?;
            // Rows of messages are not decoded yet, so it takes twice the usual size to be worth a hop.
            return offload(bytes.len() / 2, move || metered(&mut &bytes[..], reservation, 0)).await;
        }
        let reservation = app.node.memory.reservation();
        self.read(app, move |body| metered(body, reservation, request_bytes as usize)).await
    }
}

struct Blocking {
    frames: Frames,
    runtime: Handle,
    frame: Bytes,
    error: Option<Error>,
}

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.is_empty() {
            match self.runtime.block_on(self.frames.next()) {
                Ok(Some(frame)) => self.frame = frame,
                Ok(None) => return Ok(0),
                Err(error) => return Err(io::Error::other(self.error.insert(error).clone())),
            }
        }
        (&mut self.frame).reader().read(buffer)
    }
}

/// A body as it comes off the socket.
struct Frames {
    body: Body,
    seen: u64,
    limit: u64,
}

impl Frames {
    fn new(body: Body, limit: u64) -> Result<Self> {
        check_size(body.size_hint().lower(), limit).map(|()| Self { body, seen: 0, limit })
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        let stalled = |_| Code::Timeout.error(format_args!("the body stalled for {STALL_TIME_MAX:?}"));
        let Some(frame) = tokio::time::timeout(STALL_TIME_MAX, self.body.frame()).await.map_err(stalled)?
        else {
            return Ok(None);
        };
        let data = frame.map_err(unreadable)?.into_data().unwrap_or_default();
        self.seen += data.len() as u64;
        check_size(self.seen, self.limit).map(|()| Some(data))
    }
}

fn check_size(bytes: u64, limit: u64) -> Result<()> {
    if bytes > limit {
        return Err(Code::TooLarge
            .error(format_args!("the body is over the limit of {limit} bytes; send it in parts")));
    }
    Ok(())
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::invalid(format_args!("the body cannot be read: {error}"))
}

#[derive(Clone, Copy, PartialEq)]
enum Coding {
    Identity,
    Gzip,
    Zstd,
}

impl Coding {
    fn of(parts: &Parts) -> Result<Self> {
        let Some(name) = parts.headers.get(header::CONTENT_ENCODING) else { return Ok(Self::Identity) };
        match &name.as_bytes().to_ascii_lowercase()[..] {
            b"identity" => Ok(Self::Identity),
            b"gzip" | b"x-gzip" => Ok(Self::Gzip),
            b"zstd" => Ok(Self::Zstd),
            _ => Err(Code::UnsupportedMediaType
                .error(format_args!("Content-Encoding: expected gzip or zstd, found {name:?}"))),
        }
    }

    fn decode<'a>(self, input: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Identity => Box::new(input),
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::new(input).map_err(unreadable)?),
        })
    }
}
