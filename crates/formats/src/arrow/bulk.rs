//! Whole columns at the speed of a copy. Each function takes all of a column or none of it, and
//! leaves what it does not take to be read cell by cell, where a fault is named.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayAccessor, downcast_dictionary_array, downcast_integer_array};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::DataType;
use hotlist_model::limits::{ID_BYTES_MAX, NAME_BYTES_MAX};
use hotlist_model::{Id, Ids, Timestamp};

use super::column::{self, Column};
use crate::cell::Cell;

/// Puts a column of integers or text into `ids` from `row` on. A null is an absent id.
pub fn ids(array: &dyn Array, row: usize, ids: &mut Ids) -> bool {
    downcast_integer_array!(
        array => {
            let mut copy = |(start, end)| {
                ids.pad(row + start);
                ids.extend_integers(&array.values()[start..end]);
            };
            match array.nulls() {
                None => copy((0, array.len())),
                Some(nulls) => nulls.valid_slices().for_each(copy),
            }
            true
        }
        _ => {
            let mut push = |place, text| {
                ids.pad(row + place);
                Id::new(text).map(|id| ids.push(id)).is_ok()
            };
            all_texts(array, |_, text| (1..=ID_BYTES_MAX).contains(&text.len())) && all_texts(array, &mut push)
        }
    )
}

/// Whether this is a column of text, and `test` holds for each row that is not null.
fn all_texts<'a>(array: &'a dyn Array, test: impl FnMut(usize, &'a str) -> bool) -> bool {
    fn all<'a>(
        texts: impl ArrayAccessor<Item = &'a str>,
        mut test: impl FnMut(usize, &'a str) -> bool,
    ) -> bool {
        (0..texts.len()).all(|row| texts.is_null(row) || test(row, texts.value(row)))
    }
    match array.data_type() {
        DataType::Utf8 => all(array.as_string::<i32>(), test),
        DataType::LargeUtf8 => all(array.as_string::<i64>(), test),
        DataType::Utf8View => all(array.as_string_view(), test),
        _ => false,
    }
}

/// Puts a column of instants or Unix numbers into `times` from `row` on. A null is the latest time.
pub fn times(array: &dyn Array, row: usize, times: &mut Vec<Timestamp>) -> bool {
    match array.data_type() {
        DataType::Timestamp(unit, Some(zone)) if !zone.is_empty() => {
            let read = |ticks| Timestamp::from_milliseconds(column::milliseconds(ticks, *unit)).ok();
            convert(column::ticks(array, *unit), array.nulls(), row, times, Timestamp::MAX, read)
        }
        _ => integers(array, row, times, Timestamp::MAX, |number| Timestamp::from_unix_integer(number).ok()),
    }
}

/// Puts what `read` makes of a column of integers into `values` from `row` on.
pub fn integers<T: Copy>(
    array: &dyn Array,
    row: usize,
    values: &mut Vec<T>,
    default: T,
    read: impl Fn(i64) -> Option<T>,
) -> bool {
    downcast_integer_array!(
        array => convert(array.values(), array.nulls(), row, values, default, read),
        _ => false,
    )
}

fn convert<N: Copy + TryInto<i64>, T: Copy>(
    numbers: &[N],
    nulls: Option<&NullBuffer>,
    row: usize,
    values: &mut Vec<T>,
    default: T,
    read: impl Fn(i64) -> Option<T>,
) -> bool {
    let (before, mut sound) = (values.len(), true);
    let mut copy = |(start, end): (usize, usize)| {
        values.resize(row + start, default);
        values.extend(numbers[start..end].iter().map(|&number| {
            let value = number.try_into().ok().and_then(&read);
            sound &= value.is_some();
            value.unwrap_or(default)
        }));
    };
    match nulls {
        None => copy((0, numbers.len())),
        Some(nulls) => nulls.valid_slices().for_each(copy),
    }
    if !sound {
        values.truncate(before);
    }
    sound
}

/// What `read` makes of each row of text. The values of a dictionary are read only once.
pub fn look_up<T: Copy + Default>(
    array: &dyn Array,
    mut read: impl FnMut(Cell) -> Option<T>,
) -> Option<Vec<T>> {
    downcast_dictionary_array!(
        array => {
            if array.null_count() > 0 || array.values().len() > array.len().max(64) {
                return None;
            }
            let column = Column::new(array.values());
            let table: Vec<Option<T>> = (0..array.values().len()).map(|key| read(column.flat(key))).collect();
            let keys = || array.keys().values().iter().map(|key| key.as_usize());
            // A value that cannot be read does no harm unless a row has it.
            if table.iter().any(Option::is_none) && keys().any(|key| table[key].is_none()) {
                return None;
            }
            let table: Vec<T> = table.into_iter().map(Option::unwrap_or_default).collect();
            Some(keys().map(|key| table[key]).collect())
        }
        _ => {
            let mut values = Vec::with_capacity(array.len());
            // A view can repeat long text for nothing, and only the reading by cells counts that.
            let push = |_, text: &str| text.len() <= NAME_BYTES_MAX && read(Cell::Text(text)).map(|value| values.push(value)).is_some();
            (array.null_count() == 0 && all_texts(array, push)).then_some(values)
        }
    )
}
