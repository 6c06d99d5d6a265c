//! Which column holds which field. It is worked out once for a header, or for a set of JSON keys.

use std::borrow::Cow;
use std::fmt;

use hotlist_model::{Error, Result};

use crate::cell::Cell;
use crate::table::Table;

/// Who sent the rows, which decides how a column that means nothing to us is met.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// A program: such a column is refused, or ignored if there is a mapping.
    Request,
    /// A person's file: it is ignored, unless it looks like a field that is missing.
    File,
}

#[derive(Clone)]
pub struct Layout<Field> {
    /// Each field with its column, in the order of the fields.
    pub fields: Vec<(Field, usize)>,
    /// The required fields that have no column, and their names.
    missing: Vec<(Field, String)>,
}

impl<Field: Clone + Ord> Layout<Field> {
    pub fn new<'a, T>(table: &T, names: &[impl AsRef<str>], origin: Origin) -> Result<Self>
    where
        T: Table<'a, Field = Field>,
    {
        let mapping = table.decoder().mapping;
        let mut layout = Self { fields: Vec::with_capacity(names.len()), missing: Vec::new() };
        let mut switched_off = Vec::new();
        for (name, header) in mapping.iter().flat_map(|mapping| &mapping.columns) {
            let Some(field) = table.field(name)? else { continue };
            if header.is_empty() {
                switched_off.push(field);
            } else if let Some(column) = position(names, header) {
                layout.fields.push((field, column));
            }
        }

        let mapped = layout.fields.len();
        let mut unknown = Vec::new();
        for (column, name) in names.iter().map(AsRef::as_ref).enumerate() {
            if layout.fields[..mapped].iter().any(|(_, taken)| *taken == column) {
                continue;
            }
            match table.field(&plain(name)).map_err(|error| error.at(format_args!("{name:?}")))? {
                None => unknown.push(name),
                Some(field) => match layout.fields.iter().position(|(taken, _)| *taken == field) {
                    Some(place) if place >= mapped => {
                        let first = names[layout.fields[place].1].as_ref();
                        return Err(Error::invalid(format!(
                            "{first:?} and {name:?} are one field: keep one"
                        )));
                    }
                    None if !switched_off.contains(&field) => layout.fields.push((field, column)),
                    _ => {}
                },
            }
        }
        layout.fields.sort_unstable();

        // Spreadsheets leave columns with no name behind.
        unknown.retain(|name| !name.is_empty());
        if let (Origin::Request, None, Some(name)) = (origin, mapping, unknown.first()) {
            return Err(Error::expected(format_args!("a known field ({})", table.names()), name));
        }
        for known in table.known() {
            if layout.fields.iter().any(|(field, _)| *field == known.field) {
                continue;
            }
            if origin == Origin::File && !switched_off.contains(&known.field) {
                unknown.iter().try_for_each(|name| known.refuse_lookalike(name))?;
            }
            if known.required {
                let header = mapping.and_then(|mapping| mapping.columns.get(known.name));
                layout.missing.push((known.field.clone(), header.map_or(known.name, |name| name).into()));
            }
        }
        Ok(layout)
    }

    /// The layout of a header, which speaks for every row: what it lacks is refused at once.
    pub fn of_header<'a, T>(table: &T, names: &[impl AsRef<str>], origin: Origin) -> Result<Self>
    where
        T: Table<'a, Field = Field>,
    {
        hotlist_model::limits::check("columns", names.len(), table.decoder().limits.columns)?;
        let layout = Self::new(table, names, origin)?;
        let lacks = |name: &str, advice: &str| {
            let found = names.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
            Error::invalid(format!("{}{advice}", Error::expected(format_args!("a column {name:?}"), &found)))
        };
        if let Some((_, name)) = layout.missing.first() {
            let advice = format!(": name the column that holds it, with --column {name}=HEADER");
            let advisable = origin == Origin::File && table.field(name)?.is_some();
            return Err(lacks(name, if advisable { &advice } else { "" }));
        }
        // A misspelt `--column` would otherwise drop the field without a word.
        let columns =
            table.decoder().mapping.filter(|_| origin == Origin::File).map(|mapping| &mapping.columns);
        for (name, header) in columns.into_iter().flatten().filter(|(_, header)| !header.is_empty()) {
            if table.field(name)?.is_some_and(|field| layout.fields.iter().all(|(found, _)| *found != field))
            {
                return Err(lacks(header, ""));
            }
        }
        Ok(layout)
    }

    /// Adds one row to `table`. An error comes with the name of its column.
    #[inline(always)]
    pub fn put<'a, 'n, T: Table<'a, Field = Field>>(
        &'n self,
        table: &mut T,
        row: usize,
        names: &'n [impl AsRef<str>],
        cells: &[Cell],
    ) -> Result<(), (&'n str, Error)> {
        table.grow(row + 1);
        for (field, column) in &self.fields {
            if !table.put_plain(row, field, &cells[*column]) {
                table.put(row, field, cells[*column]).map_err(|error| (names[*column].as_ref(), error))?;
            }
        }
        for (field, name) in &self.missing {
            table.put(row, field, Cell::Absent).map_err(|error| (name.as_str(), error))?;
        }
        Ok(())
    }
}

/// How many of `names` stand for a field, or look as if they might. The header has the most.
pub fn likeness<'a>(table: &impl Table<'a>, names: &[String]) -> usize {
    let headers = table.decoder().mapping.into_iter().flat_map(|mapping| mapping.columns.values());
    let mapped = headers.filter(|header| !header.is_empty() && position(names, header).is_some()).count();
    let fields = names.iter().filter(|name| !matches!(table.field(&plain(name)), Ok(None))).count();
    let alike = |name: &String| table.known().iter().any(|known| known.refuse_lookalike(name).is_err());
    (mapped + fields) * 2 + usize::from(names.iter().any(alike))
}

pub fn place(row: usize, sort: &str, name: &str) -> impl fmt::Display {
    format!("row {row}, {sort} {:?}", &name[..name.floor_char_boundary(60)])
}

fn position(names: &[impl AsRef<str>], header: &str) -> Option<usize> {
    names.iter().position(|name| name.as_ref() == header).or_else(|| {
        let header = plain(header);
        names.iter().position(|name| plain(name.as_ref()) == header)
    })
}

/// A name as it is compared: trimmed, in lowercase, with `_` for a space.
fn plain(name: &str) -> Cow<'_, str> {
    if name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_' | b'.')) {
        return name.into();
    }
    name.split_whitespace().collect::<Vec<_>>().join("_").to_ascii_lowercase().into()
}
