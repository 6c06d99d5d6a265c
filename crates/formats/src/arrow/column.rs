//! Any readable Arrow column as cells. Its type is looked at once, when the column is made.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType, OffsetSizeTrait, downcast_integer_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, TimeUnit};
use hotlist_model::{Duration, Result};

use super::Room;
use crate::cell::Cell;

pub fn is_readable(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(keys, values) => keys.is_dictionary_key_type() && is_flat(values),
        DataType::List(element) | DataType::LargeList(element) => is_readable(element.data_type()),
        DataType::Struct(members) => members.iter().all(|member| is_readable(member.data_type())),
        _ => is_flat(data_type),
    }
}

fn is_flat(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_integer()
        || matches!(data_type, Null | Boolean | Float32 | Float64 | Decimal128(..))
        || matches!(data_type, Utf8 | LargeUtf8 | Utf8View | Timestamp(..) | Date32 | Date64)
}

pub struct Column<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Flat(Box<dyn Fn(usize) -> Cell<'a> + 'a>),
    List(Box<dyn Fn(usize) -> Range<usize> + 'a>, Box<Column<'a>>),
    /// Each member's key is ready for JSON.
    Struct(Vec<(String, Column<'a>)>),
}

impl<'a> Column<'a> {
    pub fn new(array: &'a dyn Array) -> Self {
        Self { nulls: array.nulls(), values: Values::new(array) }
    }

    /// The cell in `row`, of a column that holds no lists or structs.
    #[inline]
    pub fn flat(&self, row: usize) -> Cell<'a> {
        match &self.values {
            Values::Flat(cell) if !self.is_null(row) => cell(row),
            _ => Cell::Null,
        }
    }

    #[inline]
    fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    /// The cell in `row`. A list or a struct is written into `json`, and read as if it had come so.
    #[inline]
    pub fn cell<'c>(&'c self, row: usize, json: &'c mut String, room: &mut Room) -> Result<Cell<'c>> {
        if matches!(self.values, Values::Flat(_)) || self.is_null(row) {
            let cell = self.flat(row);
            if let Cell::Text(text) = cell {
                room.take(text.len())?;
            }
            return Ok(cell);
        }
        json.clear();
        self.write(row, json, room)?;
        Ok(Cell::Json(json))
    }

    fn write(&self, row: usize, json: &mut String, room: &mut Room) -> Result<()> {
        let closing = match &self.values {
            Values::List(range, elements) if !self.is_null(row) => {
                json.push('[');
                for element in range(row) {
                    elements.write(element, json, room)?;
                    json.push(',');
                }
                ']'
            }
            Values::Struct(members) if !self.is_null(row) => {
                json.push('{');
                for (key, member) in members {
                    room.take(key.len())?;
                    json.push_str(key);
                    member.write(row, json, room)?;
                    json.push(',');
                }
                '}'
            }
            _ => {
                let value = self.flat(row).to_json();
                json.push_str(&value);
                return room.take(value.len());
            }
        };
        json.truncate(json.trim_end_matches(',').len());
        json.push(closing);
        room.take(2)
    }
}

impl<'a> Values<'a> {
    fn new(array: &'a dyn Array) -> Self {
        let day = |days: i32| Cell::Time { milliseconds: Duration::days(days.into()).0, utc: false };
        downcast_integer_array!(
            array => Self::flat(|row| Cell::Int(array.value(row).into())),
            DataType::Utf8 => Self::text(array.as_string::<i32>()),
            DataType::LargeUtf8 => Self::text(array.as_string::<i64>()),
            DataType::Utf8View => Self::text(array.as_string_view()),
            DataType::Boolean => {
                let flags = array.as_boolean();
                Self::flat(|row| Cell::Bool(flags.value(row)))
            }
            DataType::Float32 => Self::primitive::<Float32Type>(array, single),
            DataType::Float64 => Self::primitive::<Float64Type>(array, double),
            DataType::Decimal128(_, 0) => Self::primitive::<Decimal128Type>(array, Cell::Int),
            DataType::Decimal128(_, scale) => {
                let divisor = 10_f64.powi((*scale).into());
                Self::primitive::<Decimal128Type>(array, move |number| Cell::Float(number as f64 / divisor))
            }
            DataType::Date32 => Self::primitive::<Date32Type>(array, day),
            DataType::Date64 => {
                Self::primitive::<Date64Type>(array, |milliseconds| Cell::Time { milliseconds, utc: false })
            }
            DataType::Timestamp(unit, zone) => {
                let (ticks, utc) = (ticks(array, *unit), zone.as_ref().is_some_and(|zone| !zone.is_empty()));
                Self::flat(move |row| Cell::Time { milliseconds: milliseconds(ticks[row], *unit), utc })
            }
            DataType::Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
                let dictionary = array.as_any_dictionary();
                let (keys, values) = (dictionary.normalized_keys(), Column::new(dictionary.values()));
                Self::flat(move |row| values.flat(keys[row]))
            }
            DataType::List(_) => Self::list::<i32>(array),
            DataType::LargeList(_) => Self::list::<i64>(array),
            DataType::Struct(members) => {
                let keys = members.iter().map(|member| Cell::Text(member.name()).to_json() + ":");
                Self::Struct(keys.zip(array.as_struct().columns().iter().map(|array| Column::new(array))).collect())
            }
            _ => Self::flat(|_| Cell::Null),
        )
    }

    fn flat(cell: impl Fn(usize) -> Cell<'a> + 'a) -> Self {
        Self::Flat(Box::new(cell))
    }

    fn text(array: impl arrow_array::ArrayAccessor<Item = &'a str> + 'a) -> Self {
        Self::flat(move |row| Cell::Text(array.value(row)))
    }

    fn primitive<T: ArrowPrimitiveType>(
        array: &'a dyn Array,
        cell: impl Fn(T::Native) -> Cell<'a> + 'a,
    ) -> Self {
        let values = array.as_primitive::<T>().values();
        Self::flat(move |row| cell(values[row]))
    }

    fn list<Offset: OffsetSizeTrait>(array: &'a dyn Array) -> Self {
        let list = array.as_list::<Offset>();
        let offsets = list.value_offsets();
        let range = |row: usize| offsets[row].as_usize()..offsets[row + 1].as_usize();
        Self::List(Box::new(range), Box::new(Column::new(list.values())))
    }
}

/// Data frames mark a gap in a column of floats with NaN.
fn double<'a>(number: f64) -> Cell<'a> {
    if number.is_nan() { Cell::Null } else { Cell::Float(number) }
}

/// By way of its digits, so that 0.1 stays 0.1.
fn single<'a>(number: f32) -> Cell<'a> {
    double(number.to_string().parse().unwrap_or(f64::NAN))
}

/// The values of a column of timestamps.
pub fn ticks(array: &dyn Array, unit: TimeUnit) -> &[i64] {
    match unit {
        TimeUnit::Second => array.as_primitive::<TimestampSecondType>().values(),
        TimeUnit::Millisecond => array.as_primitive::<TimestampMillisecondType>().values(),
        TimeUnit::Microsecond => array.as_primitive::<TimestampMicrosecondType>().values(),
        TimeUnit::Nanosecond => array.as_primitive::<TimestampNanosecondType>().values(),
    }
}

#[inline]
pub fn milliseconds(ticks: i64, unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => ticks.saturating_mul(1000),
        TimeUnit::Millisecond => ticks,
        TimeUnit::Microsecond => ticks.div_euclid(1000),
        TimeUnit::Nanosecond => ticks.div_euclid(1_000_000),
    }
}
