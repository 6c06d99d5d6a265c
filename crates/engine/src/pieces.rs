//! Stored bytes, decoded straight from the blobs among which they were cut up.

use std::collections::VecDeque;

use bytes::Bytes;
use postcard::Error::{DeserializeUnexpectedEnd, WontImplement};
use postcard::de_flavors::Flavor;
use serde::de::DeserializeOwned;

/// Bytes in pieces. Decoding frees each piece once it is read, so a value that takes most of the
/// memory can still be loaded.
#[derive(Default)]
pub struct Pieces {
    pieces: VecDeque<Bytes>,
    len: usize,
}

impl Pieces {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Takes the first `len` bytes, if there are that many.
    pub fn split_to(&mut self, len: usize) -> Option<Self> {
        self.len = self.len.checked_sub(len)?;
        let (mut pieces, mut wanted) = (VecDeque::new(), len);
        while wanted > 0 {
            let piece = self.pieces.front_mut()?;
            let taken = piece.len().min(wanted);
            pieces.push_back(piece.split_to(taken));
            wanted -= taken;
            self.pieces.pop_front_if(|piece| piece.is_empty());
        }
        Some(Self { pieces, len })
    }

    /// The value may borrow nothing from the bytes, not even for a moment: its visitors must ask
    /// for a `string` or a `byte_buf`.
    pub fn decode<T: DeserializeOwned>(self) -> postcard::Result<T> {
        let reading = Reading { piece: Bytes::new(), read: 0, rest: self };
        T::deserialize(&mut postcard::Deserializer::from_flavor(reading))
    }
}

impl FromIterator<Bytes> for Pieces {
    fn from_iter<I: IntoIterator<Item = Bytes>>(pieces: I) -> Self {
        let pieces = VecDeque::from_iter(pieces);
        Self { len: pieces.iter().map(Bytes::len).sum(), pieces }
    }
}

impl<T: Into<Bytes>> From<T> for Pieces {
    fn from(bytes: T) -> Self {
        Self::from_iter([bytes.into()])
    }
}

struct Reading {
    piece: Bytes,
    read: usize,
    rest: Pieces,
}

impl Reading {
    /// Moves on to a piece that begins with the next `len` bytes. Only those that straddle two are copied.
    #[cold]
    fn refill(&mut self, len: usize) -> Option<()> {
        let unread = self.piece.split_off(self.read);
        let next = self.rest.pieces.front()?.len();
        let wanted = if unread.is_empty() { len.max(next) } else { len - unread.len() };
        let mut front = self.rest.split_to(wanted)?.pieces;
        if !unread.is_empty() {
            front.push_front(unread);
        }
        self.piece = if front.len() == 1 { front.pop_front()? } else { Vec::from(front).concat().into() };
        self.read = 0;
        Some(())
    }
}

impl Flavor<'static> for Reading {
    type Remainder = ();
    type Source = ();

    #[inline]
    fn pop(&mut self) -> postcard::Result<u8> {
        self.try_take_n_temp(1).map(|byte| byte[0])
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.piece.len() - self.read + self.rest.len)
    }

    fn try_take_n(&mut self, _: usize) -> postcard::Result<&'static [u8]> {
        Err(WontImplement)
    }

    #[inline]
    fn try_take_n_temp<'a>(&'a mut self, len: usize) -> postcard::Result<&'a [u8]>
    where
        'static: 'a,
    {
        if len > self.piece.len() - self.read {
            self.refill(len).ok_or(DeserializeUnexpectedEnd)?;
        }
        self.read += len;
        Ok(&self.piece[self.read - len..self.read])
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_the_same_wherever_it_was_cut() {
        type Value = Vec<(u64, String, f64)>;
        let value: Value = (0..40).map(|n| (1 << n, "é".repeat(n), n as f64)).collect();
        let bytes = postcard::to_stdvec(&value).unwrap();
        for piece_bytes in 1..100 {
            let mut pieces: Pieces =
                bytes.repeat(2).chunks(piece_bytes).map(Bytes::copy_from_slice).collect();
            assert_eq!(pieces.split_to(bytes.len()).unwrap().decode::<Value>().unwrap(), value);
            assert!(pieces.split_to(bytes.len() + 1).is_none());
            assert!(pieces.split_to(bytes.len() - 1).unwrap().decode::<Value>().is_err());
        }
    }
}
