//! The values that every other crate of hotlist shares: ids, times, batches, limits and errors.

mod blob;
mod error;
mod event;
mod id;
mod item;
mod kind;
pub mod limits;
mod message;
pub mod packed;
mod receipts;
mod table;
mod time;
mod warm;

pub use blob::{BlobId, BodyId};
pub use error::{Code, Error, Result};
pub use event::{Event, Events};
pub use id::{Id, IdHasher, IdSet, Ids, OwnedId};
pub use item::{Change, ItemPatch, Pinned};
pub use kind::{Counting, Kind, Kinds};
pub use limits::Limits;
pub use message::{Delivery, Message, Priority};
pub use receipts::{Idempotency, ReceiptLog, Receipts};
pub use table::Table;
pub use time::{Duration, Timestamp, Zone};
pub use warm::{prefetch, warm};
