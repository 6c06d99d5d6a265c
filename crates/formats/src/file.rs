//! Files of any size, read on all cores and handed over in order.

use std::io::{Cursor, Read};

use hotlist_model::{Error, Events, ItemPatch, Result};
use rayon::prelude::*;

use crate::layout::Origin;
use crate::stream::{Piece, Stream};
use crate::table::{EventTable, ItemTable, Table};
use crate::{Decoder, MediaType, text};

/// A person's file, or standard input. Its format is told from its first bytes, and columns that
/// stand for no field are ignored, unless one looks like a field that is missing.
///
/// The rows come in batches. `digest` is called on each, on any thread; `each` then gets the
/// results in the order of the file. The same bytes always give the same batches.
pub struct InputFile<'a, R> {
    /// What errors call the file.
    pub name: &'a str,
    pub input: R,
    /// Of its media type, only the encoding counts.
    pub decoder: Decoder<'a>,
}

impl<'a, R: Read + Send> InputFile<'a, R> {
    pub fn events<T: Send>(
        self,
        digest: impl Fn(Events) -> T + Sync,
        each: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        self.read(EventTable::new, digest, each)
    }

    pub fn items<T: Send>(
        self,
        digest: impl Fn(Vec<ItemPatch>) -> T + Sync,
        each: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        self.read(ItemTable::new, digest, each)
    }

    /// Works in rounds: while one round's pieces are read, the next is cut and the last handed over.
    fn read<Rows: Table<'a>, T: Send>(
        mut self,
        table: impl FnOnce(Decoder<'a>) -> Rows,
        digest: impl Fn(Rows::Batch) -> T + Sync,
        mut each: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let name = self.name;
        let in_file = move |error: Error| match error.message.starts_with("row ") {
            true => error.code.error(format_args!("{name}, {error}")),
            false => error.at(name),
        };
        let mut start = Vec::new();
        text::read_up_to(&mut self.input, 4096, &mut start).map_err(in_file)?;
        let media = MediaType::of_file(name, &start, self.decoder.media.encoding).map_err(in_file)?;
        let table = table(Decoder { media, ..self.decoder });
        let input = Cursor::new(start).chain(self.input);
        let (form, mut stream) =
            Stream::open(&table, input, Origin::File, u64::MAX, u64::MAX).map_err(in_file)?;

        let (round, mut ended) = (4 * rayon::current_num_threads(), false);
        let mut cut = || {
            let mut pieces = Vec::new();
            while !ended && pieces.len() < round {
                let piece = stream.next_piece(&form).transpose();
                ended = !matches!(piece, Some(Ok(_)));
                pieces.extend(piece);
            }
            pieces
        };
        let read = |piece: Result<Piece>| form.read(table.clone(), &piece?).map(&digest);
        let (mut pieces, mut digests) = (cut(), Vec::<Result<T>>::new());
        while !(pieces.is_empty() && digests.is_empty()) {
            let hand_over = || digests.into_iter().try_for_each(|digest| each(digest.map_err(in_file)?));
            let read_all = || pieces.into_par_iter().with_max_len(1).map(read).collect();
            let handed;
            (handed, (pieces, digests)) = rayon::join(hand_over, || rayon::join(&mut cut, read_all));
            handed?;
        }
        Ok(())
    }
}
