//! Sources. They tell a server that they have a message only once it is on disk.

mod envelope;
mod messages;
pub mod rabbitmq;
pub mod redis_list;
pub mod sql;

use hotlist_formats::{Decoder, Mapping, MediaType};
use hotlist_node::jobs::JobContext;

/// Hands `read` a decoder for the kinds and the time zone that the node has now.
fn decode<T>(context: &JobContext, mapping: Option<&Mapping>, read: impl FnOnce(Decoder) -> T) -> T {
    let catalog = context.catalog();
    let (kinds, zone) = (catalog.kinds(), catalog.timezone());
    read(Decoder { media: MediaType::JSON, mapping, kinds, zone, limits: context.limits() })
}
