//! UUIDs, which MySQL stores as 16 bytes and hotlist knows as text.

/// The bytes of a UUID in either case, with or without its hyphens.
pub fn parse(text: &str) -> Option<[u8; 16]> {
    let lengths: Vec<_> = text.split('-').map(str::len).collect();
    let digits = text.replace('-', "");
    let fits =
        matches!(lengths[..], [32] | [8, 4, 4, 4, 12]) && digits.bytes().all(|b| b.is_ascii_hexdigit());
    u128::from_str_radix(&digits, 16).ok().filter(|_| fits).map(u128::to_be_bytes)
}

/// The usual form, in lower case and with hyphens.
pub fn format(bytes: [u8; 16]) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(bytes));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-")
}

/// The order in which `UUID_TO_BIN(id, 1)` stores the bytes: the third group first, and the first third.
pub fn swap_time(bytes: [u8; 16]) -> Vec<u8> {
    [6..8, 4..6, 0..4, 8..16].map(|group| &bytes[group]).concat()
}
