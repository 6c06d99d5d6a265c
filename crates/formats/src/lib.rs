//! JSON, NDJSON, CSV and Arrow into the batches of hotlist.
//!
//! A format only finds named cells. A `Layout` says which field each name stands for, and a `Table`
//! checks each cell and builds the batch, so every format accepts and refuses the same things.
//!
//! ```
//! use hotlist_formats::{Decoder, MediaType};
//! use hotlist_model::{Kinds, Limits};
//!
//! let (kinds, limits) = (Kinds::default(), Limits::default());
//! let media = MediaType::parse(Some("text/csv"))?;
//! let decoder = Decoder { media, mapping: None, kinds: &kinds, zone: None, limits: &limits };
//! assert_eq!(decoder.events(&"item,kind\n42,like\n".into())?.len(), 1);
//! # Ok::<(), hotlist_model::Error>(())
//! ```

mod arrow;
mod cell;
mod csv;
mod decoder;
mod envelope;
mod file;
mod json;
mod layout;
mod mapping;
mod media;
mod scan;
mod send;
mod stream;
mod table;
mod text;
pub mod write;

pub use decoder::Decoder;
pub use encoding_rs::Encoding;
pub use file::InputFile;
pub use mapping::Mapping;
pub use media::{Format, MediaType};
pub use send::{Sending, Unread};
