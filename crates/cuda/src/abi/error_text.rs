//! The names of error codes, and the descriptions that programs print.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::LazyLock;

/// A code, its name in the runtime and in the driver (`-` for none), and perhaps a description.
const TABLE: &str = include_str!("errors.txt");

fn column(code: i32, column: usize) -> Option<&'static CStr> {
    static ROWS: LazyLock<BTreeMap<i32, Vec<CString>>> = LazyLock::new(|| {
        let rows = TABLE.lines().filter_map(|line| {
            let (code, rest) = line.split_once(' ')?;
            Some((code.parse().ok()?, rest.splitn(3, ' ').flat_map(CString::new).collect()))
        });
        rows.collect()
    });
    ROWS.get(&code)?.get(column).map(CString::as_c_str).filter(|&text| text != c"-")
}

pub fn runtime_name(code: i32) -> Option<&'static CStr> {
    column(code, 0)
}

pub fn driver_name(code: i32) -> Option<&'static CStr> {
    column(code, 1)
}

/// Rare errors are described by their names.
pub fn runtime_description(code: i32) -> Option<&'static CStr> {
    runtime_name(code).map(|name| column(code, 2).unwrap_or(name))
}

pub fn driver_description(code: i32) -> Option<&'static CStr> {
    driver_name(code).map(|name| column(code, 2).unwrap_or(name))
}
