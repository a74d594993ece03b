//! The C interface of `lanewright::live`, from which cbindgen makes `lanewright.h`.
//!
//! A `router` is what `lanewright_new` gave. Arrays are valid for their stated length, and are not
//! null. No panic leaves these functions: OpenSM would abort.

#![allow(clippy::missing_safety_doc)]

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::slice;

use lanewright::live::{DiscoveredPort, Level, Outcome, Router, Tables};

/// OpenSM's log, which takes its own lock.
struct Log(unsafe extern "C" fn(*mut c_void, bool, *const c_char), *mut c_void);
unsafe impl Send for Log {}
unsafe impl Sync for Log {}

impl Log {
    fn write(&self, level: Level, line: &str) {
        let line = CString::new(line).unwrap_or_default();
        unsafe { self.0(self.1, level == Level::Error, line.as_ptr()) }
    }
}

/// The forwarding table that a switch holds, indexed by LID.
#[repr(C)]
pub struct InstalledTable {
    port_guid: u64,
    entries: *const u8,
    size: usize,
}

unsafe fn installed<'a>(tables: *const InstalledTable, count: usize) -> Vec<(u64, &'a [u8])> {
    let tables = unsafe { slice::from_raw_parts(tables, count) };
    tables
        .iter()
        .map(|own| (own.port_guid, unsafe { slice::from_raw_parts(own.entries, own.size) }))
        .collect()
}

fn with_tables<T>(router: &Router, read: impl FnOnce(&Tables) -> T) -> Option<T> {
    router.contain(|| router.tables().map(|tables| read(&tables))).flatten()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanewright_new(
    bundle: *const c_char,
    log: unsafe extern "C" fn(*mut c_void, bool, *const c_char),
    context: *mut c_void,
) -> Box<Router> {
    let (path, log) = (OsStr::from_bytes(unsafe { CStr::from_ptr(bundle) }.to_bytes()), Log(log, context));
    Box::new(Router::new(path.into(), Box::new(move |level, line| log.write(level, line))))
}

#[unsafe(no_mangle)]
pub extern "C" fn lanewright_free(_router: Box<Router>) {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanewright_sweep(
    router: &Router,
    ports: *const DiscoveredPort,
    count: usize,
    tables: *const InstalledTable,
    switches: usize,
    qos: bool,
) -> Outcome {
    let (ports, tables) = unsafe { (slice::from_raw_parts(ports, count), installed(tables, switches)) };
    router.contain(|| router.sweep(ports, &tables, qos)).unwrap_or_default()
}

/// `engine` has routed, and the switches have answered with `tables`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanewright_routing_done(
    router: &Router,
    engine: *const c_char,
    tables: *const InstalledTable,
    switches: usize,
) {
    let (engine, tables) = unsafe { (CStr::from_ptr(engine).to_string_lossy(), installed(tables, switches)) };
    router.contain(|| router.routing_done(&engine, &tables));
}

/// This and the functions below answer from the last sweep. Nodes go by port GUID.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanewright_forwarding(
    router: &Router,
    guid: u64,
    lft: *mut u8,
    size: usize,
) -> bool {
    let lft = unsafe { slice::from_raw_parts_mut(lft, size) };
    router.contain(|| router.forwarding(guid, lft)).unwrap_or_default()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanewright_sl2vl(router: &Router, guid: u64, input: u8, output: u8, row: *mut u8) {
    let row = unsafe { &mut *row.cast::<[u8; 8]>() };
    *row = with_tables(router, |tables| tables.sl2vl(guid, input, output)).flatten().unwrap_or(*row);
}

/// Fills pairs of a VL and a weight, and returns the limit of the high table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanewright_arbitration(
    router: &Router,
    block: usize,
    entries: *mut c_void,
    count: usize,
) -> u8 {
    let entries = unsafe { slice::from_raw_parts_mut(entries.cast::<[u8; 2]>(), count) };
    with_tables(router, |tables| tables.arbitration(block, entries)).unwrap_or_default()
}

#[unsafe(no_mangle)]
pub extern "C" fn lanewright_path_sl(router: &Router, asked: u8, source: u16, destination: u16) -> u8 {
    with_tables(router, |tables| tables.path_sl(asked, source, destination)).unwrap_or(asked)
}

/// Calls `add` for each port of the group's tree, with its switch's node GUID.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanewright_multicast(
    router: &Router,
    mlid: u16,
    sl: u8,
    members: *const u64,
    count: usize,
    add: unsafe extern "C" fn(*mut c_void, u16, u64, u8),
    context: *mut c_void,
) -> bool {
    let members = unsafe { slice::from_raw_parts(members, count) };
    let Some(ports) = router.contain(|| router.multicast(mlid, sl, members)) else { return false };
    ports.into_iter().for_each(|at| unsafe { add(context, mlid, at.guid, at.port) });
    true
}
