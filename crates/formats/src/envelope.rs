//! A JSON object with lists of ids that are too long to hold as text.
//!
//! The object is read through a window. A list is cut at the last comma between its elements that the
//! window holds, and each piece goes to the same reader as any other JSON rows. What is left is the
//! object with that list emptied, which is small enough to parse whole.
//!
//! `serde_json` can stream such a list too, with a `DeserializeSeed`, but it takes its input from a
//! reader one byte at a time. It needs 600 ms for 10 M integers where this needs 310 ms, and 420 ms
//! for 2 M UUIDs where this needs 60 ms. Either fan-out takes about a second in all, so it would take
//! about a third longer. The benchmark row `fan-out-json` measures the whole request.

use std::io::Read;

use hotlist_model::{Ids, Limits, Result};

use crate::Decoder;
use crate::json::{self, Framing};
use crate::layout::Origin;
use crate::scan::count_lines;
use crate::stream::PIECE_BYTES;
use crate::table::{IdTable, Table, check_rows};
use crate::text::{self, Window};

/// The name of a member that is a list, and where that starts.
pub type List<'a> = (&'a str, usize);

impl Decoder<'_> {
    /// Hands `each` the ids in the object's lists of these `names`, in chunks, and gives the object
    /// with those lists emptied.
    pub fn id_lists(
        &self,
        names: &[&str],
        input: impl Read,
        mut each: impl FnMut(&str, Ids) -> Result<()>,
    ) -> Result<String> {
        let (mut window, mut names) = (Window::new(input, self.media.encoding), names.to_vec());
        while let Some(list @ (name, _)) = next_list(&mut window, &names, self.limits.request_bytes)? {
            self.take_ids(&mut window, list, "id", |ids| each(name, ids))?;
            names.retain(|&other| other != name);
        }
        rest(window, self.limits.request_bytes)
    }

    /// Reads a list of ids, which may also be objects of one `field`, and leaves an empty one in `window`.
    pub(crate) fn take_ids(
        &self,
        window: &mut Window<impl Read>,
        (name, start): List,
        field: &str,
        mut each: impl FnMut(Ids) -> Result<()>,
    ) -> Result<()> {
        let before = window.take(start) + "[]";
        let Limits { request_bytes, stream_bytes, stream_ids, .. } = *self.limits;
        let (mut count, mut first) = (0, true);
        loop {
            let (mut length, mut last, inside) = (0, false, i64::from(first));
            for (at, mark, depth) in json::marks(&window.text) {
                if depth < inside {
                    (length, last) = (at + 1, true);
                    break;
                } else if mark == b',' && depth == inside {
                    length = at;
                }
            }
            if !last && window.ended {
                (length, last) = (window.text.len(), true);
            }
            if length > 0 || last {
                let (mut table, framing) = (IdTable::new(*self, field), Framing::Elements { first, last });
                json::read(&mut table, &window.take(length), framing, Origin::Request, count + 1, u64::MAX)
                    .map_err(|error| error.at(name))?;
                let ids = table.finish();
                (count, first) = (count + ids.len(), false);
                check_rows(count, stream_ids)?;
                each(ids)?;
            }
            if last {
                window.text.insert_str(0, &before);
                return Ok(());
            }
            if window.text.len() as u64 > request_bytes {
                return Err(text::too_large("an id (is a quote left open?)", request_bytes));
            }
            window.extend(PIECE_BYTES.max(window.text.len()), count + 1)?;
            if window.bytes_read > stream_bytes {
                return Err(text::too_large("a stream", stream_bytes));
            }
        }
    }
}

/// The first member of an object that is a list with one of `names`.
pub fn find_list<'a>(object: &str, names: &[&'a str]) -> Option<List<'a>> {
    json::marks(object).filter(|&(_, mark, depth)| mark == b'[' && depth == 2).find_map(|(at, ..)| {
        let before = object[..at].trim_end().strip_suffix(':')?.trim_end().strip_suffix('"')?;
        let name = before.rsplit_once('"')?.1;
        names.iter().find(|&&list| list == name).map(|&list| (list, at))
    })
}

/// Reads on until `window` holds the start of such a list, or the whole object.
pub fn next_list<'a>(
    window: &mut Window<impl Read>,
    names: &[&'a str],
    bytes_max: u64,
) -> Result<Option<List<'a>>> {
    loop {
        let list = find_list(&window.text, names);
        if list.is_some() || window.ended {
            return Ok(list);
        }
        grow(window, bytes_max)?;
    }
}

/// Doubles the window, so that it is not searched again and again.
fn grow(window: &mut Window<impl Read>, bytes_max: u64) -> Result<()> {
    if window.text.len() as u64 > bytes_max {
        return Err(text::too_large("a request", bytes_max));
    }
    window.extend(PIECE_BYTES.max(window.text.len()), 1)
}

/// All that is left of the object.
pub fn rest(mut window: Window<impl Read>, bytes_max: u64) -> Result<String> {
    let mut row = 1;
    let pieces = text::gather(bytes_max, || {
        window.extend(PIECE_BYTES, row)?;
        row += count_lines(window.text.as_bytes());
        Ok((std::mem::take(&mut window.text), window.ended))
    });
    Ok(pieces?.concat())
}
