//! Shows a [`Disk`] each change that SQLite makes to its files, by wrapping SQLite's file system layer.
#![expect(unsafe_code, reason = "that layer is a table of C functions")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use libsqlite3_sys::{
    SQLITE_IOERR, sqlite3_file, sqlite3_io_methods, sqlite3_vfs, sqlite3_vfs_find, sqlite3_vfs_register,
};

use super::disk::{Change, Disk};

type Open =
    unsafe extern "C" fn(*mut sqlite3_vfs, *const c_char, *mut sqlite3_file, c_int, *mut c_int) -> c_int;
type Delete = unsafe extern "C" fn(*mut sqlite3_vfs, *const c_char, c_int) -> c_int;

static REAL: OnceLock<(Open, Delete)> = OnceLock::new();

/// From now on, files on a [`Disk`] are watched. All others are left alone.
pub fn install() {
    // SAFETY: the default layer exists and is never freed, and its copy is leaked.
    REAL.get_or_init(|| unsafe {
        let real = *sqlite3_vfs_find(std::ptr::null());
        let ours =
            sqlite3_vfs { zName: c"simulation".as_ptr(), xOpen: Some(open), xDelete: Some(delete), ..real };
        sqlite3_vfs_register(Box::leak(Box::new(ours)), 1);
        (real.xOpen.unwrap(), real.xDelete.unwrap())
    });
}

/// A watched file points to this in place of its own methods.
#[repr(C)]
struct Watch {
    methods: sqlite3_io_methods,
    real: *const sqlite3_io_methods,
    disk: Arc<Disk>,
    path: PathBuf,
}

unsafe fn locate(name: *const c_char) -> Option<(Arc<Disk>, PathBuf)> {
    // SAFETY: SQLite passes a C string, or null for a temporary file.
    let path = PathBuf::from(unsafe { CStr::from_ptr(name.as_ref()?) }.to_str().ok()?);
    Some((Disk::of(&path)?, path))
}

unsafe extern "C" fn open(
    vfs: *mut sqlite3_vfs,
    name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    out: *mut c_int,
) -> c_int {
    // SAFETY: the arguments are SQLite's own, and a file that has opened has methods.
    unsafe {
        let code = REAL.wait().0(vfs, name, file, flags, out);
        if let Some((disk, path)) = locate(name).filter(|_| code == 0) {
            let real = (*file).pMethods;
            let methods = sqlite3_io_methods {
                xWrite: Some(write),
                xTruncate: Some(truncate),
                xSync: Some(sync),
                xClose: Some(close),
                ..*real
            };
            (*file).pMethods = Box::into_raw(Box::new(Watch { methods, real, disk, path })).cast();
        }
        code
    }
}

unsafe extern "C" fn delete(vfs: *mut sqlite3_vfs, name: *const c_char, syncs: c_int) -> c_int {
    // SAFETY: the arguments are SQLite's own.
    unsafe {
        let is_taken = locate(name).is_none_or(|(disk, path)| disk.take(&path, Change::Delete));
        if is_taken { REAL.wait().1(vfs, name, syncs) } else { SQLITE_IOERR }
    }
}

/// Hands the real methods to `call`, if the disk takes `change`.
unsafe fn pass(
    file: *mut sqlite3_file,
    change: Change,
    call: impl FnOnce(&sqlite3_io_methods) -> c_int,
) -> c_int {
    // SAFETY: only a watched file has the methods that lead here.
    unsafe {
        let Watch { real, disk, path, .. } = &*(*file).pMethods.cast();
        if disk.take(path, change) { call(&**real) } else { SQLITE_IOERR }
    }
}

unsafe extern "C" fn write(
    file: *mut sqlite3_file,
    bytes: *const c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: SQLite passes `length` bytes.
    unsafe {
        let copy = std::slice::from_raw_parts(bytes.cast(), length as usize).to_vec();
        let change = Change::Write { offset: offset as usize, bytes: copy };
        pass(file, change, |real| real.xWrite.unwrap()(file, bytes, length, offset))
    }
}

unsafe extern "C" fn truncate(file: *mut sqlite3_file, length: i64) -> c_int {
    // SAFETY: the arguments are SQLite's own.
    unsafe { pass(file, Change::Truncate(length as usize), |real| real.xTruncate.unwrap()(file, length)) }
}

/// The real sync is left out: the [`Disk`] stands for it.
unsafe extern "C" fn sync(file: *mut sqlite3_file, _: c_int) -> c_int {
    // SAFETY: the argument is SQLite's own.
    unsafe { pass(file, Change::Sync, |_| 0) }
}

unsafe extern "C" fn close(file: *mut sqlite3_file) -> c_int {
    // SAFETY: `open` made this box, and a file is closed once.
    unsafe {
        let watch = Box::from_raw((*file).pMethods.cast_mut().cast::<Watch>());
        (*file).pMethods = watch.real;
        (*watch.real).xClose.unwrap()(file)
    }
}
